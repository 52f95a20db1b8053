"""Finds a tap test's knocks: groups of blows at one place, among whatever else shakes the fibre."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.ndimage import gaussian_filter1d

from daemon.commissioning.impacts import PEAK_M, Blow, BlowFinder
from ingest.envelope.frames import Frame
from ingest.tracking.trajectory import MAX_SLACK_M, distance_to
from slabwatch.arrays import F64
from slabwatch.errors import SlabwatchError

SAME_PLACE_M, SAME_BLOW_S = 20.0, 0.25
PAUSE_S = 4.0
MIN_BLOWS, MAX_BLOWS = 3, 30
"""In one group. More are a machine's."""
SAME_TAP_M = 8.0
SMOOTHING_M, STEP_M = 7.0, 0.25
"""A tap lies at the top of its level smoothed this much. The bare top follows the ground's coupling."""


@dataclass(frozen=True)
class Tap:
    time: float
    fibre_m: float
    blows: int


@dataclass(eq=False)
class _Group:
    blows: list[Blow]
    """Past `MAX_BLOWS`, only the newest is added."""

    @property
    def peak_m(self) -> float:
        return median(blow.peak_m for blow in self.blows)

    @property
    def rise_db(self) -> float:
        return median(blow.rise_db for blow in self.blows)

    def echoes(self, other: "_Group") -> bool:
        """Whether it is the other's blows, heard more faintly beyond a coil or a deaf stretch."""
        if other.rise_db <= self.rise_db or abs(other.peak_m - self.peak_m) > MAX_SLACK_M + 2 * PEAK_M:
            return False
        theirs, ours = (np.array([blow.time for blow in group.blows]) for group in (other, self))
        return bool(np.mean(distance_to(theirs, ours) < SAME_BLOW_S) > 0.7)

    def place_m(self, coupling_db: Callable[[F64], F64]) -> float:
        grid_m = self.peak_m + np.arange(-1.5 * PEAK_M, 1.5 * PEAK_M, STEP_M)
        level_db = np.mean([np.interp(grid_m, blow.cell_m, blow.level_db) for blow in self.blows], axis=0)
        smooth_db = gaussian_filter1d(level_db - coupling_db(grid_m), SMOOTHING_M / STEP_M, mode="nearest")
        ends_m = self.blows[0].cell_m[[0, -1]]
        near = (np.abs(grid_m - self.peak_m) < SAME_PLACE_M) & (grid_m >= ends_m[0]) & (grid_m <= ends_m[1])
        return round(float(grid_m[near][smooth_db[near].argmax()]), 1)


class TapFinder:
    """Frames in, taps out."""

    def __init__(self) -> None:
        self._finder: BlowFinder | None = None
        self._open: list[_Group] = []
        self._closed: list[_Group] = []
        self.groups = 0
        """It rises whenever the taps may have changed."""

    def push(self, frame: Frame) -> None:
        finder = self._finder = self._finder or BlowFinder(frame)
        if not finder.layout.matches(frame.layout):
            raise SlabwatchError("the layout of the rows changes during the tap test; keep to one layout")
        for blow in finder.push(frame):
            group = next((g for g in self._open if abs(g.peak_m - blow.peak_m) <= SAME_PLACE_M), None)
            if group is None:
                self._open.append(_Group([blow]))
            elif blow.time - group.blows[-1].time > SAME_BLOW_S:
                group.blows[MAX_BLOWS:] = [blow]
            elif blow.rise_db > group.blows[-1].rise_db:
                group.blows[-1] = blow
        for group in [group for group in self._open if abs(frame.time - group.blows[-1].time) > PAUSE_S]:
            self._close(group)

    def finish(self) -> None:
        for group in list(self._open):
            self._close(group)

    def _close(self, group: _Group) -> None:
        self._open.remove(group)
        if MIN_BLOWS <= len(group.blows) <= MAX_BLOWS:
            recent = [*self._open, *self._closed[-4:]]
            if not any(group.echoes(other) for other in recent):
                self._closed.append(group)
                self.groups += 1

    def taps(self, coupling_db: Callable[[F64], F64] = np.zeros_like) -> list[Tap]:
        """The finished ones, in time order. Groups that follow each other at one place are one tap."""
        merged: list[tuple[_Group, float]] = []
        for group in sorted(self._closed, key=lambda group: group.blows[0].time):
            if merged and abs(merged[-1][1] - group.place_m(coupling_db)) <= SAME_TAP_M:
                group = _Group(merged.pop()[0].blows + group.blows)
            merged.append((group, group.place_m(coupling_db)))
        return [Tap(group.blows[0].time, place_m, len(group.blows)) for group, place_m in merged]
