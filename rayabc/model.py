"""A model: a prior, a simulator, and how its output is compared with data."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from rayabc import validation
from rayabc.distances import checked_scale, scale_by_name
from rayabc.errors import InputError
from rayabc.priors.factors import names_taken
from rayabc.priors.prior import Prior
from rayabc.simulation.caller import Caller
from rayabc.simulation.observed import Observed as Observed
from rayabc.simulation.observed import observe
from rayabc.storage.fingerprint import generators_in

_ROWS_PER_CALL = 1000


class Model:
    """What to simulate, and how to compare the result with data.

    Args:
        prior: Maps each name to a SciPy distribution, or to a function of earlier names that
            returns one. A tuple of names takes a multivariate distribution.
        simulator: Called with each parameter by keyword, and `rng`, a NumPy generator.
        summaries: From data to a sequence or a mapping of numbers. None uses the data as they are.
        vectorized: Parameters arrive as arrays, and both functions work along a leading axis.
        scale: What divides each summary: "mad" for its spread under the prior, None for nothing,
            or one number per summary, in order or by name.
        distance: `f(simulated, observed)` on scaled summaries of shapes (n, k) and (k,).
            Euclidean by default.
        constraint: A function of the parameters. The prior is cut to where it is true.
        on_error: "raise" stops the run when the simulator fails; "reject" counts it and goes on.
        timeout: Seconds for one simulation. Needs a pool.
        on_timeout: "reject" counts a slow simulation as failed, which cuts slow regions out of
            the posterior.
        batch_size: The most rows in one call of a vectorised simulator.
    """

    def __init__(
        self,
        prior: Mapping[Any, Any] | Prior,
        simulator: Callable[..., Any],
        summaries: Callable[[Any], Any] | None = None,
        *,
        vectorized: bool = False,
        scale: Any = "mad",
        distance: Callable[[np.ndarray, np.ndarray], Any] | None = None,
        constraint: Callable[..., Any] | None = None,
        on_error: str = "raise",
        timeout: float | None = None,
        on_timeout: str = "raise",
        batch_size: int | None = None,
    ) -> None:
        optional = {"summaries": summaries, "distance": distance, "constraint": constraint}
        given = {name: value for name, value in optional.items() if value is not None}
        for name, function in {"simulator": simulator, **given}.items():
            if not callable(function):
                raise InputError(f"{name} must be a function, not {function!r}.")
        validation.choice("vectorized", vectorized, (False, True))
        validation.choice("on_error", on_error, ("raise", "reject"))
        validation.choice("on_timeout", on_timeout, ("raise", "reject"))
        if not isinstance(prior, Prior):
            prior = Prior(prior, constraint)
        elif constraint is not None and constraint is not prior.constraint:
            prior = Prior(prior.entries, constraint)
        self.prior, self.constraint = prior, prior.constraint
        self.simulator, self.summaries, self.distance = simulator, summaries, distance
        self.vectorized, self.on_error, self.on_timeout = vectorized, on_error, on_timeout
        self.scale = checked_scale(scale)
        self.timeout = None if timeout is None else validation.number("timeout", timeout, above=0)
        self.batch_size = validation.count(
            "batch_size", _ROWS_PER_CALL if batch_size is None else batch_size, most=10**7
        )
        taken = names_taken(simulator, [*prior.names, "rng"], "The simulator")
        if unused := [name for name in prior.names if name not in taken]:
            raise InputError(
                f"The prior has {', '.join(map(repr, unused))}, which the simulator does not take."
            )
        self.takes_rng = "rng" in taken

    def arguments(self) -> dict[str, Any]:
        """What builds this model again."""
        given = {name: getattr(self, name) for name in inspect.signature(Model).parameters}
        return given | {"prior": self.prior.entries}

    def replace(self, **changes: Any) -> "Model":
        """A copy with some arguments changed, such as `model.replace(scale=posterior.scale)`."""
        kept: dict[str, Any] = {} if "constraint" in changes else {"prior": self.prior}
        return Model(**self.arguments() | kept | changes)

    def repeat(self, parameters: Mapping[str, Any], stream: int) -> Any:
        """Make the call that a `SimulationError` describes, here, and return the summaries."""
        keywords = dict(parameters)
        if self.vectorized:
            keywords = {name: np.array(value, ndmin=1) for name, value in keywords.items()}
        with Caller(self.replace(timeout=None), None) as caller:
            data = caller.data(keywords, stream)
            return data if self.summaries is None else self.summaries(data)

    def observe(self, data: Any) -> Observed:
        """The summaries of observed data."""
        return data if isinstance(data, Observed) else observe(self, data)

    def fixed_scale(self, names: list[str]) -> np.ndarray | None:
        """One number per summary, or None if it has to come from simulations."""
        return scale_by_name(self.scale, names)

    @cached_property
    def captured_generators(self) -> list[Any]:
        return generators_in([self.simulator, self.summaries])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "captured_generators"}

    def __repr__(self) -> str:
        name = getattr(self.simulator, "__name__", type(self.simulator).__name__)
        return f"<rayabc.Model {name}({', '.join(self.prior.names)})>"


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise InputError(f"model must be a rayabc.Model, not {type(model).__name__}.")
