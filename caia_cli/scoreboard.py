"""Scores as a table, with what a reviewer needs to know about them."""

from collections.abc import Sequence

from caia_cli.output import table
from stages.report.wording import Result, chance_rows, conditions, marked, percent, score_rows, tops, warnings_on

SHOWN_CONFUSIONS = 10


def _named(results: Sequence[Result], mean: Result | None) -> list[tuple[dict[str, str], Result]]:
    """Each result, and the mean of several, with the cells that say whose it is."""
    several = len({result["preset"] for result in results}) > 1
    everyone = [*results, *([{**mean, "subject": "mean"}] if mean and len(results) > 1 else [])]
    return [
        ({"subject": marked(each["subject"] or "-", each)} | ({"preset": each["preset"]} if several else {}), each)
        for each in everyone
    ]


def _ways_table(results: Sequence[Result], mean: Result | None) -> str:
    from stages.evaluate.results import ways_in

    ways = sorted({n for result in results for n in ways_in(result)})
    rows = [
        name | {f"{n}-way %": percent(each, f"way{n}") if f"way{n}" in each else "" for n in ways}
        for name, each in _named(results, mean)
    ]
    return table([*rows, {"subject": "chance"} | {f"{n}-way %": f"{100 / n:5.1f}" for n in ways}])


def _repetitions_table(results: Sequence[Result], mean: Result | None, topk: Sequence[int]) -> str:
    return table(
        [
            name | {"repetitions": point["repetitions"], "groups": point.get("groups", "")} | tops(point, topk)
            for name, each in _named(results, mean)
            for point in each["by_repetitions"]
        ]
    )


def _confusions_table(results: Sequence[Result], mean: Result | None) -> str:
    named = _named(results, mean)
    if mean and len(results) > 1:
        named = [({"subject": marked("all", mean)}, mean)]
    rows = [
        name | {"seen": pair["concept"], "mistaken for": pair["mistaken_for"], "times": f"{pair['count']:.3g}"}
        for name, each in named
        for pair in each["confusions"][:SHOWN_CONFUSIONS]
    ]
    return table(rows) if rows else "No concept was mistaken for another."


def further_tables(results: Sequence[Result], mean: Result | None, topk: Sequence[int]) -> list[str]:
    tables = [_ways_table(results, mean)]
    if "by_repetitions" in results[0]:
        tables.append(_repetitions_table(results, mean, topk))
    if "confusions" in results[0]:
        tables.append(_confusions_table(results, mean))
    return tables


def _conditions(result: Result) -> str:
    if result["protocol"] == "external":
        return (
            f"Protocol: external (caia cannot check how these scores were made), {result['n_candidates']} candidates."
        )
    return "\n".join([*conditions(result), *warnings_on(result)])


def scoreboard(results: Sequence[Result], mean: Result | None, topk: Sequence[int], further: Sequence[str] = ()) -> str:
    """`further` tables go between the scores and the notes on them."""
    rows = [row for name, each in _named(results, mean) for row in score_rows(name, each, topk)]
    rows += chance_rows(results, topk)
    runs_under: dict[str, list[str]] = {}
    for result in results:
        runs_under.setdefault(_conditions(result), []).append(result["run"])
    notes = [text if len(runs_under) == 1 else f"For {', '.join(runs)}:\n{text}" for text, runs in runs_under.items()]
    return "\n\n".join([table(rows), *further, *notes])
