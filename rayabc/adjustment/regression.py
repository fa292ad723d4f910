"""Weighted regressions that know how far each row pulls its own fit."""

import numpy as np

from rayabc.results.ess import kish

_PENALTIES = 10.0 ** np.arange(-4, 4.1, 0.5)
_LANDMARKS = 60


class Design:
    """Regressors, centred and rotated onto their principal axes, so that no fit is singular.

    "nonlinear" adds Gaussian kernel features to the linear ones. The weights must sum to 1.
    """

    def __init__(self, inputs: np.ndarray, weight: np.ndarray, method: str) -> None:
        self.weight, self.method, self._kernel = weight, method, None
        self._centre = weight @ inputs
        sd = np.sqrt(weight @ (inputs - self._centre) ** 2)
        varies = (sd > 1e-12 * np.abs(self._centre)) & (method != "none")
        self._varies, self._sd = varies, sd[varies]
        if method == "nonlinear" and varies.any():
            from sklearn.kernel_approximation import Nystroem

            standard = self._features(inputs)
            size = min(_LANDMARKS, len(inputs))
            self._kernel = Nystroem(gamma=0.4 / len(self._sd), n_components=size, random_state=0)
            self._kernel.fit(standard)
        features = self._features(inputs)
        self._mean = weight @ features
        features -= self._mean
        variances, axes = np.linalg.eigh((features.T * weight) @ features)
        kept = variances > 1e-12 * variances.max(initial=0)
        self.variances, self._axes = variances[kept], axes[:, kept]
        self.rows = features @ self._axes

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return (self._features(inputs) - self._mean) @ self._axes

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        standard = (inputs - self._centre)[:, self._varies] / self._sd
        if self._kernel is None or not hasattr(self._kernel, "components_"):
            return standard
        return np.hstack([standard, self._kernel.transform(standard)])


class Regression:
    """Least squares for "loclinear"; otherwise ridge, with each target's penalty chosen by its
    leave-one-out error."""

    def __init__(self, design: Design, targets: np.ndarray) -> None:
        self.design, weight, rows = design, design.weight, design.rows
        self._mean = weight @ targets
        centred = targets - self._mean
        products, squares = (rows.T * weight) @ centred, rows**2
        penalty = np.zeros(targets.shape[1])
        if design.method != "loclinear" and rows.size:
            penalties = _PENALTIES / np.sqrt(kish(weight))
            inverses = 1 / (design.variances[:, None] + penalties)
            spare = 1 - _leverage(weight, squares, inverses)
            errors = [
                (weight / spare[:, i] ** 2) @ (centred - rows @ (products * inverse[:, None])) ** 2
                for i, inverse in enumerate(inverses.T)
            ]
            penalty = penalties[np.argmin(errors, axis=0)]
        self._inverse = 1 / (design.variances[:, None] + penalty)
        self._slopes = products * self._inverse
        self.leverage = _leverage(weight, squares, self._inverse)
        self.residuals = centred - rows @ self._slopes

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._mean + self.design(inputs) @ self._slopes

    @property
    def held_out_residuals(self) -> np.ndarray:
        """Each row's residual from the fit to all other rows."""
        return self.residuals / (1 - self.leverage)

    def influence(self, point: np.ndarray) -> np.ndarray:
        """The share of each (row, target) in the prediction at one point."""
        design = self.design
        return design.weight[:, None] * (1 + design.rows @ (design(point[None]).T * self._inverse))


def _leverage(weight: np.ndarray, squares: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    return np.minimum(weight[:, None] * (1 + squares @ inverse), 0.999)
