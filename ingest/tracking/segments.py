"""Decides whether a loud line on the waterfall is a vehicle, and if so finds when its head and tail passed
each cell (the *picks*).
"""

from dataclasses import dataclass

import numpy as np

from ingest.tracking import slant_stack
from ingest.tracking.level_profile import LevelProfile, dip_frames
from ingest.tracking.parameters import SegmentParameters, TrackerParameters
from ingest.tracking.slant_stack import Mask
from ingest.tracking.trajectory import Trajectory
from slabwatch.arrays import F32, F64, Bools

HEAD, TAIL, LEVEL_DB, FRAMES_SEEN = range(4)
"""The indices along the first axis of the array that `slant_stack.measure_pulses` returns."""


@dataclass(frozen=True)
class _FittedLine:
    """A straight line fitted to the times at which a vehicle's head, or its tail, passed each cell."""

    support: float
    """How well the measured times support the line: about the number of them that lie on it."""
    slowness: float
    frames: F64
    """The time, in frames, at which the fitted line passes each cell."""
    on_line: Bools
    """Whether the time measured in each cell lies on the fitted line."""


@dataclass(frozen=True)
class _Picks:
    edges: F64
    """When the vehicle's ends passed, in frames by (head or tail, cell); NaN in a cell where neither was
    timed.
    """
    measured: Bools
    """By (head or tail, cell), whether the time of passing was measured in that cell rather than
    estimated.
    """
    slowness: float


def _fit_line(offset_m: F64, picks: F64, limits: tuple[float, float], tolerance_m: float) -> _FittedLine:
    support, frame, slowness = slant_stack.fit_line(offset_m, picks, *limits, tolerance_m)
    frames = frame + slowness * offset_m
    return _FittedLine(support, slowness, frames, np.abs(picks - frames) < tolerance_m * abs(slowness))


def _fit_head_and_tail(
    offset_m: F64,
    pulses: F64,
    slowness: float,
    profile: LevelProfile,
    paces: F64,
    parameters: SegmentParameters,
) -> tuple[_FittedLine, _FittedLine]:
    """Fit straight paths to the times of the head and of the tail, trying any speed and direction that stays
    within the vehicle's stripe on the waterfall.
    """
    heard_m = offset_m[~np.isnan(pulses[LEVEL_DB])]
    leeway = parameters.slowness_leeway_ratio * profile.duration_frames / (heard_m[-1] - heard_m[0])
    leeway += parameters.slowness_error_share * abs(slowness)
    low, high = slowness - leeway, slowness + leeway
    increasing = max(low, paces[0]), min(high, paces[-1])
    decreasing = max(low, -paces[-1]), min(high, -paces[0])
    tolerance_m = parameters.pick_tolerance_m
    both_ways = [
        (
            _fit_line(offset_m, pulses[HEAD], limits, tolerance_m),
            _fit_line(offset_m, pulses[TAIL], limits, tolerance_m),
        )
        for limits in (increasing, decreasing)
    ]
    return max(both_ways, key=lambda lines: lines[HEAD].support + lines[TAIL].support)


