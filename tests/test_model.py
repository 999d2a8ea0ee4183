import numpy as np
import pytest
import torch
from helpers import pywavelets_impulse_response
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import Ridge as PlainRidge
from torch.nn import functional
from torch.nn.functional import cosine_similarity, cross_entropy

from stages.model.architecture import Architecture
from stages.model.bands import PaperBands, StaticFilter, WaveletBands, filter_matrix
from stages.model.decoder import Decoder
from stages.model.dropout import Dropout
from stages.model.encoders import TimeSpaceConvolution
from stages.model.fusion import BlurBank
from stages.model.losses import BoundaryLoss, UncertaintyRule, contrastive_loss, multi_positive_loss
from stages.model.ridge import RELATIVE_PENALTIES, Ridge
from stages.train.objective import Batch, Objective, subject_mixup
from stages.train.settings import ENCODERS, TrainSettings

WIDTH = 70


def small_decoder(seed, queries=5, candidates=5, regions=4, mapped="mean", **options):
    torch.manual_seed(seed)
    decoder = Decoder(Architecture(3, 20, 100.0, WIDTH, regions, width=12, regions=mapped, **options)).eval()
    features = torch.randn(candidates, 2, regions, WIDTH)
    decoder.coder.fit(torch.randn(30, 2, regions, WIDTH))
    return decoder, torch.randn(queries, 3, 20), features


def pair_by_pair(decoder, signals, features, paired=False):
    """The paper's equations 5 to 7, one query and one candidate at a time."""
    coder, gate = decoder.coder, decoder.gate
    scores = torch.zeros(len(signals), len(features))
    for q, signal in enumerate(signals):
        embedding = decoder.embed(signal[None])[0]
        for j, pair in enumerate(features):
            a, b = (pair - coder.mean) / coder.spread
            if gate:
                keys = gate.key(torch.cat([(a + b) / 2 @ coder.look_axes, (a - b) @ coder.change_axes], 1))
                attention = keys @ gate.query(decoder.embed(signals[[j]])[0] if paired else embedding)
                share = torch.sigmoid((attention - attention.mean()) / gate.log_temperature.exp())[:, None]
            else:
                share = decoder.share.logits.sigmoid()
            half_gap = (a - b) @ coder.change_axes @ coder.change_axes.T / 2  # (a - b) / 2 at full rank
            a, b = (a + b) / 2 + half_gap, (a + b) / 2 - half_gap
            blend = share * a + (1 - share) * b
            picture = decoder.picture_map(
                blend.mean(0) if decoder.shape.regions == "mean" else blend.flatten() / len(a) ** 0.5
            )
            scores[q, j] = cosine_similarity(decoder.brain_map(embedding), picture, dim=0)
    return scores


@pytest.mark.parametrize(
    ("fusion", "paired"), [("attention", False), ("attention", True), ("mask", False), ("linear", False)]
)
@settings(max_examples=15)
@given(
    st.integers(0, 1000),
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(2, 5),
    st.sampled_from([6, WIDTH]),
    st.sampled_from(["mean", "each"]),
)
def test_fast_scores_and_gradients_equal_the_pair_by_pair_loop(
    fusion, paired, seed, queries, candidates, regions, rank, mapped
):
    candidates = queries if paired else candidates
    decoder, signals, features = small_decoder(seed, queries, candidates, regions, mapped, rank=rank, fusion=fusion)
    fast, slow = decoder(signals, decoder.coder(features), paired)[0], pair_by_pair(decoder, signals, features, paired)
    torch.testing.assert_close(fast, slow, rtol=0, atol=1e-5)
    parameters = [value for name, value in decoder.named_parameters() if name != "raw_logit_scale"]
    probe = torch.randn_like(fast)
    for found, expected in zip(*(torch.autograd.grad(s, parameters, probe) for s in (fast, slow)), strict=True):
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("fusion", ["attention", "centre", "mask", "bank"])
def test_a_score_depends_on_its_own_query_and_candidate_alone(fusion, encoder):
    decoder, signals, features = small_decoder(0, fusion=fusion, encoder=encoder)
    whole = decoder(signals, decoder.coder(features))[0]
    part = decoder(signals[[3, 1]], decoder.coder(features[[4, 0, 2]]))[0]
    torch.testing.assert_close(part, whole[[3, 1]][:, [4, 0, 2]])


@pytest.mark.parametrize(("fusion", "unused"), [("centre", 0), ("saliency", 1), ("uncertainty", 1)])
def test_a_single_copy_fusion_ignores_the_other(fusion, unused):
    decoder, signals, features = small_decoder(0, fusion=fusion)
    other = features.index_fill(1, torch.tensor(unused), 7)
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
        trials = torch.arange(5)
        return Objective(decoder, TrainSettings(confidence=0.01, **options), 5)(
            Batch(trials, signals, trials, trials, codes)
        ).item()

    codes = decoder.coder(features)
    boundary = BoundaryLoss(0.01)(2.727 * decoder(signals, codes)[0].diagonal()).item()
    assert boundary > 0.1
    assert total() - total(boundary=False) == pytest.approx(0.01 * boundary, abs=1e-5)
    assert total() - total(entropy_weight=0) == pytest.approx(0.01 * np.log(5), abs=1e-5)


