"""Time and peak memory of the closed form alone, on random features and signals of any size. Linux only.

python examples/closed_form_benchmark.py PICTURES [CHANNELS SAMPLES]
"""

import resource
import sys

import numpy as np
from harness import timed

from stages.features.artifact import PictureRows
from stages.preprocess.artifact import Epochs
from stages.train.closed_form import solve
from stages.train.data import split_for_validation

DISTINCT = 4096  # pictures beyond these repeat them, which changes no timing


class RandomFeatures(PictureRows):
    def __init__(self):
        self.shape, self.has_sharp, self.layer_widths = (1, 16, 1795), False, (3, 256, 512, 1024)
        self._features = np.random.default_rng(0).standard_normal((DISTINCT, *self.shape), np.float32).astype("f2")

    def rows_of(self, images):
        return images

    def read(self, rows):
        return self._features[np.asarray(rows) % DISTINCT]


if __name__ == "__main__":
    count, *shape = map(int, sys.argv[1:])
    signals, pictures = (
        np.random.default_rng(1).standard_normal((count, *(shape or (17, 63))), np.float32),
        RandomFeatures(),
    )
    data = split_for_validation(
        [Epochs(signals, np.arange(count), np.arange(count) // (1 + count // 2000))], pictures, [], 250
    )
    seconds, _ = timed(solve, data, pictures, True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{signals.shape}: {seconds:.1f} s, {peak:.2f} GB at most, of which the epochs are {signals.nbytes / 1e9:.2f}"
    )
