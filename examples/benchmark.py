"""caia beside the plain way to do the same work, in one run, on simulated data. Takes about six minutes.

python examples/benchmark.py [--images 2000] [--only preprocess features training startup]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import zarr
from baselines import PixelBlend, clip_input, mne_preprocess, open_clip_tower
from harness import caia, timed
from tabulate import tabulate
from typer.testing import CliRunner

from caia_cli.main import app
from stages.hardware import has_native_bfloat16
from stages.model.architecture import Architecture
from stages.model.decoder import Decoder
from stages.train.data import TrainingData
from stages.train.loop import Trainer
from stages.train.presets import PUBLISHED
from stages.train.settings import TrainSettings

FULL_SIZE = 16_540


def row(work, baseline, ours, unit, note=""):
    shown = {"baseline": f"{baseline:.4g} {unit}", "caia": f"{ours:.3g} {unit}"}
    return {"work": work, **shown, "ratio": f"{baseline / ours:.1f}x", "note": note}


def arrays(report):
    return zarr.open_group(Path(report["artifacts"][0]["path"]) / "data.zarr", mode="r")


def preprocess(folder):
    """Our time is the whole command: start-up, hashing the files and writing the artifact."""
    ours, report = timed(caia, folder, "preprocess", "things-eeg")
    baseline, expected = timed(mne_preprocess, sorted(folder.glob("data/*/raw_data/sub-01/ses-*")))
    gap = max(np.abs(arrays(report)[f"{split}_epochs"][:] - expected[split]).max() for split in expected)
    yield row("raw preprocessing", baseline, ours, "s", f"largest difference {gap:.1e}")


def features(folder):
    """Our time is the whole stage, less imports. The baseline's is its forward passes alone, at its best batch size."""
    pairs = arrays(caia(folder, "saliency"))["pair"]
    pixels, tower = clip_input(pairs[:48].reshape(-1, 3, 224, 224)), open_clip_tower()
    with torch.inference_mode():
        tower(pixels[:4])
        baseline = min(timed(lambda n=n: [tower(batch) for batch in pixels.split(n)])[0] for n in (4, 8, 32))
        maps = [tower.layer3(tower.layer2(tower.layer1(tower.stem(batch)))) for batch in pixels.split(8)]
    exact = torch.nn.functional.adaptive_avg_pool2d(torch.cat(maps), 4).permute(0, 2, 3, 1).flatten(1).double()
    for precision in ["auto", "float32"] if has_native_bfloat16(torch.device("cpu")) else ["float32"]:
        words = ["features", "--layer", "stage3", "--device", "cpu", "--precision", precision, "--json"]
        seconds, done = timed(CliRunner().invoke, app, [*words, "--workspace", str(folder / "caia-workspace")])
        report = json.loads(done.stdout)
        found = torch.from_numpy(arrays(report)["features"][:48]).double().reshape(len(exact), -1)
        yield row(
            f"features, {report['artifacts'][0]['precision']}",
            1000 * baseline / len(pixels),
            1000 * seconds / (2 * pairs.shape[0]),
            "ms a pass",
            f"lowest cosine {torch.cosine_similarity(found, exact).min():.5f}",
        )


def training(_):
    """Both sides get random numbers of the real shapes. Ours includes its validation pass."""
    model, batch = PixelBlend(17, 63), 16  # on a processor this is faster per picture than the authors' 128
    optimiser = torch.optim.AdamW(model.parameters())

    def step():
        optimiser.zero_grad()
        model(torch.randn(batch, 17, 63), *torch.rand(2, batch, 3, 224, 224)).backward()
        optimiser.step()

    baseline = min(timed(step)[0] for _ in range(5)) * FULL_SIZE / batch
    trials = torch.arange(FULL_SIZE)
    signals, galleries = torch.randn(FULL_SIZE, 17, 63), trials[:2000].split(200)
    data = TrainingData(signals, trials, 0 * trials, trials, trials.numpy(), trials, galleries, [], [], 250.0, set())
    decoder = Decoder(Architecture(17, 63, 250.0, 1024))
    decoder.coder.fit(torch.randn(128, 2, 16, 1024))
    codes = decoder.coder(torch.randn(1000, 2, 16, 1024)).take(trials % 1000)
    trainer = Trainer(decoder, data, codes, TrainSettings(**PUBLISHED), torch.device("cpu"))
    ours = statistics.median(timed(trainer.run_epoch)[0] for _ in range(5))
    yield row("training epoch, 16,540 images", baseline, ours, "s", "baseline extrapolated from its fastest batch")


def startup(folder):
    def seconds(*words):
        options = {"cwd": folder, "check": True, "capture_output": True}
        return statistics.median(
            timed(lambda: subprocess.run([sys.executable, *words], **options))[0] for _ in range(5)
        )

    caia(folder, "train", "--epochs", 1)
    caia(folder, "run")
    baseline = seconds("-c", "import torch")
    for words in ("--help", "preprocess things-eeg", "train --epochs 1", "eval", "run"):
        yield row(f"caia {words}", baseline, seconds("-m", "caia_cli", *words.split()), "s", "against import torch")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (preprocess, features, training, startup)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2000, help="simulated training pictures")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        caia(scratch, "simulate", "things-eeg", "data/things-eeg", "--subjects", 1, "--images", options.images)
        rows = [result for name in options.only for result in parts[name](Path(scratch))]
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    print(tabulate(rows, headers="keys", tablefmt="github"))
