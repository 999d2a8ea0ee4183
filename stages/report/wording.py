"""How a score and its conditions are put, on the terminal and on a page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

PAIRED = (
    "PAIRED: each candidate was fused with the signal recorded for it, which leaks the answer. "
    "This is no zero-shot score, and cannot be compared with one."
)

WHITENED = "These files were whitened with test trials included. The raw release avoids that."

PARTS = {"linear": "closed form", "network": "network"}

Result = Mapping[str, Any]


def window(seconds: Sequence[float], sfreq: float | None = None) -> str:
    if seconds[0] == seconds[1]:
        return "no time axis"
    span = f"{seconds[0] * 1000:g} to {seconds[1] * 1000:g} ms"
    return f"{span} at {sfreq:g} Hz" if sfreq else span


def training_reliability(quality: Result) -> Result | None:
    """Return the split-half reliability, unless it is from test pictures, as stored epochs may have it."""
    curve = quality["reliability"]
    return curve if curve and curve["split"] == "train" else None


def reliability(curve: Result) -> str:
    return f"{curve['peak']:.2f}" + f" at {1000 * curve['peak_time']:.0f} ms" * (len(curve["times"]) > 1)


def marked(name: str, result: Result) -> str:
    name += f" ({result['protocol']})" if result["protocol"] in ("paired", "calibrated", "within-block") else ""
    missing = result.get("missing_folds")
    return name + (f" (only {result['folds'] - len(missing)} of {result['folds']} folds)" if missing else "")


def candidates(result: Result) -> str:
    sizes = result.get("query_candidates") or result.get("fold_candidates") or [result["n_candidates"]]
    return " to ".join(map(str, sorted({min(sizes), max(sizes)})))


def p_value(p: float) -> str:
    return f"{p:.2g}" if p >= 0.1 else f"{p:.4f}" if p >= 0.0001 else "< 0.0001"


def kinds_of_data(results: Iterable[Result]) -> list[str]:
    return sorted({"simulated" if result["simulated"] else "real" for result in results})


def percent(figures: Result, name: str) -> str:
    return "{:5.1f} ({:.1f} to {:.1f})".format(*(100 * figures[name + end] for end in ("", "_low", "_high")))


def tops(figures: Result, topk: Sequence[int]) -> dict[str, str]:
    cells = {f"top-{k} % (95% interval)": percent(figures, f"top{k}") for k in topk}
    return cells | {"mean rank": f"{figures['mean_rank']:.1f}", "MRR": f"{figures['mrr']:.3f}"}


def score_rows(label: Mapping[str, str], result: Result, topk: Sequence[int]) -> list[dict[str, str]]:
    """Return a result's row with its verdict, and under it a row for each part. `label` holds its first cells."""

    def cells(figures: Result) -> dict[str, str]:
        verdict = {"p (2-way)": p_value(figures["p"]), "verdict": figures["verdict"]}
        return tops(figures, topk) | {"2-way %": f"{100 * figures['way2']:5.1f}"} | verdict

    others = len(result.get("runs", ())) - 1
    return [
        {**label, **cells(result), "run": result.get("run", "") + f" +{others}" * (others > 0)},
        *(
            {"subject": f"  {PARTS[name]}, weight {part['weight']:.2f}"} | cells(part)
            for name, part in result.get("parts", {}).items()
        ),
    ]


def chance_rows(results: Sequence[Result], topk: Sequence[int]) -> list[dict[str, str]]:
    """One for each number of candidates, in the columns of `score_rows`."""
    return [
        {"subject": "chance"}
        | {f"top-{k} % (95% interval)": f"{100 * result[f'top{k}_chance']:5.1f}" for k in topk}
        | {"mean rank": f"{result['mean_rank_chance']:.1f}", "MRR": f"{result['mrr_chance']:.3f}"}
        | {"2-way %": " 50.0", "run": f"{candidates(result)}-way"}
        for result in {result["chance"]: result for result in results}.values()
    ]


def warnings_on(result: Result) -> list[str]:
    lines = [PAIRED] if result["protocol"] == "paired" else []
    if missing := result.get("missing_folds"):
        lines.append(
            f"INCOMPLETE: this cross-validation lacks fold {', '.join(map(str, missing))} of {result['folds']}, so "
            "this is not its score. Leave out --run, or name every fold."
        )
    return [*lines, *[WHITENED] * result["whitener_saw_test"], *(f"Caution: {each}" for each in result["cautions"])]


def warnings_by(named: Iterable[tuple[str, Result]]) -> list[str]:
    """Give each warning once, and say whose it is unless it is everyone's."""
    owners: dict[str, dict[str, None]] = {}
    everyone = set()
    for name, result in named:
        everyone.add(name)
        for line in warnings_on(result):
            owners.setdefault(line, {})[name] = None
    return [line if set(names) == everyone else f"For {', '.join(names)}: {line}" for line, names in owners.items()]


def terms(results: Sequence[Result]) -> dict[str, Any]:
    """Return the columns of a CSV that say on what terms these results were scored."""
    protocols = " and ".join(dict.fromkeys(result["protocol"] for result in results))
    return {
        "protocol": protocols,
        "cautions": list(dict.fromkeys(line for each in results for line in warnings_on(each))),
    }


def conditions(result: Result) -> list[str]:
    data = "SIMULATED data" if result["simulated"] else f"{result['dataset']} ({result['release']})"
    lines = [
        f"Protocol: {result['protocol']}, {result['split']}, {candidates(result)} candidates, {data}.",
        f"Signal: {window(result['window'])}, {len(result['channels'])} channels, "
        f"{result['repetitions']:g} repetitions averaged. Whitener: {result['whitener']}.",
    ]
    if result["blocked"]:
        folds, alone = f" in {result['folds']} folds" if result["folds"] else "", result["n_without_rival"]
        lines.append(
            f"Blocked design: {result['n_queries']:,} pictures{folds} were each ranked within their block."
            + f" Another {alone:,} had no rival there, and are not scored." * bool(alone)
        )
    elif result["folds"]:
        lines.append(
            f"Cross-validation in {result['folds']} folds: each of {result['n_queries']:,} pictures was ranked among "
            "those of its own fold."
        )
    if calibration := result["calibration"]:
        lines.append(f"Calibrated on {calibration['trials']:,} of this subject's training trials.")
    return lines
