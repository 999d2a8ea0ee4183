from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import note_next, same_models
from caia_cli.mistakes import chosen_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Device,
    DeviceName,
    Json,
    Overwrite,
    Runs,
    SubjectFilter,
    WorkspaceOption,
    opened,
    whole_numbers,
)
from caia_cli.output import as_json, write_csv
from caia_cli.scoreboard import further_tables, scoreboard
from stages.errors import CaiaError

if TYPE_CHECKING:
    from stages.evaluate.results import Scored
    from stages.workspace.artifact import Artifact
    from stages.workspace.outputs import Outputs

DEFAULT_TOPK = (1, 5)
OWN_CSV = {"by_repetitions": "repetitions", "confusions": "confusions"}


def summarised(
    scored: Sequence[Sequence["Scored"]],
    topk: Sequence[int],
    ways: Sequence[int] | None = None,
    curves: Sequence[Sequence["Artifact"]] = (),
    concepts: Sequence[Sequence[Sequence[str]]] = (),
) -> dict[str, Any]:
    """Make the results and their mean. `scored` lists each result's models.

    `curves` and `concepts` are laid out alike, and add the scores by repetitions and the confusions.
    """
    from stages.evaluate.confusions import confusions, tally
    from stages.evaluate.repetitions import curve, mean_curve
    from stages.evaluate.results import mean_of, summarise

    # Scripts can count on top1 and top5, whatever else was asked for.
    everything = sorted({*topk, *DEFAULT_TOPK})
    results = [summarise(each, everything, ways) for each in scored]
    mean = mean_of(results, everything)
    for result, artifacts in zip(results, curves, strict=False):
        result["by_repetitions"] = curve(artifacts, everything, ways, result["folds"])
    for result, folds, names in zip(results, scored, concepts, strict=False):
        found = (confusions(each.among_rivals, own) for each, own in zip(folds, names, strict=True))
        result["confusions"] = tally(pair for pairs in found for pair in pairs)
    if mean and curves:
        mean["by_repetitions"] = mean_curve(results, everything)
    if mean and concepts:
        mean["confusions"] = tally(pair for result in results for pair in result["confusions"])
    return {"results": results, "mean": mean}


def _beside(path: Path, name: str) -> Path:
    return path.with_stem(f"{path.stem}-{name}")


def _write_csvs(outputs: "Outputs", path: Path, summary: dict[str, Any]) -> None:
    from stages.evaluate.results import as_row, label_of

    results, mean = summary["results"], summary["mean"]
    rows = [*results, *([mean | {"subject": "mean"}] if mean and len(results) > 1 else [])]
    write_csv(outputs, path, [as_row(row) for row in rows])
    # The mean's confusions are sums, and a spreadsheet that added them up would count each twice.
    for (key, name), owners in zip(OWN_CSV.items(), (rows, results), strict=True):
        if key in rows[0]:
            entries = [label_of(owner) | entry for owner in owners for entry in owner[key]]
            write_csv(outputs, _beside(path, name), entries)


def evaluate(
    topk: Annotated[list[str] | None, typer.Option(metavar="K...", help="Ranks to score.  [default: 1 5]")] = None,
    ways: Annotated[
        list[str] | None,
        typer.Option(metavar="N...", help="Score the choice among N candidates.  [default: 2 10 50 100 200 500 1000]"),
    ] = None,
    repetitions: Annotated[
        list[str] | None,
        typer.Option(metavar="N...", help="Also score averages of N test trials; 'auto' is 1 2 4 8 and so on."),
    ] = None,
    confusions: Annotated[bool, typer.Option("--confusions", help="Also list the concepts that get mixed up.")] = False,
    subject: SubjectFilter = None,
    run: Runs = None,
    scores: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.npy",
            help="Score any method's query x candidate matrix, right answers on the diagonal.",
        ),
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the results as CSV.")] = None,
    ranks: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write each query's rank as CSV.")] = None,
    overwrite: Overwrite = False,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Score trained models on the test pictures.

    It pools the folds of a cross-validation, and never trains.

    Example: caia eval --topk 1 5 --csv scores.csv
    """
    from stages.evaluate.results import Scored
    from stages.parallel import with_bar
    from stages.pipeline.afterwards import repetitions_step
    from stages.pipeline.runs import by_result, scored_folds
    from stages.preprocess.artifact import read_labels
    from stages.workspace.outputs import Outputs

    ks, ns = whole_numbers(topk, "topk") if topk else DEFAULT_TOPK, whole_numbers(ways, "ways") if ways else None
    counts = whole_numbers(repetitions, "repetitions") if repetitions and repetitions != ["auto"] else None
    if scores and (run or subject or repetitions):
        raise CaiaError("--scores reads a file, not a model. Leave out --run, --subject and --repetitions.")
    outputs, asked = (
        Outputs(overwrite, folder, lambda: filter(None, [scores])),
        {"repetitions": repetitions, "confusions": confusions},
    )
    outputs.require_free(csv, ranks, *(_beside(csv, name) for name in asked if csv and asked[name]))
    if device not in (DeviceName.auto, DeviceName.cpu):
        from stages.hardware import pick_device

        pick_device(device.value)  # refuses one that is not there
    if scores:
        scored, curves = [[Scored.from_file(scores)]], []
        concepts = [[scored[0][0].candidates]] if confusions else []
    else:
        with opened(folder) as (workspace, choices):
            groups = by_result(workspace, chosen_models(workspace, choices, run, subject, "eval"))
            steps = [
                [repetitions_step(workspace, choices, model, counts, device.value) for model in models]
                for models in groups
                if repetitions
            ]
            scored = [scored_folds(workspace, models, device.value) for models in with_bar("scoring", groups, "result")]
            curves = [list(map(workspace.ensure, own)) for own in with_bar("repetitions", steps, "result")]
            concepts = [
                [read_labels(workspace.get(model.manifest.inputs["test"]), "test")[1].tolist() for model in models]
                for models in groups
                if confusions
            ]
    summary = summarised(scored, ks, ns, curves, concepts)
    if csv:
        _write_csvs(outputs, csv, summary)
    if ranks:
        owned = zip(summary["results"], scored, strict=True)
        write_csv(outputs, ranks, [row for result, folds in owned for each in folds for row in each.per_query(result)])
    shown = summary["results"], summary["mean"], ks
    typer.echo(as_json(summary) if json else scoreboard(*shown, further_tables(*shown)))
    note_next("eval" if scores else "report", *same_models(run, subject), workspace=folder)
