"""Scores as a table, with what a reviewer needs to know about them."""

from collections.abc import Mapping, Sequence
from typing import Any

from caia_cli.output import table, window

PAIRED = (
    "PAIRED: each candidate was fused with the signal recorded for it, which leaks the answer. "
    "This is no zero-shot score, and cannot be compared with one."
)


def _row(result: Mapping[str, Any], topk: Sequence[int], name: str, run: str = "") -> dict[str, str]:
    tops = {
        f"top-{k} % (95% interval)": "{:5.1f} ({:.1f} to {:.1f})".format(
            *(100 * result[f"top{k}{end}"] for end in ("", "_low", "_high"))
        )
        for k in topk
    }
    return {
        "subject": name + (f" ({result['protocol']})" if result["protocol"] in ("paired", "calibrated") else ""),
        **tops,
        "mean rank": f"{result['mean_rank']:.1f}",
        "MRR": f"{result['mrr']:.3f}",
        "run": run,
    }


def _conditions(result: Mapping[str, Any]) -> str:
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
    if result["protocol"] == "paired":
        lines.append(PAIRED)
    if calibration := result["calibration"]:
        lines.append(f"Calibrated on {calibration['trials']:,} of this subject's training trials.")
    if result["whitener_saw_test"]:
        lines.append("These files were whitened with test trials included. The raw release avoids that.")
    return "\n".join([*lines, *(f"Caution: {caution}" for caution in result["cautions"])])


def scoreboard(results: Sequence[Mapping[str, Any]], mean: Mapping[str, Any] | None, topk: Sequence[int]) -> str:
    rows = [_row(result, topk, result["subject"] or "-", result["run"]) for result in results]
    if mean and len(results) > 1:
        rows.append(_row(mean, topk, "mean"))
    for candidates, result in {result["n_candidates"]: result for result in results}.items():
        chance = [f"{100 * result[f'top{k}_chance']:5.1f}" for k in topk]
        cells = [
            "chance",
            *chance,
            f"{result['mean_rank_chance']:.1f}",
            f"{result['mrr_chance']:.3f}",
            f"{candidates}-way",
        ]
        rows.append(dict(zip(rows[0], cells, strict=True)))
    runs_under: dict[str, list[str]] = {}
    for result in results:
        runs_under.setdefault(_conditions(result), []).append(result["run"])
    notes = [text if len(runs_under) == 1 else f"For {', '.join(runs)}:\n{text}" for text, runs in runs_under.items()]
    return "\n\n".join([table(rows), *notes])