def _picks_from_lines(
    pulses: F64, head: _FittedLine, tail: _FittedLine, min_picks: int, parameters: SegmentParameters
) -> _Picks | None:
    """Keep the times of the head and tail that lie on their fitted lines. Where one end of the vehicle is
    hidden, estimate its time from the other end.
    """
    strong_end, weak_end = (TAIL, HEAD) if tail.support > head.support else (HEAD, TAIL)
    strong, weak = (head, tail) if strong_end == HEAD else (tail, head)
    if strong.on_line.sum() < min_picks:
        return None
    # A machine, a jolt or a slack loop starts and stops in all its cells at once.
    tolerance_m = parameters.pick_tolerance_m
    if slant_stack.simultaneous_support(pulses[strong_end], strong.slowness, tolerance_m) >= strong.support:
        return None
    measured = np.array([head.on_line, tail.on_line])
    duration = tail.frames - head.frames
    if (
        weak.on_line.sum() >= min_picks / 2
        and 1 / parameters.max_braking_ratio < weak.slowness / strong.slowness < parameters.max_braking_ratio
        and duration[measured.any(axis=0)].min() > 0
    ):
        support = head.support + tail.support
        slowness = (head.slowness * head.support + tail.slowness * tail.support) / support
    elif np.isnan(pulses[weak_end, strong.on_line]).mean() > 0.5:  # the weak end is mostly hidden
        measured[weak_end] = False
        duration[:] = np.sort(pulses[FRAMES_SEEN, strong.on_line])[strong.on_line.sum() // 2]
        slowness = strong.slowness
    else:
        return None
    edges = np.where(measured, pulses[:LEVEL_DB], np.nan)
    estimates = [edges[TAIL] - duration, edges[HEAD] + duration]
    return _Picks(np.where(measured, edges, estimates), measured, slowness)


def _picks_from_profile(
    pulses: F64, line: F64, slowness: float, profile: LevelProfile, parameters: SegmentParameters
) -> _Picks | None:
    """Estimate when the head and tail passed each cell from the level averaged over all cells, since a tram
    among cars is unclear in each cell but clear on average.
    """
    loud = pulses[LEVEL_DB] >= profile.level_db / parameters.loud_cell_ratio
    if loud.mean() < parameters.min_loud_share:
        return None
    edges = np.where(loud, [line + profile.head_frames, line + profile.tail_frames], np.nan)
    return _Picks(edges, np.zeros(edges.shape, bool), slowness)


def find_segment(
    levels_db: F32,
    mask: Mask,
    cell_m: F64,
    line: F64,
    slowness: float,
    profile: LevelProfile,
    paces: F64,
    parameters: TrackerParameters,
) -> Trajectory | None:
    """Return the path of the vehicle on this line, or None if the line is no vehicle.

    `levels_db` and `mask` are (cell, frame), and the path's times are frames of those arrays. `line` gives
    the time, in frames, at which the line passes each cell. `paces` are the times per metre that the search
    tried, in increasing order.
    """
    limits, edge_db = parameters.segment, parameters.profile.edge_db
    offset_m = cell_m - cell_m.mean()
    min_picks = max(limits.min_picks, int(len(cell_m) * limits.min_window_share))
    pulses = slant_stack.measure_pulses(
        levels_db,
        mask,
        middle_frame=line + (profile.head_frames + profile.tail_frames) / 2,
        half_frames=max(1.0, limits.pulse_core_share * profile.duration_frames),
        min_level_db=edge_db + limits.min_pulse_above_edge_db,
        edge_db=edge_db,
        dip_frames=dip_frames(slowness, parameters.profile),
        oncoming_label=slant_stack.vehicle_label(-slowness),
        min_beside_frames=limits.min_beside_oncoming_m * abs(slowness),
    )
    if np.count_nonzero(~np.isnan(pulses[LEVEL_DB])) < min_picks:
        return None
    # A faint pulse that is cut off by a gap may be only the vibration ahead of or behind the vehicle.
    cut_off = np.isnan(pulses[HEAD] + pulses[TAIL])
    faint = pulses[LEVEL_DB] < profile.level_db - limits.max_cut_off_deficit_db
    pulses[:LEVEL_DB, cut_off & faint] = np.nan

    head, tail = _fit_head_and_tail(offset_m, pulses, slowness, profile, paces, limits)
    on_lines = head.on_line.sum() + tail.on_line.sum()
    precise = head.support + tail.support >= limits.precise_weight_share * on_lines
    short = profile.duration_frames < limits.max_short_vehicle_m * abs(slowness) and profile.both_ends_seen
    picks = _picks_from_lines(pulses, head, tail, min_picks, limits) if precise or not short else None
    if picks is None and short and abs(slowness) > paces[0]:
        picks = _picks_from_profile(pulses, line, slowness, profile, limits)
    if picks is None:
        return None

    picked, slowness = ~np.isnan(picks.edges[HEAD]), picks.slowness
    first, last = np.flatnonzero(picked)[[0, -1]]
    min_span_m = min(limits.min_span_m, limits.min_span_share * (offset_m[-1] - offset_m[0]))
    if offset_m[last] - offset_m[first] < min_span_m or picked[first:last].mean() < limits.min_picked_share:
        return None

    # The picks give a better line than the slant stack did, so the profile is measured again across it.
    edges, span = picks.edges[:, picked], slice(first, last + 1)
    middle_line = slowness * offset_m[span] + np.mean(edges - slowness * offset_m[picked])
    profile = LevelProfile.across(levels_db[span], mask[span], middle_line, slowness, parameters.profile)
    if not np.fmax(*profile.falls_db) >= parameters.profile.min_fall_db:
        return None
    both_ends_seen = profile.both_ends_seen
    duration = profile.duration_frames if both_ends_seen else np.mean(edges[TAIL] - edges[HEAD])
    # Steady shaking around a vehicle, as from an earthquake, can pass for part of it in the profile.
    picked_duration = float(np.median(edges[TAIL] - edges[HEAD]))
    if duration > limits.max_profile_length_ratio * picked_duration:
        duration = picked_duration
    length_m = duration / abs(slowness)
    profiles = np.repeat([[profile.level_db], [length_m], [both_ends_seen]], picked.sum(), axis=1)
    is_precise = picks.measured[:, picked] & precise
    return Trajectory(cell_m[picked], edges, is_precise, profiles, slowness, parameters)
