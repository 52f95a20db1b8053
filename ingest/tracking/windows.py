"""Divides the fibre into overlapping windows, and searches each window for the vehicles that cross it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ingest.tracking import slant_stack
from ingest.tracking.level_profile import LevelProfile
from ingest.tracking.parameters import TrackerParameters
from ingest.tracking.segments import find_segment
from ingest.tracking.slant_stack import MARGIN, Mask
from ingest.tracking.trajectory import Trajectory
from ingest.tracking.waterfall import Waterfall
from slabwatch.arrays import F32, F64


class _MaskedStrip(NamedTuple):
    """The frames that one vehicle or disturbance takes up in each cell, and the label that hides them from
    further searches.
    """

    first: F64
    last: F64
    label: int


class Window:
    """One stretch of fibre that is searched for vehicles. A search takes the loudest line on the window's
    waterfall, hides that line, and repeats.

    A possible vehicle's line stays provisional, and is examined again by each search, until later data can no
    longer change it. A line that can no longer change is *settled*: it is hidden from all later searches, so
    that it is not found twice.
    """

    def __init__(self, waterfall: Waterfall, cells: slice, parameters: TrackerParameters) -> None:
        self._waterfall = waterfall
        self._cells = cells
        self._parameters = parameters
        search = parameters.search
        self.cell_m = waterfall.cell_m[cells]
        self._offset_m = self.cell_m - (self.cell_m[0] + self.cell_m[-1]) / 2
        speeds_kmh = np.geomspace(search.fastest_kmh, search.slowest_kmh, search.trial_speeds)
        self._paces = 3.6 / waterfall.frame_s / speeds_kmh
        self._slownesses = np.concatenate([self._paces, -self._paces])
        ratio = search.fine_speed_ratio
        self._fine_ratios = np.geomspace(1 / ratio, ratio, search.fine_trial_speeds)
        self._first_frame = self._searched_frame = waterfall.frames
        self._settled_mask: Mask = np.zeros((len(self.cell_m), 0), np.int8)
        """The mask (cell, frame), from `_first_frame` on, that hides the vehicles and disturbances already
        dealt with.
        """
        self._due_frame = math.inf
        """The frame at which the window must be searched again even if it is quiet, to decide about a
        possible vehicle that is still waiting.
        """
        self.unfinished: list[Trajectory] = []
        """The segments of vehicles that had not yet cleared the window at the last search."""

    def search(self, final: bool = False) -> list[Trajectory]:
        """Return the segments of vehicles that have cleared the window, or of all vehicles if the data has
        ended.
        """
        waterfall, search = self._waterfall, self._parameters.search
        now = waterfall.frames
        lead_frames = search.lead_s / waterfall.frame_s
        loud_cells = np.count_nonzero(waterfall.last_loud_frame[self._cells] > self._searched_frame)
        self._searched_frame = now
        has_provisional = self._due_frame < math.inf
        if not (loud_cells >= search.min_loud_cells or now >= self._due_frame or (final and has_provisional)):
            if not has_provisional:
                self._drop_frames_before(now - lead_frames)
            return []
        self._drop_frames_before(now - waterfall.depth)
        levels_db = waterfall.over_floor(self._cells, self._first_frame)
        settled_mask = np.zeros(levels_db.shape, np.int8)
        settled_mask[:, : self._settled_mask.shape[1]] = self._settled_mask
        self._settled_mask = settled_mask
        mask = settled_mask.copy()
        cleared: list[Trajectory] = []
        self.unfinished = []
        provisional: list[tuple[float, float]] = []
        self._due_frame = math.inf
        for _ in range(search.max_lines):
            level_db, _, slowness = self._loudest_line(levels_db, mask, self._slownesses)
            if level_db < self._parameters.waterfall.loud_db:
                break
            segment, strips = self._examine_line(levels_db, mask, slowness)
            precise = segment is not None and segment.precise
            first, last = np.nanmin(strips[-1].first), np.nanmax(strips[-1].last)
            due = self._first_frame + last + (0 if precise else search.imprecise_wait_s / waterfall.frame_s)
            # A line waits for any louder one that it overlaps, or it would hide that one from later searches.
            settled = final or (
                due < now and not any(first < end and begin < last for begin, end in provisional)
            )
            if not settled:
                coming = (at for at in (due, self._exit_frame(segment)) if at >= now)
                self._due_frame = min([self._due_frame, *coming])
                provisional.append((first, last))
            for strip in strips:
                slant_stack.add_to_mask(mask, *strip)
                if settled:
                    slant_stack.add_to_mask(settled_mask, *strip)
            if segment is not None:
                has_cleared = settled or self._exit_frame(segment) < now
                (cleared if has_cleared else self.unfinished).append(segment)
        needed_from = [self._first_frame + first - lead_frames for first, _ in provisional]
        self._drop_frames_before(min([now - search.max_look_back_s / waterfall.frame_s, *needed_from]))
        return cleared

    def _loudest_line(self, levels_db: F32, mask: Mask, slownesses: F64) -> tuple[float, float, float]:
        search = self._parameters.search
        return slant_stack.loudest_line(
            levels_db, mask, self._offset_m, slownesses, search.min_visible_share, search.hidden_penalty_db
        )

    def _exit_frame(self, segment: Trajectory | None) -> float:
        """Return when a vehicle's tail leaves the window, or infinity if the vehicle was not timed
        precisely.
        """
        if segment is None or not segment.precise:
            return math.inf
        _, tail = segment.edges_at(self.cell_m)
        return float(tail.max())

    def _drop_frames_before(self, frame: float) -> None:
        dropped = math.floor(frame) - self._first_frame
        if dropped > 0:
            self._settled_mask = self._settled_mask[:, dropped:]
            self._first_frame += dropped

    def _examine_line(
        self, unsmoothed_db: F32, mask: Mask, slowness: float
    ) -> tuple[Trajectory | None, list[_MaskedStrip]]:
        """Return the vehicle's path along the loudest line near this slowness, and the strips of the
        waterfall to hide from further searches, widest last.
        """
        parameters, search = self._parameters, self._parameters.search
        levels_db = slant_stack.smoothed(unsmoothed_db, max(1, round(search.smoothing_m * abs(slowness))))
        _, frame, slowness = self._loudest_line(levels_db, mask, slowness * self._fine_ratios)
        line = frame + slowness * self._offset_m
        profile = LevelProfile.across(levels_db, mask, line, slowness, parameters.profile)
        segment = find_segment(levels_db, mask, self.cell_m, line, slowness, profile, self._paces, parameters)
        if segment is None:
            margin = parameters.segment.pick_tolerance_m * abs(slowness)
            max_frames = search.max_noise_mask_s / self._waterfall.frame_s
            first = line + max(profile.head_frames, -max_frames) - margin
            last = line + min(profile.tail_frames, max_frames) + margin
            return None, [_MaskedStrip(first, last, MARGIN)]
        head, tail = segment.edges_at(self.cell_m)
        reach_m = parameters.linking.max_pick_distance_m
        unseen = (self.cell_m < segment.cell_m[0] - reach_m) | (self.cell_m > segment.cell_m[-1] + reach_m)
        head[unseen] = np.nan
        margin = (search.precise_mask_margin_m if segment.precise else search.mask_margin_m) * segment.pace
        return replace(segment, edges=segment.edges + self._first_frame), [
            _MaskedStrip(head, tail, slant_stack.vehicle_label(segment.slowness)),
            _MaskedStrip(head - margin, tail + margin, MARGIN),
        ]


def overlapping_windows(waterfall: Waterfall, parameters: TrackerParameters) -> list[Window]:
    """Return windows that cover all the cells, each overlapping its neighbours by half."""
    cell_m, min_cells = waterfall.cell_m, parameters.segment.min_picks
    if len(cell_m) < min_cells:
        return []
    windows = []
    step_m = float(np.median(np.diff(cell_m)))
    window_m = max(parameters.search.window_m, parameters.search.min_window_cells * step_m)
    # No window spans a long break in the channels, such as that between two regions of interest.
    breaks = np.flatnonzero(np.diff(cell_m) > window_m / 2) + 1
    for run in np.split(np.arange(len(cell_m)), breaks):
        if len(run) >= min_cells:
            halves = max(2, round(2 * np.ptp(cell_m[run]) / window_m))
            bounds = np.linspace(run[0], run[-1] + 1, halves + 1).round().astype(int).tolist()
            for first, stop in zip(bounds, bounds[2:], strict=False):
                windows.append(Window(waterfall, slice(first, stop), parameters))
    return windows
