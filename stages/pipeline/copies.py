"""Keeps copies of a test picture from a model: before it is trained, and before a stored one is scored."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from stages.datasets.trials import AbsentError
from stages.errors import CaiaError, a_few
from stages.pipeline.afterwards import inputs_of
from stages.pipeline.choices import Choices
from stages.pipeline.origins import picture_files_of
from stages.workspace.artifact import Artifact, Step
from stages.workspace.checksums import digest_of_value
from stages.workspace.store import Workspace

VERSION = 1  # raise it when other pictures would now count as copies

Pairs = list[list[str]]  # of digests


def copies_among(workspace: Workspace, digests: Iterable[str], files: Callable[[], Mapping[str, str]]) -> Pairs:
    """`files` gives the path of each digest. The answer is kept, and then serves without them."""
    distinct = sorted(set(digests))

    def search() -> Pairs:
        if not (paths := files()).keys() >= set(distinct):
            raise AbsentError("The picture files are gone.")
        from stages.datasets.copies import SIDE, find_copies, sketches_of  # OpenCV is slow to import
        from stages.datasets.pictures import open_picture

        sketches = sketches_of([paths[digest] for digest in distinct], partial(open_picture, enough=2 * SIDE))
        return [[distinct[one], distinct[other]] for one, other in find_copies(sketches)]

    return workspace.notes.recall(["copies", VERSION, digest_of_value(distinct)], search)


def copies_step(pairs: Pairs, labels: Iterable[Sequence[str]], in_folds: bool) -> Step | None:
    """Return the pairs that change what a model learns, if any do. A label is a digest, a concept and a split.

    Whole concepts are held out, so a pair within one changes nothing. Nor does the very file of a test picture, which
    training leaves out by itself.
    """
    trained, tested = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for digest, concept, split in labels:
        (trained if in_folds or split == "train" else tested)[digest].add(concept)

    def crosses(one: str, other: str) -> bool:
        others = trained[other] | (tested[other] if one != other else set())
        return bool(trained[one] and others) and len(trained[one] | others) > 1

    kept = [pair for pair in pairs if crosses(*pair) or crosses(*pair[::-1])]
    return (
        Step("copies", VERSION, lambda _: {"pairs": kept}, sources={"pairs": digest_of_value(kept)}) if kept else None
    )


def copies_of_model(workspace: Workspace, model: Artifact) -> Pairs:
    """Return the copies among a stored model's pictures."""
    digest_of = workspace.manifest(workspace.locate(model.manifest.inputs["pictures"])).sources

    def files(digests: list[str]) -> Mapping[str, str]:
        return picture_files_of(workspace, Choices(workspace), inputs_of(workspace, model), digests)

    def among(digests: list[str]) -> Pairs:
        return copies_among(workspace, digests, partial(files, digests))

    with suppress(CaiaError):
        return among(list(digest_of.values()))
    from stages.audit.overlap import Overlap  # the files of other subjects' pictures were not looked for

    return among([digest_of[image] for image in Overlap(model, inputs_of(workspace, model)).images])


def refuse_learned_copies(workspace: Workspace, model: Artifact) -> bool:
    """Return whether copies could be sought. An earlier release left out only identical files."""
    try:
        pairs = copies_of_model(workspace, model)
    except CaiaError:
        return False
    if pairs:
        from stages.audit.overlap import Overlap

        overlap = Overlap(model, inputs_of(workspace, model))
        if learned := overlap.learned(overlap.copies(pairs)):
            raise CaiaError(
                f"The model of {model.info['subject']} ({model.key}) learned from copies of its test pictures, which "
                f"inflates its score: {a_few(learned)}. Train it again, which leaves them out: 'caia run'."
            )
    return True
