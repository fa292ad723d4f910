"""`experiment`: declare a function to be swept, and how its results are shown."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rayabc import validation
from rayabc.errors import InputError
from rayabc.sweeps.arms import Arm, Grid, grids_of, label
from rayabc.sweeps.mishaps import describe

RESERVED = ("arm", "replicate", "parameter", "status", "error", "warning")


class Step(NamedTuple):
    """A cell's function or a piece of shared work.

    Attributes:
        scope: "once", "replicate" or "cell".
        keys: The swept keys that its result depends on.
        takes: The swept keys and earlier steps that it is called with.
    """

    name: str
    function: Callable[..., Any]
    scope: str
    keys: tuple[str, ...]
    takes: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """What `experiment` makes of a function. Give it to `rayabc.run`."""

    name: str
    question: str
    notes: str
    function: Callable[..., Any]
    grids: list[Grid]
    replicates: int
    once: tuple[Callable[..., Any], ...]
    per_replicate: tuple[Callable[..., Any], ...]
    validate: Callable[..., Any] | None
    keep_draws: bool
    derive: Callable[[Any], Mapping[str, Any]] | None
    table: dict[str, str] | None
    figures: list[dict[str, Any]]

    @property
    def settable(self) -> dict[str, Any]:
        """Every key that can be swept, with its default if it has one."""
        shared = {function.__name__ for function in (*self.once, *self.per_replicate)}
        return dict.fromkeys(self.grids[0], inspect.Parameter.empty) | {
            name: parameter.default
            for function in (*self.once, *self.per_replicate, self.function)
            for name, parameter in _parameters(function)[0].items()
            if name not in shared
        }

    def grids_with(self, arms: Any) -> list[Grid]:
        """The grids, with the keys that a mapping gives replaced. A list replaces them all."""
        if arms is None:
            return self.grids
        given = grids_of(arms, self.grids)
        return [grid | given[0] for grid in self.grids] if isinstance(arms, Mapping) else given

    def require_valid(self, arms: Sequence[Arm]) -> None:
        if self.validate is None:
            return
        keys = [key for key in inspect.signature(self.validate).parameters if key in arms[0]]
        for name, arm in {label(arm, keys): arm for arm in arms}.items():
            try:
                self.validate(**{key: arm[key].value for key in keys})
            except Exception as error:
                reason = error if isinstance(error, InputError) else describe(error)
                raise InputError(f"{self.name} cannot run with {name}: {reason}") from error

    def steps(self, keys: Sequence[str]) -> list[Step]:
        """The shared work in order, and last the cell, each checked against the swept `keys`."""
        steps: dict[str, Step] = {}
        scopes = {"once": self.once, "replicate": self.per_replicate, "cell": [self.function]}
        for scope, functions in scopes.items():
            for function in functions:
                name = "" if scope == "cell" else function.__name__
                if name in steps or name in keys:
                    raise InputError(f"Shared work needs a name of its own; {name!r} is taken.")
                takes = _taken(function, [*keys, *steps])
                used = {*takes, *(key for t in takes if t in steps for key in steps[t].keys)}
                own = tuple(sorted(key for key in keys if scope == "cell" or key in used))
                steps[name] = Step(name, function, scope, own, takes)
        for key in keys:
            if key in RESERVED or not key.isidentifier():
                raise InputError(f"{key!r} cannot be the name of a swept key.")
            if not any(key in step.takes for step in steps.values()):
                raise InputError(
                    f"{self.name} takes no argument {key!r}, so sweeping it would change nothing. "
                    f"It takes: {', '.join(k for k in self.settable if k != key) or 'none'}."
                )
        return list(steps.values())

    def __repr__(self) -> str:
        return f"<rayabc experiment {self.name}({', '.join(self.grids[0])})>"


def experiment(
    function: Callable[..., Any] | None = None,
    /,
    *,
    arms: Any = None,
    replicates: int = 1,
    once: Sequence[Callable[..., Any]] = (),
    per_replicate: Sequence[Callable[..., Any]] = (),
    validate: Callable[..., Any] | None = None,
    keep_draws: bool = False,
    derive: Callable[[Any], Mapping[str, Any]] | None = None,
    table: Sequence[str] | Mapping[str, str] | None = None,
    figures: Sequence[Mapping[str, Any]] = (),
) -> Any:
    """Make an experiment of `function(cell, **arm)`.

    The first paragraph of its docstring is its question. The rest is printed under its table.

    Args:
        arms: Each key's values. Several keys make a grid, and a list of mappings joins grids.
            A mapping in place of the values names them.
        once, per_replicate: Work that all cells share, or the arms of one replicate. Each is a
            function of a `Cell`, and of any swept keys and earlier shared work that it names.
            A cell gets the result through an argument of the function's name.
        validate: Called for each arm before any work, with the swept keys that it names. If it
            raises, the sweep is refused.
        keep_draws: Store each posterior's draws, besides its statistics.
        derive: From the results to a mapping of more variables, such as rates across replicates.
        table: The variables to print, or a mapping from headings to them.
        figures: What a report draws: mappings of a "kind" and its options.
    """
    if function is not None and not callable(function):
        raise InputError("experiment takes its settings by name: @experiment(arms={...}).")
    validation.choice("keep_draws", keep_draws, (False, True))
    for role, given in (("validate", validate), ("derive", derive)):
        if given is not None and not callable(given):
            raise InputError(f"{role} must be a function, not {given!r}.")
    grids = grids_of({} if arms is None else arms)

    def declare(function: Callable[..., Any]) -> Experiment:
        question, _, notes = (inspect.getdoc(function) or "").partition("\n\n")
        declared = Experiment(
            _named("An experiment", [function])[0].__name__,
            " ".join(question.split()),
            notes,
            function,
            grids,
            validation.count("replicates", replicates),
            _named("once", once),
            _named("per_replicate", per_replicate),
            validate,
            keep_draws,
            derive,
            _checked_table(table),
            _checked_figures(figures),
        )
        declared.steps(list(grids[0]))
        return declared

    return declare if function is None else declare(function)


def _named(role: str, functions: Any) -> tuple[Callable[..., Any], ...]:
    functions = functions if isinstance(functions, list | tuple) else [functions]
    for function in functions:
        if not (callable(function) and hasattr(function, "__name__")):
            raise InputError(f"{role} needs a function with a name, not {function!r:.100}.")
    return tuple(functions)


def _parameters(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The named parameters after the cell, and whether any other name is welcome too."""
    rest = list(inspect.signature(function).parameters.values())
    first = rest.pop(0) if rest else None
    if first is None or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD):
        raise InputError(f"{function.__name__} must take the cell as its first argument.")
    named = {p.name: p for p in rest if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    return named, any(p.kind == p.VAR_KEYWORD for p in rest)


def _taken(function: Callable[..., Any], offered: list[str]) -> tuple[str, ...]:
    named, takes_any = _parameters(function)
    if (first := next(iter(inspect.signature(function).parameters))) in offered:
        raise InputError(f"{function.__name__} must take the cell first, and {first!r} after it.")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in offered:
            raise InputError(
                f"{function.__name__} takes {name!r}, which is neither a key of arms nor earlier "
                f"shared work. There are: {', '.join(offered) or 'none'}."
            )
    return tuple(name for name in offered if takes_any or name in named)


def _checked_table(table: Any) -> dict[str, str] | None:
    if table is None:
        return None
    pairs = list(table.items()) if isinstance(table, Mapping) else None
    if isinstance(table, list | tuple):
        pairs = [(name, name) for name in table]
    if not pairs or not all(isinstance(text, str) for pair in pairs for text in pair):
        raise InputError(f"table must list variable names or map headings to them, not {table!r}.")
    return dict(pairs)


def _checked_figures(figures: Any) -> list[dict[str, Any]]:
    if not isinstance(figures, list | tuple) or not all(
        isinstance(figure, Mapping) and isinstance(figure.get("kind"), str) for figure in figures
    ):
        raise InputError('figures must be a list such as [{"kind": "arms", "y": "post_mean"}].')
    try:
        return json.loads(json.dumps(list(map(dict, figures)), default=lambda v: v.tolist()))
    except (AttributeError, TypeError):
        raise InputError("figures can hold only numbers, text, lists and mappings.") from None
