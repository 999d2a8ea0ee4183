"""Reads the subject, day and run from the path of a lab's recording."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stages.datasets.formats import stem_and_ending
from stages.settings import subject_name

START = r"(?<![^\W_])"
# 'subject_data' names nobody: a label without a digit counts only after 'sub-'.
SUBJECT = re.compile(
    rf"{START}(?:sub-|(?:sub|subj|subject|participant)(?:[-_ ](?=[a-z]*\d)|(?=\d)))(\d+(?=ses|run|day)|[^\W_]+)"
)
DAY = re.compile(r"(?<![a-z])(?:ses|sess|session|day)(?:[-_ ]?(\d+)|-([^\W_]+))")
RUN = re.compile(r"(?<![a-z])(?:run|block|part)[-_ ]?(\d+)")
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
