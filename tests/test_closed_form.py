"""The closed form, and its joining with the network, on random features with a planted response."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from stages.features.artifact import PictureRows
from stages.model.closed_form import Pairs, Solution
from stages.model.mixture import Mixture, choose_weight
from stages.model.ranks import Ranks
from stages.portable.confidence import calibrate
from stages.preprocess.artifact import Epochs
from stages.train import closed_form
from stages.train.closed_form import solve
from stages.train.data import code_pictures, split_for_validation
from stages.train.fitting import NetworkFitter, fresh_decoder
from stages.train.joining import joined
from stages.train.settings import TrainSettings

TRAINING, TEST, WIDTHS = 400, 100, (3, 4, 6)
# The blur pair and the sharp picture, on a grid of 2 by 2.
FEATURES = np.random.default_rng(0).normal(size=(TRAINING + TEST, 3, 4, sum(WIDTHS))).astype(np.float32)
DRIVE = FEATURES[:, 2, 1, 3:7]  # the sharp picture's second layer, at the top right


class Pictures(PictureRows):
    def __init__(self):
        self.shape, self.has_sharp, self.layer_widths = (2, *FEATURES.shape[2:]), True, WIDTHS

    def rows_of(self, images):
        return images

    def read(self, rows):
        return FEATURES[rows]


def responses(drive, channels=8, samples=10, noise=0.5, seed=0):
    """Sources with one time course, mixed into the channels, under noise that is correlated in space and time."""
    random = np.random.default_rng(seed)
    mixing, wave = random.normal(size=(channels, drive.shape[1])), np.hanning(samples + 2)[1:-1]
    background = random.normal(size=(len(drive), channels, samples)).cumsum(2) + random.normal(size=(len(drive), 1, 1))
    return ((drive @ mixing.T)[:, :, None] * wave + noise * background).astype(np.float32)


def data_of(signals, count=TRAINING):
    return split_for_validation([Epochs(signals[:count], np.arange(count), np.arange(count))], Pictures(), [], 100.0)


@torch.no_grad()
def scores_of(model, signals):
    queries, rows = torch.from_numpy(signals[TRAINING:]), TRAINING + np.arange(TEST)
    galleries = {member: member.gallery(code_pictures(member.coder, Pictures(), rows)) for member in model.members}
    return model.join([member.compare(member.align(queries), gallery)[0] for member, gallery in galleries.items()])


def two_way(model, signals):
    model = model if isinstance(model, Mixture) else Mixture([], model, 0)
    return Ranks.of(scores_of(model, signals).numpy()).two_way().mean()


def test_the_data_choose_the_view_the_layer_and_the_position():
    signals = responses(DRIVE)
    solved = solve(data_of(signals), Pictures(), refit=True)
    assert solved.summary["layer_shares"][1][1] > 0.8 and solved.summary["region_shares"][1] > 0.8
    assert two_way(solved.final, signals) > 0.95


def test_forty_pictures_on_271_sensors_are_enough():
    signals = responses(DRIVE, channels=271)
    assert two_way(solve(data_of(signals, 40), Pictures(), refit=True).final, signals) > 0.7


def test_pictures_beyond_the_landmarks_are_fitted_too(monkeypatch):
    monkeypatch.setattr(closed_form, "LANDMARKS", 120)
    signals = responses(DRIVE, noise=3)
    few, all_of_them = (two_way(solve(data_of(signals, n), Pictures(), True).final, signals) for n in (120, TRAINING))
    assert all_of_them > few + 0.02


def test_a_long_stretch_without_a_response_costs_little():
    brief = responses(DRIVE, noise=0)
    padded = np.pad(brief, ((0, 0), (0, 0), (0, 140)))
    padded += np.random.default_rng(3).normal(0, 6, padded.shape).astype(np.float32)
    short, long = (two_way(solve(data_of(each), Pictures(), True).final, each) for each in (padded[..., :10], padded))
    assert 0.7 < short - 0.04 < long


def test_the_regression_is_ridge():
    from sklearn.linear_model import Ridge

    components, signals = (
        torch.from_numpy(FEATURES[:60, 2].reshape(60, -1)) / 7,
        torch.from_numpy(responses(DRIVE)[:60]),
    )
    readout = Solution(Pairs(signals, torch.arange(60), components), torch.arange(60), 3).readouts("full")[1]
    found, predicted = readout(signals, components)
    np.testing.assert_allclose(found.T @ found / 60, np.eye(3), atol=1e-3)
    np.testing.assert_allclose(predicted, Ridge(0.5).fit(components, found).predict(components), atol=1e-3)


@settings(max_examples=4)
@given(st.sampled_from([1e-14, 1e-6, 1e4]), st.floats(-20, 20))
def test_the_unit_an_offset_and_a_dead_channel_change_no_score(unit, offset):
    signals = responses(DRIVE, noise=2)
    signals[:, 0] = 0
    plain, changed = (
        scores_of(Mixture([], solve(data_of(each, 60), Pictures(), True).final, 0), each)
        for each in (signals, ((signals + offset) * unit).astype(np.float32))
    )
    assert np.corrcoef(plain.flatten(), changed.flatten())[0, 1] > 0.995


def test_noise_and_shuffled_pairs_score_chance():
    noise, planted = responses(0 * DRIVE), responses(DRIVE)
    shuffled = np.concatenate([np.random.default_rng(1).permutation(planted[:TRAINING]), planted[TRAINING:]])
    solved = solve(data_of(noise), Pictures(), refit=True)
    assert abs(two_way(solved.final, noise) - 0.5) < 0.09 and solved.strength < 0.3
    assert abs(two_way(solve(data_of(shuffled), Pictures(), refit=True).final, shuffled) - 0.5) < 0.15


def both(signals, tmp_path, **options):
    data = data_of(signals)
    solved = solve(data, Pictures(), refit=False)
    fitter = NetworkFitter(data, Pictures(), torch.device("cpu"), tmp_path, None, solved)
    network = fitter.fit(TrainSettings(width=32, batch_size=64, **options)).decoder()
    return joined(Mixture([network], solved.held_out), data, Pictures())[0]


def test_the_whole_follows_the_network_where_no_linear_map_can_read_the_code(tmp_path):
    signs = np.random.default_rng(2).choice([-1, 1], (len(DRIVE), 1))
    signals = responses(signs * (FEATURES[:, 2, :, :3].mean(1) * 2 + 2), samples=1, noise=0.05)
    model = both(signals, tmp_path, epochs=40)
    network = two_way(Mixture(model.networks), signals)
    assert two_way(model.linear, signals) < 0.6 < 0.7 < network < two_way(model, signals) + 0.02


def test_the_whole_follows_the_closed_form_where_the_network_has_learned_nothing(tmp_path):
    model = both(responses(DRIVE), tmp_path, epochs=1, learning_rate=1e-9)
    assert model.network_weight == 0 and model.in_use().members == [model.linear]


def test_two_decoders_with_independent_errors_are_weighed_by_their_precision():
    first, second = 1.5 * torch.eye(600) + torch.randn(2, 600, 600, generator=torch.Generator().manual_seed(0))
    assert choose_weight([first], [second]) == pytest.approx(0.5, abs=0.11)
    assert choose_weight([first], [second - 1.5 * torch.eye(600)]) == 0


@torch.no_grad()
def test_attention_on_weighted_regions_scores_the_blended_features():
    signals = responses(FEATURES[:, :2].mean((1, 2)))
    data = data_of(signals, 80)
    decoder = fresh_decoder(TrainSettings(width=8), data, Pictures(), None, solve(data, Pictures(), False)).eval()
    features, query = torch.from_numpy(FEATURES[-5:]), torch.from_numpy(signals[-1:])
    embedding, gallery = decoder.embed(decoder.align(query)), decoder.gallery(decoder.coder(features))
    share = (gallery.keys @ decoder.gate.queries(embedding).T).sigmoid()
    blend = torch.lerp(features[:, 1], features[:, 0], share)
    vectors = decoder.picture_map(decoder.coder(torch.stack([blend, blend, features[:, 2]], 1)).base[:, 0])
    expected = torch.cosine_similarity(decoder.brain_map(embedding), vectors)
    assert share.std() > 0.1
    torch.testing.assert_close(decoder(query, decoder.coder(features))[0][0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("noise", [2, 5])
def test_confidence_holds_for_more_repetitions_than_validation_had(noise):
    random = np.random.default_rng(0)

    def groups(pictures, repetitions, count):
        """Cosines, where the features miss half of each response."""
        predicted = random.normal(size=(pictures, 12))
        response = predicted + random.normal(size=predicted.shape)
        averages = response + random.normal(size=(count, *response.shape)) * noise / repetitions**0.5
        units = [each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (averages, predicted)]
        return list(units[0] @ units[1].T)

    calibration = calibrate({1: groups(600, 1, 2), 2: groups(600, 2, 2), 4: groups(600, 4, 1)})
    for repetitions in (1, 20, 80):
        scores = torch.tensor(np.stack([groups(50, repetitions, 1)[0] for _ in range(60)]))
        confidence, guess = (scores * calibration.sharpness_at(repetitions, 50)).softmax(2).max(2)
        assert confidence.mean().item() == pytest.approx((guess == torch.arange(50)).double().mean().item(), rel=0.2)
        assert calibration.covers(repetitions, 50)
