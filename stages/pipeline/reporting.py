"""Gathers what a report shows, and keeps as artifacts the parts that take long. Never trains."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from stages.errors import CaiaError, a_few, suggest
from stages.evaluate.results import TOPK, Scored, summarise
from stages.evaluate.scorer import is_costly
from stages.features.artifact import stored_pictures
from stages.pipeline.afterwards import bands_step, inputs_of, model_step, thumbnails_step
from stages.pipeline.auditing import Audit
from stages.pipeline.choices import Choices
from stages.pipeline.runs import by_result, find_models, scored_folds
from stages.report.blocks import Page
from stages.report.compose import run_page, sweep_page
from stages.report.runs import Run, name_runs
from stages.report.wording import marked
from stages.workspace.artifact import Artifact, Step
from stages.workspace.store import Workspace

MOST_MODELS = 60  # in detail, which keeps a page under 15 MB


def _saliency(workspace: Workspace, inputs: Mapping[str, Artifact]) -> Artifact:
    if "saliency" in inputs:
        return inputs["saliency"]
    key = inputs["features"].manifest.inputs.get("saliency", "")
    if key not in {path.name for path in workspace.folders("saliency")}:
        raise CaiaError("The blur pairs are no longer in the workspace. 'caia saliency' makes them again.")
    return workspace.get(key, "saliency")


def _run(
    workspace: Workspace, choices: Choices, model: Artifact, scored: Scored, result: Mapping[str, Any], models: int
) -> Run:
    inputs = inputs_of(workspace, model)
    recipe = stored_pictures(inputs).info["recipe"]

    def removal() -> Step:
        if is_costly(model):
            raise CaiaError(
                "This model runs its image network for every pair of a signal and a picture, so each part that is "
                "removed would cost a whole evaluation."
            )
        return model_step(workspace, model, "removal", 1, "report.probing:build_removal")

    steps: dict[str, Callable[[], Step | Artifact]] = {
        "thumbnails": lambda: thumbnails_step(
            workspace, choices, inputs, scored.candidates, recipe.get("saliency", recipe)["fit"]
        ),
        "saliency": lambda: _saliency(workspace, inputs),
        "bands": lambda: bands_step(workspace, model),
        "removal": removal,
        "internals": lambda: model_step(workspace, model, "internals", 1, "report.internals:build_internals"),
    }
    audit = Audit(workspace, choices, model, models).kept().info
    return Run(model, inputs, scored, result, audit, cache(lambda stage: workspace.ensure(steps[stage]())))


def _runs(workspace: Workspace, choices: Choices, models: Sequence[Artifact]) -> list[Run]:
    if len(models) > MOST_MODELS:
        raise CaiaError(f"A report holds {MOST_MODELS} models, not {len(models)}. Choose some with --subject or --run.")
    runs = []
    for folds in by_result(workspace, models):
        scored = scored_folds(workspace, folds)
        result = summarise(scored, TOPK)
        counted = (each for each in zip(folds, scored, strict=True) if each[1].ranks.has_rival.any())
        runs += [_run(workspace, choices, *each, result, len(models)) for each in counted]
    name_runs(runs)
    return runs


def report_on_models(workspace: Workspace, choices: Choices, models: Sequence[Artifact]) -> Page:
    return run_page(_runs(workspace, choices, models))


def _detailed(sweep: Mapping[str, Any], rows: Sequence[str], subjects: Sequence[str]) -> list[Mapping[str, Any]]:
    """The first seed's results, of the named rows or the first one."""
    results = sweep["results"]
    for kind, wanted in (("row", rows), ("subject", subjects)):
        known = list(dict.fromkeys(result[kind] for result in results))
        if unknown := [name for name in wanted if name not in known]:
            hint = suggest(unknown[0], known) if kind == "row" else ""
            raise CaiaError(f"The sweep has no finished {kind} '{unknown[0]}'.{hint} It has: {a_few(known, 12)}.")
        results = [result for result in results if not wanted or result[kind] in wanted]
    first_seed = {result["row"]: result["seed"] for result in reversed(results)}
    chosen = rows or [result["row"] for result in results[:1]]
    return [result for result in results if result["row"] in chosen and result["seed"] == first_seed[result["row"]]]


def _keys(results: Sequence[Mapping[str, Any]]) -> list[str]:
    return [key for result in results for key in result["runs"] or [result["run"]]]


def report_on_sweep(
    workspace: Workspace,
    choices: Choices,
    sweep: Mapping[str, Any],
    rows: Sequence[str],
    keys: Sequence[str],
    subjects: Sequence[str],
) -> Page:
    """Auditing and probing every run would take as long as the sweep, so only some are shown in detail."""
    if keys:
        models = find_models(workspace, choices, keys, subjects)
        if others := {model.key for model in models} - set(_keys(sweep["results"])):
            raise CaiaError(f"Run {min(others)} is not part of this sweep. Leave out --sweep to report on it.")
        return sweep_page(
            sweep, _runs(workspace, choices, models), "From here on, the page shows the runs named by --run."
        )
    results, present = _detailed(sweep, rows, subjects), {path.name for path in workspace.folders("model")}
    if not results or not present.issuperset(_keys(results)):
        absent = "They need the sweep's models, which this workspace lacks. Give the sweep's own with --workspace."
        return sweep_page(sweep, [], absent if results else "No run of this sweep has finished.")
    names = " and ".join(f"'{row}'" for row in dict.fromkeys(result["row"] for result in results))
    choice = f"From here on, the page shows {names} with the first seed. Only these runs were audited."
    runs = _runs(workspace, choices, find_models(workspace, choices, _keys(results), []))
    if len(rows) > 1:
        row_of = {result["run"]: result["row"] for result in results}
        for run in runs:
            run.result_name = f"{marked(run.result['subject'], run.result)}, {row_of[run.result['run']]}"
    return sweep_page(sweep, runs, choice)
