"""Each part of a method on a task that was built to need it. Features are random, and signals a function of them."""

import numpy as np
import pytest
import torch

from stages.features.artifact import PictureRows
from stages.model.ranks import Ranks
from stages.preprocess.artifact import Epochs
from stages.train import loop
from stages.train.data import code_pictures, split_for_validation
from stages.train.fitting import NetworkFitter, run
from stages.train.loop import Trainer
from stages.train.personal import ADAPTATION, keep_one_layer, mean_shift
from stages.train.presets import PUBLISHED
from stages.train.settings import ENCODERS, TrainSettings

TRAINING, TEST, CHANNELS, SAMPLES = 500, 100, 8, 25
CPU = torch.device("cpu")
RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(TRAINING + TEST, 4, 2, CHANNELS)).astype(np.float32)  # views, regions, width
PLAIN = {"bands": False, "fusion": "original", "epochs": 6, "batch_size": 64, "learning_rate": 1e-3, "width": 32}
PLAIN |= PUBLISHED


class Pictures(PictureRows):
    def __init__(self):
        self.shape = FEATURES.shape[1:]

    def rows_of(self, images):
        return images

    def read(self, rows):
        return FEATURES[rows]


def responses(drive, seed=0, offset=0):
    """Each channel is one feature, times a bump, plus noise."""
    noise = np.random.default_rng(seed).normal(0, 0.3, (len(drive), CHANNELS, SAMPLES))
    return (drive[:, :, None] * np.hanning(SAMPLES) + noise + offset).astype(np.float32)


def epochs_of(signals, count=TRAINING):
    return Epochs(signals[:count], np.arange(count), np.arange(count))


def data_of(*people):
    return split_for_validation(people, Pictures(), [], 100.0)


def trained(tmp_path, people, **options):
    scratch, data = tmp_path / str(hash(str(options))), data_of(*map(epochs_of, people))
    return NetworkFitter(data, Pictures(), CPU, scratch, None, None).fit(TrainSettings(**PLAIN | options)).decoder()


@torch.no_grad()
def accuracy(decoder, signals):
    """Two-way, so chance is one half."""
    codes = code_pictures(decoder.coder, Pictures(), TRAINING + np.arange(TEST))
    return Ranks.of(decoder.eval()(torch.from_numpy(signals[TRAINING:]), codes)[0].numpy()).two_way().mean()


FIRST_VIEW = FEATURES[:, 0].mean(1)


@pytest.mark.parametrize("options", [*({"encoder": name} for name in ENCODERS), {"picture_map": "adapter"}], ids=str)
def test_every_encoder_and_map_learns(tmp_path, options):
    signals = responses(FIRST_VIEW)
    assert accuracy(trained(tmp_path, [signals], **options), signals) > 0.9


def test_a_map_for_each_region_keeps_position(tmp_path):
    signals = responses(FEATURES[:, 0, 0] - FEATURES[:, 0, 1])
    assert accuracy(trained(tmp_path, [signals], regions="each"), signals) > 0.95
    assert accuracy(trained(tmp_path, [signals], regions="mean"), signals) < 0.62


def test_the_bank_finds_the_blur_level_that_the_signal_follows(tmp_path):
    signals = responses(FEATURES[:, 2].mean(1))
    decoder = trained(tmp_path, [signals], fusion="bank", learning_rate=1e-2, epochs=15)
    assert (decoder.bank.logits[:4].argmax(0) == 2).all() and accuracy(decoder, signals) > 0.95


def rewired(seed, amount):
    """A person whose electrodes sit differently."""
    wiring = np.eye(CHANNELS) + amount * np.random.default_rng(seed).normal(size=(CHANNELS, CHANNELS)) / CHANNELS**0.5
    return responses(FIRST_VIEW @ wiring, seed)


@pytest.mark.parametrize("options", [{"multi_positive": True}, {"mixup": True}], ids=str)
def test_batches_by_picture_learn_what_people_share(tmp_path, monkeypatch, options):
    monkeypatch.setattr(loop, "has_native_bfloat16", lambda _: "mixup" in options)  # both formats, on any processor
    people = [rewired(seed, 0.3) for seed in range(4)]
    assert accuracy(trained(tmp_path, people[:3], loso=True, epochs=3, **options), people[3]) > 0.9


def test_a_layer_of_their_own_adapts_a_model_to_a_new_person(tmp_path):
    new = rewired(9, 2)
    decoder = trained(tmp_path, [rewired(seed, 0.3) for seed in range(2)], joint=True, epochs=3)
    assert not torch.equal(*decoder.personal)
    keep_one_layer(decoder, None)
    before, data = accuracy(decoder, new), data_of(epochs_of(new, 150))
    codes = code_pictures(decoder.coder, Pictures(), data.feature_rows)
    trainer = Trainer(decoder, data, codes, TrainSettings(**PLAIN | ADAPTATION), CPU, [decoder.personal])
    decoder.load_state_dict(run(trainer, tmp_path / "adapted.safetensors").weights)
    assert before < 0.85 and accuracy(decoder, new) > before + 0.08


def test_the_mean_shift_removes_a_new_persons_offset(tmp_path):
    decoder = trained(tmp_path, [responses(FIRST_VIEW)])
    new = responses(FIRST_VIEW + np.array([1.5, -1.5] * 4), seed=1)
    before = accuracy(decoder, new)
    decoder.shift.copy_(mean_shift(decoder, epochs_of(new), Pictures(), 1))
    assert before < 0.85 and accuracy(decoder, new) > 0.95
