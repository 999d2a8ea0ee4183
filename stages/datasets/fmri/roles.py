"""Tells from their names which of a user's arrays are responses and pictures, for training and for test."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stages.datasets.fmri.containers import Variable
from stages.datasets.fmri.study import UNSPLIT
from stages.datasets.trials import SPLITS
from stages.errors import CaiaError, a_few, suggest

SPLIT_WORDS = {"train": "train|trn|^tr$", "test": "^test|test$|tst|^te$"}
KIND_WORDS = {
    "responses": "fmri|voxel|beta|bold|resp|brain|neur|activ|^eeg|^meg",
    "pictures": "stim|image|img|pic|photo|pixel",
    "neither": "label|^ind(ex|ices)$|^idx$|^ids?$|mask|coord|^xyz$|meta",
}
KEY_OPTIONS = {"responses": "--response-keys", "pictures": "--picture-keys"}
PICTURES = "--images"  # begins the name of whatever came with that option


@dataclass(frozen=True)
class Folder:
    """Picture files, in the order of their rows."""

    path: Path
    files: list[Path]

    def __str__(self) -> str:
        return str(self.path)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.files),)


Held = Variable | Folder


def _meaning(name: str, vocabulary: Mapping[str, str]) -> str:
    """A key says more than its file's name, and that more than its folder's."""
    for part in reversed(name.split("/")):
        words = [word.lower() for word in re.findall(r"[fF]MRI|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)]
        meant = [meaning for meaning, known in vocabulary.items() if any(re.search(known, word) for word in words)]
        if meant:
            return "neither" if "neither" in meant else meant[0] if len(meant) == 1 else ""
    return ""


def _listing(held: Mapping[str, Held]) -> str:
    return a_few((f"{name.removeprefix(f'{PICTURES}/')} {item.shape}" for name, item in held.items()), 12)


def _named(names: Iterable[str], key: str) -> list[str]:
    return [name for name in names if f"/{name}".endswith("/" + re.sub(r"\.npy$", "", key))]


def without_labels(held: Mapping[str, Held], keys: Mapping[str, Sequence[str]]) -> dict[str, Held]:
    """A vector holds labels or row numbers, unless it is the one test row that goes with a training table."""

    def role(name: str) -> str:
        return _meaning(name, KIND_WORDS) or re.sub("train|trn|test|tst|tr|te", "", name.lower())

    tables = {name for name, item in held.items() if isinstance(item, Folder) or sum(n != 1 for n in item.shape) > 1}
    trained, tested = ({role(name) for name in tables if _meaning(name, SPLIT_WORDS) == split} for split in SPLITS)
    alone = {name for name in held if _meaning(name, SPLIT_WORDS) == "test" and role(name) in trained - tested}
    asked = {name for named in keys.values() for key in named[1:] for name in _named(held, key)}
    kept = tables | alone | asked
    return {name: item for name, item in held.items() if name in kept and item.shape}


def _by_keys(held: Mapping[str, Held], keys: Sequence[str], kind: str) -> dict[str, str]:
    chosen = {}
    for split, key in zip(SPLITS if len(keys) == 2 else [UNSPLIT], keys, strict=True):
        matches = _named(held, key)
        if len(matches) != 1:
            raise CaiaError(
                f"{KEY_OPTIONS[kind]} names '{key}', and {len(matches) or 'no'} tables of numbers are called so."
                f"{'' if matches else suggest(key, held)} Choose from: {_listing(held)}."
            )
        chosen[split] = matches[0]
    return chosen


def _kinds(held: Mapping[str, Held]) -> dict[str, str]:
    """Names such as X and Y say nothing, but only pictures can have more than two axes beside a plain table."""
    kinds = {
        name: "pictures" if name.startswith(PICTURES) or isinstance(item, Folder) else _meaning(name, KIND_WORDS)
        for name, item in held.items()
    }
    missing = [kind for kind in KEY_OPTIONS if kind not in kinds.values()]
    for name in (name for name, kind in kinds.items() if not kind and missing):
        kinds[name] = missing[0] if len(missing) == 1 else "pictures" if len(held[name].shape) > 2 else "responses"
    return kinds


def assign(held: Mapping[str, Held], keys: Mapping[str, Sequence[str]], place: Path) -> dict[str, dict[str, str]]:
    """The name of each kind's array in each split."""
    roles = {kind: _by_keys(held, named, kind) for kind, named in keys.items() if named}
    kinds = _kinds({name: item for name, item in held.items() if all(name not in r.values() for r in roles.values())})
    for kind in (kind for kind in KEY_OPTIONS if kind not in roles):
        splits = {name: _meaning(name, SPLIT_WORDS) or UNSPLIT for name in kinds if kinds[name] == kind}
        if set(splits.values()) >= set(SPLITS):
            splits = {name: split for name, split in splits.items() if split in SPLITS}
        if len(splits) == 1:
            roles[kind] = {UNSPLIT: next(iter(splits))}
        elif sorted(splits.values()) == sorted(SPLITS):
            roles[kind] = {split: name for split in SPLITS for name in splits if splits[name] == split}
    if len(roles) < 2 or roles["responses"].keys() != roles["pictures"].keys():
        raise CaiaError(
            f"Cannot tell which responses go with which pictures in {place}, which holds: {_listing(held)}. "
            "Name them with --response-keys TRAIN TEST and --picture-keys TRAIN TEST (one name each for a single "
            "set), and give --images if the pictures are elsewhere."
        )
    for name in (named[UNSPLIT] for named in roles.values() if UNSPLIT in named and not any(keys.values())):
        if _meaning(name, SPLIT_WORDS) == "train":
            raise CaiaError(
                f"{held[name]} is named as a training set, but no test set was found among: {_listing(held)}. Add it, "
                "or name both with --response-keys TRAIN TEST and --picture-keys TRAIN TEST. To hold out "
                f"--test-share of this set instead, give --response-keys {roles['responses'][UNSPLIT]}."
            )
    return roles
