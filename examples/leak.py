"""What the authors' paired protocol scores on pure noise, beside the zero-shot protocol. Takes about 20 minutes.

python examples/leak.py PHOTO_FOLDER
"""

import sys
import tempfile
from pathlib import Path

from harness import caia
from tabulate import tabulate

NOISE = "--layout authors-17 --subjects 1 --snr 0 --days 2 --test-showings 1 --exemplars 25"
TRAIN = "train --preset paper --image-network small --epochs 8 --batch-size 32 --learning-rate 1e-3"
# A short signal is harder to learn by heart, which leaves the leak as the way to lower the loss.
SIGNALS = {"one channel, 60 ms": 'channels = ["Oz"]\ntmax = 0.06', "17 channels, 0.8 s": ""}


def rows(folder):
    for signal, settings in SIGNALS.items():
        (folder / "caia.toml").write_text(f"[preprocess]\n{settings}")
        for protocol in ("paired", "zero-shot"):
            caia(folder, *TRAIN.split(), "--protocol", protocol)
            (result,) = caia(folder, "eval")["results"]
            ranks = "{:.1f} ({:.1f} to {:.1f})".format(*(result[f"mean_rank{end}"] for end in ("", "_low", "_high")))
            tops = {f"top-{k} %": 100 * result[f"top{k}"] for k in (1, 5)}
            yield {
                "noise": signal,
                "protocol": protocol,
                "candidates": result["n_candidates"],
                **tops,
                "mean rank": ranks,
            }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        caia(
            scratch,
            "simulate",
            "things-eeg",
            "data/things-eeg",
            *NOISE.split(),
            "--images",
            Path(sys.argv[1]).resolve(),
        )
        print(tabulate(list(rows(Path(scratch))), headers="keys", tablefmt="github"))
