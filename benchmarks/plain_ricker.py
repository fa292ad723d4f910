"""The chaotic Ricker model as one would first write it: the yardstick for speed and correctness.

Only NumPy is imported, so that other libraries' environments can use this file as it is.
"""

import numpy as np

NAMES = ("mean", "zeros", "b1", "b2", "residual_sd")
PHI, BURN_IN, N_COUNTS = 10.0, 50, 100


def simulate(log_r, sigma, rng):
    """Parameters of shape (n,) to counts of shape (n, 100)."""
    n = len(log_r)
    noise = sigma * rng.standard_normal((BURN_IN + N_COUNTS, n))
    path = np.empty_like(noise)
    population = np.ones(n)
    for step in range(len(noise)):
        population = population * np.exp(log_r - population + noise[step])
        path[step] = population
    return rng.poisson(PHI * path[BURN_IN:].T)


def summarize(counts):
    """Counts of shape (n, length) to summaries of shape (n, 5), in the order of NAMES."""
    z = counts**0.3
    columns = (z[:, :-1], z[:, :-1] ** 2, z[:, 1:])
    linear, square, target = (c - c.mean(axis=1, keepdims=True) for c in columns)
    ll, ls, ss = _dot(linear, linear), _dot(linear, square), _dot(square, square)
    lt, st = _dot(linear, target), _dot(square, target)
    determinant = ll * ss - ls**2
    regular = determinant > 1e-12 * ll * ss + 1e-20
    determinant = np.where(regular, determinant, np.inf)
    b1, b2 = (ss * lt - ls * st) / determinant, (ll * st - ls * lt) / determinant
    residual = target - b1[:, None] * linear - b2[:, None] * square
    residual_sd = regular * np.sqrt(_dot(residual, residual) / (residual.shape[1] - 1))
    return np.column_stack([counts.mean(axis=1), (counts == 0).sum(axis=1), b1, b2, residual_sd])


def simulate_one(log_r, sigma, rng):
    """Two numbers to counts of shape (100,)."""
    population, path = 1.0, []
    for noise in rng.normal(0.0, sigma, BURN_IN + N_COUNTS):
        population *= np.exp(log_r - population + noise)
        path.append(population)
    return rng.poisson(PHI * np.array(path[BURN_IN:]))


def summarize_one(counts):
    """Counts of shape (length,) to summaries of shape (5,)."""
    z = np.asarray(counts) ** 0.3
    design = np.column_stack([np.ones(len(z) - 1), z[:-1], z[:-1] ** 2])
    b, _, rank, _ = np.linalg.lstsq(design, z[1:], rcond=1e-10)
    regression = (b[1], b[2], np.std(z[1:] - design @ b, ddof=1)) if rank == 3 else (0, 0, 0)
    return np.array([np.mean(counts), np.sum(z == 0), *regression])


def _dot(a, b):
    return np.einsum("ij,ij->i", a, b)
