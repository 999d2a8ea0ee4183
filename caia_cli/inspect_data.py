from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from caia_cli.hints import as_words, note_next, with_own_options
from caia_cli.options import Json, NoWorkspace
from caia_cli.output import as_json, note, table
from caia_cli.preprocess import channel_remarks
from caia_cli.settings_options import options_from
from stages.datasets.settings import DATASET_NAMES
from stages.errors import a_few
from stages.inspection.settings import InspectionSettings
from stages.report.wording import window

LISTED_CHANNELS, LISTED_EVENTS = 70, 8


def _counts(counts: Mapping[str, int]) -> str:
    return a_few((f"{name}: {count:,}" for name, count in counts.items()), LISTED_EVENTS)


def _row(subject: Mapping[str, Any]) -> dict[str, object]:
    if "release" not in subject:
        return {"subject": subject["subject"]}
    cut = subject["window"] and f"{subject['epochs']:,} epochs, {window(subject['window'])}"
    events = sum(subject["events"].values())
    return {
        "subject": subject["subject"],
        "files": len(subject["recordings"]),
        "channels": len(subject["channels"]),
        "rate": "-" if subject["window"] == [0, 0] else f"{' and '.join(f'{rate:g}' for rate in subject['sfreq'])} Hz",
        "signal": cut or f"{subject['seconds']:,.0f} s, {events:,} events",
        **{
            split: f"{count:,} trials of {subject['images'][split]:,} pictures"
            for split, count in subject.get("trials", {}).items()
        },
    }


def _lines(found: Mapping[str, Any]) -> Iterator[str]:
    subjects = found["subjects"]
    opened = [subject for subject in subjects if "release" in subject]
    about = [found["dataset"] or "tables only", found["release"], found["simulated"] and "simulated"]
    yield f"{found['path']}: {', '.join(filter(None, about))}"
    if opened:
        yield f"\n{table([_row(subject) for subject in opened])}\n"
        yield f"channels of {opened[0]['subject']}: {a_few(opened[0]['channels'], LISTED_CHANNELS)}"
        if opened[0]["whitened_by"]:
            yield f"already whitened, by {opened[0]['whitened_by']} trials"
    if others := [subject["subject"] for subject in subjects if subject not in opened]:
        yield f"not opened: {' '.join(others)}"
    for each in found["tables"]:
        facts = [f"{each['rows']:,} rows", each["images"] and f"{each['images']:,} pictures"]
        facts += [each["sfreq"] and f"{each['sfreq']:g} Hz", _counts(each["counts"])]
        yield f"{Path(each['path']).name}: {'; '.join(filter(None, facts))}"
    for subject in subjects:
        remarks = [f"warning: {caution}" for caution in subject.get("cautions", [])]
        remarks += channel_remarks(subject)
        remarks += [
            f"drops {split} trials ({_counts(why)})" for split, why in subject.get("dropped", {}).items() if why
        ]
        if subject.get("events") and "trials" not in subject:
            remarks.append(f"events ({_counts(subject['events'])})")
        if subject.get("left_out"):
            remarks.append(f"left out unless named: {subject['left_out']}")
        remarks += [f"missing: {text}" for text in subject["missing"]]
        yield from (f"{subject['subject']}: {remark}" for remark in remarks)
    yield from (f"missing: {text}" for text in found["missing"])
    if found["ready"]:
        yield "nothing is missing"


@options_from(InspectionSettings)
def inspect(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A data set's folder, or one file.")],
    options: dict[str, Any],
    dataset: Annotated[
        str | None,
        typer.Option(
            "--dataset",
            metavar="NAME",
            help=f"Read it as one of {', '.join(DATASET_NAMES)}.",
            autocompletion=lambda: DATASET_NAMES,
        ),
    ] = None,
    json: Json = False,
    workspace: NoWorkspace = None,
) -> None:
    """Say what a folder or file holds, and what is missing.

    It takes the options of preprocess, and reads headers, tables and a few trials. For fMRI, use
    'caia reconstruct prepare'.

    Example: caia inspect data/things-eeg
    """
    from stages.inspection.describe import describe

    found = describe(path, options | {"dataset": dataset})
    typer.echo(as_json(found) if json else with_own_options("\n".join(_lines(found))))
    words = as_words(options)
    if found["ready"]:
        note_next("preprocess", found["dataset"], "--source", path, *words, workspace=workspace)
    else:
        note("supply what is missing, then look again")
        note_next("inspect", path, *(["--dataset", dataset] if dataset else []), *words, workspace=workspace)
