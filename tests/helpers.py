import contextlib
import functools
import json
import logging
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import pywt
import zarr
from typer import testing

from caia_cli.main import app

TINY = "--images 24 --exemplars 2 --test-images 6 --days 2 --test-showings 3"
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the real sample files are not beside the checkout")
testing._get_command = functools.cache(testing._get_command)  # or every call builds all commands again


def _arguments(parts):
    """Text is split at spaces; paths and numbers stay whole."""
    return [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]


class Project:
    """A user's folder, in which commands run with their default paths."""

    def __init__(self, root):
        self.root, self.data, self.workspace = root, root / "data/things-eeg", root / "caia-workspace"
        root.mkdir(exist_ok=True)

    def with_data(self, folder, dataset="things-eeg"):
        self.data = self.root / "data" / dataset
        shutil.copytree(folder, self.data)
        return self

    def run(self, *parts):
        with contextlib.chdir(self.root):
            try:
                return testing.CliRunner().invoke(app, _arguments(parts), catch_exceptions=False)
            finally:
                logging.getLogger("caia").handlers = []  # its stream is closed now

    def ok(self, *parts):
        result = self.run(*parts)
        assert result.exit_code == 0, result.output
        return result

    def json(self, *parts):
        return json.loads(self.ok(*parts, "--json").stdout)

    def made(self, *parts):
        """The folder of the first artifact that a stage command reports."""
        return Path(self.json(*parts)["artifacts"][0]["path"])

    def folders(self):
        return set(self.workspace.glob("artifacts/*/*"))

    def builds(self, *parts):
        """The stages that a command has to build."""
        log = self.ok(*parts).stderr.splitlines()
        return sorted(line.split()[0].rstrip(":") for line in log if ": built in" in line)

    def choices(self):
        path = self.workspace / "choices.json"
        stored = json.loads(path.read_text()) if path.exists() else {}
        return stored.get("options", {}), stored.get("models", [])

    def fails(self, *parts):
        """The one-line error of a command that must fail and leave nothing half-written."""
        before = self.choices()
        result = self.run(*parts)
        assert result.exit_code == 1, result.output
        assert result.stdout == ""
        assert [line for line in result.stderr.splitlines() if line.startswith("error: ")] == [
            result.stderr.splitlines()[-1]
        ]
        assert not [folder for folder in self.folders() if folder.suffix]
        assert self.choices() == before
        return result.stderr.splitlines()[-1]

    def start(self, *parts, python=(), prelude=""):
        program = ["-c", f"{prelude}\nfrom caia_cli.main import main; main()"] if prelude else ["-m", "caia_cli"]
        command = [sys.executable, *python, *program, *_arguments(parts)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, text=True, env=os.environ | {"PYTHONUTF8": "1"}, **pipes)

    def kill_once_there(self, pattern, *parts, prelude=""):
        with self.start(*parts, prelude=prelude) as process:
            while not list(self.workspace.glob(pattern)):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            process.kill()


def array(artifact, name):
    """Read as a user without caia would."""
    return zarr.open_group(artifact / "data.zarr", mode="r")[name][:]


def manifest(artifact):
    return json.loads((artifact / "manifest.json").read_text())


@contextlib.contextmanager
def edited(path):
    """The dictionary in a .npy release, written back in the same container."""
    content = np.load(path, allow_pickle=True)
    wrapped = isinstance(content, np.ndarray)
    content = content.item() if wrapped else content
    yield content
    if wrapped:
        np.save(path, content)
    else:
        path.write_bytes(pickle.dumps(content, protocol=4))


def scramble(path, key, index=...):
    with edited(path) as content:
        data = content[key][index]
        content[key][index] = np.random.default_rng(list(str(path)[-40:].encode())).normal(
            0, 5 * data.std(), data.shape
        )


def first(folder, pattern):
    return min(folder.rglob(pattern))


def pywavelets_impulse_response(family, scale, reach):
    """PyWavelets' transform of an impulse, over lags -reach..reach."""
    wavelet = pywt.ContinuousWavelet("cmor0.32-0.95493" if family == "morlet" else family)
    lags = np.arange(-reach, reach + 1)
    response = pywt.cwt((lags == 0).astype(float), [scale], wavelet, precision=20)[0][0].real
    # It differences the wavelet's integral, which leaves a spike at the end unless the mean is zero.
    return response * (np.abs(lags) < 0.9 * wavelet.upper_bound * scale)
