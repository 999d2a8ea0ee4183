import numpy as np
import pytest
import torch
from helpers import pywavelets_impulse_response
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as PlainRidge
from torch.nn.functional import cosine_similarity, cross_entropy

from stages.model.bands import WaveletBands, filter_matrix
from stages.model.decoder import Architecture, Decoder
from stages.model.losses import BoundaryLoss, contrastive_loss
from stages.model.ridge import RELATIVE_PENALTIES, Ridge
from stages.train.loop import Objective
from stages.train.settings import TrainSettings

WIDTH = 70


def small_decoder(seed, queries=5, candidates=5, regions=4, **options):
    torch.manual_seed(seed)
    decoder = Decoder(Architecture(3, 20, 100.0, WIDTH, width=12, **options)).eval()
    features = torch.randn(candidates, 2, regions, WIDTH)
    decoder.coder.fit(torch.randn(30, 2, regions, WIDTH))
    return decoder, torch.randn(queries, 3, 20), features


def pair_by_pair(decoder, signals, features):
    """The paper's equations 5 to 7, one query and one candidate at a time."""
    coder, gate = decoder.coder, decoder.gate
    scores = torch.zeros(len(signals), len(features))
    for q, signal in enumerate(signals):
        embedding = decoder.embed(signal[None])[0]
        for j, pair in enumerate(features):
            a, b = (pair - coder.mean) / coder.spread
            keys = gate.key(torch.cat([(a + b) / 2 @ coder.look_axes, (a - b) @ coder.change_axes], 1))
            attention = keys @ gate.query(embedding)
            share = torch.sigmoid((attention - attention.mean()) / gate.log_temperature.exp())[:, None]
            half_gap = (a - b) @ coder.change_axes @ coder.change_axes.T / 2  # (a - b) / 2 at full rank
            a, b = (a + b) / 2 + half_gap, (a + b) / 2 - half_gap
            picture = decoder.picture_map((share * a + (1 - share) * b).mean(0))
            scores[q, j] = cosine_similarity(decoder.brain_map(embedding), picture, dim=0)
    return scores


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4), st.integers(2, 5), st.sampled_from([6, WIDTH]))
def test_fast_scores_and_gradients_equal_the_pair_by_pair_loop(seed, queries, candidates, regions, rank):
    decoder, signals, features = small_decoder(seed, queries, candidates, regions, rank=rank)
    fast, slow = decoder(signals, decoder.coder(features))[0], pair_by_pair(decoder, signals, features)
    torch.testing.assert_close(fast, slow, rtol=0, atol=1e-5)
    parameters = [value for name, value in decoder.named_parameters() if name != "raw_logit_scale"]
    probe = torch.randn_like(fast)
    for found, expected in zip(*(torch.autograd.grad(s, parameters, probe) for s in (fast, slow)), strict=True):
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("attention", [True, False])
def test_a_score_depends_on_its_own_query_and_candidate_alone(attention):
    decoder, signals, features = small_decoder(0, attention=attention)
    whole = decoder(signals, decoder.coder(features))[0]
    part = decoder(signals[[3, 1]], decoder.coder(features[[4, 0, 2]]))[0]
    torch.testing.assert_close(part, whole[[3, 1]][:, [4, 0, 2]])


def test_without_attention_only_the_centre_copy_counts():
    decoder, signals, features = small_decoder(0, attention=False)
    other = torch.stack([torch.randn_like(features[:, 0]), features[:, 1]], 1)
    assert torch.equal(decoder(signals, decoder.coder(features))[0], decoder(signals, decoder.coder(other))[0])


def test_the_default_wavelet_is_the_authors_morlet():
    bands = WaveletBands(250, 250.0, "morlet")
    lags, scales = np.arange(-249, 250), bands.scales().detach().numpy()[:, None]
    expected = np.cos(6 * lags / scales) * np.exp(-0.5 * (lags / (scales / 2.5)) ** 2)
    taps = bands.taps().detach().numpy()
    np.testing.assert_allclose(taps / taps.max(1, keepdims=True), expected, atol=2e-4)


