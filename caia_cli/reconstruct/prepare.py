from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from caia_cli.options import DEFAULT_WORKSPACE, Json, WorkspaceOption, dataset_argument, opened
from caia_cli.output import note, show_artifacts
from caia_cli.settings_options import options_from
from stages.reconstruct.prepare.settings import DATASETS, DEFAULT_SOURCE, PrepareSettings

if TYPE_CHECKING:
    from stages.workspace.artifact import Artifact

Dataset = Annotated[
    str | None,
    dataset_argument(DATASETS[1:], "[DATASET]", ". By default what the source's files show."),
]


def _columns(prepared: "Artifact") -> dict[str, object]:
    info = prepared.info
    scans, simulated = f", {info['scans']} scans" if "scans" in info else "", ", simulated" if info["simulated"] else ""
    return {
        "subject": info["subject"],
        "layout": f"{info['layout']}{scans}{simulated}",
        "train": info["n_train"],
        "test": f"{info['n_test']}{' held out' if info['split'] == 'held out' else ''}",
        "features": f"{info['n_features']} of {info['n_source_features']}",
        "pictures": "{} x {}".format(*info["picture_size"]),
    }


def _remarks(prepared: "Artifact") -> Iterator[str]:
    info = prepared.info
    if "arrays" in info:
        yield "; ".join(f"{kind} from {' and '.join(names.values())}" for kind, names in info["arrays"].items())
    if "order" in info:
        yield f"read the flattened pictures by {info['order']}; if they come out on their side, see --order"
    if dropped := info.get("copies_left_out"):
        yield f"training rows that repeat a test picture or a test response were dropped: {dropped:,}"
    yield from (f"warning: {caution}" for caution in info["cautions"])


@options_from(PrepareSettings)
def prepare(
    options: dict[str, Any],
    dataset: Dataset = None,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Pair responses with their pictures.

    It reads NSD in three layouts, your own arrays, or the current EEG or MEG epochs.

    Example: caia reconstruct prepare nsd --source data/nsd --subject 1 --scans 37
    """
    from stages.pipeline.redrawing import Redrawing

    with opened(folder) as (workspace, choices):
        options |= {"dataset": dataset} if dataset else {}
        choices.choose("prepare", options)
        settings = choices.settings(PrepareSettings)
        if not settings.source and settings.dataset != "epochs":  # so that it means the same folder from anywhere
            choices.choose("prepare", options | {"source": DEFAULT_SOURCE})
        plan = Redrawing(workspace, choices)
        made = plan.carry_out(list(plan.prepared.values()))
        for prepared in made:
            for remark in _remarks(prepared):
                note(f"{prepared.info['subject']}: {remark}")
        show_artifacts(workspace, [(prepared, _columns(prepared)) for prepared in made], json, "reconstruct fit")
