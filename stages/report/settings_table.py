"""A table of every setting behind the reported models."""

from collections.abc import Sequence

from stages.report.blocks import Table
from stages.report.runs import Run, by_method


def settings_table(runs: Sequence[Run]) -> Table:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for run, *others in by_method(runs):
        for manifest in (artifact.manifest for artifact in run.made_from):
            for name, value in manifest.settings.items():
                value = run.result["protocol"] if name == "protocol" else value  # the setting alone earns no name
                text = " ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
                row = rows.setdefault((manifest.stage, name), {"stage": manifest.stage, "setting": name})
                row[run.name + f" and {len(others)} alike" * bool(others)] = text
    given = [row for row in rows.values() if any(list(row.values())[2:])]
    return Table("settings", "Every setting", given, "From the manifests. Unset ones are left out.", folded=True)
