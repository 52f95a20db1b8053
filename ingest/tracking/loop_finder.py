"""Measures slack loops: coils of spare fibre, which show in a trajectory as fibre passed in no time."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from ingest.tracking.trajectory import Trajectory, distance_to_nearest


def find_loops(trajectory: Trajectory) -> list[tuple[float, float]]:
    """Return the middle and the length, in metres, of each slack loop that has the train's passing timed
    precisely on both sides.
    """
    parameters, slack = trajectory.parameters, trajectory.parameters.slack
    # A pick with an estimated end can be tens of metres out, and would move the loop with it.
    precise = trajectory.is_precise.all(axis=0)
    if precise.sum() < 2 * slack.side_picks:
        return []
    if not precise.all():
        trajectory = replace(
            trajectory,
            cell_m=trajectory.cell_m[precise],
            edges=trajectory.edges[:, precise],
            is_precise=trajectory.is_precise[:, precise],
            profiles=trajectory.profiles[:, precise],
        )
    cell_m, paces = trajectory.cell_m, trajectory.local_paces
    usual_paces = median_filter(paces, 2 * parameters.speed.recent_picks + 1, mode="reflect")
    too_fast = paces < slack.suspect_pace_ratio * usual_paces
    suspect = trajectory.in_slack | (distance_to_nearest(cell_m[too_fast], cell_m) <= slack.test_m)
    runs = np.flatnonzero(np.diff(suspect, prepend=False, append=False)).reshape(-1, 2)
    return [loop for first, stop in runs if (loop := _measure_loop(trajectory, first, stop))]


def _measure_loop(trajectory: Trajectory, first: int, stop: int) -> tuple[float, float] | None:
    """Return the middle and the length of the slack loop among these cells, or None if the train's timing
    does not show them clearly.
    """
    slack = trajectory.parameters.slack
    cell_m, middle = trajectory.cell_m, trajectory.edges.mean(axis=0)
    sides = slice(max(0, first - slack.side_picks), first), slice(stop, stop + slack.side_picks)
    if any(len(cell_m[side]) < slack.side_picks / 2 or trajectory.in_slack[side].any() for side in sides):
        return None
    fits = [np.polyfit(cell_m[side], middle[side], 1) for side in sides]
    inside_m, frames = cell_m[first:stop], middle[first:stop]
    before, after = (np.polyval(fit, inside_m) for fit in fits)
    slowness = (fits[0][0] + fits[1][0]) / 2
    length_m = float((before - after).mean() / slowness)
    starts_m = np.arange(inside_m[0] - slack.test_m, inside_m[-1] + slack.test_m - length_m)
    if length_m <= slack.test_m or not len(starts_m):
        return None
    # All cells of a loop hear the train at one time. Each trial start is judged by how well it predicts that.
    passed_share = np.clip((inside_m - starts_m[:, None]) / length_m, 0, 1)
    miss_m = np.abs((before + passed_share * (after - before) - frames) / slowness)
    misfit_m = np.minimum(miss_m, slack.max_misfit_m).sum(axis=1)
    # Where the loop has no picks, several starts fit equally well.
    best_starts_m = starts_m[misfit_m <= misfit_m.min() + slack.equal_misfit_m]
    if np.ptp(best_starts_m) > trajectory.parameters.linking.max_pick_distance_m:
        return None
    return float(best_starts_m.mean() + length_m / 2), length_m
