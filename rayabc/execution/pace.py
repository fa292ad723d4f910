"""How many units to put in one call."""

_CALL_SECONDS = 0.25
_IN_PROCESS_SECONDS = 0.06
_SHORTEST_CALL_SECONDS = 0.005
# With many workers, calls must be long enough for one driver to keep up with them all.
_DRIVER_SECONDS_PER_CALL = 0.001


class Pace:
    """The recent speed of one kind of work."""

    def __init__(self) -> None:
        self._units = 0.0
        self._seconds = 0.0

    def record(self, units: int, seconds: float) -> None:
        self._units = 0.7 * self._units + units
        self._seconds = 0.7 * self._seconds + seconds

    def units(self, left: int, workers: int) -> int:
        """Calls shrink as the work runs out, so that the workers finish together."""
        if not self._seconds:
            return 1
        speed, busy_driver = self._units / self._seconds, workers * _DRIVER_SECONDS_PER_CALL
        most = speed * self.usual_call(workers)
        least = speed * max(_SHORTEST_CALL_SECONDS, busy_driver / 2)
        share = left / (2 * workers) if workers else most
        return int(min(max(share, least), most, 16 * self._units))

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
