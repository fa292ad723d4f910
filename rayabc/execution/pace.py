"""How many units to put in one call."""

_CALL_SECONDS = 0.25
_IN_PROCESS_SECONDS = 0.06
_SHORTEST_CALL_SECONDS = 0.005
_OVERRUN = 2.0  # Times its expected length, after which a call returns what it has.
_CALLS_LEFT = 4  # For each worker, of the size that is sent now.
# With many workers, calls must be long enough for one driver to keep up with them all.
_DRIVER_SECONDS_PER_CALL = 0.001


class Pace:
    """The recent speed of one kind of work."""

    def __init__(self) -> None:
        self._units = 0.0
        self._seconds = 0.0
        self._recent_units = 0.0

    def record(self, units: int, seconds: float, workers: int = 1) -> None:
        """It remembers a few calls of each worker, since the quick ones come back first."""
        kept = 1 - 0.3 / max(workers, 1)
        self._units = kept * self._units + units
        self._seconds = kept * self._seconds + seconds
        self._recent_units = 0.7 * self._recent_units + units

    def units(self, left: int, workers: int) -> int:
        """Calls shrink as the work runs out, so that the workers finish together."""
        if not self._seconds:
            return 1
        speed = self._units / self._seconds
        least, most = speed * self._shortest_call(workers), speed * self.usual_call(workers)
        share = left / (_CALLS_LEFT * workers) if workers else most
        return int(min(max(share, least), most, 16 * self._recent_units))

    def patience(self, units: int, workers: int) -> float:
        """A call that meets a slow unit hands back the rest, for other workers to share."""
        if not (workers > 1 and self._seconds):
            return self.longest_call(workers)
        expected = max(units * self._seconds / self._units, self._shortest_call(workers))
        return min(_OVERRUN * expected, self.longest_call(workers))

    @staticmethod
    def _shortest_call(workers: int) -> float:
        return max(_SHORTEST_CALL_SECONDS, workers * _DRIVER_SECONDS_PER_CALL)

    @staticmethod
    def usual_call(workers: int) -> float:
        """The seconds that a call should take while plenty of work is left."""
        if not workers:
            return _IN_PROCESS_SECONDS
        return max(_CALL_SECONDS, 2 * workers * _DRIVER_SECONDS_PER_CALL)

    @staticmethod
    def longest_call(workers: int) -> float:
        """After this many seconds a call returns what it has, which bounds what a fault costs."""
        return max(1.0, 4 * workers * _DRIVER_SECONDS_PER_CALL)
