"""Kills every stage at random moments of its work, and checks that each rerun equals an uninterrupted run.

python examples/kill_trial.py [KILLS [SEED]]
"""

import gc
import importlib
import json
import logging
import multiprocessing
import os
import pkgutil
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import stages
from caia_cli.main import app
from stages.workspace.digests import digest_of_file

SIMULATE = [
    "simulate custom data/custom --layout fif --subjects 1 --images 80 --exemplars 2 --test-images 6 --days 1 "
    "--test-showings 3",
    "simulate nsd data/nsd --subjects 1 --images 100 --voxels 100 --picture-size 32",
]
COMMANDS = [
    "preprocess custom",
    "saliency --backend spectral-residual",
    "features --backbone timm:test_vit --weights tiny.safetensors",
    "train --epochs 12 --width 32",
    "eval",
    "export-bands",
    "export-model",
    "report",
    "reconstruct prepare --source data/nsd",
    "reconstruct encode --components 4",
    "reconstruct fit",
    "reconstruct decode",
]
OPTIONAL = ("stages.live", "stages.sweep", "stages.reconstruct.refine", "stages.reconstruct.metrics")
LIBRARIES = "timm torch._dynamo matplotlib.pyplot mne.io.fiff mne.viz.topomap nibabel h5py pywt filelock tabulate"
MODULES = LIBRARIES.split() + [
    module.name for module in pkgutil.walk_packages(stages.__path__, "stages.") if not module.name.startswith(OPTIONAL)
]
CACHES = ("digests.json", "locks", "notes")


def processes():
    """From a server that has done the imports, where the system has one."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["caia_cli.main", *MODULES])
    return context


def _work(folder, command, log, pipe):
    for module in MODULES:
        importlib.import_module(module)
    gc.freeze()  # or collecting would copy the server's memory, page by page
    sys.modules["stages.train.fitting"].CHECKPOINT_SECONDS = 0  # so that a short training has some to resume from
    os.chdir(folder)
    sys.stdout = sys.stderr = open(log, "w", encoding="utf-8", buffering=1)  # noqa: SIM115

    def announce(record):
        if record.getMessage().endswith(("building", "resuming")):
            pipe.send("working")
        return True

    logging.getLogger("caia").addFilter(announce)
    app(command.split())


class Running:
    def __init__(self, folder, command, log):
        context, self.log = processes(), log
        self._pipe, its_end = context.Pipe(duplex=False)
        self._process = context.Process(target=_work, args=(folder, command, log, its_end))
        self._process.start()
        its_end.close()

    def finish(self):
        """The exit code and all that it printed."""
        self._process.join()
        return self._process.exitcode, self.log.read_text(encoding="utf-8")

    def succeed(self):
        code, said = self.finish()
        if code:
            raise RuntimeError(said)
        return said

    def seconds_of_work(self):
        """From the start of its first build to its end."""
        self._pipe.recv()
        started = time.monotonic()
        self.succeed()
        return time.monotonic() - started

    def kill_after(self, seconds):
        """Whether it was still at work."""
        self._pipe.recv()
        self._process.join(seconds)
        self._process.kill()
        return self.finish()[0] != 0


def contents(folder):
    """The hash of every file that commands wrote. A manifest counts without its date and list of libraries."""
    found = {}
    for path in (path for path in folder.rglob("*") if path.is_file()):
        parts = path.relative_to(folder).parts
        if path.name == "manifest.json":
            found[parts] = json.loads(path.read_bytes()) | dict.fromkeys(["created", "libraries", "checksum"])
        elif parts[0] != "data" and not set(parts) & set(CACHES) and ("artifacts" in parts or path.suffix != ".tmp"):
            found[parts] = digest_of_file(path)
    return found


def new_project(folder):
    import timm
    import torch
    from safetensors.torch import save_file

    folder.mkdir()
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), folder / "tiny.safetensors")
    for command in SIMULATE:
        Running(folder, command, folder.with_name("log")).succeed()


def _copy_outputs(source, target):
    for name in ("caia-workspace", "caia-model"):
        shutil.rmtree(target / name, ignore_errors=True)
        if (source / name).exists():
            shutil.copytree(source / name, target / name)


def trial(root, kills, seed):
    """`kills` has a count for each command. Yields the command, whether it resumed, and the files that differ."""
    folder, before, log, draw = root / "my étude", root / "before", root / "log", random.Random(seed)
    new_project(folder)
    for command in kills:
        _copy_outputs(folder, before)
        seconds, landed = Running(folder, command, log).seconds_of_work(), 0
        expected = contents(folder)
        while landed < kills[command]:
            _copy_outputs(before, folder)
            if Running(folder, command, log).kill_after(draw.uniform(0, seconds)):
                landed += 1
                said, found = Running(folder, command, log).succeed(), contents(folder)
                differing = [parts for parts in expected | found if expected.get(parts) != found.get(parts)]
                yield command, ": resuming" in said, ["/".join(parts) for parts in differing]


def main(total=100, seed=0):
    kills = dict.fromkeys(COMMANDS, 0) | Counter(COMMANDS[number % len(COMMANDS)] for number in range(total))
    resumed, wrong = Counter(), Counter()
    with tempfile.TemporaryDirectory() as root:
        for command, has_resumed, differing in trial(Path(root), kills, seed):
            resumed[command] += has_resumed
            wrong[command] += bool(differing)
            if differing:
                print(f"{command}: {differing}", file=sys.stderr)
    print("kills resumed differed")
    for command, count in kills.items():
        print(f"{count:5} {resumed[command]:7} {wrong[command]:8}  {command}")
    sys.exit(bool(wrong.total()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
