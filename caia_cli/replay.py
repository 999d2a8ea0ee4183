from typing import Any, cast

import typer

from caia_cli.decoding import RecordingArgument, take_event_options, with_event_options
from caia_cli.hints import note_next
from caia_cli.options import Json, NoWorkspace
from caia_cli.output import as_json
from caia_cli.settings_options import options_from
from stages.datasets.settings import SourceSettings
from stages.errors import CaiaError
from stages.live.settings import ReplaySettings


@options_from(with_event_options(ReplaySettings))
def replay(
    recording: RecordingArgument, options: dict[str, Any], _workspace: NoWorkspace = None, json: Json = False
) -> None:
    """Stream a recording, to try 'live' without a headset.

    It sends the signal and its markers through Lab Streaming Layer.

    Example: caia replay run2.vhdr --speed 4
    """
    from stages.datasets.events import events_in, recording_of
    from stages.datasets.trials import Continuous
    from stages.live.replay import replay as send

    reading = SourceSettings.checked({"dataset": "custom", **take_event_options(options)})
    settings, opened = ReplaySettings.checked(options), recording_of(recording, reading)
    if not isinstance(opened, Continuous):
        raise CaiaError(f"{recording} holds epochs, which no amplifier sends. Replay a continuous recording.")
    marked, markers = events_in(opened, reading)
    send(cast(Continuous, marked), markers, settings)
    sent = {"name": settings.name, "seconds": opened.samples / opened.rate, "markers": len(markers)}
    typer.echo(as_json(sent) if json else "Sent {seconds:.1f} s and {markers:,} markers.".format_map(sent))
    note_next("live MODEL --gallery FOLDER")
