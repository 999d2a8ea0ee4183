"""What each lossy shortcut saves and costs on real photographs, and how near the defaults come to this machine's limit.

python examples/shortcuts.py PHOTO_FOLDER [--only features pair_score limits]

To stand in for a processor with only AVX2, set ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2.
"""

import argparse
import os
import time
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from stages.convolution import fuses_in_one_kernel
from stages.datasets.pictures import load_picture
from stages.features.backbones import RN50
from stages.features.quantised import has_int8_kernels
from stages.features.regions import extract
from stages.features.resnet import TunedResNet
from stages.features.trainable import trainable_clip
from stages.hardware import has_native_bfloat16
from stages.model.architecture import Architecture
from stages.model.codes import PictureCoder
from stages.model.decoder import Decoder
from stages.saliency.backends import fine_grained
from stages.saliency.blur import SIZE, blur_pair
from stages.train.data import TrainingData
from stages.train.loop import Trainer, precision_of
from stages.train.presets import PUBLISHED
from stages.train.settings import TrainSettings

CPU = torch.device("cpu")
ROUNDS = has_native_bfloat16(CPU) and os.environ.get("ONEDNN_MAX_CPU_ISA") != "AVX2"
DEFAULT = "bfloat16" if ROUNDS else "float32"
TRAINING = TrainSettings(**PUBLISHED, precision="auto" if ROUNDS else "float32")
MOST_PHOTOS, STEPS = 256, 12


