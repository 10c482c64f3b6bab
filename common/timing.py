"""Measure the time of each phase of a run, for the `seconds` of its report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class PhaseTimer(dict[str, float]):
    """A mapping from each phase's name to the seconds spent in it."""

    def __init__(self) -> None:
        super().__init__(load=0.0, preprocess=0.0, fit=0.0, predict=0.0)

    def add(self, other: "PhaseTimer") -> None:
        for phase, seconds in other.items():
            self[phase] = self.get(phase, 0.0) + seconds

    @contextmanager
    def measure(self, phase: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self[phase] = self.get(phase, 0.0) + time.perf_counter() - start_time
