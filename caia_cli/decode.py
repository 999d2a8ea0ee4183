import io
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from caia_cli.decoding import (
    BadChannels,
    Gallery,
    ModelArgument,
    Recalibrate,
    RecordingArgument,
    files_read,
    load_decoder,
    same_recording_day,
    take_event_options,
    with_event_options,
)
from caia_cli.hints import note_next
from caia_cli.options import DEFAULT_WORKSPACE, Device, DeviceName, Json, Overwrite, WorkspaceOption
from caia_cli.output import as_json, printable, table, write_csv, write_files
from caia_cli.settings_options import options_from
from stages.portable.settings import DecodeSettings

UNCALIBRATED = (
    "~ Validation had too few pictures or repetitions, so this confidence is from the nearest that it allows."
)


def _shown(event: Mapping[str, Any]) -> dict[str, object]:
    onset = "" if event["onset"] is None else f"{event['onset']:.3f}"
    row = {"event": event["event"], "onset": onset, "marker": printable(event["marker"])}
    row |= {"repetitions": event.get("repetitions", ""), "1": f"skipped: {event.get('problem')}"}
    for rank, each in enumerate(event.get("top", ()), 1):
        row[str(rank)] = f"{printable(each['picture'])} {'~' * (not event['calibrated'])}{each['confidence']:.0%}"
    return row


def _records(event: Mapping[str, Any]) -> list[dict[str, object]]:
    about = {name: value for name, value in event.items() if name != "top"}
    return [about | {"rank": rank} | each for rank, each in enumerate(event.get("top", ()), 1)] or [about]


@options_from(with_event_options(DecodeSettings))
def decode(
    model: ModelArgument,
    recording: RecordingArgument,
    gallery: Gallery,
    options: dict[str, Any],
    recalibrate: Recalibrate = None,
    bad_channels: BadChannels = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the candidates as CSV.")] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE.npy", help="Also write each ranked event's score for every picture.")
    ] = None,
    overwrite: Overwrite = False,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Json = False,
) -> None:
    """Rank a folder of pictures for each event of a recording.

    Example: caia decode caia-model run2.vhdr --gallery pictures --repetitions all
    """
    import numpy as np

    from stages.workspace.outputs import Outputs

    finding, settings = take_event_options(options), DecodeSettings.checked(options)
    outputs = Outputs(
        overwrite, folder, lambda: files_read(model, gallery, recording, recalibrate, finding.get("table"))
    )
    outputs.require_free(csv, scores)
    decoder = load_decoder(model, gallery, folder, device.value, bad_channels, recalibrate, **finding)
    events, matrix, card = [], [], decoder.model.card
    for ranking in decoder.rankings(recording, **settings.model_dump(), **finding):
        events.append(ranking.as_json())
        if scores and ranking.scores is not None:
            matrix.append(ranking.scores)
    if csv:
        write_csv(outputs, csv, [record for event in events for record in _records(event)])
    if scores:
        np.save(content := io.BytesIO(), matrix)
        write_files(outputs, scores.parent, {scores.name: content.getvalue()})
    if json:
        about = card.model_dump(include={"run", "subject", "simulated"}) | {"recalibrated": bool(recalibrate)}
        typer.echo(as_json(about | {"pictures": decoder.pictures, "events": events}))
    else:
        typer.echo(table([_shown(event) for event in events]))
        if not all(event.get("calibrated", True) for event in events):
            typer.echo(f"\n{UNCALIBRATED}")
    same = same_recording_day(recalibrate, bad_channels, finding.get("marker"), options.get("top"))
    note_next("live", model, "--gallery", gallery, *same, workspace=folder)