@pytest.mark.parametrize("inputs", [20, 90])
def test_ridge_equals_scikit_learn_at_the_penalty_with_the_least_cross_validation_error(inputs):
    random = np.random.default_rng(0)
    x = random.normal(size=(60, inputs)) + 3
    y = x @ random.normal(size=(inputs, 4)) + random.normal(0, 6, (60, 4))
    centred = x - x.mean(0)

    def error(alpha):
        hat = 1 / 60 + centred @ np.linalg.solve(centred.T @ centred + alpha * np.eye(inputs), centred.T)
        return np.square(y - hat @ y).sum() / (60 - hat.trace()) ** 2

    alpha = min(RELATIVE_PENALTIES.numpy() * np.square(centred).sum() / inputs, key=error)
    found = Ridge(torch.tensor(x).float(), torch.tensor(y).float()).weights
    np.testing.assert_allclose(found, PlainRidge(alpha).fit(x, y).coef_.T, atol=1e-4)


@pytest.mark.parametrize(("samples", "taps"), [(250, [125, 125, 99, 39, 23]), (201, [101, 101, 99, 39, 23])])
def test_the_papers_bands_have_the_authors_scales_and_lengths(samples, taps):
    bands = PaperBands(samples, 250.0)
    assert bands.scales().tolist() == pytest.approx([90.7, 43.0, 25.0, 9.9, 5.9], abs=0.06)
    assert (bands.taps() != 0).sum(1).tolist() == taps
    assert bands.taps().norm(dim=1).tolist() == pytest.approx([1] * 5)
    assert bands.weights().argmax() == 2


@pytest.mark.parametrize(("name", "passed"), [("low", 3), ("mid", 20), ("high", 70)])
def test_a_static_filter_passes_its_own_range(name, passed):
    for hz in (3, 20, 70):
        wave = torch.sin(2 * torch.pi * hz * torch.arange(500) / 250)
        torch.testing.assert_close(
            StaticFilter(500, 250.0, name)(wave)[150:350], wave[150:350] * (hz == passed), atol=0.05, rtol=0
        )


@pytest.mark.parametrize(("samples", "flat"), [(250, 1440), (201, 1040)])
def test_tsconv_equals_its_plain_layers(samples, flat):
    encoder, signals = TimeSpaceConvolution(5, samples, 8).train(), torch.randn(6, 5, samples)
    encoder.in_space[3].eval(), encoder.head.eval()  # no dropout, but the batch's own statistics
    across, _, _, _, last = encoder.in_space
    maps = functional.avg_pool2d(functional.conv2d(signals[:, None], encoder.in_time.T[:, None, None]), (1, 51), (1, 5))
    maps = functional.elu(functional.batch_norm(maps, None, None, training=True))
    maps = functional.conv2d(maps, across.weight.view(40, 5, 40, 1).transpose(1, 2), across.bias)
    steps = last(functional.elu(functional.batch_norm(maps, None, None, training=True))[:, :, 0].mT).flatten(1)
    assert steps.shape[1] == flat
    torch.testing.assert_close(encoder(signals), encoder.head(steps), atol=1e-4, rtol=1e-4)


def test_the_bank_takes_each_feature_from_its_own_blur_level():
    bank, views = BlurBank(3, 4), torch.randn(2, 3, 4)
    bank.vectors.data[1] = 9
    bank.logits.data = 50 * functional.one_hot(torch.tensor([2, 0, 1, 4]), 7).T.float()
    torch.testing.assert_close(
        bank(views), torch.stack([views[:, 2, 0], views[:, 0, 1], views[:, 1, 2], torch.full((2,), 9)], 1)
    )


def test_the_uncertainty_rule_by_hand():
    rule, trials = UncertaintyRule(6, 0.95), torch.tensor([4, 0, 1, 2, 3])
    # Memories 0.7 + 0.3 s have mean 1 and sd 0.636, so the lower bound is -0.247.
    rule.observe(trials, torch.tensor([-2.0, 1, 1, 1, 4]))
    assert rule.views_of(torch.arange(6), torch.tensor([[[45], [51]]] * 6)).flatten().tolist() == [45] * 4 + [51, 45]
    assert rule.memory.tolist() == pytest.approx([1, 1, 1, 1.9, 0.1, 1])


def test_the_multi_positive_loss_is_cross_entropy_against_all_right_answers():
    logits = torch.randn(3, 3, generator=torch.Generator().manual_seed(0))
    right = torch.tensor([[0.5, 0, 0.5], [0, 1, 0], [0.5, 0, 0.5]])
    expected = (cross_entropy(logits, right) + cross_entropy(logits.T, right)) / 2
    torch.testing.assert_close(multi_positive_loss(logits, torch.tensor([7, 2, 7])), expected)


def test_mixup_stays_within_a_picture_and_draws_from_the_arcsine_law():
    torch.manual_seed(0)
    pictures = torch.cat([torch.arange(1000).repeat(2), torch.tensor([1000])])
    person = (torch.arange(2001) >= 1000).float()
    mixed = subject_mixup(torch.stack([pictures, person], 1)[:, :, None], pictures)[:, :, 0]
    torch.testing.assert_close(mixed[:, 0], pictures.float())
    assert mixed[-1, 1] == 1 and stats.kstest(mixed[:1000, 1], stats.beta(0.5, 0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize("share", [0, 0.3, 0.85])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropout, ones = Dropout(share), torch.ones(100_001, 7)
    kept = dropout(ones)
    dropped = (kept == 0).flatten().double()
    assert dropped[:-3].view(-1, 4).mean(0).tolist() == pytest.approx([share] * 4, abs=0.005)
    assert (dropped[1:] * dropped[:-1]).mean() == pytest.approx(share**2, abs=0.005)
    assert kept.unique()[-1] == pytest.approx(1 / (1 - share), rel=1e-4)
    assert torch.equal(dropout.eval()(ones), ones)
