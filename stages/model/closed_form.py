"""The closed-form decoder: an encoding model of a few signal components, scored by its likelihood.

A ridge regression predicts each component from the picture. Cross-validation says how far each prediction can be
trusted, and weighs the candidate fits, which differ in their focus and their penalty.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.optimize import isotonic_regression
from torch import Tensor, nn

from stages.model.architecture import Architecture
from stages.model.codes import Codes
from stages.model.components import ComponentCoder
from stages.model.spatiotemporal import FAMILIES, Separable, focus, weighted_covariance, whitening

PENALTIES = (0.1, 0.5, 3.0, 20.0)  # against a kernel whose diagonal averages 1
FOCUS_PENALTY = 2.0
MOST_COMPONENTS, MOST_DIRECTIONS = 64, 1024
SAMPLED_VALUES, SAMPLED_TRIALS = 1 << 25, 4096  # for covariances
TRIALS_AT_ONCE, GALLERY = 2048, 256
SOFTNESS = 5.0  # candidates whose held-out log-likelihoods are this close share the weight
LEAST_WEIGHT, LEAST_CORRELATION = 0.03, 0.005


class Pairs(NamedTuple):
    signals: Tensor  # (trials, channels, times)
    pictures: Tensor  # each trial's row of `components`
    components: Tensor  # (pictures, components)

    def of(self, trials: Tensor) -> tuple[Tensor, Tensor]:
        return self.signals[trials], self.components[self.pictures[trials]].float()


class Readout(NamedTuple):
    """Two affine maps into one space: of a flattened signal, and of a picture's components."""

    filters: Tensor
    signal_centre: Tensor
    coefficients: Tensor
    picture_centre: Tensor

    def __call__(self, signals: Tensor, components: Tensor) -> tuple[Tensor, Tensor]:
        found = signals.flatten(1) @ self.filters - self.signal_centre
        return found, components @ self.coefficients - self.picture_centre

    def scaled(self, signal: Tensor, picture: Tensor) -> "Readout":
        """Scale the first components, and drop the rest."""
        factors = (signal, signal, picture, picture)
        return Readout(*(part[..., : len(signal)] * factor for part, factor in zip(self, factors, strict=True)))

    @classmethod
    def joined(cls, readouts: Sequence["Readout"]) -> "Readout":
        return cls(*(torch.cat(parts, -1) for parts in zip(*readouts, strict=True)))


def log_likelihood_ratio(found: Tensor, predicted: Tensor) -> Tensor:
    """Return (queries, candidates), for residuals that have unit variance."""
    return found @ predicted.T - predicted.square().sum(1) / 2


def _uncorrelated(columns: Tensor, found: Tensor) -> Tensor:
    """Mix the columns as it takes to whiten `found`: in order, so that the strong components stay as they are."""
    covariance = found.double().T @ found.double() / len(found)
    lower = torch.linalg.cholesky(covariance + (1e-6 * covariance.max() + 1e-20) * torch.eye(len(covariance)))
    return torch.linalg.solve_triangular(lower, columns.T.double(), upper=False).T.float()