def timed(work, *arguments):
    """With one thread, processor time is the same on a busy machine."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    started, result = clock(), work(*arguments)
    return clock() - started, result


class Photos:
    def __init__(self, folder):
        pictures = [load_picture(path, SIZE) for path in sorted(folder.glob("*.jpg"))[:MOST_PHOTOS]]
        self.pairs = np.array([blur_pair(picture, fine_grained(picture), 0.5, 3) for picture in pictures])
        self.tower, self.run = trainable_clip(RN50.published.download()), cache(self._run)

    def _run(self, precision, size):
        """Seconds a pass, and the features."""
        network = TunedResNet(self.tower, ["stage3"], precision, size)
        extract(network, self.pairs[:8], 4)
        seconds, found = timed(extract, network, self.pairs, 4)
        return seconds / (2 * len(found)), torch.from_numpy(found).float()

    @cached_property
    def exact(self):
        return self.run("float32", SIZE)[1]


def agreement(found, exact, centred=True):
    """Mean and lowest cosine, about the mean over pictures of the exact features."""
    centre = exact.mean(0) * centred
    cosines = torch.cosine_similarity(found - centre, exact - centre, -1)
    return f"{cosines.mean():.4f} / {cosines.min():.4f}"


def features(photos):
    formats = ["float32"] + ["bfloat16"] * ROUNDS + ["int8"] * has_int8_kernels(CPU)
    for precision, size in [(name, SIZE) for name in formats] + [(DEFAULT, size) for size in (160, 128, 112)]:
        (seconds, found), exact = photos.run(precision, size), photos.exact
        yield {
            "features": f"{precision}, {size} px",
            "ms a pass": 1000 * seconds,
            "each region": agreement(found, exact),
            "pooled": agreement(found.mean(2), exact.mean(2)),
            "A - B, pooled": agreement(*((each[:, 0] - each[:, 1]).mean(1) for each in (found, exact))),
        }


@cache
def trainer_on_noise(rank=128, grid=4):
    trials = torch.arange(STEPS * TRAINING.batch_size)
    signals, galleries = torch.randn(len(trials), 17, 63), [trials[:2]]
    data = TrainingData(signals, trials, 0 * trials, trials, trials.numpy(), trials, galleries, [], [], 250.0, set())
    decoder, noise = Decoder(Architecture(17, 63, 250.0, 1024, grid**2, rank=rank)), torch.randn(64, 2, grid**2, 1024)
    decoder.coder.fit(noise)
    return Trainer(decoder, data, decoder.coder(noise).take(trials % len(noise)), TRAINING, CPU)


def seconds_a_step(trainer):
    return min(timed(trainer.run_epoch)[0] for _ in range(4)) / STEPS


def pair_score(photos):
    """Fused vectors before the learned map, under random gates. The axes are fitted to the other photographs."""
    fitted, judged = photos.exact[::2], photos.exact[1::2]
    lean = torch.randn(len(judged), 16, 1, generator=torch.Generator().manual_seed(0)).sigmoid() - 0.5
    for rank, grid in ((1024, 4), (128, 4), (64, 4), (32, 4), (128, 2)):
        coder = PictureCoder(Architecture(17, 63, 250.0, 1024, rank=rank))
        coder.fit(fitted)
        codes, change = coder(judged), (judged[:, 0] - judged[:, 1]) / coder.spread
        coarse = nn.functional.adaptive_avg_pool2d(lean.view(-1, 4, 4), grid)  # one gate for each larger region
        kept_lean = coarse.repeat_interleave(4 // grid, 1).repeat_interleave(4 // grid, 2).view_as(lean)
        exact, found = (lean * change).mean(1), (kept_lean * codes.change).mean(1) @ coder.change_axes.T
        yield {
            "pair score": f"rank {rank}, grid {grid}",
            "ms a step": 1000 * seconds_a_step(trainer_on_noise(rank, grid)),
            "fused vector": agreement(codes.base[:, 0] + found, codes.base[:, 0] + exact),
            "the gate's part": agreement(found, exact, centred=False),
        }


@cache
@torch.inference_mode()
def multiply_rate(precision):
    """GFLOPS of the best kernel, at its best size."""
    rates = []
    for side in (1024, 2048):
        left, right = torch.randn(2, side, side, dtype=getattr(torch, precision))
        kernels = [partial(torch.mm, left, right)]
        if fuses_in_one_kernel(CPU):
            packed = torch.ops.mkldnn._reorder_linear_weight(right, side)
            kernels.append(partial(torch.ops.mkldnn._linear_pointwise, left, packed, None, "none", [], ""))
        rates += [2e-9 * side**3 / min(timed(kernel)[0] for _ in range(5)) for kernel in kernels]
    return max(rates)


def flops(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def share_of_limit(work, flops_in, seconds):
    """`flops_in` each number format. The limit is the time that they would take at that format's rate."""
    limit = sum(count / multiply_rate(precision) for precision, count in flops_in) / 1e9
    total = sum(count for _, count in flops_in) / 1e9
    return {"work": work, "GFLOP": total, "GFLOPS": total / seconds, "share of the limit": f"{limit / seconds:.0%}"}


def limits(photos):
    for precision in dict.fromkeys(["float32", DEFAULT]):
        yield {"work": f"matrix product, {precision}", "GFLOP": None, "GFLOPS": multiply_rate(precision)}
    tower, pixels = photos.tower, torch.zeros(1, 3, SIZE, SIZE)
    with torch.no_grad():
        unrounded = flops(lambda: tower.conv2(tower.conv1(pixels)))
        rest = flops(lambda: tower.layer3(tower.layer2(tower.layer1(tower.stem(pixels))))) - unrounded
    for precision in dict.fromkeys(["float32", DEFAULT]):
        counts = [("float32", unrounded), (precision, rest)]
        yield share_of_limit(f"features, {precision}", counts, photos.run(precision, SIZE)[0])
    trainer, precision = trainer_on_noise(128, 4), precision_of(TRAINING, CPU)
    counts = [(precision, flops(trainer.run_epoch) / STEPS)]
    yield share_of_limit(f"training step, {precision}", counts, seconds_a_step(trainer))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (features, pair_score, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of .jpg photographs")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    photos = Photos(options.photos)
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    print(f"{len(photos.pairs)} real photographs. Cosines with float32 are centred, as mean / lowest.")
    for name in options.only:
        print("\n" + tabulate(list(parts[name](photos)), headers="keys", tablefmt="github", floatfmt=".1f"), flush=True)
