"""Feeds mutated files to each of caia's readers. Every one must be read, or refused by a CaiaError, quickly.

python examples/fuzz_readers.py [CASES_A_READER [SEED [READER...]]]

Each reader runs in a process of its own, with capped memory on Linux. A file that crashes one stays in the
temporary folder.
"""

import faulthandler
import gzip
import io
import json
import multiprocessing
import pickle
import random
import re
import shutil
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import h5py
import nibabel
import numpy as np
import torch
from PIL import Image
from scipy.io import savemat

from stages.datasets.dictionaries import Dictionary
from stages.datasets.download.archives import UnusableArchiveError, WrongPasswordError, unpack
from stages.datasets.events import recording_of
from stages.datasets.fmri.betas import open_image, read_betas, read_mask
from stages.datasets.fmri.captions import read_captions
from stages.datasets.fmri.containers import variables_in
from stages.datasets.pickles import read_dictionary
from stages.datasets.pictures import FORMATS, load_picture
from stages.datasets.settings import SourceSettings
from stages.datasets.stored import StoredArray
from stages.datasets.tables import Table, wanted_columns
from stages.errors import CaiaError
from stages.evaluate.results import Scored
from stages.pipeline.choices import SECTIONS, Choices
from stages.portable.folder import read_model
from stages.sweep.file import read_sweep
from stages.sweep.rows import rows_of
from stages.workspace.checksums import sealed
from stages.workspace.store import Workspace

