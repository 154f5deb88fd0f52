"""This process's share in counting the time that running servers have seen go by."""

import time


class Stopwatch:
    def __init__(self) -> None:
        self._lead: int | None = None

    def read(self, stored: int) -> int:
        """In microseconds. Replicas see the same time go by, so the furthest count stands and none is added."""
        steady = time.monotonic_ns() // 1000
        count = stored if self._lead is None else max(stored, steady + self._lead)
        self._lead = count - steady
        return count
