"""Call a model's simulator and summaries, and deal with calls that fail."""

import math
import time
import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rayabc import seeds
from rayabc.errors import InputError, SimulationError
from rayabc.priors.factors import rows_of
from rayabc.simulation import setting
from rayabc.simulation.extent import Extent, extent_of
from rayabc.simulation.isolation import CallFailed, Isolated, TimedOut
from rayabc.simulation.layout import Layout
from rayabc.simulation.streams import Streams

if TYPE_CHECKING:
    from rayabc.model import Model


class Caller:
    """A context in which to simulate. Without a `layout`, the first success sets it."""

    def __init__(self, model: "Model", layout: Layout | None) -> None:
        self.model, self.layout = model, layout
        self.extents: set[Extent] | None = None  # A set collects those of the simulator's data.
        self._repeated = 0
        self._streams = Streams(model.captured_generators)
        self._child: Isolated | None = None
        self._batch_timeout = model.timeout

    def __enter__(self) -> Self:
        if self.model.timeout is not None and not setting.current().on_worker:
            raise InputError("A model with a timeout needs a pool: pass pool=rayabc.Pool().")
        if self.model.timeout is not None or setting.current().isolated:
            self._child = Isolated.borrow(self.model, self._call_with_layout)
        self._streams.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._streams.__exit__()
        if self._child:
            self._child.give_back()

    @property
    def retries(self) -> int:
        """Simulations made again after a failure."""
        return self._repeated + self._streams.repeats + (self._child.retries if self._child else 0)

    def simulate(
        self,
        parameters: np.ndarray,
        streams: Sequence[int],
        deadline: float = math.inf,
        enough: Callable[[Any], bool] | None = None,
    ) -> np.ndarray:
        """Summaries, a row for each row of `parameters`, with NaN for a rejected failure.

        A vectorised model makes one call, on the first stream. A scalar one uses a stream a row,
        and returns fewer rows if the deadline passes or `enough` holds for the latest.
        """
        if self.model.vectorized:
            return self._batch(parameters, streams[0])
        rows = []
        call = self._call_in_child if self._child else self._call
        every = rows_of(self.model.prior.columns(parameters), len(parameters))
        for keywords, stream in zip(every, streams, strict=True):
            try:
                row = call(keywords, stream, None)
            except CallFailed as failure:
                self._raise_unless_rejected(failure, keywords, stream)
                row = None
            rows.append(row)
            if time.monotonic() > deadline or (enough and row is not None and enough(row)):
                break
        return self._stacked(rows)

    def data(self, keywords: dict[str, Any], stream: int) -> Any:
        """What the simulator itself returns."""
        self._streams.move_to(stream)
        return self._data(keywords)

    def _data(self, keywords: dict[str, Any]) -> Any:
        if self.model.takes_rng:
            return self.model.simulator(**keywords, rng=self._streams.rng)
        return self.model.simulator(**keywords)

    def _summaries(self, keywords: dict[str, Any], n: int | None = None) -> Any:
        value = self._data(keywords)
        if self.extents is not None:
            self.extents.add(extent_of(value, batched=n is not None))
        misshapen = n is not None and np.ndarray is type(value) and value.shape[:1] != (n,)
        return value if misshapen or self.model.summaries is None else self.model.summaries(value)

    def _call(self, keywords: dict[str, Any], stream: int, n: int | None) -> Any:
        try:
            if n is None:
                value = self._streams.call(stream, self._summaries, keywords)
            else:
                self._streams.move_to(stream)
                value = self._summaries(keywords, n)
        except Exception as error:
            kind = TimedOut if isinstance(error, TimeoutError) else CallFailed
            raise kind(_account_of(error)) from None
        if self.layout is None:
            if isinstance(value, float) and math.isnan(value):
                return None
            self.layout = Layout.of(value, n)
        return self.layout.row(value) if n is None else self.layout.rows(value, n)

    def _call_with_layout(self, layout: Any, *arguments: Any) -> tuple[Any, Layout | None]:
        self.layout = layout  # The child may have been forked for an earlier caller.
        return self._call(*arguments), self.layout

    def _call_in_child(
        self, keywords: dict[str, Any], stream: int, n: int | None, timeout: float | None = None
    ) -> Any:
        assert self._child
        timeout = timeout or self.model.timeout
        result, self.layout = self._child.call(self.layout, keywords, stream, n, timeout=timeout)
        return result

    def _call_batch(self, parameters: np.ndarray, stream: int, timeout: float | None) -> np.ndarray:
        keywords, n = self.model.prior.columns(parameters), len(parameters)
        if self._child:
            return self._call_in_child(keywords, stream, n, timeout)
        return self._call(keywords, stream, n)

    def _batch(self, parameters: np.ndarray, stream: int) -> np.ndarray:
        try:
            return self._call_batch(parameters, stream, self._batch_timeout)
        except CallFailed as caught:
            failure = caught
        rows = self._row_by_row(parameters, stream)
        if (
            self.model.timeout
            and isinstance(failure, TimedOut)
            and all(r is not None for r in rows)
        ):
            # No row is too slow, only their sum. The clock must not decide the numbers.
            self._batch_timeout = self.model.timeout * len(parameters)
            self._repeated += len(parameters)
            try:
                return self._call_batch(parameters, stream, self._batch_timeout)
            except CallFailed as caught:
                failure = caught
        if all(row is not None for row in rows):
            self._raise_unless_rejected(failure, self.model.prior.columns(parameters), stream)
        return self._stacked(rows)

    def _row_by_row(self, parameters: np.ndarray, stream: int) -> list[Any]:
        """Find the rows that fail.

        Halving would take fewer calls, but gives a row that fails at random many second chances.
        """
        rows: list[Any] = []
        own_streams = seeds.draw_streams(seeds.generator(stream), len(parameters))
        for row, own in zip(parameters[:, None], own_streams, strict=True):
            self._repeated += 1
            try:
                rows.append(self._call_batch(row, own, self.model.timeout)[0])
            except CallFailed as failure:
                keywords = rows_of(self.model.prior.columns(row), 1)[0]
                self._raise_unless_rejected(failure, keywords, own)
                rows.append(None)
        return rows

    def _stacked(self, rows: list[Any]) -> np.ndarray:
        return self.layout.stacked(rows) if self.layout else np.empty((len(rows), 0))

    def _raise_unless_rejected(
        self, failure: CallFailed, keywords: dict[str, Any], stream: int
    ) -> None:
        option = "on_timeout" if isinstance(failure, TimedOut) else "on_error"
        if getattr(self.model, option) == "reject":
            return
        if any(np.ndim(value) for value in keywords.values()):
            where, given = "On a batch whose rows each work alone", "error.parameters"
        else:
            where = "At " + ", ".join(f"{name}={value!r}" for name, value in keywords.items())
            given = repr(keywords)
        raise SimulationError(
            f"{where}, the simulator {failure}\n"
            f"Repeat the call with model.repeat({given}, stream={stream}).\n"
            f"If the model is meant to fail there, {option}='reject' counts that and goes on.",
            keywords,
            stream,
        ) from None


def _account_of(error: BaseException) -> str:
    """Which of the user's functions raised, and the traceback without our frames."""
    frames, ours = error.__traceback__, []
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        ours.append(frames.tb_frame.f_code)
        frames = frames.tb_next
    who = "" if Caller._data.__code__ in ours else "ran, but its summaries "
    lines = traceback.format_exception(type(error), error, frames)
    return f"{who}raised {type(error).__name__}.\n\n{''.join(lines)}"