ROOT = Path(__file__).parents[1]
FIXTURE = ROOT / "tests/fixtures/format-1"
MEMORY, SECONDS = 1 << 30, 10  # on top of what the imports take; for one file
PRELOADED = ("stages", "h5py", "nibabel")
VALUES = np.arange(120, dtype=np.float32).reshape(4, 3, 10)
WORDS = [b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\0\0", b"\xff" * 8, b"[" * 3000, b'"', b"\n"]
NUMBERS = [b"0", b"-1", b"1e999", b"nan", b"99999999999", b"9" * 30, b"true", b"[]", b"{}", b'""', b"null", b"0.5"]
TEXTS = [b'""', b'"~nobody/x"', b'"\\u0000"', b'"../.."', b"7", b"[[1]]", b'"%s"' % (b"x" * 5000), b"{}"]


def mutated(content, draw):
    for _ in range(draw.choice([1, 1, 2, 4])):
        start = int(draw.random() ** draw.choice([1, 3]) * len(content))  # headers come first
        end, kind = start + draw.choice([1, 2, 4, 16, 200]), draw.randrange(9)
        pattern, others = (rb"\d+", NUMBERS) if kind % 2 else (rb'"[^"\n]*"', TEXTS)
        if kind < 4 and (found := list(re.finditer(pattern, content))):
            (start, end), new = draw.choice(found).span(), draw.choice(others)
        elif kind < 7:
            new = draw.choice([draw.choice(WORDS), draw.randbytes(1), bytes([draw.randrange(32)])])
            end = start + len(new)
        else:
            new, end = draw.choice([(b"", end), (b"", len(content)), (content[start:end] * 3, end)])
        content = content[:start] + new + content[end:]
    return content


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def pickles():
    content = {"data": VALUES, "large": np.ones(9000), "names": ["Oz", np.str_("Pz")], "rate": np.float64(250)}

    def read(path):
        for name, value in read_dictionary(path).items():
            Dictionary(path, "fuzzed").names(name)
            if isinstance(value, StoredArray):
                value[...]

    writers = [lambda file: np.save(file, content), lambda file: torch.save(content, file)]
    return read, [("a.npy", each) for each in [*map(written, writers), *(pickle.dumps(content, n) for n in (3, 5))]]


def recordings():
    settings = SourceSettings.checked({"dataset": "custom"})

    def read(path):
        recording_of(path.with_suffix(".npy"), settings).read(np.arange(1), np.arange(1), slice(None))

    sidecar = b'{"sfreq": 250, "tmin": -0.2, "channels": ["O1", "Oz", "O2"]}'
    return read, [("a.npy", written(lambda file: np.save(file, VALUES))), ("a.json", sidecar)]


def scores():
    return Scored.from_file, [("a.npy", written(lambda file: np.save(file, VALUES[0])))]


def captions():
    return lambda path: read_captions(path, 2), [("a.npy", written(lambda file: np.save(file, [["a dog"] * 5] * 2)))]


def tables():
    def read(path):
        table = Table.read(path, wanted_columns())
        table.require("image", "onset", "code")
        return table.filled("day"), table.numbers("onset"), table.whole_numbers("code")

    text = 'image,onset,code,day\n"é 1.jpg",1.5,12,1\nb.jpg,2.5,13,1\n'
    files = {"a.csv": text.encode(), "a.tsv": text.replace(",", "\t").encode("utf-16")}
    return read, [*files.items(), ("a.csv.gz", gzip.compress(text.encode(), mtime=0))]


def _rows(path):
    return [each.as_rows() for each in variables_in(path) if each.shape]


def numpy():
    savers = [("a.npy", np.save), ("a.npz", np.savez), ("a.npz", np.savez_compressed)]
    return _rows, [(name, written(lambda file, save=save: save(file, VALUES))) for name, save in savers]


def matlab():
    content = {"x": VALUES, "name": "text"}
    return _rows, [("a.mat", written(lambda file, z=z: savemat(file, content, do_compression=z))) for z in (0, 1)]


def hdf5():
    def write(file):
        with h5py.File(file, "w") as opened:
            opened.create_dataset("x", data=VALUES, compression="gzip")
            opened["group/y"] = VALUES

    return _rows, [("a.h5", written(write))]


def nifti():
    def read(path):
        if path.name.startswith("mask"):
            return read_mask(path)
        return open_image(path, 4).shape[:3] == (4, 3, 5) and read_betas(path, np.ones((4, 3, 5), bool))

    mask, betas = (nibabel.Nifti1Image(each, np.eye(4)).to_bytes() for each in (VALUES, VALUES.reshape(4, 3, 5, 2)))
    return read, [("mask.nii", mask), ("betas.nii", betas), ("betas.nii.gz", gzip.compress(betas, mtime=0))]


def pictures():
    picture, exif = Image.fromarray(np.resize(VALUES, (9, 12, 3)).astype(np.uint8)), Image.Exif()
    exif[274] = 6  # lying on its side
    files = [written(lambda file, kind=kind: picture.save(file, kind, exif=exif)) for kind in FORMATS]
    return lambda path: [load_picture(path, 16, fit) for fit in ("crop", "pad")], [("a.png", each) for each in files]


def archives():
    def write(file, method):
        with zipfile.ZipFile(file, "w", method) as archive:
            for name in ("a/b.npy", "a/c.npy", "d"):
                archive.writestr(zipfile.ZipInfo(name), VALUES.tobytes(), method)

    def read(path):
        # The download command words these two.
        with tempfile.TemporaryDirectory() as folder, suppress(UnusableArchiveError, WrongPasswordError):
            return unpack(path, "a", Path(folder), "")
        raise CaiaError

    return read, [("a.zip", written(lambda file, method=method: write(file, method))) for method in (0, 8, 12)]


def _reseal(path):
    """As a file would be that is wrong from the start. Otherwise its checksum stops every case at the door."""
    with suppress(ValueError, AttributeError, RecursionError):
        path.write_text(json.dumps(sealed(json.loads(path.read_bytes()))))


def _files_of(folder, first):
    return [(first, (folder / first).read_bytes())], {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def models():
    def read(path):
        _reseal(path)
        return read_model(path.parent).card.signal.settings

    return read, *_files_of(FIXTURE / "caia-model", "model.json")


def manifests():
    def read(path):
        _reseal(path)
        return Workspace(path.parents[3]).open(path.parent)

    manifest = min(FIXTURE.glob("caia-workspace/artifacts/scores/*/manifest.json"))
    return read, *_files_of(FIXTURE / "caia-workspace", manifest.relative_to(manifest.parents[3]).as_posix())


def choices():
    def read(path):
        (path.parent / "choices.json").exists() or (path.parent / "choices.json").write_text('{"config": "w/a.toml"}')
        chosen = Choices(Workspace(path.parent))
        return [chosen.settings(kind, chosen.preset) for kind in SECTIONS.values()]

    config = (ROOT / "examples/caia.toml").read_bytes() + b'\n[prepare]\nsource = "data"\n[fit]\nbands = 4\n'
    stored = json.loads((FIXTURE / "caia-workspace/choices.json").read_bytes()) | {"config": "w/a.toml"}
    return read, [("w/a.toml", config), ("w/choices.json", json.dumps(stored).encode())]


def sweeps():
    def read(path):
        return rows_of(read_sweep(path), Choices(Workspace(path.parent / "w"), use_config=False), {})

    files = [ROOT / "examples/poster.toml", ROOT / "examples/tables/table7-blur.toml"]
    return read, [("a.toml", file.read_bytes()) for file in files]


READERS = [pickles, recordings, scores, captions, tables, numpy, matlab, hdf5, nifti, pictures, archives]
READERS += [models, manifests, choices, sweeps]


def cap_memory():
    if sys.platform == "linux":
        import resource

        limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _feed(reader, folder, numbers, seed, pipe):
    warnings.simplefilter("ignore")
    nibabel.imageglobals.logger.disabled = True
    read, samples, *beside = reader()
    intact = dict(*beside) | dict(samples)
    for name, content in intact.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for name, content in samples:  # or every refusal below would say nothing
        (folder / name).write_bytes(content)
        read(folder / name)
    cap_memory()
    for number in numbers:
        draw = random.Random(f"{seed} {number}")
        name, content = draw.choice(samples)
        (folder / name).write_bytes(mutated(content, draw))
        pipe.send(name)
        faulthandler.dump_traceback_later(SECONDS, exit=True, file=sys.__stderr__)
        try:
            read(folder / name)
            outcome = "read"
        except CaiaError:
            outcome = "refused"
        except Exception as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "stages" in frame.filename]
            outcome = f"{type(error).__name__} in {ours[-1].name if ours else read.__name__}: {str(error)[:60]}"
        faulthandler.cancel_dump_traceback_later()
        pipe.send(outcome)
        (folder / name).write_bytes(intact[name])


def fuzz(reader, cases, seed, context):
    """How often each outcome came: 'read', 'refused', or a fault."""
    outcomes = Counter()
    while outcomes.total() < cases:
        folder, (pipe, its_end) = Path(tempfile.mkdtemp(prefix="fuzz-")), context.Pipe(duplex=False)
        process = context.Process(target=_feed, args=(reader, folder, range(outcomes.total(), cases), seed, its_end))
        process.start()
        its_end.close()
        name = None
        with suppress(EOFError):
            while name := pipe.recv():
                outcomes[pipe.recv()] += 1
        process.join()
        if not name:
            raise RuntimeError(f"{reader.__name__} cannot read its own samples")
        if process.exitcode:
            outcomes[f"crash or hang ({process.exitcode}) on {folder / name}"] += 1
        else:
            shutil.rmtree(folder)
    return outcomes


def main(cases=2000, seed=0, *names):
    context, faults = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn"), 0
    context.set_forkserver_preload([name for name in sys.modules if name.partition(".")[0] in PRELOADED])
    for reader in (reader for reader in READERS if not names or reader.__name__ in names):
        outcomes = fuzz(reader, int(cases), seed, context)
        print(f"{reader.__name__}: {outcomes.pop('read', 0)} read, {outcomes.pop('refused', 0)} refused", flush=True)
        for fault, count in outcomes.most_common(8):
            print(f"  {count} x {fault!a}", flush=True)
        faults += outcomes.total()
    sys.exit(bool(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
