"""From a subject's files to the trials that are kept, ready to be cut."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from threadpoolctl import threadpool_limits

from stages.datasets.trials import SPLITS, Cut, Recording, Source, Split, Trials
from stages.errors import CaiaError
from stages.preprocess.cleaning import cleaner
from stages.preprocess.cutting import Cutter, cutter_for
from stages.preprocess.folds import split_for_fold
from stages.preprocess.screening import reject, require_trials, screened
from stages.preprocess.selection import pick_channels, rows_of, shared_channels
from stages.preprocess.settings import PreprocessSettings
from stages.preprocess.twins import require_no_twins
from stages.preprocess.vetting import Vetting
from stages.workspace.artifact import Artifact


def _whitening(first: Recording, settings: PreprocessSettings) -> str:
    """Across which channels caia whitens."""
    if not isinstance(first, Cut) or not first.published:
        return settings.whiten or "all"
    resamples, mixes = settings.sfreq not in (None, first.rate), settings.reference or settings.bad_channels
    if first.whitened_by and (settings.whiten not in (None, "all") or resamples or mixes):
        raise CaiaError(
            f"{first.path} is already whitened and at {first.rate:g} Hz. "
            "Leave out --whiten, --sfreq, --reference and --bad-channels, or start from the raw release."
        )
    return "none" if first.whitened_by else settings.whiten or "none"


def _require_known(names: Sequence[str], recordings: Sequence[Recording]) -> None:
    known = {name: 0 for each in recordings for name in (each.info.ch_names if each.info else each.channels)}
    for name in names:
        rows_of([name], known, recordings[0], "bad-channels")


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A place for filtered recordings and large sums, while trials are read."""
    # One BLAS thread for each of our threads is faster here, and gives the same sums on any core count.
    with threadpool_limits(1, "blas"), mne.use_log_level("error"), TemporaryDirectory(dir=folder) as scratch:
        yield Path(scratch)


class Reading:
    def __init__(
        self, source: Source, subject: str, settings: PreprocessSettings, made: Artifact | None = None
    ) -> None:
        """`made` is the epochs artifact of these trials, if they are read again for it."""
        files = shown = source.trials(subject)
        if settings.folds and settings.fold:
            files = split_for_fold(files, subject, settings.folds, settings.fold, settings.split_seed)
        recordings = [trials.recording for trials in shown]
        pick_channels(settings.channels, recordings)
        self._whitening = _whitening(recordings[0], settings)
        _require_known(settings.bad_channels, recordings)
        self.settings, self.span, files = screened(files, settings)
        # Published epochs are taken as they are, and so were all recordings by the versions that made no such record.
        acts = not (isinstance(recordings[0], Cut) and recordings[0].published)
        acts &= made is None or "left_out_channels" in made.info["quality"]
        self.vetting = Vetting(files, self.span, self.settings, acts)
        if acts and made is None:
            require_no_twins(shown, self.vetting.odd)
        self.shown, self.screened = self.vetting.applied_to(shown), self.vetting.applied_to(files)
        self.recordings = recordings = [trials.recording for trials in self.shown]
        self.channels = pick_channels(settings.channels, recordings)
        self.inputs = shared_channels(recordings) if self._whitening == "all" else self.channels

    def cutters(self, scratch: Path, splits: Sequence[Split] = SPLITS) -> tuple[list[Trials], list[Cutter]]:
        """The trials that are kept, and a cutter for each file that still has some of these splits."""
        span, settings, whitens = self.span, self.settings, self._whitening != "none"
        require_trials(self.screened)
        clean = cleaner(self.screened, self.inputs, span, settings, scratch)
        files = [
            reject(each, clean(each), self.inputs, span, settings) if each.split in splits else each
            for each in self.screened
        ]
        require_trials(files)
        wanted = [each for each in files if each.split in splits and len(each.places)]
        cutters = [cutter_for(each, clean(each), span, settings, whitens) for each in wanted]
        for cutter in cutters:
            if cutter.times.shape != cutters[0].times.shape or not np.allclose(cutter.times, cutters[0].times):
                raise CaiaError(
                    f"{cutter.trials.recording.path} and {files[0].recording.path} have different sample times. "
                    "Take both from one release, or choose a window that both hold."
                )
        return files, cutters