@pytest.mark.parametrize("family", ["morlet", "morl", "mexh", "gaus1", "cmor1.5-1.0"])
def test_each_band_filters_as_pywavelets_does(family):
    bands = WaveletBands(4001, 4000.0, family)
    impulse = torch.zeros(4001).index_fill(0, torch.tensor(2000), 1)
    ours = impulse @ filter_matrix(bands.taps().detach())
    for band, scale in zip(ours.numpy(), bands.scales().tolist(), strict=True):
        assert np.corrcoef(band, pywavelets_impulse_response(family, scale, 2000))[0, 1] > 0.999


def test_the_filter_is_the_weighted_sum_of_its_bands_and_all_of_it_learns():
    bands = WaveletBands(40, 100.0, "morlet")
    assert bands.entropy().item() == pytest.approx(np.log(5), abs=1e-5)
    bands.logits.data = torch.tensor([1.0, 0, -1, 2, 0])
    weights = np.exp(bands.logits.detach().numpy() / np.log1p(np.e))
    signal = torch.randn(40, generator=torch.Generator().manual_seed(0))
    parts = np.array([np.convolve(signal, taps, "valid") for taps in bands.taps().detach()])
    np.testing.assert_allclose(bands(signal).detach(), weights / weights.sum() @ parts, atol=1e-5)
    bands(signal).square().sum().backward()
    assert all(parameter.grad.abs().min() > 0 for parameter in bands.parameters())


def test_boundary_loss_by_hand():
    loss = BoundaryLoss(0.95)
    # Mean 1 and sd 4.243 enter at a tenth: bounds 0.1 -+ 1.96 x 1.3243 = -2.4955 and 2.6955.
    assert loss(torch.tensor([-5.0, 1, 1, 1, 7])).item() == pytest.approx((2.5045 + 4.3045) / 2, abs=1e-3)
    assert loss(torch.tensor([0.0, 1])).item() == 0


def test_contrastive_loss_is_symmetric_and_spares_repeats_of_a_picture():
    logits, answers = torch.randn(4, 4, generator=torch.Generator().manual_seed(0)), torch.arange(4)
    expected = (cross_entropy(logits, answers) + cross_entropy(logits.T, answers)) / 2
    torch.testing.assert_close(contrastive_loss(logits, answers), expected)
    assert contrastive_loss(torch.zeros(4, 4), torch.tensor([0, 0, 1, 1])).item() == pytest.approx(np.log(3))


def test_the_total_loss_adds_each_term_at_its_weight():
    decoder, signals, features = small_decoder(0)

    def total(**options):
        return Objective(decoder, TrainSettings(confidence=0.01, **options))(signals, codes, torch.arange(5)).item()

    codes = decoder.coder(features)
    boundary = BoundaryLoss(0.01)(2.727 * decoder(signals, codes)[0].diagonal()).item()
    assert boundary > 0.1
    assert total() - total(boundary=False) == pytest.approx(0.01 * boundary, abs=1e-5)
    assert total() - total(entropy_weight=0) == pytest.approx(0.01 * np.log(5), abs=1e-5)


def test_ridge_equals_scikit_learn_at_the_penalty_with_the_least_cross_validation_error():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 20)) + 3
    y = x @ random.normal(size=(20, 4)) + random.normal(0, 6, (60, 4))
    centred = x - x.mean(0)

    def error(alpha):
        hat = 1 / 60 + centred @ np.linalg.solve(centred.T @ centred + alpha * np.eye(20), centred.T)
        return np.square(y - hat @ y).sum() / (60 - hat.trace()) ** 2

    alpha = min(RELATIVE_PENALTIES.numpy() * np.square(centred).sum() / 20, key=error)
    found = Ridge(torch.tensor(x).float(), torch.tensor(y).float()).weights
    np.testing.assert_allclose(found, PlainRidge(alpha).fit(x, y).coef_.T, atol=1e-4)
