"""The most that any sampler could win over rejection on the chaotic Ricker model."""

from typing import Any

import rayabc
from rayabc.models import TIGHT, WORKING

model, observed = rayabc.models.load("ricker_chaotic")


@rayabc.experiment(
    arms={"tolerance": [WORKING.tolerance, 0.2331, TIGHT.tolerance]},
    replicates=8,
    validate=lambda tolerance: rayabc.Adaptive(tolerance),
    table={
        "rejection per 1000": "rejection_per_1000",
        "oracle per 1000": "oracle_per_1000",
        "measured": "measured",
        "closed form": "closed_form",
    },
    figures=[
        {
            "kind": "arms",
            "title": "The ceiling rises as the tolerance falls",
            "y": {"measured": "measured", "closed form": "closed_form"},
            "ylim": [0, None],
            "ylabel": "oracle's rate over rejection's",
        },
        {
            "kind": "arms",
            "title": "Hits per 1000 simulations",
            "y": {"oracle": "oracle_per_1000", "rejection": "rejection_per_1000"},
            "ylabel": "hits per 1000 simulations",
            "logy": True,
        },
    ],
)
def ceiling(cell: rayabc.Cell, tolerance: float) -> Any:
    """How much can a better proposal win?

    The oracle simulates at posterior draws, and rejection at prior draws. Measured is the ratio
    of their hit rates, and the closed form is that ratio for a Gaussian posterior. Below about 5,
    use rejection. From 10 a sequential sampler pays. In the thousands, with few parameters,
    reconsider the prior.
    """
    posterior = cell.sample(model, observed, rayabc.Adaptive(tolerance))
    found = cell.call(rayabc.ceiling, model, posterior)
    return posterior, {
        **found,
        "rejection_per_1000": 1000 * found.rejection_rate,
        "oracle_per_1000": 1000 * found.oracle_rate,
    }
