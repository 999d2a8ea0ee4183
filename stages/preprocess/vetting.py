"""Looks at a few trials of each run, to settle which channels are used and that all runs are in one unit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stages.datasets.caps import STANDARD_MONTAGE, names_in
from stages.datasets.channels import matched, plain
from stages.datasets.trials import SPLITS, Continuous, Recording, Trials
from stages.errors import CaiaError, a_few
from stages.preprocess.mixing import beyond_repair, info_of
from stages.preprocess.odd_channels import FLAT, NO_SIGNAL, NOISY, deviations, odd_responses, odd_waveforms
from stages.preprocess.selection import as_recorded, asked_for, pick_channels, rows_of, shared_channels
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.timing import Span

SAMPLED_TRIALS, SAMPLED_RESPONSES = 12, 256  # of each recording and split; a neuron may be silent in most trials
SIZE_RATIO = 100  # no headset differs from another by this much, but the nearest wrong unit does by 1,000
ONE_TRIAL_RATIOS = (1e4, 1e14)  # beyond any artefact, and short of a flat trial's rounding errors
FEWEST_OF_A_STRETCH = 3  # trials, to tell its size
EARLIEST_RESPONSE, FEWEST_BEFORE = 0.03, 16  # seconds, and the samples that are needed up to then
NOT_SHARED = "not in every run"


@dataclass(frozen=True)
class Look:
    """At a few of one recording's trials."""

    recording: Recording
    places: np.ndarray
    sizes: np.ndarray  # each trial's deviation, on a typical working channel
    faults: dict[str, str]  # of the odd channels


