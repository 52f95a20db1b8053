"""Groups impacts into taps, and finds each tap's distance along the fibre."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.ndimage import gaussian_filter1d

from daemon.commissioning.impacts import PEAK_M, Impact, ImpactFinder
from ingest.envelope.frames import Frame
from ingest.tracking.parameters import DEFAULT_PARAMETERS
from ingest.tracking.trajectory import distance_to_nearest
from slabwatch.arrays import F64
from slabwatch.errors import SlabwatchError

SAME_PLACE_M = 20.0
"""Impacts within this many metres join one group, since the loudest cell varies from knock to knock."""
SAME_KNOCK_S = 0.25
"""Impacts within this many seconds are one knock, since nobody knocks faster."""
PAUSE_S = 4.0
"""A group of impacts ends after this many seconds with no more, as knocks come about a second apart."""
MIN_KNOCKS = 3
"""A tap needs this many knocks, since fewer impacts at one place happen by chance."""
MAX_KNOCKS = 30
"""A tap has at most this many knocks. A longer run of impacts comes from a machine."""
MAX_ECHO_M = DEFAULT_PARAMETERS.linking.max_slack_m + 2 * PEAK_M
"""One knock can be heard at two places up to this far apart along the fibre, because the two ends of a slack
loop (a coil of spare fibre) lie side by side.
"""
MIN_ECHO_SHARE = 0.7
"""A group of impacts is taken for an echo of a louder group if more than this share of its impacts come at
the same moments as the louder group's.
"""
SAME_TAP_M = 8.0
"""Consecutive groups within this many metres are one tap, at which the crew paused and knocked again."""
SMOOTHING_M = 7.0
"""Levels are smoothed over this many metres to place a tap, as the raw peak follows the cable's coupling."""
STEP_M = 0.25
"""A tap is placed on a grid with steps of this many metres, well below the error of hearing it."""


@dataclass(frozen=True)
class Tap:
    """The knocks at one place: the Unix time of the first, their fibre distance, and their number."""

    time: float
    fibre_m: float
    knocks: int


@dataclass(eq=False)
class _ImpactGroup:
    impacts: list[Impact]
    """The impacts in time order. Beyond MAX_KNOCKS only the newest is kept, which bounds the memory used."""

    @property
    def peak_m(self) -> float:
        return median(impact.peak_m for impact in self.impacts)

    @property
    def rise_db(self) -> float:
        return median(impact.rise_db for impact in self.impacts)

    def is_echo_of(self, other: "_ImpactGroup") -> bool:
        """Return whether this group of impacts is only the `other` group's knocks, heard faintly beyond a
        coil or a deaf stretch.
        """
        if other.rise_db <= self.rise_db or abs(other.peak_m - self.peak_m) > MAX_ECHO_M:
            return False
        theirs, ours = (np.array([impact.time for impact in group.impacts]) for group in (other, self))
        return bool(np.mean(distance_to_nearest(theirs, ours) < SAME_KNOCK_S) > MIN_ECHO_SHARE)

    def place_m(self, coupling_db: Callable[[F64], F64]) -> float:
        """Return the fibre distance at which the group's mean level peaks, once coupling is allowed for."""
        grid_m = self.peak_m + np.arange(-1.5 * PEAK_M, 1.5 * PEAK_M, STEP_M)
        level_db = np.mean(
            [np.interp(grid_m, impact.cell_m, impact.level_db) for impact in self.impacts], axis=0
        )
        smooth_db = gaussian_filter1d(level_db - coupling_db(grid_m), SMOOTHING_M / STEP_M, mode="nearest")
        ends_m = self.impacts[0].cell_m[[0, -1]]
        near = (np.abs(grid_m - self.peak_m) < SAME_PLACE_M) & (grid_m >= ends_m[0]) & (grid_m <= ends_m[1])
        return round(float(grid_m[near][smooth_db[near].argmax()]), 1)


class TapFinder:
    """Collects the taps of a tap test from its frames, among whatever else shakes the fibre."""

    def __init__(self) -> None:
        self._finder: ImpactFinder | None = None
        self._open: list[_ImpactGroup] = []
        self._closed: list[_ImpactGroup] = []
        self.finished_groups = 0
        """Counts the accepted groups of impacts, so that a caller can see when the taps may have changed."""

    def push(self, frame: Frame) -> None:
        """Take the next frame, and add its impacts to their groups."""
        finder = self._finder = self._finder or ImpactFinder(frame)
        if not finder.layout.matches(frame.layout):
            raise SlabwatchError("the layout of the rows changes during the tap test; keep to one layout")
        for impact in finder.push(frame):
            group = next((g for g in self._open if abs(g.peak_m - impact.peak_m) <= SAME_PLACE_M), None)
            if group is None:
                self._open.append(_ImpactGroup([impact]))
            elif impact.time - group.impacts[-1].time > SAME_KNOCK_S:
                group.impacts[MAX_KNOCKS:] = [impact]
            elif impact.rise_db > group.impacts[-1].rise_db:
                group.impacts[-1] = impact
        for group in [group for group in self._open if abs(frame.time - group.impacts[-1].time) > PAUSE_S]:
            self._close(group)

    def finish(self) -> None:
        """End the groups that are still open. Call this when the data ends."""
        for group in list(self._open):
            self._close(group)

    def _close(self, group: _ImpactGroup) -> None:
        self._open.remove(group)
        if MIN_KNOCKS <= len(group.impacts) <= MAX_KNOCKS:
            recent = [*self._open, *self._closed[-4:]]
            if not any(group.is_echo_of(other) for other in recent):
                self._closed.append(group)
                self.finished_groups += 1

    def taps(self, coupling_db: Callable[[F64], F64] = np.zeros_like) -> list[Tap]:
        """Return the finished taps in time order.

        `coupling_db` gives, for any fibre distances, how much louder than average the fibre hears there.
        """
        merged: list[tuple[_ImpactGroup, float]] = []
        for group in sorted(self._closed, key=lambda group: group.impacts[0].time):
            if merged and abs(merged[-1][1] - group.place_m(coupling_db)) <= SAME_TAP_M:
                group = _ImpactGroup(merged.pop()[0].impacts + group.impacts)
            merged.append((group, group.place_m(coupling_db)))
        return [Tap(group.impacts[0].time, place_m, len(group.impacts)) for group, place_m in merged]
