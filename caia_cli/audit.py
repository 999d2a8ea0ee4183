from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from caia_cli.hints import note_next, same_models
from caia_cli.mistakes import chosen_models
from caia_cli.options import (
    DEFAULT_WORKSPACE,
    Json,
    Runs,
    SubjectFilter,
    WorkspaceOption,
    opened,
)
from caia_cli.output import as_json, table
from stages.audit.verdict import FAILED, NOT_RUN, PASSED
from stages.errors import CaiaError
from stages.report.wording import marked, warnings_on


def _report(result: Mapping[str, Any]) -> str:
    fold = f", fold {result['fold']} of {result['folds']}" if result["fold"] else ""
    title = f"{marked(result['subject'], result)}{fold}: {result['preset']}, {result['split']}, run {result['run']}"
    rows = [{"check": each["name"], "state": each["state"], "found": each["summary"]} for each in result["checks"]]
    return "\n".join([title + ", SIMULATED data" * result["simulated"], table(rows), *warnings_on(result)])


def audit(
    subject: SubjectFilter = None,
    run: Runs = None,
    pictures: Annotated[
        int | None,
        typer.Option(metavar="N", help="Test pictures to score. By default all, or fewer for a pixel blend."),
    ] = None,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Check that trained models earned their scores.

    It exits with 1 if a check fails, and never trains.

    Example: caia audit --subject 3
    """
    if pictures is not None and pictures < 2:
        raise CaiaError(f"pictures cannot be '{pictures}': give 2 or more.")
    with opened(folder) as (workspace, choices):
        models = chosen_models(workspace, choices, run, subject)
        from stages.parallel import with_bar
        from stages.pipeline.auditing import Audit  # imports torch

        results = [
            Audit(workspace, choices, model, len(models)).run(pictures)
            for model in with_bar("auditing", models, "model")
        ]
    states = Counter(check["state"] for result in results for check in result["checks"])
    if json:
        counts = {state.replace(" ", "_"): states[state] for state in (PASSED, FAILED, NOT_RUN)}
        typer.echo(as_json({"ok": not states[FAILED], **counts, "results": results}))
    else:
        total = ", ".join(f"{states[state]} {state}" for state in (PASSED, FAILED, NOT_RUN))
        typer.echo("\n\n".join([*map(_report, results), f"{total}."]))
    if states[FAILED]:
        raise typer.Exit(1)
    note_next("report", *same_models(run, subject), workspace=folder)
