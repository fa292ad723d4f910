"""Learn a few summaries from many, by regressing the parameters on them (Fearnhead and Prangle
2012). What is learnt is plain arrays, so that it travels and is fingerprinted like data."""

import warnings
from dataclasses import dataclass

import numpy as np

from rayabc.distances import mad_scale
from rayabc.refine.regression import Design, Regression

_LINEAR_RANGE = 5.0
_HIDDEN = (48, 48)
_BATCH = 128


@dataclass(frozen=True, eq=False)
class Projection:
    """Standardises, tames outliers, and applies `layers` of (matrix, bias) with ReLU between."""

    centre: np.ndarray
    scale: np.ndarray
    layers: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def tamed(self, summaries: np.ndarray) -> np.ndarray:
        values = (summaries - self.centre) / self.scale
        core = np.clip(values, -_LINEAR_RANGE, _LINEAR_RANGE)
        return core + np.arcsinh(values - core)

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        values = self.tamed(summaries)
        for number, (matrix, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0) if number else values) @ matrix + bias
        return values


def train(
    method: str, summaries: np.ndarray, targets: np.ndarray, seed: int, steps: int = 3000
) -> Projection:
    """Predict standardised `targets`, by ridge regression or a small neural network."""
    standard = Projection(np.median(summaries, axis=0), mad_scale(summaries))
    inputs = standard(summaries)
    if method == "linear":
        fit = Regression(Design(inputs, np.full(len(inputs), 1 / len(inputs)), "ridge"), targets)
        bias = fit(np.zeros((1, inputs.shape[1])))[0]
        layers = [(fit(np.eye(inputs.shape[1])) - bias, bias)]
    else:
        layers = _network(inputs, targets, seed, steps)
    return Projection(standard.centre, standard.scale, tuple(layers))


def _network(
    inputs: np.ndarray, targets: np.ndarray, seed: int, steps: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    batch = min(_BATCH, len(inputs))
    epochs = max(min(steps * batch // len(inputs), 150), 4)
    network = MLPRegressor(
        hidden_layer_sizes=_HIDDEN,
        alpha=150 / len(inputs),
        batch_size=batch,
        learning_rate_init=6e-3,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed % 2**32,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(inputs.astype(np.float32), targets.squeeze().astype(np.float32))
    pairs = zip(network.coefs_, network.intercepts_, strict=True)
    return [(matrix.astype(float), bias.astype(float)) for matrix, bias in pairs]
