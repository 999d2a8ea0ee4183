"""Ridge regression from signals to picture vectors: the probe for bands, and a baseline."""

import torch
from torch import Tensor, nn

RELATIVE_PENALTIES = torch.logspace(-3, 3, 13)


class Ridge:
    """The penalty is chosen by generalised cross-validation, on the fitting data alone."""

    def __init__(self, signals: Tensor, targets: Tensor) -> None:
        x, y = signals.flatten(1), targets.flatten(1)
        self.signal_mean, self.target_mean = x.mean(0), y.mean(0)
        x, y = x - self.signal_mean, y - self.target_mean
        variances, axes = torch.linalg.eigh((x.T @ x).double())
        variances, along = variances.clamp(min=0), axes.T @ (x.T @ y).double()
        penalties = (RELATIVE_PENALTIES * variances.mean().clamp(min=1e-30)).double()[:, None]
        explained = ((variances + 2 * penalties) / (variances + penalties).square()) @ along.square().sum(1)
        freedom = (len(x) - 1 - (variances / (variances + penalties)).sum(1)).clamp(min=1e-9)
        best = ((y.square().sum() - explained) / freedom.square()).argmin()
        self.weights = (axes @ (along / (variances + penalties[best])[:, None])).float()

    def scores(self, signals: Tensor, candidates: Tensor) -> Tensor:
        predicted = (signals.flatten(1) - self.signal_mean) @ self.weights
        return predicted @ nn.functional.normalize(candidates.flatten(1) - self.target_mean).T
