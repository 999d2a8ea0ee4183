from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from caia_cli.hints import as_words, note_next, same_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    Overwrite,
    SubjectFilter,
    WorkspaceOption,
    opened,
    subjects_in,
)
from caia_cli.output import as_json, note, table, write_csv
from caia_cli.settings_options import options_from
from stages.errors import CaiaError
from stages.reconstruct.metrics.protocols import METRICS
from stages.reconstruct.metrics.settings import QualitySettings
from stages.reconstruct.origin import origin_in_words

Figures = Mapping[str, Any]


def _cell(figures: Figures, metric: str, sign: str) -> str:
    if figures[metric] is None:
        return "not computed"
    return "{:{sign}.3f} ({:.3f} to {:.3f})".format(
        *(figures[metric + end] for end in ("", "_low", "_high")), sign=sign
    )


def _table(columns: Mapping[str, Figures], sign: str = "") -> str:
    return table(
        [
            {"metric": metric.title + ("" if metric.higher_is_better else " (lower is better)")}
            | {title.replace("_", " "): _cell(figures, name, sign) for title, figures in columns.items()}
            for name, metric in METRICS.items()
            if not sign or any(figures[name] is not None for figures in columns.values())
        ]
    )


def _board(title: str, summary: Figures, *tables: str) -> str:
    heading = (
        f"{title}: {summary['n_pictures']:,} pictures, {summary['protocol']} protocol, 95% intervals over pictures"
    )
    remarks = [
        *([f"Responses: {origin}."] if (origin := origin_in_words(summary)) else []),
        *(f"caution: {caution}" for caution in summary["cautions"]),
        *(f"{METRICS[name].title} is not computed: {why}." for name, why in summary["not_computed"].items()),
        "Two-way identification (AlexNet, Inception, CLIP, pixel) has a chance level of 0.5.",
    ]
    return "\n\n".join([heading, *tables, "\n".join(remarks)])


def quality_board(info: Figures) -> str:
    """A quality artifact as text."""
    title = f"{info['dataset']} {info['subject']}, {'SIMULATED' if info['simulated'] else 'real'} data"
    title += ", test pictures SEEN IN TRAINING" if info["seen_in_training"] else ""
    differences = [f"Paired differences:\n{_table(info['differences'], '+')}"] if info["differences"] else []
    return _board(title, info, _table(info["results"]), *differences)


def _rows(images: Sequence[str], values: Mapping[str, Any], **labels: Any) -> list[dict[str, Any]]:
    return [
        labels | {"image": image} | {name: float(values[name][row]) for name in METRICS if name in values}
        for row, image in enumerate(images)
    ]


@options_from(QualitySettings)
def evaluate(
    options: dict[str, Any],
    pictures: Annotated[Path | None, typer.Option(metavar="DIR", help="Score any method's pictures instead.")] = None,
    truth: Annotated[Path | None, typer.Option(metavar="DIR", help="What was seen, under the same names.")] = None,
    download: Annotated[bool, typer.Option("--download", help="First fetch the missing networks (2.2 GB).")] = False,
    subject: SubjectFilter = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write each picture's scores as CSV.")] = None,
    overwrite: Overwrite = False,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Score reconstructions by the eight usual metrics.

    One whose network is missing is left as not computed.

    Example: caia reconstruct eval --pictures mine --truth seen --protocol mindeye
    """
    from stages.datasets.catalogue import is_picture
    from stages.pipeline.judging import network_files
    from stages.reconstruct.metrics import networks
    from stages.workspace.outputs import Outputs

    if bool(pictures) != bool(truth):
        raise CaiaError("--pictures and --truth go together. Give both folders, or neither to score the workspace.")
    if pictures and subject:
        raise CaiaError("--pictures reads a folder, not the workspace. Leave out --subject.")
    settings = QualitySettings.checked(options)
    scored = [place for place in (pictures, truth) if place]
    outputs = Outputs(
        overwrite, folder, lambda: (path for place in scored for path in place.rglob("*") if is_picture(path.name))
    )
    outputs.require_free(csv)
    with opened(folder) as (workspace, choices):
        if download:
            networks.download(networks.folder_of(settings.weights, workspace.root), settings.protocol)
        files = network_files(workspace, settings)
        if pictures and truth:
            from stages.reconstruct.metrics.folders import score_folders

            digests = workspace.digests.of(files)
            summary, names, values = score_folders(pictures, truth, settings.protocol, files, digests, device)
            rows, text = _rows(names, values), _board(str(pictures), summary, _table({"score": summary}))
        else:
            from stages.pipeline.redrawing import Redrawing
            from stages.reconstruct.metrics.artifact import read_values

            plan = Redrawing(workspace, choices, device)
            steps = [plan.scored(each, None, settings) for each in plan.subjects(subjects_in(subject))]
            made = [workspace.ensure(step) for step in steps]
            summary = {"subjects": [{"key": each.key, "path": str(each.path), **each.info} for each in made]}
            text = "\n\n".join(quality_board(each.info) for each in made)
            rows = [
                row
                for each in (made if csv else [])
                for name in each.info["results"]
                for row in _rows(*read_values(each, name), subject=each.info["subject"], pictures=name)
            ]
    if csv:
        write_csv(outputs, csv, [row | {"protocol": settings.protocol} for row in rows])
    typer.echo(as_json(summary) if json else text)
    if len(files) < len(networks.WEIGHTS):
        note("for the other metrics, add --download (2.2 GB), or --weights DIR if you have their networks")
    # These options hold for one command.
    then = "reconstruct eval" if pictures else "reconstruct report"
    note_next(then, *as_words(options), *same_models(None, subject), workspace=folder)
