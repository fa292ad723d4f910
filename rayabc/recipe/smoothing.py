"""Draws from weighted particles that do not repeat."""

import numpy as np

from rayabc.adjustment.conditional import Cloud, Conditional, Plan
from rayabc.adjustment.density import fit_mixture, log_strays, log_volume, whitened
from rayabc.adjustment.space import Space
from rayabc.results.ess import kish
from rayabc.results.weighted import resample
from rayabc.samplers.importance.clusters import Cluster

_BANDWIDTHS = np.array([0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])
_TRIAL_POINTS = 400
_MOST_ROWS = 6000


def smoothed_draws(
    parameters: np.ndarray, weight: np.ndarray, space: Space, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Particles pulled towards their cluster's centre and given noise of its shape, in such
    amounts that every cluster keeps its mass, mean and covariance (Liu and West 2001)."""
    parameters, weight = parameters[weight > 0], weight[weight > 0] / weight.sum()
    cloud = Cloud(parameters, np.empty((len(weight), 0)), np.zeros(len(weight)), weight)
    marginals = Conditional(Plan("none", False, 0), cloud, space.encode(parameters), space)
    scores = marginals.own_scores
    clusters = fit_mixture(scores, weight)
    bandwidth = _bandwidth(scores, weight, clusters, rng)

    rows = np.concatenate([cluster.rows for cluster in clusters])
    owners = np.repeat(np.arange(len(clusters)), [len(cluster.rows) for cluster in clusters])
    picks = resample(np.concatenate([cluster.weight for cluster in clusters]), n, rng)
    drawn = scores[rows[picks]]
    for number, cluster in enumerate(clusters):
        own = owners[picks] == number
        noise = bandwidth * rng.standard_normal(drawn[own].shape) @ cluster.root.T
        offsets = np.sqrt(1 - bandwidth**2) * (drawn[own] - cluster.centre)
        drawn[own] = cluster.centre + offsets + noise
    draws = space.decode(marginals.at_observed(drawn))
    return np.where(space.allows(draws)[:, None], draws, parameters[rows[picks]])


def _bandwidth(
    scores: np.ndarray, weight: np.ndarray, clusters: list[Cluster], rng: np.random.Generator
) -> float:
    """The least that predicts left-out particles about as well as any."""
    trial = resample(weight, _TRIAL_POINTS, rng)
    density = np.tile(log_strays(scores[trial]), (len(_BANDWIDTHS), 1))
    step = len(scores) // _MOST_ROWS + 1
    for cluster in clusters:
        rows, mass = cluster.rows[::step], cluster.weight[::step]
        mass = mass * cluster.weight.sum() / mass.sum()
        points, members = whitened(cluster, scores[trial]), whitened(cluster, scores[rows])
        near = (points**2).sum(axis=1) < 30 + 3 * scores.shape[1]
        points, others = points[near], trial[near, None] != rows
        products, own = points @ members.T, (points**2).sum(axis=1)[:, None]
        for i, bandwidth in enumerate(_BANDWIDTHS):
            pull = np.sqrt(1 - bandwidth**2)
            squares = own - 2 * pull * products + pull**2 * (members**2).sum(axis=1)
            heights = np.exp(np.maximum(squares / (-2 * bandwidth**2), -600)) * others
            volume = log_volume(cluster) + scores.shape[1] * np.log(bandwidth)
            part = np.log(heights @ mass + 1e-300) - volume
            density[i, near] = np.logaddexp(density[i, near], part)
    # The clusters were fitted to the trial points too, which flatters the wide bandwidths.
    fitted = len(clusters) * (scores.shape[1] + 1) * (scores.shape[1] + 2) / 2
    fits = density.mean(axis=1) - _BANDWIDTHS**2 * fitted / kish(weight)
    return float(_BANDWIDTHS[np.argmax(fits >= fits.max() - 0.01)])