class Solution:
    """Everything that one set of trials gives. One factorisation of the kernel serves every candidate."""

    def __init__(self, pairs: Pairs, trials: Tensor, count: int) -> None:
        self._count, shape, blocks = count, pairs.signals.shape[1:], trials.split(TRIALS_AT_ONCE)
        sums = zip(*([part.sum(0) for part in pairs.of(block)] for block in blocks), strict=True)
        self._means = [torch.stack(parts).sum(0) / len(trials) for parts in sums]
        gram = torch.zeros(2 * pairs.components.shape[1:])
        cross = torch.zeros(len(gram), shape.numel())
        for block in blocks:
            signals, components = (part - mean for part, mean in zip(pairs.of(block), self._means, strict=True))
            gram.addmm_(components.T, components)
            cross.addmm_(components.T, signals.flatten(1))
        values, vectors = torch.linalg.eigh(gram)
        rank = max(1, int((values > 1e-5 * values[-1]).sum()))
        self._values, self._vectors = values.flip(0)[:rank].clamp(min=1e-12), vectors.flip(1)[:, :rank]
        # The signals along the kernel's eigenvectors. Noise is equal in all, and what pictures drive is in the first.
        self._along = ((self._vectors / self._values.sqrt()).T @ cross).view(-1, *shape)

        sampled = min(len(trials), SAMPLED_TRIALS, max(256, SAMPLED_VALUES // shape.numel()))
        self._sample = pairs.signals[trials[torch.linspace(0, len(trials) - 1, sampled).long()]] - self._means[0]
        self.whitener = whitening(self._sample)
        self._trust = trust = (self._values / (self._values + FOCUS_PENALTY))[:MOST_DIRECTIONS]
        usual = trust.sum() / (len(trials) - 1)
        # The weights sum to zero over noise, so the weighted covariance keeps only what pictures drive.
        self._weights = torch.cat([trust, (-usual * len(trials) / sampled).expand(sampled)])
        self._error = (trust.square().sum() - usual * trust.sum()).clamp(min=1e-6).sqrt()
        self._whitened = self.whitener(torch.cat([self._along[: len(trust)], self._sample]))

    def focus(self, family: str) -> Separable:
        return focus(self._whitened, self._weights, self._error, family)

    def time_covariances(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the covariance over time of what pictures drive, and of everything, behind this map of channels."""
        signals = channels @ torch.cat([self._along[: len(self._trust)], self._sample])
        everything = weighted_covariance(signals[len(self._trust) :], -self._weights[len(self._trust) :])
        return weighted_covariance(signals, self._weights), everything

    def _best_predicted(self, family: str) -> tuple[Separable, Tensor, Tensor]:
        """Return a map of signals, the axes behind it that pictures predict best, and the variance predicted."""
        stress = self.focus(family)
        predicted = stress(self._whitened[: len(self._trust)]).flatten(1) * self._trust.sqrt()[:, None]
        wide = predicted.shape[1] > len(predicted)
        variances, axes = torch.linalg.eigh(predicted @ predicted.T if wide else predicted.T @ predicted)
        variances, axes = variances.flip(0)[: self._count], axes.flip(1).T[: self._count]
        return self.whitener.then(stress), nn.functional.normalize(axes @ predicted if wide else axes), variances

    def responses(self, pairs: Pairs, family: str) -> Tensor:
        """Return the components of the trials that were fitted, each without its own trial's part in the axes.

        With many channels that part is most of a fitted component, and only mirrors the kernel that it came from.
        """
        focused, axes, variances = self._best_predicted(family)
        blocks = (focused(block - self._means[0]).flatten(1) for block in pairs.signals.split(TRIALS_AT_ONCE))
        sums = ((block @ axes.T, block.square().sum(1, keepdim=True)) for block in blocks)
        found, power = map(torch.cat, zip(*sums, strict=True))
        vectors = (self._vectors / self._values.sqrt())[:, : len(self._trust)]
        eigenvectors = ((pairs.components - self._means[1]) @ vectors)[pairs.pictures]
        own = eigenvectors * self._trust @ (eigenvectors.T @ found) * power / variances.clamp(min=1e-12)
        return _uncorrelated(found - own, found - own)

    def readouts(self, family: str) -> list[Readout]:
        """Return one for each penalty."""
        focused, axes, _ = self._best_predicted(family)
        axes = nn.functional.pad(axes, (0, 0, 0, self._count - len(axes)))
        filters = focused.transposed()(axes.view(-1, *self._sample.shape[1:])).flatten(1).T
        filters = _uncorrelated(filters, self._sample.flatten(1) @ filters)
        along, roots = self._along.flatten(1) @ filters, self._values.sqrt()
        ridges = (self._vectors @ (along * (roots / (self._values + penalty))[:, None]) for penalty in PENALTIES)
        return [Readout(filters, self._means[0].flatten() @ filters, each, self._means[1] @ each) for each in ridges]


@dataclass(frozen=True)
class Candidate:
    """One focus and penalty, with the factors that held-out trials give its components."""

    family: str
    penalty: float
    signal_factors: Tensor
    picture_factors: Tensor
    correlations: Tensor
    log_likelihood: float

    @classmethod
    def judged(cls, family: str, penalty: float, held_out: Sequence[tuple[Tensor, Tensor]]) -> "Candidate":
        found, predicted = (torch.cat(parts).double() for parts in zip(*held_out, strict=True))
        sizes = [part.square().mean(0).sqrt().clamp(min=1e-12) for part in (found, predicted)]
        measured = (found * predicted).mean(0) / (sizes[0] * sizes[1])
        # Later components are weaker, and pooling them under that order removes most of the estimates' noise.
        correlation = torch.from_numpy(isotonic_regression(measured.numpy(), increasing=False).x.copy())
        kept = max(1, int((correlation > LEAST_CORRELATION).sum()))
        correlation = correlation.clamp(LEAST_CORRELATION, 0.995)
        residual = (1 - correlation.square()).sqrt()
        signal, picture = (
            each[:kept].float() for each in (1 / (sizes[0] * residual), correlation / (sizes[1] * residual))
        )
        total = sum(
            log_likelihood_ratio(these[:, :kept] * signal, those[:, :kept] * picture).log_softmax(1).trace().item()
            for fold in held_out
            for these, those in zip(*(part.split(GALLERY) for part in fold), strict=True)
        )
        return cls(family, penalty, signal, picture, correlation[:kept].float(), total)


class ClosedForm:
    """Cross-validates the candidates. Each of `folds` is held out from all other trials in turn."""

    def __init__(
        self, pairs: Pairs, trials: Tensor, folds: Sequence[Tensor], families: Sequence[str] = FAMILIES
    ) -> None:
        self._pairs, self._trials = pairs, trials
        self._count = max(1, min(MOST_COMPONENTS, len(trials) // 3, pairs.signals[0].numel()))
        held_out: dict[tuple[str, float], list[tuple[Tensor, Tensor]]] = {}
        for fold in reversed(folds):
            self.without_first_fold = Solution(pairs, trials[~torch.isin(trials, fold)], self._count)
            queries = pairs.of(fold)
            for family in families:
                for penalty, readout in zip(PENALTIES, self.without_first_fold.readouts(family), strict=True):
                    held_out.setdefault((family, penalty), []).append(readout(*queries))
        judged = [Candidate.judged(*name, results) for name, results in held_out.items()]
        weights = (torch.tensor([each.log_likelihood for each in judged], dtype=torch.float64) / SOFTNESS).softmax(0)
        ranked = sorted(zip(weights.tolist(), judged, strict=True), key=lambda pair: -pair[0])
        total = sum(weight for weight, _ in ranked if weight >= LEAST_WEIGHT)
        self.candidates = [(weight / total, each) for weight, each in ranked if weight >= LEAST_WEIGHT]

    def on_all_trials(self) -> Solution:
        return Solution(self._pairs, self._trials, self._count)

    def readout(self, solution: Solution) -> Readout:
        """Join the candidates, so that one score is the weighted mean of their log-likelihood ratios."""
        fits = {family: solution.readouts(family) for family in {each.family for _, each in self.candidates}}
        return Readout.joined(
            [
                fits[each.family][PENALTIES.index(each.penalty)].scaled(
                    weight**0.5 * each.signal_factors, weight**0.5 * each.picture_factors
                )
                for weight, each in self.candidates
            ]
        )


class LinearDecoder(nn.Module):
    """A finished closed form. It has the methods that score a network, so that both are used alike."""

    filters: Tensor
    centre: Tensor
    covariance: Tensor  # over training pictures, of the prediction and of minus half its squared length
    score_scale: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, self.coder, count = shape, ComponentCoder(shape), shape.components
        self.register_buffer("filters", torch.zeros(shape.channels * shape.samples, count))
        self.register_buffer("centre", torch.zeros(count))
        self.register_buffer("covariance", torch.zeros(count + 1, count + 1))
        self.register_buffer("score_scale", torch.tensor(0.1))

    def align(self, signals: Tensor, people: Tensor | None = None) -> Tensor:
        return signals.flatten(1) @ self.filters - self.centre

    @staticmethod
    def _extended(predicted: Tensor) -> Tensor:
        return torch.cat([predicted, -predicted.square().sum(1, keepdim=True) / 2], 1)

    def fit_scale(self, predicted: Tensor) -> None:
        """Learn how scores vary, from the predictions for training pictures."""
        self.covariance.copy_(self._extended(predicted).T.cov())

    def gallery(self, codes: Codes) -> Tensor:
        return self._extended(codes.base[:, 0])

    def compare(self, aligned: Tensor, gallery: Tensor, paired: bool = False) -> tuple[Tensor, Tensor]:
        """Return scores (queries, candidates), and the standard deviation that each query's were divided by.

        It is that of the query's log-likelihood ratios over the training pictures. A wild trial is then no surer.
        """
        queries = nn.functional.pad(aligned, (0, 1), value=1)
        deviation = ((queries @ self.covariance) * queries).sum(1, keepdim=True).clamp(min=1e-20).sqrt()
        return queries * (self.score_scale / deviation) @ gallery.T, deviation
