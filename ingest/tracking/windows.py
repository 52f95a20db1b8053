"""Overlapping windows of the fibre, each of which finds the vehicles that cross it."""

import math
from dataclasses import replace

import numpy as np

from ingest.tracking import slant_stack
from ingest.tracking.segments import MIN_PICKS, Ridge, find_piece
from ingest.tracking.slant_stack import SKIRT, TOLERANCE_M, Claims
from ingest.tracking.trajectory import MAX_BRIDGE_M, Trajectory
from ingest.tracking.waterfall import LOUD_DB, Waterfall
from slabwatch.arrays import F32, F64

WINDOW_M = 250.0
MIN_WINDOW_CELLS = 20
SLOWEST_KMH, FASTEST_KMH = 14.0, 460.0
TRIAL_SPEEDS = 24
FINE_TRIALS = np.geomspace(1 / 1.12, 1.12, 7)
MAX_LINES = 10
"""Lines taken from one window in one search, loudest first."""
REACH_M, CRISP_REACH_M = 30.0, 60.0
"""How much of a vehicle's skirt is kept from seeding other lines."""
DOUBT_S = 15.0
"""What is not crisp waits this long, in case a louder vehicle turns out to explain it."""
BLOT_S = 1.5
"""The most that a line with no vehicle on it claims to either side."""
LEAD_S, LOOK_BACK_S = 5.0, 60.0
"""How far back a search looks: after quiet; and at most, unless a vehicle is still crossing."""


class Window:
    def __init__(self, waterfall: Waterfall, cells: slice) -> None:
        self._waterfall, self._cells = waterfall, cells
        self.cell_m = waterfall.cell_m[cells]
        self._x = self.cell_m - (self.cell_m[0] + self.cell_m[-1]) / 2
        self._paces = 3.6 / waterfall.frame_s / np.geomspace(FASTEST_KMH, SLOWEST_KMH, TRIAL_SPEEDS)
        self._slownesses = np.concatenate([self._paces, -self._paces])
        self._first = self._searched = waterfall.frames
        self._claims: Claims = np.zeros((len(self._x), 0), np.int8)
        """Settled claims, from frame `_first` on."""
        self._due = math.inf
        """When the first unsettled line could settle."""
        self.crossing: list[Trajectory] = []
        """Vehicles that the last search saw, but that had not yet cleared the window."""

    def search(self, final: bool = False) -> list[Trajectory]:
        """The vehicles that have cleared the window since the last search; if `final`, all that it holds."""
        waterfall, now = self._waterfall, self._waterfall.frames
        stirring = np.count_nonzero(waterfall.last_loud[self._cells] > self._searched) >= 3
        self._searched = now
        if not (stirring or now >= self._due or (final and self._due < math.inf)):
            if self._due == math.inf:
                self._forget(now - LEAD_S / waterfall.frame_s)
            return []
        self._forget(now - waterfall.depth)
        image = waterfall.over_floor(self._cells, self._first)
        settled = np.zeros(image.shape, np.int8)
        settled[:, : self._claims.shape[1]] = self._claims
        self._claims = settled
        claims = settled.copy()
        cleared: list[Trajectory] = []
        self.crossing = []
        unsettled: list[tuple[float, float]] = []
        doubt, self._due = DOUBT_S / waterfall.frame_s, math.inf
        for _ in range(MAX_LINES):
            level_db, frame, slowness = slant_stack.loudest_line(image, claims, self._x, self._slownesses)
            if level_db < LOUD_DB:
                break
            piece, marks = self._examine(image, claims, frame, slowness)
            sure = piece is not None and piece.crisp
            first, last = np.nanmin(marks[-1][0]), np.nanmax(marks[-1][1])
            # Settled before a louder line that it touches, a line would hide that one from later searches.
            due = self._first + last + (0 if sure else doubt)
            settles = final or (
                due < now and not any(first < end and begin < last for begin, end in unsettled)
            )
            if not settles:
                self._due = min([self._due, *(at for at in (due, self._through(piece)) if at >= now)])
                unsettled.append((first, last))
            for mark in marks:
                for target in (claims, settled) if settles else (claims,):
                    slant_stack.claim(target, *mark)
            if piece is not None:
                through = self._through(piece) < now
                (cleared if settles or through else self.crossing).append(piece)
        heads = [self._first + first - LEAD_S / waterfall.frame_s for first, _ in unsettled]
        self._forget(min([now - LOOK_BACK_S / waterfall.frame_s, *heads]))
        return cleared

    def _through(self, piece: Trajectory | None) -> float:
        """When a crisp piece's tail leaves the window."""
        return float(piece.edges_at(self.cell_m)[1].max()) if piece is not None and piece.crisp else math.inf

    def _forget(self, before: float) -> None:
        dropped = math.floor(before) - self._first
        if dropped > 0:
            self._claims = self._claims[:, dropped:]
            self._first += dropped

    def _examine(
        self, raw: F32, claims: Claims, frame: float, slowness: float
    ) -> tuple[Trajectory | None, list[tuple[F64, F64, int]]]:
        """The vehicle on this line, if it is one; the samples that it explains; the frame when it is over."""
        image = slant_stack.smoothed(raw, slowness)
        _, frame, slowness = slant_stack.loudest_line(image, claims, self._x, slowness * FINE_TRIALS)
        line = frame + slowness * self._x
        ridge = Ridge.along(image, claims, line, slowness)
        piece = find_piece(image, claims, self.cell_m, line, slowness, ridge, self._paces)
        if piece is None:
            margin, most = TOLERANCE_M * abs(slowness), BLOT_S / self._waterfall.frame_s
            first, last = line + max(ridge.before, -most) - margin, line + min(ridge.after, most) + margin
            return None, [(first, last, SKIRT)]
        head, tail = piece.edges_at(self.cell_m)
        head[(self.cell_m < piece.x[0] - MAX_BRIDGE_M) | (self.cell_m > piece.x[-1] + MAX_BRIDGE_M)] = np.nan
        reach = (CRISP_REACH_M if piece.crisp else REACH_M) * abs(piece.slowness)
        return replace(piece, edges=piece.edges + self._first), [
            (head, tail, slant_stack.body(piece.slowness)),
            (head - reach, tail + reach, SKIRT),
        ]


def cover(waterfall: Waterfall) -> list[Window]:
    """Windows over all the cells, each overlapping its neighbours by half."""
    cell_m = waterfall.cell_m
    if len(cell_m) < MIN_PICKS:
        return []
    windows = []
    # A break in the channels longer than a window, as between two regions of interest, gets none.
    step_m = float(np.median(np.diff(cell_m)))
    window_m = max(WINDOW_M, MIN_WINDOW_CELLS * step_m)
    breaks = np.flatnonzero(np.diff(cell_m) > window_m / 2) + 1
    for run in np.split(np.arange(len(cell_m)), breaks):
        halves = max(2, round(2 * np.ptp(cell_m[run]) / window_m))
        bounds = np.linspace(run[0], run[-1] + 1, halves + 1).round().astype(int).tolist()
        if len(run) >= MIN_PICKS:
            windows += [Window(waterfall, slice(a, b)) for a, b in zip(bounds, bounds[2:], strict=False)]
    return windows
