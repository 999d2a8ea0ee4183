import gc
import json as json_module
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from caia_cli.decoding import BadChannels, Gallery, ModelArgument, Recalibrate, load_decoder, same_recording_day
from caia_cli.hints import note_next
from caia_cli.options import DEFAULT_WORKSPACE, Device, DeviceName, WorkspaceOption
from caia_cli.output import note
from caia_cli.settings_options import options_from
from stages.live.settings import LiveSettings


@options_from(LiveSettings)
def live(
    model: ModelArgument,
    gallery: Gallery,
    options: dict[str, Any],
    recalibrate: Recalibrate = None,
    bad_channels: BadChannels = None,
    device: Device = DeviceName.auto,
    folder: WorkspaceOption = DEFAULT_WORKSPACE,
    json: Annotated[bool, typer.Option("--json", help="Print JSON lines, as when the output is no terminal.")] = False,
) -> None:
    """Rank those pictures live, from Lab Streaming Layer streams.

    Each marker gets a ranking as its samples come. Without a headset, run 'caia replay' in a second terminal.

    Example: caia live caia-model --gallery pictures > rankings.jsonl
    """
    from rich.console import Console
    from rich.live import Live
    from threadpoolctl import threadpool_limits

    from caia_cli.live_view import View, sentence
    from stages.live.listening import Listener

    settings, view, console = LiveSettings.checked(options), View(), Console(stderr=True)
    listener = Listener(load_decoder(model, gallery, folder, device.value, bad_channels, recalibrate), settings)
    as_lines = json or not sys.stdout.isatty()
    draws, counts = console.is_terminal and not (json and sys.stdout.isatty()), {"ranking": 0, "skipped": 0}
    gc.freeze()  # a full collection would walk all of PyTorch, in the middle of an event
    screen = Live(view if draws else "", console=console, auto_refresh=False, redirect_stdout=False)
    with suppress(KeyboardInterrupt), threadpool_limits(1, "blas"), screen:
        for line in listener.lines():
            if as_lines:
                typer.echo(json_module.dumps(line))
            if draws:
                view.add(line)
                screen.refresh()
            elif line["type"] != "ranking":
                note(sentence(line))
            if line["type"] in counts:
                counts[line["type"]] += 1
                if sum(counts.values()) == settings.events:
                    break
    gc.unfreeze()
    note(f"{counts['ranking']:,} events ranked, {counts['skipped']:,} skipped")
    same = same_recording_day(recalibrate, bad_channels, options.get("marker"), options.get("top"))
    note_next("decode", model, "RECORDING", "--gallery", gallery, *same, workspace=folder)
