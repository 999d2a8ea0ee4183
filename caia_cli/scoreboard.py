"""Scores as a table, with what a reviewer needs to know about them."""

from collections.abc import Mapping, Sequence
from typing import Any

from caia_cli.output import table, window

PAIRED = (
    "PAIRED: each candidate was fused with the signal recorded for it, which leaks the answer. "
    "This is no zero-shot score, and cannot be compared with one."
)
SHOWN_CONFUSIONS = 10

Result = Mapping[str, Any]


def marked(name: str, result: Result) -> str:
    return name + (f" ({result['protocol']})" if result["protocol"] in ("paired", "calibrated") else "")


def _percent(figures: Result, name: str) -> str:
    return "{:5.1f} ({:.1f} to {:.1f})".format(*(100 * figures[name + end] for end in ("", "_low", "_high")))


def _named(results: Sequence[Result], mean: Result | None) -> list[tuple[dict[str, str], Result]]:
    """Each result, and the mean of several, with the cells that say whose it is."""
    several = len({result["preset"] for result in results}) > 1
    everyone = [*results, *([{**mean, "subject": "mean"}] if mean and len(results) > 1 else [])]
    return [
        ({"subject": marked(each["subject"] or "-", each)} | ({"preset": each["preset"]} if several else {}), each)
        for each in everyone
    ]


def _tops(figures: Result, topk: Sequence[int]) -> dict[str, str]:
    tops = {f"top-{k} % (95% interval)": _percent(figures, f"top{k}") for k in topk}
    return tops | {"mean rank": f"{figures['mean_rank']:.1f}", "MRR": f"{figures['mrr']:.3f}"}


def _ways_table(results: Sequence[Result], mean: Result | None) -> str:
    from stages.evaluate.results import ways_in

    ways = sorted({n for result in results for n in ways_in(result)})
    rows = [
        name | {f"{n}-way %": _percent(each, f"way{n}") if f"way{n}" in each else "" for n in ways}
        for name, each in _named(results, mean)
    ]
    return table([*rows, {"subject": "chance"} | {f"{n}-way %": f"{100 / n:5.1f}" for n in ways}])


def _repetitions_table(results: Sequence[Result], mean: Result | None, topk: Sequence[int]) -> str:
    return table(
        [
            name | {"repetitions": point["repetitions"], "groups": point.get("groups", "")} | _tops(point, topk)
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


def warnings_on(result: Result) -> list[str]:
    lines = [PAIRED] if result["protocol"] == "paired" else []
    if result["whitener_saw_test"]:
        lines.append("These files were whitened with test trials included. The raw release avoids that.")
    return [*lines, *(f"Caution: {caution}" for caution in result["cautions"])]


def _conditions(result: Result) -> str:
    if result["protocol"] == "external":
        return (
            f"Protocol: external (caia cannot check how these scores were made), {result['n_candidates']} candidates."
        )
    data = "SIMULATED data" if result["simulated"] else f"{result['dataset']} ({result['release']})"
    lines = [
        f"Protocol: {result['protocol']}, {result['split']}, {result['n_candidates']} candidates, {data}.",
        f"Signal: {window(result['window'])}, {len(result['channels'])} channels, "
        f"{result['repetitions']:g} repetitions averaged. Whitener: {result['whitener']}.",
    ]
    if calibration := result["calibration"]:
        lines.append(f"Calibrated on {calibration['trials']:,} of this subject's training trials.")
    return "\n".join([*lines, *warnings_on(result)])


def scoreboard(results: Sequence[Result], mean: Result | None, topk: Sequence[int], further: Sequence[str] = ()) -> str:
    """`further` tables go between the scores and the notes on them."""
    rows = [name | _tops(each, topk) | {"run": each.get("run", "")} for name, each in _named(results, mean)]
    for candidates, result in {result["n_candidates"]: result for result in results}.items():
        chance = {f"top-{k} % (95% interval)": f"{100 * result[f'top{k}_chance']:5.1f}" for k in topk}
        chance |= {"mean rank": f"{result['mean_rank_chance']:.1f}", "MRR": f"{result['mrr_chance']:.3f}"}
        rows.append({"subject": "chance", **chance, "run": f"{candidates}-way"})
    runs_under: dict[str, list[str]] = {}
    for result in results:
        runs_under.setdefault(_conditions(result), []).append(result["run"])
    notes = [text if len(runs_under) == 1 else f"For {', '.join(runs)}:\n{text}" for text, runs in runs_under.items()]
    return "\n\n".join([table(rows), *further, *notes])
