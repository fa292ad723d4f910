"""The posterior of `ricker_chaotic` at two tolerances, from 20 million prior simulations."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reference:
    """An ABC posterior's moments by parameter, and the share of prior simulations it accepts."""

    tolerance: float
    acceptance_rate: float
    mean: dict[str, float]
    sd: dict[str, float]


WORKING = Reference(
    tolerance=0.2939077,
    acceptance_rate=5.289e-3,
    mean={"log_r": 3.9473, "sigma": 0.32512},
    sd={"log_r": 0.10899, "sigma": 0.13600},
)
TIGHT = Reference(
    tolerance=0.1904299,
    acceptance_rate=0.962e-3,
    mean={"log_r": 3.9478, "sigma": 0.32393},
    sd={"log_r": 0.09673, "sigma": 0.12596},
)
