"""From the moves of finished chains to a posterior that says how little it may hold."""

from typing import Any, NamedTuple

import numpy as np

from rayabc.results.ess import chain_ess, kish
from rayabc.results.posterior import Sample

_BURN_IN = 0.1
_TRUSTED_ESS = 100
_TRUSTED_R_HAT = 1.05


class Walk(NamedTuple):
    """One chain: its start, at iteration -1, then each move."""

    iteration: np.ndarray
    parameters: np.ndarray
    summaries: np.ndarray
    distance: np.ndarray


def sample_of_walks(
    walks: list[Walk], n_iterations: int, tolerance: float, rng: np.random.Generator
) -> Sample:
    """Particles are the states after burn-in, each weighted by how long its chain stayed."""
    burn_in = int(_BURN_IN * n_iterations)
    edges = [np.append(walk.iteration, max(n_iterations, walk.iteration[-1])) for walk in walks]
    stays = [np.diff(np.clip(edge, 0, n_iterations)) for edge in edges]
    trace = np.array(
        [np.repeat(w.parameters, s, axis=0) for w, s in zip(walks, stays, strict=True)]
    )
    weight = np.concatenate([np.diff(np.clip(edge, burn_in, n_iterations)) for edge in edges])
    _, parameters, summaries, distance = (
        np.concatenate(column)[weight > 0] for column in zip(*walks, strict=True)
    )
    weight = weight[weight > 0].astype(float)
    ess, r_hat = chain_ess(trace[:, burn_in:])
    ess = np.fmin(ess, kish(weight))
    moves = [np.count_nonzero(walk.iteration < n_iterations) - 1 for walk in walks]
    variables: dict[str, Any] = {
        "trace": (("chain", "iteration", "parameter"), trace),
        "acceptance_rate": ("chain", np.array(moves) / n_iterations),
        "longest_stick": ("chain", [stay.max() for stay in stays]),
        "r_hat": ("parameter", r_hat),
    }
    kept = trace[:, burn_in:].reshape(-1, trace.shape[2])
    worst = np.nan_to_num(r_hat, nan=1, posinf=np.inf).max()
    cautions = []
    if ess.min() < _TRUSTED_ESS or worst > _TRUSTED_R_HAT:
        cautions.append(
            f"The chains have not converged: the smallest ess is {ess.min():.0f} and the largest "
            f"R-hat {worst:.2f}, with {sum(moves):,} moves and a longest stick of "
            f"{max(stay.max() for stay in stays):,} iterations. Run them longer, or use Adaptive."
        )
    return Sample(
        parameters,
        summaries,
        distance,
        tolerance,
        weight,
        ess=ess,
        draws=kept.take(rng.permutation(len(kept)), axis=0),
        variables=variables,
        attrs={"burn_in": burn_in},
        cautions=cautions,
    )
