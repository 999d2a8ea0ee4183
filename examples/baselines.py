"""Plain, slow versions of caia's work. Tests compare results with them, and benchmarks compare time."""

import mne
import numpy as np
import scipy.linalg
import torch
from sklearn.covariance import ledoit_wolf
from sklearn.preprocessing import StandardScaler
from sklearn.utils import shuffle
from torch import nn

POSTERIOR = ["P7", "P5", "P3", "P1", "Pz", "P2", "P4", "P6", "P8", "PO7", "PO3", "POz", "PO4", "PO8", "O1", "Oz", "O2"]


def _mne_trials(path, quota, picks, sfreq, span):
    content = np.load(path, allow_pickle=True).item()
    info = mne.create_info(content["ch_names"], content["sfreq"], content["ch_types"])
    raw = mne.io.RawArray(content["raw_eeg_data"], info)
    events = mne.find_events(raw, stim_channel="stim")
    events = events[events[:, 2] != 99999]
    epochs = mne.Epochs(raw.pick(picks), events, tmin=span[0], tmax=span[1], baseline=(-0.2, 0), preload=True)
    epochs.resample(sfreq)
    data, codes = epochs.get_data(copy=False), epochs.events[:, 2]
    kept = {code: shuffle(np.flatnonzero(codes == code), random_state=20200220)[:quota] for code in np.unique(codes)}
    return {code: data[np.sort(trials)] for code, trials in kept.items()}, epochs.ch_names, epochs.times


def _shrunk_covariance(trial):
    scaler = StandardScaler()
    return ledoit_wolf(scaler.fit_transform(trial.T))[0] * np.outer(scaler.scale_, scaler.scale_)


def mne_preprocess(days, channels=POSTERIOR, window=(0, 0.25), sfreq=250, whiten="all", span=(-0.2, 1.0), limit=None):
    """Averaged epochs by split from folders of raw files: MNE's epochs, and Ledoit-Wolf on every trial."""
    mne.set_log_level("error")
    trials = {"train": {}, "test": {}}
    picks = "eeg" if whiten == "all" else channels
    for day in days:
        train, names, times = _mne_trials(day / "raw_eeg_training.npy", 2, picks, sfreq, span)
        test, _, _ = _mne_trials(day / "raw_eeg_test.npy", 20, picks, sfreq, span)
        matrix = np.eye(len(names))
        if whiten != "none":
            after_onset = (times > -1e-6) & (times < 1 - 1e-6)
            by_image = [np.mean([_shrunk_covariance(t[:, after_onset]) for t in ts], 0) for ts in train.values()]
            matrix = scipy.linalg.fractional_matrix_power(np.mean(by_image, 0), -0.5)
        rows = [names.index(name) for name in channels]
        samples = (times > window[0] - 1e-6) & (times < window[1] + 1e-6)
        for split, by_code in (("train", train), ("test", test)):
            for code, epochs in by_code.items():
                trials[split].setdefault(code, []).extend(matrix[rows] @ epochs[:, :, samples])
    return {
        split: np.array([np.mean(by_code[code][:limit], 0) for code in sorted(by_code)])
        for split, by_code in trials.items()
    }


def open_clip_tower():
    import open_clip

    return open_clip.create_model("RN50-quickgelu", pretrained="openai").visual.eval()


def clip_input(pictures):
    import open_clip
    from torchvision.transforms.functional import normalize

    return normalize(torch.as_tensor(pictures) / 255, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)


class PixelBlend(nn.Module):
    """The heavy parts of the authors' step: a key for each pixel, the blend, and all of RN50 behind it."""

    def __init__(self, channels, samples):
        super().__init__()
        self.brain = nn.Sequential(nn.Flatten(), nn.Linear(channels * samples, 1024), nn.GELU(), nn.Linear(1024, 1024))
        self.query = nn.Sequential(nn.Linear(1024, 64, bias=False), nn.LayerNorm(64), nn.GELU())
        self.key = nn.Sequential()
        for width_in, width, stride, dilation in ((6, 32, 1, 1), (32, 32, 1, 2), (32, 64, 2, 1), (64, 64, 2, 1)):
            convolution = nn.Conv2d(width_in, width, 3, stride, dilation, dilation, bias=False)
            self.key.extend([convolution, nn.InstanceNorm2d(width), nn.GELU()])
        self.tower = open_clip_tower().train()

    def forward(self, signals, a, b):
        brain = self.brain(signals)
        scores = torch.einsum("nk,nkhw->nhw", self.query(brain), self.key(torch.cat([a, b], 1)))[:, None]
        gate = (scores - scores.mean((2, 3), keepdim=True)).sigmoid()
        gate = nn.functional.interpolate(gate, size=224, mode="bilinear")
        pictures = self.tower(gate * a + (1 - gate) * b)
        logits = 2.727 * nn.functional.normalize(brain) @ nn.functional.normalize(pictures).T
        answers = torch.arange(len(logits))
        return (nn.functional.cross_entropy(logits, answers) + nn.functional.cross_entropy(logits.T, answers)) / 2
