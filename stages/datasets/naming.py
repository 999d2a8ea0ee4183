"""Reads the subject, day and run from the path of a lab's recording."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from stages.datasets.formats import stem_and_ending
from stages.errors import CaiaError
from stages.settings import subject_name

START = r"(?<![^\W_])"
# 'subject_data' names nobody: a label without a digit counts only after 'sub-'.
SUBJECT = re.compile(
    rf"{START}(?:sub-|(?:sub|subj|subject|participant)(?:[-_ ](?=[a-z]*\d)|(?=\d)))(\d+(?=ses|run|day)|[^\W_]+)"
)
DAY = re.compile(r"(?<![a-z])(?:ses|sess|session|day)(?:[-_ ]?(\d+)|-([^\W_]+))")
RUN = re.compile(r"(?<![a-z])(?:run|block|part)[-_ ]?(\d+)")
OCCASION = re.compile(
    r"(?<![a-z])(?:(?:session|visit|week|task)[-_ ]?[^\W_]+|(?:pre|post|val|validation)(?![a-z]))|\d{4}-?\d\d-?\d\d"
)
GROUP = re.compile(r"(?<![a-z])(patient|pat|control|ctrl|ctl|hc|young|old|child|adult|group[-_ ]?[^\W_]+)s?(?![a-z])")
SAYS_NO_PERSON = {"train", "training", "test", "testing", "raw", "epo", "eeg", "meg"}


class Named(NamedTuple):
    subject: str
    person: str  # what a table may call that subject; a lone one is sub-01 whatever its file is called
    day: str  # as the path spells it; empty if it does not say
    run: str


def _last(pattern: re.Pattern[str], text: str) -> str:
    return next((match[match.lastindex or 0] for match in reversed(list(pattern.finditer(text)))), "")


def name_recordings(paths: Sequence[Path], root: Path) -> dict[Path, Named]:
    """Without a 'sub-NN', recordings are one person's only if their paths differ in nothing but day and run."""
    texts = {
        path: path.with_name(stem_and_ending(path)[0] or "-").relative_to(root).as_posix().lower() for path in paths
    }
    labels = {path: _last(SUBJECT, f"{root.name.lower()}/{text}") for path, text in texts.items()}
    tokens = {
        path: re.findall(r"[^\W_]+", RUN.sub("", DAY.sub("", text))) for path, text in texts.items() if not labels[path]
    }
    common = SAYS_NO_PERSON | (set.intersection(*map(set, tokens.values())) if tokens else set())
    named = {}
    for path, text in texts.items():
        own = tokens.get(path, [])
        label = labels[path] or "".join(dict.fromkeys(token for token in own if token not in common))
        person = label or "".join(token for token in own if token not in SAYS_NO_PERSON)
        named[path] = Named(subject_name(label or "1"), person, _last(DAY, text), _last(RUN, text))
    return named


def _home(path: Path, root: Path) -> tuple[Path, str]:
    """The outermost folder or file whose name gives the subject, and its spelling of that. Else the file's folder."""
    steps = [step for step in (path, *path.parents) if step.is_relative_to(root)]
    labels = {step: label for step in steps if (label := _last(SUBJECT, step.name.lower()))}
    its = [step for step, label in labels.items() if subject_name(label) == subject_name(next(iter(labels.values())))]
    if not its:
        return path.parent, ""
    at = its[-1].name.lower().rfind(labels[its[-1]])
    return its[-1], its[-1].name[at : at + len(labels[its[-1]])]


def _of_person(path: Path, label: str) -> list[str]:
    """Return the words of a file's name that tell people apart, beside its `label`, rather than their recordings."""
    name = RUN.sub("", DAY.sub("", stem_and_ending(path)[0].lower()))
    if not label:
        return re.findall(r"\d+", name)
    return GROUP.findall(name) + re.findall(rf"{re.escape(label)}[-_](\d+)", name) * label.isalpha()


def require_one_person(subject: str, paths: Iterable[Path], root: Path) -> None:
    """Folders of one subject name are one person's only if they differ in nothing but an occasion, as ses-1 does."""
    groups: dict[object, Path] = {}
    siblings: dict[Path, tuple[str, Path]] = {}
    for path in paths:
        home, label = _home(path, root)
        folder = home.parent if home == path else home
        text = SUBJECT.sub("", folder.relative_to(root).as_posix().lower()) if folder.is_relative_to(root) else ""
        words = re.findall(r"[^\W_]+", OCCASION.sub("", RUN.sub("", DAY.sub("", text))))
        words += _of_person(path, label) if home == path or not label else []
        home = home if label else path
        groups.setdefault((bool(label), frozenset(words) - SAYS_NO_PERSON), home)
        spelling, other = (label, home) if home == path else siblings.setdefault(home.parent, (label, home))
        if len(groups) > 1 or spelling != label:
            raise CaiaError(
                f"{other if spelling != label else next(iter(groups.values()))} and {home} would both be {subject}. "
                "If they are two people, give each a name of their own, such as sub-control01, or pass one folder with "
                "--source. If they are one person, move both into one folder of that name."
            )


def contradicts(name: str, path: str) -> bool:
    """Whether a name such as 'P02_log' or 'run-2' numbers something differently from a path."""
    its, others = (set(re.findall(r"([a-z]+)[-_ ]?0*(\d+)", text.lower())) for text in (name, path))
    return any(word in dict(others) for word, _ in its - others)


def day_numbers(labels: dict[Path, str]) -> dict[Path, int]:
    """A day's own number, or its place among labels such as 'pre' and 'post'."""
    if all(label.isdecimal() and int(label) for label in labels.values()):
        return {path: int(label) for path, label in labels.items()}
    ordered = sorted(set(labels.values()))
    return {path: ordered.index(label) + 1 for path, label in labels.items()}
