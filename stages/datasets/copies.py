"""Finds the pictures that are copies of one another: resized, saved again, mirrored, stretched or slightly cropped.

Coarse outlines name the suspects. Each is then laid exactly over its partner, and the two must agree everywhere.
docs/method.md has the rates that the thresholds give.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from stages.parallel import threaded, tracked

Item = TypeVar("Item")

SIDE, CELLS = 48, 8  # pixels a side of a sketch, and of its outline
COARSE, FINE, FINEST = (2.2, 4.5), (1.2, 4), (0.9, 2)  # bands of detail, each between two blurs in pixels
SUSPECT, SAME = 0.7, 0.8  # the correlation of two outlines, and that of aligned detail
MISSES = 3  # suspects of one picture that prove to be others, before the less likely ones are let go
LEAST_OVERLAP = 0.5
NOISE = 6  # grey levels by which saving again may change a sketch
WORST_PLACE = 3  # in units of that noise, for a copy that has lost much everywhere
FEWEST_WAVES = 7.4  # a grating is made of fewer, and a photograph of more
BLOCK, CHUNK = 16, 512  # pictures that are compared at a time, and with how many; their products fit the cache

# What a copy may have lost at the start and the end of an axis. Each stands for the crops around it.
WHOLE = (0.0, 0.0)
CROPS = list(product((0.035, 0.115), repeat=2))
MIDDLES = [(0.14, 0.14), (0.21, 0.21)]  # the square in an oblong
SHIFTS = [(0.08, -0.08), (-0.08, 0.08)]  # two crops of a third picture
SPANS = [WHOLE, *CROPS, *MIDDLES, *SHIFTS]
WINDOWS = [  # down, and across
    (WHOLE, WHOLE),
    *product(CROPS, repeat=2),
    *((WHOLE, span) for span in [*MIDDLES, SHIFTS[0]]),
    *((span, WHOLE) for span in [*MIDDLES, SHIFTS[0]]),
    *((SHIFTS[0], span) for span in SHIFTS),
]


def sketch(picture: Image.Image) -> np.ndarray:
    """Return the whole RGB picture, squeezed into a small square."""
    return np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC, reducing_gap=3))


def sketches_of(items: Sequence[Item], picture: Callable[[Item], Image.Image]) -> np.ndarray:
    made = tracked("sketching", threaded(lambda item: sketch(picture(item)), items), len(items), "picture")
    return np.fromiter(made, (np.uint8, (SIDE, SIDE, 3)))


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)


def _grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture.astype(np.float32), cv2.COLOR_RGB2GRAY)


def _detail(grey: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    """Keep what lies between two scales, at an even contrast, so that one strong contour cannot decide alone."""
    band = _blurred(grey, fine) - _blurred(grey, coarse)
    return band / np.sqrt(_blurred(band**2, 2 * coarse) + 1)


def _sampling(start: float, end: float) -> np.ndarray:
    """Return the matrix that takes the cells of an outline from one axis of a sketch."""
    places = (start + (np.arange(CELLS) + 0.5) / CELLS * (1 - start - end)) * SIDE - 0.5
    return np.maximum(0, 1 - np.abs(places.clip(0, SIDE - 1)[:, None] - np.arange(SIDE))).astype(np.float32)


def _outlines(sketches: np.ndarray, windows: Sequence[Sequence[tuple[float, ...]]]) -> np.ndarray:
    """Return (pictures, windows, cells, cells), each of unit length."""
    smooth = np.stack([_detail(_grey(each), *COARSE) for each in sketches])
    sampling = {span: _sampling(*span) for span in SPANS}
    outlines = np.stack([sampling[down] @ smooth @ sampling[across].T for down, across in windows], 1)
    return outlines / np.linalg.norm(outlines, axis=(2, 3), keepdims=True).clip(1e-3)


def _is_grating(grey: np.ndarray) -> bool:
    power = np.abs(np.fft.fft2(_detail(grey, *FINE) * np.outer(*[np.hanning(SIDE)] * 2))) ** 2
    return power.sum() ** 2 <= 2 * FEWEST_WAVES * (power**2).sum()  # each wave has two peaks


def _is_plain_shape(grey: np.ndarray) -> bool:
    """Tell a convex figure of one shade on a ground of another."""
    contrast = np.abs(grey - np.median(grey[[0, -1]]))
    figure = (contrast >= contrast.max() / 2).astype(np.uint8)
    core = grey[cv2.erode(figure, np.ones((3, 3), np.uint8)) > 0]
    hull = cv2.contourArea(cv2.convexHull(np.argwhere(figure).astype(np.int32)))
    return figure.sum() > hull and len(core) > 0 and core.std() < contrast.max() / 20


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """A small object on a shared ground differs in one place only, while resampling leaves a trace everywhere."""
    edges = np.sqrt(_blurred((first - _blurred(first, 1.3)) ** 2, 1.5))
    difference = _blurred(first - second, 1.3) / (NOISE + edges / 2)
    trace = np.quantile(np.abs(difference - _blurred(difference, 2)), 0.75)
    return np.abs(difference).max() <= min(WORST_PLACE, 1 + 8 * trace)


def _match(first: np.ndarray, second: np.ndarray, inside: np.ndarray) -> bool:
    """Compare two aligned sketches where they overlap."""
    pictures = [first, np.where(inside[..., None], second, first)]
    greys = [_grey(each) for each in pictures]
    one, other = (_detail(each, *FINEST) * inside for each in greys)
    if 2 * (one * other).sum() <= SAME * (one**2 + other**2).sum() or not _agree(*greys):
        return False
    # A copy may have been turned grey, and JPEG keeps colours only coarsely.
    was_greyed = (np.ptp(first, axis=2).max() < 1) != (np.ptp(second, axis=2).max() < 1)
    return was_greyed or _agree(*(_blurred(each, 2) for each in pictures))


def _warped(picture: np.ndarray, warp: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, warp[:2], (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _is_part(whole: np.ndarray, part: np.ndarray, window: int) -> bool:
    """Tell whether one sketch is a region of the other, near this window."""
    (top, bottom), (left, right) = WINDOWS[window]
    warp = np.array([[1 - left - right, 0, left * SIDE], [0, 1 - top - bottom, top * SIDE], [0, 0, 1]])
    moved, fixed = _grey(whole), _grey(part)
    until, everywhere = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 2e-3), np.empty(0, np.uint8)
    for scales in (COARSE, FINE, FINE):  # fine stripes alone would lock on a neighbouring one
        target, start = _detail(fixed, *scales), _detail(_warped(moved, warp), *scales)
        try:
            fit, step = cv2.findTransformECC(
                target, start, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, until, everywhere, 1
            )
        except cv2.error:  # they drifted apart
            return False
        if fit < SAME:
            return False
        warp = warp @ np.vstack([step, [0, 0, 1]])
    core = np.pad(np.ones_like(fixed[1:-1, 1:-1]), 1)  # resampling spoils the rim of each
    inside = _warped(core, warp) * core > 0.5
    return inside.mean() >= LEAST_OVERLAP and _match(_warped(whole, warp), part, inside)


def _is_copy(whole: np.ndarray, part: np.ndarray, fits: np.ndarray) -> bool:
    """`fits` has the correlation of the outlines in each window, as it is and mirrored."""
    whole, part = whole.astype(np.float32), part.astype(np.float32)
    if fits[0, 0] > SAME and _match(whole, part, np.ones((SIDE, SIDE), bool)):
        return True
    # The outline of a symmetrical object fits either way round.
    ways = (way for way in (0, 1) if fits[way].max() > fits.max() - 0.1)
    found = any(_is_part(whole, np.fliplr(part) if way else part, int(fits[way].argmax())) for way in ways)
    # Size, place and direction are all that such a picture shows, so with others it is another picture.
    return found and not any(_is_grating(grey) or _is_plain_shape(grey) for grey in map(_grey, (whole, part)))


def find_copies(sketches: np.ndarray, of: int | None = None) -> list[tuple[int, int]]:
    """Return the pairs of rows that show one picture, the lower first. With `of`, that is among so many first rows."""
    starts = range(0, len(sketches), CHUNK)
    wholes = np.vstack([_outlines(sketches[start : start + CHUNK], WINDOWS[:1]) for start in starts])
    wholes = wholes.reshape(len(sketches), -1)

    def search(start: int) -> list[tuple[int, int]]:
        outlines = _outlines(sketches[start : start + BLOCK], WINDOWS)
        outlines = np.stack([outlines, outlines[..., ::-1]], 1).reshape(len(outlines), -1, CELLS**2)
        others = wholes if of is None or start < of else wholes[:of]
        products = (outlines.reshape(-1, CELLS**2) @ others[at : at + CHUNK].T for at in range(0, len(others), CHUNK))
        best = np.hstack([each.reshape(*outlines.shape[:2], -1).max(1) for each in products])
        pairs = []
        for row, (windows, scores) in enumerate(zip(outlines, best, strict=True), start):
            suspects, misses = np.flatnonzero(scores >= SUSPECT), 0
            for other in suspects[np.argsort(-scores[suspects], kind="stable")].tolist():
                if other == row or (of is not None and min(row, other) >= of):
                    continue
                if _is_copy(sketches[row], sketches[other], (windows @ wholes[other]).reshape(2, -1)):
                    pairs.append((min(row, other), max(row, other)))
                elif (misses := misses + 1) == MISSES:
                    break
        return pairs

    blocks = range(0, len(sketches), BLOCK)
    with threadpool_limits(1, "blas"):
        found = tracked("seeking copies", threaded(search, blocks), len(blocks), "block")
        return sorted({pair for pairs in found for pair in pairs})
