"""Tells which of two parallel tracks a train is on, from the pattern that it leaves on the fibre.

A track is known by the direction that its trains usually take. During single-line working, the trains of both
directions use one track, and all leave that track's pattern.
"""

import numpy as np

from models.parameters import TrackParameters
from models.preprocessing.rolling import local_mean
from models.saved_state import Arrays
from slabwatch.arrays import F32
from slabwatch.cases.tally import track_index


class TrackRecogniser:
    """Puts each train on a track by its *likeness*: the share of the way that its pattern lies from its
    direction's usual track (0) to the other track (1).
    """

    def __init__(self, parameters: TrackParameters) -> None:
        self._parameters = parameters
        self._last_likeness = np.zeros(2)
        """An array by direction: the likeness of the last train whose track could be recognised."""

    def state(self) -> Arrays:
        return {"last_likeness": self._last_likeness}

    def likeness(self, seen: F32, own: F32, other: F32) -> float:
        """Return a scan's likeness, given its own and the tracks' usual (point) patterns in dB.

        The result is NaN if the two tracks look alike, as on a single track used both ways. Track that is
        masked in patches is left out: clipping spares just the places at which this train's own track is
        the quieter one, and those look like the other track.
        """
        tuning, apart, from_own = self._parameters, other - own, seen - own
        is_shown = np.where(np.isnan(apart), np.nan, ~np.isnan(seen)).astype(np.float32)
        [shown_share] = local_mean(is_shown[None], tuning.patch_window_m)
        known = ~np.isnan(apart + from_own) & (shown_share >= tuning.least_shown_share)
        apart, from_own = apart[known], from_own[known]
        power = float(apart @ apart)
        if len(apart) < tuning.least_points or power < tuning.least_difference_db**2 * len(apart):
            return np.nan
        return float(from_own @ apart) / power

    def track(self, direction: int, likeness: float) -> int:
        """Return the other direction's track if the train was clearly on it, and otherwise the usual one.

        Weather can make every train look more like one of the tracks. It then raises one direction's likeness
        by as much as it lowers the other's, so their sum still shows whether a train has changed track.
        """
        both = likeness + self._last_likeness[track_index(-direction)]
        is_other = likeness > self._parameters.other_track_share and both > 0.5
        return -direction if is_other else direction

    @property
    def is_single_line(self) -> bool:
        """Whether the last trains of both directions were on one track."""
        return bool(self._last_likeness.sum() > 0.5)

    def learn(self, direction: int, likeness: float) -> None:
        """Remember a train's likeness, for the next train of the other direction."""
        if not np.isnan(likeness):
            self._last_likeness[track_index(direction)] = likeness
