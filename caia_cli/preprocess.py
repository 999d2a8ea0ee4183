from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from caia_cli.mistakes import check_dataset
from caia_cli.options import DEFAULT_WORKSPACE, DatasetArgument, Json, WorkspaceOption, opened
from caia_cli.output import note, show_artifacts
from caia_cli.settings_options import options_from
from stages.datasets.ledger import listed, remarks
from stages.preprocess.settings import PreprocessSettings
from stages.report.wording import reliability, training_reliability, window

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact


def _columns(epochs: "Artifact") -> dict[str, object]:
    info = epochs.info
    trials, halves = info["quality"]["trials"].values(), info["quality"]["reliability"]
    return {
        "subject": info["subject"],
        "release": info["release"] + (", simulated" if info["simulated"] else ""),
        **{split: f"{count} x {info['repetitions'][split]:g}" for split, count in info["images"].items()},
        "channels": len(info["channels"]),
        "window": window(info["window"], info["sfreq"]),
        "trials kept": "{} of {}".format(*(sum(each[key] for each in trials) for key in ("kept", "found"))),
        "reliability": reliability(halves) if halves else "no repeats",
    }


def channel_remarks(quality: Mapping[str, Any]) -> Iterator[str]:
    out, bad = quality.get("left_out_channels", {}), quality.get("found_bad_channels", {})
    for done, reasons in [("left out", out), ("treated as bad", bad)]:
        for why in dict.fromkeys(reasons.values()):
            yield f"{done} ({why}): {' '.join(name for name in reasons if reasons[name] == why)}"
    handled = {*out, *bad, *quality.get("bad_channels", [])}
    for kind in ("flat", "noisy"):
        if names := [name for name in quality.get(f"{kind}_channels", []) if name not in handled]:
            yield f"warning: {kind} channels: {' '.join(names)}. See --bad-channels"


def _remarks(epochs: "Artifact") -> Iterator[str]:
    quality = epochs.info["quality"]
    for split, trials in quality["trials"].items():
        if trials["dropped"]:
            yield f"dropped {split} trials ({listed(trials['dropped'])})"
    yield from remarks(quality.get("alignment"))
    yield from channel_remarks(quality)
    yield from (f"warning: {caution}" for caution in epochs.info["cautions"])


@options_from(PreprocessSettings)
def preprocess(
    dataset: DatasetArgument,
    options: dict[str, Any],
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Cut, whiten and average recordings into epochs.

    Example: caia preprocess things-eeg --subject 1 2 --tmax 0.5
    """
    from stages.pipeline.plan import Plan

    check_dataset(dataset)
    with opened(folder) as (workspace, choices):
        choices.choose("preprocess", {"dataset": dataset, **options})
        plan = Plan(workspace, choices)
        made = plan.carry_out(plan.all_epochs())
        for epochs in made:
            epochs.info["quality"]["reliability"] = training_reliability(epochs.info["quality"])
            for remark in _remarks(epochs):
                note(f"{epochs.info['subject']}: {remark}")
        show_artifacts(workspace, [(epochs, _columns(epochs)) for epochs in made], json, "saliency")
