"""The top of a report: the scores, their conditions and the audit's verdict."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from stages.audit.verdict import FAILED, NOT_RUN, PASSED
from stages.evaluate.results import TOPK, as_row, mean_of
from stages.report.blocks import Block, Fact, Figure, Table, Text, Tone
from stages.report.drawing import BLUE, ORANGE, draw, short
from stages.report.runs import Run, by_method, one_for_each_result, origin
from stages.report.wording import (
    PAIRED,
    PARTS,
    Result,
    candidates,
    chance_rows,
    conditions,
    kinds_of_data,
    marked,
    p_value,
    score_rows,
    terms,
    warnings_by,
    warnings_on,
)

SIMULATED = "These data are SIMULATED. Their scores say nothing about accuracy on real brains."


def _audited(runs: Sequence[Run]) -> Fact:
    states = Counter(check["state"] for run in runs for check in run.audit["checks"])
    counts = ", ".join(f"{states[state]} {state}" for state in (PASSED, FAILED, NOT_RUN) if states[state])
    if states[FAILED]:
        return Fact("Audit", "FAILED", f"checks: {counts}", "bad")
    if states[NOT_RUN]:
        return Fact("Audit", "incomplete", f"checks: {counts}", "warning")
    return Fact("Audit", "passed", f"checks: {counts}", "good")


def _headline(mean: Result, k: int) -> Fact:
    value, low, high, chance = (100 * mean[f"top{k}{end}"] for end in ("", "_low", "_high", "_chance"))
    label = f"Top-{k}" + (f", mean of {mean['n_subjects']} subjects" if mean["n_subjects"] > 1 else "")
    parts = "".join(f"; {PARTS[name]} {100 * part[f'top{k}']:.1f}" for name, part in mean.get("parts", {}).items())
    return Fact(label, f"{value:.1f}%", f"95% interval {low:.1f} to {high:.1f}; chance {chance:.1f}{parts}")


def _verdict(results: Sequence[Result], mean: Result | None) -> Fact:
    if not mean:
        above = sum(result["above_chance"] for result in results)
        return Fact("Verdict", f"{above} of {len(results)} above chance", "these results have no mean")
    p = p_value(mean["p"])
    detail = f"2-way {mean['way2']:.1%}, chance 50%; p {'= ' * p[0].isdigit()}{p}"
    tone: Tone = "good" if mean["above_chance"] and mean["protocol"] != "paired" else "warning"
    return Fact("Verdict", marked(mean["verdict"], mean), detail, tone)


def facts(runs: Sequence[Run]) -> list[Fact]:
    def distinct(name: str) -> str:
        return ", ".join(dict.fromkeys(str(run.result[name]) for run in runs))

    results = [run.result for run in one_for_each_result(runs)]
    ways = ", ".join(dict.fromkeys(map(candidates, results)))
    folds = "".join(dict.fromkeys(f"; {result['folds']} folds" for result in results if result["folds"]))
    mean, simulated = mean_of(results, TOPK), {result["simulated"] for result in results}
    leaks: Tone = "bad" if "paired" in distinct("protocol") else "plain"
    data = " and ".join("SIMULATED" if kind else "real" for kind in sorted(simulated))
    return [
        _verdict(results, mean),
        *(_headline(mean, k) for k in TOPK if mean),
        Fact("Protocol", distinct("protocol"), f"{distinct('split')}; {ways}-way{folds}", leaks),
        _audited(runs),
        Fact(
            "Data",
            data,
            "not real recordings" if all(simulated) else distinct("dataset"),
            "warning" if any(simulated) else "plain",
        ),
    ]


def warning_texts(results: Sequence[Result]) -> list[Text]:
    lines = dict.fromkeys(line for result in results for line in warnings_on(result))
    simulated = [SIMULATED] if "simulated" in kinds_of_data(results) else []
    return [Text(line, "bad" if line == PAIRED else "warning") for line in [*simulated, *lines]]


def _named(runs: Sequence[Run]) -> list[tuple[str, Result]]:
    """Each method's runs, and then their mean."""
    groups, named = by_method(one_for_each_result(runs)), list[tuple[str, Result]]()
    for alike in groups:
        named += [(run.result_name, run.result) for run in alike]
        if len(alike) > 1 and (mean := mean_of([run.result for run in alike], TOPK)):
            named.append((marked("mean" + f" of the {len(alike)} above" * (len(groups) > 1), mean), mean))
    return named


