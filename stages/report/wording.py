"""How a score and its conditions are put, on the terminal and on a page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

PAIRED = (
    "PAIRED: each candidate was fused with the signal recorded for it, which leaks the answer. "
    "This is no zero-shot score, and cannot be compared with one."
)

Result = Mapping[str, Any]


def window(seconds: Sequence[float], sfreq: float | None = None) -> str:
    if seconds[0] == seconds[1]:
        return "no time axis"
    span = f"{seconds[0] * 1000:g} to {seconds[1] * 1000:g} ms"
    return f"{span} at {sfreq:g} Hz" if sfreq else span


def reliability(curve: Result) -> str:
    return f"{curve['peak']:.2f}" + f" at {1000 * curve['peak_time']:.0f} ms" * (len(curve["times"]) > 1)


def marked(name: str, result: Result) -> str:
    return name + (f" ({result['protocol']})" if result["protocol"] in ("paired", "calibrated") else "")


def kinds_of_data(results: Iterable[Result]) -> list[str]:
    return sorted({"simulated" if result["simulated"] else "real" for result in results})


def percent(figures: Result, name: str) -> str:
    return "{:5.1f} ({:.1f} to {:.1f})".format(*(100 * figures[name + end] for end in ("", "_low", "_high")))


def tops(figures: Result, topk: Sequence[int]) -> dict[str, str]:
    cells = {f"top-{k} % (95% interval)": percent(figures, f"top{k}") for k in topk}
    return cells | {"mean rank": f"{figures['mean_rank']:.1f}", "MRR": f"{figures['mrr']:.3f}"}


def chance_rows(results: Sequence[Result], topk: Sequence[int]) -> list[dict[str, str]]:
    """One for each number of candidates, in the columns of `tops`."""
    return [
        {"subject": "chance"}
        | {f"top-{k} % (95% interval)": f"{100 * result[f'top{k}_chance']:5.1f}" for k in topk}
        | {"mean rank": f"{result['mean_rank_chance']:.1f}", "MRR": f"{result['mrr_chance']:.3f}"}
        | {"run": f"{candidates}-way"}
        for candidates, result in {result["n_candidates"]: result for result in results}.items()
    ]


def warnings_on(result: Result) -> list[str]:
    lines = [PAIRED] if result["protocol"] == "paired" else []
    if result["whitener_saw_test"]:
        lines.append("These files were whitened with test trials included. The raw release avoids that.")
    return [*lines, *(f"Caution: {caution}" for caution in result["cautions"])]


def conditions(result: Result) -> list[str]:
    data = "SIMULATED data" if result["simulated"] else f"{result['dataset']} ({result['release']})"
    lines = [
        f"Protocol: {result['protocol']}, {result['split']}, {result['n_candidates']} candidates, {data}.",
        f"Signal: {window(result['window'])}, {len(result['channels'])} channels, "
        f"{result['repetitions']:g} repetitions averaged. Whitener: {result['whitener']}.",
    ]
    if calibration := result["calibration"]:
        lines.append(f"Calibrated on {calibration['trials']:,} of this subject's training trials.")
    return lines
