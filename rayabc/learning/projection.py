"""Learn a few summaries from many, by regressing the parameters on them (Fearnhead and Prangle
2012). What is learnt is plain arrays, so that it travels and is fingerprinted like data."""

from dataclasses import dataclass

import numpy as np

from rayabc.adjustment.regression import Design, Regression
from rayabc.distances import mad_scale
from rayabc.learning.screening import relevant
from rayabc.results.ess import standardised

_LINEAR_RANGE = 5.0
_HIDDEN = (48, 48)
_BATCH = 200
# Fewer rows get as many passes as this many would, since more would only fit their noise.
_FEWEST_ROWS_COUNTED = 2666


@dataclass(frozen=True, eq=False)
class Projection:
    """Standardises the `used` columns, tames outliers, and applies `layers` of (matrix, bias)
    with ReLU between."""

    used: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    layers: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def tamed(self, summaries: np.ndarray) -> np.ndarray:
        values = (summaries[:, self.used] - self.centre) / self.scale
        core = np.clip(values, -_LINEAR_RANGE, _LINEAR_RANGE)
        return core + np.arcsinh(values - core)

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        values = self.tamed(summaries)
        for number, (matrix, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0) if number else values) @ matrix + bias
        return values


def learning_targets(method: str, position: np.ndarray) -> np.ndarray:
    """What to predict: the standardised positions, and for a network how far out each lies."""
    targets = np.clip(standardised(position, np.full(len(position), 1 / len(position))), -6, 6)
    if method == "linear":
        return targets
    # The mean says nothing of a spread, or of two modes on either side of it.
    return np.hstack([targets, 1.5 * np.abs(targets) - 1.2])


def train(
    method: str, summaries: np.ndarray, targets: np.ndarray, seed: int, steps: int = 1000
) -> Projection:
    """Predict standardised `targets`, by ridge regression or a small neural network."""
    centre, scale = np.median(summaries, axis=0), mad_scale(summaries)
    inputs = Projection(np.arange(len(scale)), centre, scale).tamed(summaries)
    used = np.flatnonzero(relevant(inputs, targets))
    inputs = inputs[:, used]
    if method == "linear":
        fit = Regression(Design(inputs, np.full(len(inputs), 1 / len(inputs)), "ridge"), targets)
        bias = fit(np.zeros((1, inputs.shape[1])))[0]
        layers = [(fit(np.eye(inputs.shape[1])) - bias, bias)]
    else:
        layers = _network(inputs, targets, seed, steps)
    return Projection(used, centre[used], scale[used], tuple(layers))


def _network(
    inputs: np.ndarray, targets: np.ndarray, seed: int, steps: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    from sklearn.neural_network import MLPRegressor

    batch = min(_BATCH, len(inputs))
    epochs = max(steps * _BATCH // max(len(inputs), _FEWEST_ROWS_COUNTED), 4)
    network = MLPRegressor(
        hidden_layer_sizes=_HIDDEN,
        alpha=150 / len(inputs),
        batch_size=batch,
        learning_rate_init=8e-3,
        # This stops after `epochs` with no warning, which threads could not safely filter.
        tol=1e30,
        n_iter_no_change=epochs - 2,
        max_iter=epochs + 1,
        random_state=seed % 2**32,
    )
    network.fit(inputs.astype(np.float32), targets.astype(np.float32))
    if network.n_iter_ < epochs:  # scikit-learn swallows Ctrl-C, and keeps the half-trained network
        raise KeyboardInterrupt
    pairs = zip(network.coefs_, network.intercepts_, strict=True)
    return [(matrix.astype(float), bias.astype(float)) for matrix, bias in pairs]