def _look_at(
    recording: Recording,
    places: np.ndarray,
    names: Sequence[str],
    span: tuple[float, float],
    settings: PreprocessSettings,
    images: np.ndarray,
) -> Look:
    if recording.is_waveform:
        chosen = np.linspace(0, len(places) - 1, min(SAMPLED_TRIALS, len(places))).astype(int)
    else:  # with the repeats of their pictures
        chosen = np.sort(np.argsort(images, kind="stable")[:SAMPLED_RESPONSES])
    rows = rows_of(names, recording.channels, recording).tolist()
    samples = as_recorded(recording, places[chosen], rows, *(end + settings.trigger_delay for end in span))
    if recording.is_waveform and samples.shape[2] > 2:
        kinds = recording.info.get_channel_types(rows) if recording.info else ["eeg"] * len(rows)

        def judged(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            spreads = deviations(part, recording.rate, settings)
            return spreads, odd_waveforms(part, np.median(spreads, axis=0), recording.rate, kinds, recording.has_units)

        spreads, faults = judged(samples)
        lead = round((EARLIEST_RESPONSE - span[0]) * recording.rate)
        if any(faults) and lead >= FEWEST_BEFORE:
            # What is ordinary until the brain can answer is a large response or a blink. A trigger comes at once.
            is_electrode = np.array([plain(name) in names_in(STANDARD_MONTAGE) for name in names])
            faults[(judged(samples[:, :, :lead])[1] == "") & (is_electrode | (faults != NO_SIGNAL))] = ""
    else:
        faults = odd_responses(samples, images[chosen])
        spreads = np.tile(np.sqrt(np.square(samples).mean(axis=(0, 2))), (len(samples), 1))
    sizes = np.median(spreads[:, faults == ""], axis=1) if "" in faults else np.zeros(len(chosen))
    return Look(
        recording, places[chosen], sizes, {name: str(why) for name, why in zip(names, faults, strict=True) if why}
    )


def _require_one_unit(looks: Sequence[Look]) -> None:
    """The first look at a file stands for it. Runs that were joined are compared too, where it marks the joins."""
    sizes: dict[str, float] = {}
    for look in looks:
        recording = look.recording
        sizes.setdefault(str(recording.path), float(np.median(look.sizes)))
        if isinstance(recording, Continuous) and len(breaks := np.array(recording.breaks)) > 2:
            starts = breaks[np.searchsorted(breaks, look.places, "right") - 1]
            for start in set(starts.tolist()):
                if len(mine := look.sizes[(starts == start) & (look.sizes > 0)]) >= FEWEST_OF_A_STRETCH:
                    sizes.setdefault(f"{recording.path} from {start / recording.rate:g} s", float(np.median(mine)))
        if (
            len(known := look.sizes[look.sizes > 0])
            and ONE_TRIAL_RATIOS[0] < known.max() / known.min() < ONE_TRIAL_RATIOS[1]
        ):
            sizes |= {f"a part of {recording.path}": known.max(), "another part of it": known.min()}
    small, large = (extreme(sizes, key=sizes.__getitem__) for extreme in (min, max))
    if sizes[large] > 0 == sizes[small]:
        raise CaiaError(f"{small} is flat in most trials, unlike {large}. Repair it, or move it away.")
    if sizes[large] > SIZE_RATIO * sizes[small]:
        raise CaiaError(
            f"The signal of {large} is {sizes[large] / sizes[small]:,.0f} times as large as that of {small}, so they "
            "are not in one unit. Save all runs in the same unit (for MNE, volts or teslas), or move one away."
        )


def _with(recording: Recording, out: Mapping[str, str], bad: Sequence[str], cautions: Sequence[str]) -> Recording:
    """Without the channels that are `out`, and with the `bad` ones marked."""
    if not (out or bad or cautions):
        return recording
    info, gone = info_of(recording).copy(), set(matched(list(out), recording.channels).values())
    info["bads"] = sorted({*info["bads"], *matched(bad, recording.channels).values()})
    channels = {name: row for name, row in recording.channels.items() if name not in gone}
    return replace(recording, channels=channels, info=info, cautions=(*recording.cautions, *cautions))


def _to_act_on(training: Sequence[Look], references: Collection[str]) -> dict[Recording, dict[str, str]]:
    found = {}
    for look in (each for each in training if each.sizes.any()):
        for name in references:
            if (fault := look.faults.get(name, FLAT)) != FLAT:
                raise CaiaError(f"{name} is no reference for {look.recording.path} ({fault}). Change --reference.")
        # The amplifier's own reference is flat, and so is a neuron that keeps silent.
        found[look.recording] = {
            name: fault
            for name, fault in look.faults.items()
            if name not in references and (look.recording.is_waveform or fault != FLAT)
        }
    return found


def odd_in(
    recording: Recording,
    places: Sequence[int],
    names: Sequence[str],
    span: tuple[float, float],
    settings: PreprocessSettings,
) -> list[str]:
    """The channels that a whitener must not learn from in these trials, whose pictures are not known."""
    if not (places and names):
        return []
    look = _look_at(recording, np.array(places), names, span, settings, np.array(places))
    return list(_to_act_on([look], matched(settings.reference, names).values()).get(recording, {}))


def _to_leave_out(
    found: Mapping[Recording, Mapping[str, str]], recordings: Sequence[Recording], wanted: Sequence[str]
) -> dict[str, str]:
    shared, chosen = shared_channels(recordings), pick_channels(wanted, recordings)
    odd = [name for name in shared if any(name in faults for faults in found.values())]
    asked, lost, out = asked_for(wanted, shared), beyond_repair(recordings[0], odd), {}
    for name in (name for name in odd if name not in asked):
        faults = {each.day: its[name] for each, its in found.items() if name in its}
        never_worked = all(each.day in faults for each in found)
        if any(its.get(name) == NO_SIGNAL for its in found.values()):
            out[name] = NO_SIGNAL
        elif name not in chosen or (never_worked and name in lost):
            out[name] = next(iter(faults.values()))
    if set(chosen) <= set(out):
        raise CaiaError(
            f"None of the chosen channels of {recordings[0].path} works ({a_few(chosen)}). Change --channels."
        )
    return out


class Vetting:
    """Only training trials decide about a channel.

    An odd one is marked bad if it is among the chosen ones, and is otherwise left out. But sets such as 'all' choose no
    trigger, nor a channel that never worked and cannot be interpolated.
    """

    def __init__(self, files: Sequence[Trials], span: Span, settings: PreprocessSettings, acts: bool) -> None:
        """Unless it `acts`, it only reports what it finds."""
        recordings = list(dict.fromkeys(trials.recording for trials in files))
        shared, looks = shared_channels(recordings), {split: list[Look]() for split in SPLITS}
        for trials in (each for each in files if len(each.places)):
            held = span.within(trials.recording, settings)
            look = _look_at(trials.recording, trials.places, shared, (held.start, held.stop), settings, trials.images)
            looks[trials.split].append(look)
        if acts and looks["train"]:
            _require_one_unit(looks["train"] + looks["test"])
        found = _to_act_on(looks["train"], matched(settings.reference, shared).values()) if acts else {}
        out = _to_leave_out(found, recordings, settings.channels)
        bad = {each: {name: why for name, why in found.get(each, {}).items() if name not in out} for each in recordings}
        partial = {name: NOT_SHARED for each in recordings for name in _unshared(each, shared)}
        cautions = [_about_partial(list(partial), recordings)] if partial else []
        self._vetted = {each: _with(each, out, list(bad[each]), cautions) for each in recordings}

        reported = looks["train"] + [each for each in looks["test"] if each.recording.is_waveform]
        self.odd = {name: fault for each in reported for name, fault in each.faults.items()}
        self.summary: dict[str, Any] = {
            "flat_channels": [name for name in shared if self.odd.get(name) == FLAT],
            "noisy_channels": [name for name in shared if self.odd.get(name) == NOISY],
            "left_out_channels": {name: why for each in recordings for name, why in each.left_out.items()}
            | out
            | partial,
            "found_bad_channels": {name: why for faults in bad.values() for name, why in faults.items()},
        }

    def applied_to(self, files: Sequence[Trials]) -> list[Trials]:
        return [replace(trials, recording=self._vetted[trials.recording]) for trials in files]


def _unshared(recording: Recording, shared: Sequence[str]) -> list[str]:
    known = set(matched(shared, recording.channels).values())
    return [name for name in recording.channels if name not in known]


def _about_partial(names: Sequence[str], recordings: Sequence[Recording]) -> str:
    lacking = (each.path.name for each in recordings if len(matched(names, each.channels)) < len(names))
    return f"Channels that not every run has were left out of all: {a_few(names, 12)} (see {a_few(lacking)})."
