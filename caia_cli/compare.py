from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from caia_cli.hints import note_next
from caia_cli.options import DEFAULT_WORKSPACE, Json, SubjectFilter, WorkspaceOption, opened, subjects_in, whole_numbers
from caia_cli.output import as_json, table
from stages.errors import CaiaError, a_few, suggest
from stages.report.wording import warnings_by
from stages.settings import words

if TYPE_CHECKING:
    from stages.compare.records import Record

Named = list[tuple[str, list["Record"]]]


def _from_files(paths: Sequence[Path], names: Sequence[str]) -> Named:
    from stages.compare.records import read_results

    rows, failures = read_results(paths)
    for name in names or rows:
        if name not in rows:
            known = a_few((f"'{row}'" for row in rows), 12) or "none; give a sweep's .json file"
            raise CaiaError(f"There is no row '{name}'.{suggest(name, rows)} The rows are: {known}.")
        if name in failures:
            raise CaiaError(f"A run of '{name}' failed. Repeat the sweep, or name other rows with --row.")
    return [(name, rows[name]) for name in names or rows]


def _from_keys(folder: Path, typed: str) -> tuple[str, list["Record"]]:
    from stages.compare.records import Record, result_of
    from stages.pipeline.runs import by_result, scored_folds

    name, _, keys = typed.rpartition("=")
    if not words(keys):
        raise CaiaError(f"--run cannot be '{typed}': write NAME=KEY,KEY with the keys that 'caia status' lists.")
    with opened(folder) as (workspace, _):
        groups = by_result(workspace, [workspace.get(key, "model") for key in words(keys)])
        results = (result_of(workspace, scored_folds(workspace, models)) for models in groups)
        return name or keys, list(map(Record.model_validate, results))


def _report(found: Mapping[str, Any]) -> str:
    n, unit = found["n"], found["unit"]
    kinds = {method["name"]: f"{method['protocol']}, {method['split']}" for method in found["methods"]}
    rows = [
        {
            "method": each["method"],
            "against": each["baseline"],
            "score": each["measure"].replace("top", "top-"),
            "means %": f"{100 * each['method_mean']:.1f}, {100 * each['baseline_mean']:.1f}",
            "difference (95% interval)": "{:+.1f} ({:+.1f} to {:+.1f})".format(
                *(100 * each[name] for name in ("difference", "low", "high"))
            ),
            "better, worse": f"{each['better']}, {each['worse']} of {n}",
            "p": f"{each['p']:.3g}",
            "p (Holm)": f"{each['p_holm']:.3g}",
        }
        for each in found["comparisons"]
    ]
    scope = "" if unit == "subject" else f" This speaks of {found['subjects'][0]} alone, not of people in general."
    notes = [
        f"The unit is the {unit} (n = {n}), with seeds averaged first.{scope}",
        f"p is from a two-sided permutation test. Holm corrects it for the table's {len(rows)} "
        f"comparison{'s' * (len(rows) > 1)}; the intervals are not corrected.",
        *[f"With {n} {unit}s, no p can be below {2 / 2**n:.3g}."] * (n < 6),
        *(
            f"{', '.join(repr(name) for name in kinds if kinds[name] == kind)}: {kind}, "
            f"{'SIMULATED' if found['simulated'] else 'real'} data."
            for kind in dict.fromkeys(kinds.values())
        ),
        *warnings_by((repr(method["name"]), method) for method in found["methods"]),
    ]
    return table(rows) + "\n\n" + "\n".join(notes)


def compare(
    results: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE.json]...", help="Results that caia sweep wrote.")
    ] = None,
    row: Annotated[
        list[str] | None, typer.Option(metavar="NAME...", help="Rows to compare, the baseline first. By default all.")
    ] = None,
    run: Annotated[
        list[str] | None, typer.Option(metavar="NAME=KEY,KEY...", help="Methods given by the keys of their models.")
    ] = None,
    subject: SubjectFilter = None,
    topk: Annotated[list[str] | None, typer.Option(metavar="K...", help="1, 5 or both.  [default: 1]")] = None,
    all_pairs: Annotated[bool, typer.Option("--all-pairs", help="Compare every two, not each with the first.")] = False,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Test whether methods differ, subject by subject.

    Example: caia compare caia-workspace/exports/sweeps/presets.json --row ridge default
    """
    from stages.compare import differences
    from stages.compare.methods import Method
    from stages.evaluate.results import TOPK

    ks, subjects = whole_numbers(topk or ["1"], "topk"), subjects_in(subject)
    if not set(ks) <= set(TOPK):
        raise CaiaError(f"topk cannot be '{' '.join(topk or [])}': choose 1, 5 or both.")
    named = [*_from_files(results or [], row or []), *(_from_keys(folder, typed) for typed in run or [])]
    if len(named) < 2:
        raise CaiaError("Comparing takes two methods or more. Give a sweep's .json file, or --run A=KEY,KEY B=KEY,KEY.")
    if len(dict(named)) < len(named):
        raise CaiaError("Two methods have the same name. Name each one once.")
    methods = []
    for name, runs in named:
        if absent := sorted(set(subjects) - {each.subject for each in runs}):
            raise CaiaError(f"'{name}' has no run of {a_few(absent)}. Leave that out of --subject.")
        methods.append(Method(name, [each for each in runs if not subjects or each.subject in subjects]))
    found = differences.compare(methods, ks, all_pairs)
    typer.echo(as_json(found) if json else _report(found))
    note_next("export-model --run KEY", workspace=folder)
