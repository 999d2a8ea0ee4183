"""Each query's picture beside the model's five best guesses (the paper's figures 7 and 8)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle
from PIL import Image

from stages.errors import CaiaError
from stages.report.blocks import Figure, Gallery, Strip, Tile, Tone
from stages.report.drawing import GREEN, draw, evenly_spaced, short
from stages.report.runs import Run, origin
from stages.report.wording import terms

GUESSES, EXAMPLES, SIDE = 5, 3, 112
MOST_STRIPS, MOST_PICTURES = 2400, 1000  # which come to about 2 MB and 5 MB
OUTCOMES = SUCCESS, FAILURE, NEAR = "successes", "failures", "failures within the top five"


def _guesses(run: Run) -> list[np.ndarray]:
    """Each query's best candidates among those that it is ranked against."""
    order = np.argsort(-run.scored.among_rivals, axis=1, kind="stable")[:, :GUESSES]
    return [best[:size] for best, size in zip(order, run.scored.ranks.sizes, strict=True)]


def _queries(run: Run) -> np.ndarray:
    return np.flatnonzero(run.scored.ranks.has_rival)


def _with_guesses(queries: Sequence[int], guesses: Sequence[np.ndarray]) -> set[int]:
    return {picture for query in queries for picture in (query, *guesses[query])}


def _spread(queries: np.ndarray, count: int) -> list[int]:
    return queries[evenly_spaced(len(queries), count)].tolist()


def _numbers(run: Run, queries: Sequence[int]) -> list[dict[str, Any]]:
    images, ranks, guesses = run.scored.candidates, run.scored.ranks.rank(), _guesses(run)
    return [
        {"subject": run.name, "run": run.model.key, "image": images[query], "concept": run.concepts[query]}
        | {"rank": ranks[query], "similarity": run.scored.scores[query, query]}
        | {f"guess{place}": images[guess] for place, guess in enumerate(guesses[query], 1)}
        | {f"similarity{place}": run.scored.scores[query, guess] for place, guess in enumerate(guesses[query], 1)}
        | terms([run.result])
        | {"origin": origin([run])}
        for query in queries
    ]


def _strip(run: Run, query: int, guesses: np.ndarray, rank: float) -> Strip:
    def tile(picture: int, detail: str, right: bool) -> Tile:
        return Tile(run.digests[picture][:16], short(run.concepts[picture], 60), detail, right)

    tiles = [tile(guess, f"{run.scored.scores[query, guess]:.2f}", guess == query) for guess in guesses]
    outcomes = [SUCCESS] if rank == 1 else [FAILURE, NEAR] if rank <= GUESSES else [FAILURE]
    tone: Tone = "good" if rank == 1 else "warning" if rank <= GUESSES else "bad"
    place = f"rank {rank:g} of {run.scored.ranks.sizes[query]}" + " (tied)" * int(run.scored.ranks.tied[query] > 1)
    concept = short(run.concepts[query], 60)
    return Strip(f"{run.name}: {place}", [tile(query, "seen", False), *tiles], [run.name, *outcomes], concept, tone)


def _shown(runs: Sequence[Run]) -> list[list[int]]:
    """As many of each run's queries as a page can hold."""
    count, guesses = max(1, MOST_STRIPS // len(runs)), [_guesses(run) for run in runs]
    while True:
        shown = [_spread(_queries(run), count) for run in runs]
        pictures = {
            run.digests[picture]
            for run, queries, best in zip(runs, shown, guesses, strict=True)
            for picture in _with_guesses(queries, best)
        }
        if len(pictures) <= MOST_PICTURES or count == 1:
            return shown
        count = count * 3 // 4


def gallery(title: str, runs: Sequence[Run]) -> Gallery:
    pictures: dict[str, np.ndarray] = {}
    strips, lacking = [], set()
    for run, queries in zip(runs, _shown(runs), strict=True):
        guesses, ranks = _guesses(run), run.scored.ranks.rank()
        strips += [_strip(run, query, guesses[query], ranks[query]) for query in queries]
        needed = sorted(each for each in _with_guesses(queries, guesses) if run.digests[each][:16] not in pictures)
        try:
            for each, picture in zip(
                needed, run.pictures("thumbnails", "thumbnail", needed) if needed else [], strict=True
            ):
                pictures[run.digests[each][:16]] = np.asarray(Image.fromarray(picture).resize((SIDE, SIDE)))
        except CaiaError as error:
            lacking.add(f" Only names are shown. {error}")
    numbers = [row for run in runs for row in _numbers(run, _queries(run).tolist())]
    caption = (
        "In each row, the picture seen comes first, then the model's five best guesses with their similarity. "
        f"The right one is marked in green. From {origin(runs)}.{''.join(sorted(lacking))}"
    )
    if len(strips) < len(numbers):
        caption += (
            f" To keep the page small, it has {len(strips):,} evenly spaced queries; the CSV has all {len(numbers):,}."
        )
    menus = {"Outcome": OUTCOMES} | ({"Subject": [run.name for run in runs]} if len(runs) > 1 else {})
    return Gallery("retrieval", title, caption, pictures, strips, menus, "Concept", numbers)


def examples(title: str, run: Run) -> Figure:
    ranked, guesses = _queries(run), _guesses(run)
    right = run.scored.ranks.rank()[ranked] == 1
    chosen = {"Successes": _spread(ranked[right], EXAMPLES), "Failures": _spread(ranked[~right], EXAMPLES)}
    queries, rows = [query for each in chosen.values() for query in each], max(map(len, chosen.values()))
    needed = sorted(_with_guesses(queries, guesses))
    pictures = dict(zip(needed, run.pictures("thumbnails", "thumbnail", needed), strict=True))

    def plot(canvas: Canvas) -> None:
        for axes, (heading, shown) in zip(
            canvas.subplots(1, 2, gridspec_kw={"wspace": 0.08}), chosen.items(), strict=True
        ):
            for row, query in enumerate(shown):
                for column, picture in enumerate([query, *guesses[query]]):
                    left, top = 1.05 * column + 0.2 * (column > 0), 1.3 * row
                    axes.imshow(pictures[picture], extent=(left, left + 1, top + 1, top))
                    axes.text(left + 0.5, top + 1.04, short(run.concepts[picture], 13), ha="center", va="top", size=6.5)
                    if column and picture == query:
                        for colour, width in (("white", 6), (GREEN, 2.5)):
                            axes.add_patch(
                                Rectangle((left + 0.03, top + 0.03), 0.94, 0.94, fill=False, ec=colour, lw=width)
                            )
            axes.set(xlim=(-0.1, 6.6), ylim=(1.3 * rows, -0.05), aspect="equal")
            axes.set_title(f"{heading}: seen, then the top five" if shown else f"{heading}: none")
            axes.set_axis_off()

    caption = f"{run.name}. The examples are evenly spaced among all successes and all failures, not chosen by eye."
    return draw("examples", title, caption, _numbers(run, queries), origin([run]), 0.55 + 0.95 * rows, plot)
