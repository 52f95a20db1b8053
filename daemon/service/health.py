"""Tracks whether each stage of the daemon is still running, by the heartbeats that the stages send.

A stage sends heartbeats even when no data arrives, because a silent interrogator is not a hang.
"""

import time
from collections.abc import Callable
from functools import partial

BEAT_S = 1.0
"""The time between the heartbeats of an idle stage."""
STUCK_S = 60.0
"""A stage is stuck after this long with no heartbeat.

A healthy stage of the daemon never waits that long between heartbeats.
"""

Beat = Callable[[], None]


class Health:
    """The state of the daemon's stages, as the watchdog, the status page and the metrics read it."""

    def __init__(self) -> None:
        self._beats: dict[str, float] = {}
        self.ready = False
        """Whether the daemon has warmed up and subscribed to the interrogator's stream."""
        self.unwritable: dict[str, str] = {}
        """SQLite's error message, by the name of each thread that is waiting to write to the store."""
        self.behind_s = 0.0
        """The seconds of data that are waiting for the tracker."""

    def register(self, stage: str) -> Beat:
        """Start watching a stage, and return the heartbeat function that it must call regularly."""
        self._beat(stage)
        return partial(self._beat, stage)

    def _beat(self, stage: str) -> None:
        self._beats[stage] = time.monotonic()

    def stalled(self, seconds: float = STUCK_S) -> dict[str, bool]:
        """Return, for each registered stage, whether it has sent no heartbeat for `seconds`."""
        since = time.monotonic() - seconds
        return {stage: beat < since for stage, beat in self._beats.copy().items()}

    def stuck(self, seconds: float = STUCK_S) -> list[str]:
        return [stage for stage, stalled in self.stalled(seconds).items() if stalled]
