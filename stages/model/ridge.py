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
        wide = x.shape[1] > len(x)  # then the trials' Gram matrix is the smaller one, with the same eigenvalues
        variances, axes = torch.linalg.eigh((x @ x.T if wide else x.T @ x).double())
        variances, along = variances.clamp(min=0), axes.T @ (y if wide else x.T @ y).double()
        penalties = (RELATIVE_PENALTIES * (variances.sum() / x.shape[1]).clamp(min=1e-30)).double()[:, None]
        power = along.square().sum(1) * (variances if wide else 1)
        explained = ((variances + 2 * penalties) / (variances + penalties).square()) @ power
        freedom = (len(x) - 1 - (variances / (variances + penalties)).sum(1)).clamp(min=1e-9)
        best = ((y.double().square().sum() - explained) / freedom.square()).argmin()
        solution = (axes @ (along / (variances + penalties[best])[:, None])).float()
        self.weights = x.T @ solution if wide else solution

    def scores(self, signals: Tensor, candidates: Tensor) -> Tensor:
        predicted = (signals.flatten(1) - self.signal_mean) @ self.weights
        return predicted @ nn.functional.normalize(candidates.flatten(1) - self.target_mean).T
