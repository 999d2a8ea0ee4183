"""What decode, live and replay share."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import create_model
from pydantic.fields import FieldInfo

from caia_cli.hints import as_words
from caia_cli.output import note, printable
from stages.datasets.settings import SourceSettings
from stages.settings import Settings

if TYPE_CHECKING:
    from stages.portable import Decoder

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that export-model wrote.")]
RecordingArgument = Annotated[Path, typer.Argument(metavar="RECORDING", help="One file, in any format caia reads.")]
Gallery = Annotated[Path, typer.Option(metavar="FOLDER", help="The pictures to choose among.")]
Recalibrate = Annotated[
    Path | None, typer.Option(metavar="RECORDING", help="Whiten by the noise in another run of the same day.")
]
BadChannels = Annotated[list[str] | None, typer.Option(metavar="NAME...", help="Channels to interpolate today.")]

EVENT_HELP = {
    "marker": "Use only the events with these codes. By default every one.",
    "table": "A CSV or TSV of the trials, to use instead of the recording's markers.",
    "columns": "Name the table's columns, as image=Bild.",
    "onset_unit": "Unit of its onset column: seconds, ms or samples.",
    "array_rate": "The rate of a NumPy array, in Hz.",
    "array_start": "The time of its first sample, in seconds from onset.",
    "array_channels": "The names of its channels, in order.",
}


def with_event_options(base: type[Settings]) -> type[Settings]:
    """For `options_from`: a command's own settings, and those of a source that say where its events are."""
    fields: dict[str, Any] = {
        name: (field.annotation, FieldInfo(default=field.default, description=EVENT_HELP[name]))
        for name, field in SourceSettings.model_fields.items()
        if name in EVENT_HELP
    }
    return create_model(base.__name__, __base__=base, **fields)


def take_event_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in EVENT_HELP if name in options}


def same_recording_day(recalibrate: Path | None, bad: list[str] | None, marker: object, top: object) -> list[str]:
    """The options that decode and live share, for the hint from one to the other."""
    return as_words({"recalibrate": recalibrate, "bad_channels": bad, "marker": marker, "top": top})


def files_read(model: Path, gallery: Path, *recordings_and_tables: str | Path | None) -> Iterator[Path]:
    from stages.datasets.catalogue import is_picture
    from stages.datasets.formats import parts_of

    yield from (model / "model.json", *model.glob("*.safetensors"))
    yield from (path for path in gallery.expanduser().rglob("*") if is_picture(path.name))
    for path in (Path(given).expanduser() for given in recordings_and_tables if given):
        # A table or a result may be named after its recording, without being part of it.
        parts = parts_of(path) if path.exists() else []
        yield from (part for part in parts if part == path or part.suffix.lower() not in (".csv", ".npy"))


def load_decoder(
    model: Path,
    gallery: Path,
    workspace: Path,
    device: str,
    bad: list[str] | None,
    recalibrate: Path | None,
    **reading: Any,
) -> "Decoder":
    from stages.portable import Decoder

    decoder = Decoder(model, gallery, workspace, device, bad or ())
    if recalibrate:
        decoder.recalibrate(recalibrate, **{name: value for name, value in reading.items() if "array" in name})
    card = decoder.model.card
    trained = ", trained on SIMULATED data" * card.simulated
    note(f"model of {printable(card.subject)}{trained}; {len(decoder.pictures):,} pictures")
    return decoder
