"""Times PixCorr and SSIM against the papers' loop over NumPy and scikit-image, on one thread and random pictures.

Usage: python examples/metrics_benchmark.py [PAIRS]
"""

import sys
import time

import cv2
import numpy as np
import torch
from PIL import Image
from skimage.color import rgb2gray
from skimage.metrics import structural_similarity
from torchvision.transforms.functional import resize

from stages.reconstruct.metrics.pixels import Compared


def as_the_papers_resize(picture, protocol):
    if protocol == "brain-diffuser":
        return np.asarray(Image.fromarray(picture).resize((425, 425))) / 255
    tensor = torch.tensor(picture).permute(2, 0, 1) / 255
    return resize(resize(tensor, [256, 256]), [425, 425]).permute(1, 2, 0).numpy()


def plain(redrawn, seen, protocol):
    """PixCorr and SSIM of one pair."""
    a, b = (as_the_papers_resize(picture, protocol) for picture in (redrawn, seen))
    form = {"channel_axis": -1} if protocol == "brain-diffuser" else {}  # what `multichannel` did until 0.19
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": 1.0}
    greys = (rgb2gray(picture) for picture in (a, b))
    return np.corrcoef(a.ravel(), b.ravel())[0, 1], structural_similarity(*greys, **window, **form)


def ours(redrawn, seen, protocol):
    a, b = (Compared(picture, protocol) for picture in (redrawn, seen))
    return a.pixcorr(b), a.ssim(b)


def main(count):
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    coarse = np.random.default_rng(0).integers(0, 256, (count + 1, 40, 40, 3), np.uint8)
    seen = [cv2.resize(each, (425, 425)) for each in coarse[1:]]
    redrawn = [cv2.resize(each, (512, 512)) for each in coarse[1:] // 2 + coarse[:-1] // 2]
    for protocol in ("mindeye", "brain-diffuser"):
        seconds, scores = [], []
        for way in (plain, ours):
            started = time.process_time()
            scores.append(np.array([way(*pair, protocol) for pair in zip(redrawn, seen, strict=True)]))
            seconds.append((time.process_time() - started) / count)
        print(
            f"{protocol}: scikit-image loop {seconds[0] * 1000:.1f} ms a pair, caia {seconds[1] * 1000:.1f} ms "
            f"({seconds[0] / seconds[1]:.1f}x); largest difference {np.abs(scores[0] - scores[1]).max():.1e}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
