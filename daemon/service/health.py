"""Whether each stage's loop is turning. Data has no part in it: a silent source is a case, not a hang."""

import time
from collections.abc import Callable
from functools import partial

BEAT_S = 1.0
"""An idle loop turns this often."""
STUCK_S = 60.0
"""Longer than any wait that a healthy stage makes, such as for the store's lock."""

Beat = Callable[[], None]


class Health:
    def __init__(self) -> None:
        self._beats: dict[str, float] = {}
        self.ready = False
        """Warmed up and subscribed."""
        self.unwritable: dict[str, str] = {}
        """Why, for each thread that is waiting until the store can be written."""
        self.behind_s = 0.0
        """Of rows that are waiting for the tracker."""

    def pulse(self, stage: str) -> Beat:
        """What the stage is to call each time that it gets on."""
        self._beat(stage)
        return partial(self._beat, stage)

    def _beat(self, stage: str) -> None:
        self._beats[stage] = time.monotonic()

    def stalled(self, seconds: float = STUCK_S) -> dict[str, bool]:
        """For each stage that has begun, whether it has made no progress for so long."""
        since = time.monotonic() - seconds
        return {stage: beat < since for stage, beat in self._beats.copy().items()}

    def stuck(self, seconds: float = STUCK_S) -> list[str]:
        return [stage for stage, stalled in self.stalled(seconds).items() if stalled]
