"""Ridge regression without its targets: a prediction is a weighted sum of the training rows' centred targets.

So the cost of solving does not grow with the number of targets, and no features x targets matrix is ever built.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from stages.errors import CaiaError

DOUBLE_UP_TO = 4096  # a side of the Gram matrix; beyond it single precision halves time and memory
MAX_SIDE = 30_000


class Design:
    """The training responses, z-scored, and their Gram matrix: of the rows, or of the features if those are fewer."""

    def __init__(self, responses: np.ndarray, pictures: np.ndarray, emphasis: np.ndarray | None = None) -> None:
        """`emphasis` multiplies each z-scored feature. Only its proportions count."""
        self.groups = np.unique(pictures, return_inverse=True)[1]
        emphasis = np.ones(responses.shape[1]) if emphasis is None else emphasis
        self.used = (responses.max(0) > responses.min(0)) & (emphasis > 0)
        side = min(len(responses), int(self.used.sum()))
        if not side or self.groups.max() < 2:
            raise CaiaError("Fitting needs responses that vary, to at least 3 different training pictures.")
        if side > MAX_SIDE:
            raise CaiaError(
                f"There are {len(responses):,} training rows of {responses.shape[1]:,} features, and ridge needs "
                f"at most {MAX_SIDE:,} of one of the two. Average the repeats, or keep fewer voxels."
            )
        self.dtype = np.float64 if side <= DOUBLE_UP_TO else np.float32
        self._mean = responses.mean(0, np.float64)[self.used].astype(self.dtype)
        self.x, emphasis = self._centred(responses), emphasis[self.used]
        variance = np.einsum("ij,ij->j", self.x, self.x, dtype=np.float64) / (len(self.x) - 1)
        self._scale = (emphasis / np.sqrt(variance * np.square(emphasis).mean())).astype(self.dtype)
        self.x *= self._scale
        self.dual = side == len(responses)
        self.gram = self.x @ self.x.T if self.dual else self.x.T @ self.x

    def _centred(self, responses: np.ndarray) -> np.ndarray:
        centred: np.ndarray = responses.compress(self.used, axis=1).astype(self.dtype, copy=False)
        centred -= self._mean
        return centred

    def scaled(self, responses: np.ndarray) -> np.ndarray:
        return self._centred(responses) * self._scale


class Solver:
    """One alpha, added to the sum of squared errors as in scikit-learn. The intercept is free."""

    def __init__(self, design: Design, alpha: float) -> None:
        self.design, self.alpha = design, alpha
        shifted = design.gram.copy()
        shifted.flat[:: len(shifted) + 1] += alpha
        if design.dual:  # centring left the constant direction empty; filling it changes no prediction
            shifted += design.x.shape[1] / len(shifted)
        try:
            self._factor = linalg.cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            raise CaiaError(f"alpha {alpha:g} is too small for these responses. Raise it, or leave it out.") from None

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        return linalg.cho_solve((self._factor, True), rows.T, check_finite=False).T

    def weights(self, responses: np.ndarray) -> np.ndarray:
        """(responses, training rows). Each response's row depends on it alone."""
        x, new = self.design.x, self.design.scaled(responses)
        return self._solve(new @ x.T) if self.design.dual else self._solve(new) @ x.T

    @cached_property
    def _root(self) -> np.ndarray:
        """R, such that I - H is R.T @ R in the dual, and H is R.T @ R in the primal, for centred targets."""
        if not self.design.dual:
            return linalg.solve_triangular(self._factor, self.design.x.T, lower=True, check_finite=False)
        root = linalg.get_lapack_funcs("trtri", [self._factor])(self._factor, lower=True)[0]
        root -= root.mean(1, keepdims=True)
        root *= self.alpha**0.5
        return root

    def _errors(self, targets: np.ndarray) -> np.ndarray:
        """What the fit to all rows leaves unexplained."""
        centred = (targets - targets.mean(0)).astype(self.design.dtype)
        product = self._root.T @ (self._root @ centred)
        return product if self.design.dual else centred - product

    @cached_property
    def _leave_out(self) -> sparse.csr_array:
        """Turns those errors into the errors of fits that never saw the row's picture."""
        groups, blocks = self.design.groups, []
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.cumsum(np.bincount(groups))[:-1]):
            columns = self._root[:, rows].astype(np.float64)
            block = columns.T @ columns
            blocks.append(np.linalg.inv(block if self.design.dual else np.eye(len(rows)) - 1 / len(groups) - block))
        back = np.argsort(order)
        return sparse.csr_array(sparse.block_diag(blocks, "csr", self.design.dtype))[back][:, back]

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """Each training row's prediction by the fit to the other pictures' rows, exactly and without refitting."""
        return targets - self._leave_out @ self._errors(targets)

    def held_out_weights(self, rows: np.ndarray) -> np.ndarray:
        """(rows, training rows): `held_out` of some rows, as weights."""
        weights = -self._errors(self._leave_out[rows].toarray().T).T
        weights[np.arange(len(rows)), rows] += 1
        return weights
