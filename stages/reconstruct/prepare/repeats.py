"""Finds the rows that show one picture, as it is or as a copy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xxhash
from PIL import Image

from stages.datasets.copies import SIDE, find_copies, sketch
from stages.datasets.trials import SPLITS
from stages.parallel import threaded, tracked
from stages.reconstruct.prepare.artifact import open_pictures
from stages.workspace.artifact import Artifact

Look = tuple[str, np.ndarray]  # the digest of a picture's pixels, and its sketch


def digest_of(picture: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(picture).data, seed=picture.shape[1])


def look_at(rows: Sequence[Any] | np.ndarray, picture: Callable[[Any], np.ndarray] = np.asarray) -> list[Look]:
    sketches: dict[str, np.ndarray] = {}  # rows that show one picture share theirs

    def look(row: Any) -> Look:
        digest = digest_of(pixels := picture(row))
        return digest, sketches.setdefault(digest, sketch(Image.fromarray(pixels)))

    return list(tracked("comparing pictures", threaded(look, rows), len(rows), "picture"))


def same_pictures(these: Sequence[Look], others: Sequence[Look] = ()) -> list[tuple[str, str]]:
    """Pair the digest of each of these with itself, and with those of its copies in either list, both ways round."""
    sketches, first = dict([*these, *others]), dict(these)
    digests, stack = list(sketches), np.array([*sketches.values()], np.uint8).reshape(-1, SIDE, SIDE, 3)
    pairs = [(digests[one], digests[other]) for one, other in find_copies(stack, len(first))] if first else []
    return [*((digest, digest) for digest in first), *pairs, *(pair[::-1] for pair in pairs)]


def shared_rows(train: Sequence[Look], test: Sequence[Look]) -> tuple[np.ndarray, np.ndarray]:
    """Tell which training rows show a test picture, and which test rows a training picture."""
    trained, tested = [digest for digest, _ in train], [digest for digest, _ in test]
    sides = set(trained), set(tested)
    pairs = [(one, other) for one, other in same_pictures(test, train) if one in sides[0] and other in sides[1]]
    return np.isin(trained, [one for one, _ in pairs]), np.isin(tested, [other for _, other in pairs])


def repeats_among(looks: Sequence[Look]) -> np.ndarray:
    """Return (rows, rows): whether the two show one picture."""
    digests, numbers = np.unique([digest for digest, _ in looks], return_inverse=True)
    same = np.zeros((len(digests),) * 2, bool)
    same[*np.searchsorted(digests, same_pictures(looks)).T] = True
    return same[np.ix_(numbers, numbers)]


def review(prepared: Artifact) -> dict[str, Any]:
    """Say what an artifact that was prepared without a search for copies has of them, by its small pictures."""
    train, test = (look_at(np.asarray(open_pictures(prepared, split)[:])) for split in SPLITS)
    seen = int(shared_rows(train, test)[1].sum())
    repeated = len(dict(test)) < len(test) or len(same_pictures(test)) > len(test)
    return {"seen": seen, "leaks": bool(seen or prepared.info["test_responses_in_train"]), "repeated": repeated}
