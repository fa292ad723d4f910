"""Begin the next round while the last few simulations of this one still run.

Most simulations miss, so the hits that are in are probably the round's own. The next round starts
from that guess, and is thrown away if a late hit proves it wrong, so no number depends on it.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from rayabc.execution.scheduler import Stream
from rayabc.samplers.batch import Batch, Hits
from rayabc.samplers.run import Run

_MOST_EXPECTED_HITS = 3.0  # Among the simulations still out, for a guess to be worth making.


class Lookahead:
    """What follows the round that the run collects next.

    Args:
        follow: From the round's hits, the run's simulations up to its end, and a label for that
            pair, to anything and the stream that it opened, if any.
        earlier: Hits that count towards the round, from before its stream.
    """

    def __init__(
        self,
        run: Run,
        follow: Callable[[Hits, int, str], tuple[Any, Stream | None]],
        earlier: Hits | None = None,
    ) -> None:
        self._run, self._follow = run, follow
        self._earlier = [] if earlier is None else [earlier]
        self._label = ""
        self._sequel: tuple[Any, Stream | None] = None, None
        run.look_ahead = self._guess

    def settle(self, hits: Hits, spent: int) -> tuple[Any, Stream | None]:
        """The result of `follow`, which a right guess has made already."""
        label = hashlib.blake2b(b"%d %s" % (spent, hits.serial.tobytes())).hexdigest()[:16]
        if label != self._label:
            if wrong := self._sequel[1]:
                self._run.scheduler.close(wrong)
            self._label, self._sequel = label, self._follow(hits, spent, label)
        return self._sequel

    def _guess(self, stream: Stream, read: list[Hits], missing: int) -> None:
        """While the stream's reader, who has the hits in `read`, waits for `missing` more."""
        pieces = [piece for piece in stream.finished.values() if isinstance(piece.value, dict)]
        if sum(len(piece.value["hits"][0]) for piece in pieces) < missing:
            return
        unread = [Hits(*piece.value["hits"]) for piece in sorted(pieces, key=lambda p: p.start)]
        hits = Hits.join([*read, *unread]).take(slice(sum(part.n for part in read) + missing))
        needed = int(hits.serial[-1]) + 1
        assert isinstance(stream.work, Batch)
        end = min(stream.size, needed + -needed % stream.work.block)
        self._run.scheduler.shorten(stream, end)
        known = stream.position + sum(max(min(p.stop, needed) - p.start, 0) for p in pieces)
        if (needed - known) * hits.n / needed <= _MOST_EXPECTED_HITS:
            spent = self._run.n_simulations + end - stream.position
            self.settle(Hits.join([*self._earlier, hits]), spent)
