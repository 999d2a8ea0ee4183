from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Json,
    Runs,
    SubjectFilter,
    WorkspaceOption,
    opened,
    subjects_in,
    whole_numbers,
)
from caia_cli.output import as_json, note, write_csv
from caia_cli.scoreboard import scoreboard
from stages.errors import CaiaError

if TYPE_CHECKING:
    from stages.evaluate.results import Scored

DEFAULT_TOPK = (1, 5)


def summarised(scored: Sequence["Scored"], topk: Sequence[int]) -> dict[str, Any]:
    from stages.evaluate.results import mean_of, summarise

    # Scripts can count on top1 and top5, whatever else was asked for.
    everything = sorted({*topk, *DEFAULT_TOPK})
    results = [summarise(each, everything) for each in scored]
    return {"results": results, "mean": mean_of(results, everything)}


def evaluate(
    topk: Annotated[list[str] | None, typer.Option(metavar="K...", help="Ranks to score.  [default: 1 5]")] = None,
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
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Score trained models on the test pictures. Never trains.

    Example: caia eval --topk 1 5 --csv scores.csv
    """
    from stages.evaluate.results import Scored
    from stages.pipeline.plan import scores_step
    from stages.pipeline.runs import find_models

    ks = whole_numbers(topk, "topk") if topk else DEFAULT_TOPK
    if scores and (run or subject):
        raise CaiaError("--scores reads a file, not a model. Leave out --run and --subject.")
    if scores:
        scored = [Scored.from_file(scores)]
    else:
        with opened(folder) as (workspace, choices):
            models = find_models(workspace, choices, run or [], subjects_in(subject))
            scored = [Scored.from_artifact(workspace.ensure(scores_step(workspace, model))) for model in models]
    summary = summarised(scored, ks)
    if csv:
        rows = [{name: value for name, value in result.items() if name != "ranks"} for result in summary["results"]]
        means = [summary["mean"] | {"subject": "mean"}] if summary["mean"] and len(rows) > 1 else []
        write_csv(csv, rows + means)
    if ranks:
        write_csv(ranks, [row for each in scored for row in each.per_query()])
    typer.echo(as_json(summary) if json else scoreboard(summary["results"], summary["mean"], ks))
    if not scores:
        note("next: caia export-bands")