def _table(runs: Sequence[Run]) -> Table:
    rows = [row for name, each in _named(runs) for row in score_rows({"subject": name}, each, TOPK)]
    under: dict[str, list[str]] = {}
    for run in one_for_each_result(runs):
        under.setdefault(" ".join(conditions(run.result)), []).append(run.result_name)
    notes = [text if len(under) == 1 else f"For {'; '.join(names)}: {text}" for text, names in under.items()]
    notes += warnings_by((run.result_name, run.result) for run in runs)
    numbers = [{"name": name} | as_row(each) for name, each in _named(runs)]
    caption = " ".join([*notes, "MRR is the mean reciprocal rank of the right picture."])
    return Table(
        "scores", "Scores by subject", rows + chance_rows([run.result for run in runs], TOPK), caption, numbers
    )


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    """The first is at the top."""
    axes.set_yticks(range(len(names)), [short(name, 48) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)


def _figure(runs: Sequence[Run]) -> Figure:
    named, ends = _named(runs), ("", "_low", "_high", "_chance")
    columns = [f"top{k}{end}" for k in TOPK for end in ends]

    def plot(canvas: Canvas) -> None:
        for axes, k in zip(canvas.subplots(1, len(TOPK), sharey=True), TOPK, strict=True):
            value, low, high, chance = (np.array([100 * each[f"top{k}{end}"] for _, each in named]) for end in ends)
            places = np.arange(len(named))
            colours = [BLUE if "run" in each else ORANGE for _, each in named]
            axes.hlines(places, low, high, colours)
            axes.scatter(value, places, c=colours, zorder=3, clip_on=False)
            axes.vlines(chance, places - 0.5, places + 0.5, "black", ":")
            axes.set(xlabel=f"top-{k} accuracy (%)", xlim=(0, None))
            label_rows(axes, [name for name, _ in named])

    numbers = [{"name": name} | {column: each[column] for column in columns} | terms([each]) for name, each in named]
    caption = "Lines are 95% intervals, and the dotted line is chance."
    return draw("accuracy", "Accuracy", caption, numbers, origin(runs), 0.9 + 0.24 * len(named), plot)


def _audit(runs: Sequence[Run]) -> list[Block]:
    rows = [
        {"subject": run.name, "check": check["name"], "state": check["state"], "found": check["summary"]}
        for run in runs
        for check in run.audit["checks"]
    ]
    failed, skipped = ([row for row in rows if row["state"] == state] for state in (FAILED, NOT_RUN))
    reasons = {row["check"]: row for row in reversed(skipped)}.values()
    caption = (
        "shuffled: signals given to the wrong pictures must score chance. prestimulus: so must the signal from before "
        "the picture. concepts and duplicates: nothing of the test may be in training. independence: no score may "
        "depend on another query."
    )
    return [
        *(Text("{subject} FAILED the audit's check '{check}': {found}".format(**row), "bad") for row in failed),
        *(Text("The audit's check '{check}' was not run. {found}".format(**row), "warning") for row in reasons),
        Table("audit", "Every check of the audit", rows, caption, folded=len(runs) > 1),
    ]


def score_blocks(runs: Sequence[Run]) -> list[Block]:
    # The audit also knows the cautions of the other subjects that a model learned from.
    return [
        *warning_texts([each for run in runs for each in (run.result, run.audit)]),
        _table(runs),
        _figure(runs),
        *_audit(runs),
    ]
