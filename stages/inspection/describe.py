"""Goes as far as preprocessing would with a few trials of each run, and notes each obstacle instead of stopping."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stages.datasets import open_source
from stages.datasets.folders import require_downloaded
from stages.datasets.ledger import totals
from stages.datasets.settings import followed
from stages.datasets.simulate.mark import is_simulated
from stages.datasets.trials import SPLITS, AbsentError, Continuous, Cut, Recording, Source, Trials
from stages.datasets.triggers import tallied
from stages.errors import CaiaError
from stages.inspection.recognise import open_things_file, recognise, things_files
from stages.inspection.settings import OPENED_SUBJECTS, InspectionSettings
from stages.inspection.sidecars import describe_tables
from stages.preprocess.quality import cautions
from stages.preprocess.reading import Reading
from stages.preprocess.screening import left_out, require_trials
from stages.preprocess.selection import pick_channels, shared_channels
from stages.preprocess.settings import PreprocessSettings
from stages.workspace.digests import digest_of_file


@contextmanager
def _noted(missing: list[str]) -> Iterator[None]:
    try:
        yield
    except (CaiaError, OSError) as error:
        if str(error) not in missing:
            missing.append(str(error))


def _signal(recordings: Sequence[Recording]) -> dict[str, Any]:
    cut = [each for each in recordings if isinstance(each, Cut)]
    continuous = [each for each in recordings if isinstance(each, Continuous)]
    events = tallied(marker for each in recordings for marker in each.markers())
    return {
        "release": ", ".join(sorted({each.release for each in recordings})),
        "recordings": [str(each.path) for each in recordings],
        "days": sorted({each.day for each in recordings}),
        "channels": shared_channels(recordings),
        "sfreq": sorted({float(each.rate) for each in recordings}),
        "window": [round(float(cut[0].times[end]), 6) + 0.0 for end in (0, -1)] if cut else None,
        "epochs": sum(each.count for each in cut),
        "seconds": sum(each.samples / each.rate for each in continuous),
        "events": dict(events.most_common()),
        "whitened_by": cut[0].whitened_by if cut else None,
    }


def _trials(reading: Reading) -> dict[str, Any]:
    shown, settings, span, files = reading.shown, reading.settings, reading.span, reading.screened
    require_trials(files)
    images = {split: [image for each in files if each.split == split for image in each.images] for split in SPLITS}
    return {
        "trials": {split: len(images[split]) for split in SPLITS},
        "images": {split: len(set(images[split])) for split in SPLITS},
        "dropped": {split: left_out(files, split) for split in SPLITS},
        "alignment": totals(reading.recordings),
        "channels": shared_channels(reading.recordings),
        **reading.vetting.summary,
        "cautions": cautions(shown, files, span, settings),
    }


def _subject(source: Source, subject: str, settings: PreprocessSettings, opens: bool) -> dict[str, Any]:
    missing: list[str] = []
    found: dict[str, Any] = {"subject": subject, "left_out": source.unusable.get(subject), "missing": missing}
    with _noted(missing):
        source.files(subject)
    if missing or not opens:
        return found
    shown: list[Trials] = []
    with _noted(missing):
        shown = source.trials(subject)
    with _noted(missing):
        # Recordings can be described even if their trials cannot be found.
        recordings = list({each.recording.path: each.recording for each in shown}.values())
        recordings = recordings or list(source.recordings(subject))
        found |= _signal(recordings)
        with _noted(missing):
            pick_channels(settings.channels, recordings)
        if shown:
            found |= _trials(Reading(source, subject, settings.for_subject(subject)))
    return found


def _recordings(settings: InspectionSettings, missing: list[str]) -> list[dict[str, Any]]:
    source, present = open_source(settings), []
    loose = things_files(settings.folder) if settings.dataset in ("things-eeg", "things-meg") else []
    with suppress(AbsentError) if loose else _noted(missing):
        present = source.subjects
    if not present:
        found = []
        for path in loose:
            with _noted(missing):
                found.append({"subject": path.name, "missing": [], **_signal([open_things_file(path, settings)])})
        if loose:
            missing.append("Preprocessing takes the whole data set's folder, with each subject in a sub-NN folder.")
        return found
    if unknown := set(settings.subject) - set(present):
        raise CaiaError(f"{source.root} has no {min(unknown)}. Give --subject one of: {', '.join(present)}.")
    with _noted(missing):
        _ = source.pictures
    opened = settings.subject or [subject for subject in present if subject not in source.unusable][:OPENED_SUBJECTS]
    found = [_subject(source, subject, settings, subject in opened) for subject in settings.subject or present]
    return [each | {"missing": [text for text in each["missing"] if text not in missing]} for each in found]


def describe(path: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    path = followed(path.expanduser())
    require_downloaded([path])
    if not path.exists():
        raise CaiaError(f"There is no {path}. Give a data set's folder, or one recording.")
    dataset = options.get("dataset") or recognise(path)
    missing: list[str] = []
    subjects, tables = [], []
    if dataset:
        settings = InspectionSettings.checked({**options, "dataset": dataset, "source": path})
        dataset, subjects = settings.dataset, _recordings(settings, missing)
    elif tables := describe_tables(path):
        missing.append("The recordings that these tables describe are not here. See 'caia download --help'.")
    else:
        raise CaiaError(
            f"Found no recordings or trial tables in {path}. "
            "Unpack any archives, or fetch a data set with 'caia download'."
        )
    return {
        "path": str(path),
        "dataset": dataset,
        "release": ", ".join(sorted({each["release"] for each in subjects if "release" in each})) or None,
        "simulated": is_simulated(path if path.is_dir() else path.parent, digest_of_file),
        "ready": not missing and not any(each["missing"] for each in subjects if not each.get("left_out")),
        "missing": missing,
        "subjects": subjects,
        "tables": tables,
    }
