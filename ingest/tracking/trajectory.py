"""A vehicle's path along the track, and how two paths are compared and joined. Times are in frames."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ingest.tracking.parameters import SpeedParameters, TrackerParameters
from slabwatch.arrays import F64, Bools

MISMATCH_LIMIT = 1.0
"""Two trajectories with a `mismatch` below this are one vehicle, and above it two. A `mismatch` of exactly
this value means that two trajectories fit badly but are at the same place at the same time, so that one is a
false copy of the other.
"""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """When a vehicle's head and tail passed each cell, in one window (a segment) or along the fibre."""

    cell_m: F64
    """The chainage of each cell in which the vehicle was timed, in increasing order."""
    edges: F64
    """The times at which the vehicle's ends passed, in frames, by (head or tail, cell)."""
    is_precise: Bools
    """By (head or tail, cell), whether the time of passing was measured precisely and not just estimated."""
    profiles: F64
    """For each cell, the vehicle as it was measured in that cell's window: (level in dB, length in m, 1 if
    both ends were seen) × cell.
    """
    slowness: float
    """The inverse of the vehicle's speed where it was last seen, in frames per metre; negative towards
    decreasing chainage.
    """
    parameters: TrackerParameters = field(repr=False)

    @property
    def head(self) -> F64:
        return np.asarray(self.edges[0])

    @property
    def tail(self) -> F64:
        return np.asarray(self.edges[1])

    @property
    def direction(self) -> int:
        return 1 if self.slowness > 0 else -1

    @property
    def pace(self) -> float:
        return abs(self.slowness)

    @property
    def last_cell(self) -> int:
        """The index of the cell that the vehicle reached last: -1 or 0, depending on its direction."""
        return -1 if self.slowness > 0 else 0

    @property
    def first_cell(self) -> int:
        """The index of the cell that the vehicle reached first: 0 or -1, depending on its direction."""
        return -1 - self.last_cell

    @property
    def followed_m(self) -> float:
        """The length of track over which the vehicle was timed, without the stretches where the vehicle was
        not seen.
        """
        return len(self.cell_m) * upper_median(np.diff(self.cell_m))

    @cached_property
    def precise(self) -> bool:
        """Whether the vehicle's head or tail was timed precisely in most of the cells."""
        return bool(2 * np.count_nonzero(self.is_precise[0] | self.is_precise[1]) > len(self.cell_m))

    @cached_property
    def both_ends_seen(self) -> bool:
        """Whether any segment showed both the head and the tail, so that the vehicle's length is known."""
        return bool(self.profiles[2].any())

    @cached_property
    def level_db(self) -> float:
        """The vehicle's median level above the noise floor."""
        return upper_median(self.profiles[0])

    @cached_property
    def length_m(self) -> float:
        """The vehicle's apparent length from head to tail; only a lower bound unless `both_ends_seen`."""
        _, lengths_m, both_ends_seen = self.profiles
        if not self.both_ends_seen:
            return float(lengths_m.max())
        length_m = upper_median(lengths_m[both_ends_seen > 0])
        timed_m = lengths_m[self.is_precise.all(axis=0) & (both_ends_seen > 0)]
        if len(timed_m) < self.parameters.linking.compared_picks:
            return length_m
        # Where a car runs into other shaking, it is timed only roughly and seems far longer than it is.
        is_stretched = length_m > self.parameters.segment.max_profile_length_ratio * upper_median(timed_m)
        return upper_median(timed_m) if is_stretched else length_m

    def edges_at(self, chainage_m: F64) -> tuple[F64, F64]:
        """Return when the head and the tail pass these places. Beyond where the vehicle was seen, it is
        assumed to keep its last speed.
        """
        beyond = (chainage_m - np.clip(chainage_m, self.cell_m[0], self.cell_m[-1])) * self.slowness
        head = np.interp(chainage_m, self.cell_m, self.head) + beyond
        tail = np.interp(chainage_m, self.cell_m, self.tail) + beyond
        return head, tail

    def meets(self, other: "Trajectory", chainage_m: F64) -> Bools:
        """Return, for each place, whether the other vehicle was near while this one was over it."""
        head, tail = self.edges_at(chainage_m)
        other_head, other_tail = other.edges_at(chainage_m)
        clearance = self.parameters.scan.clearance_m * other.pace
        together = (other_head - clearance < tail) & (other_tail + clearance > head)
        within_reach = distance_to_nearest(other.cell_m, chainage_m) < self.parameters.linking.max_unseen_m
        return np.asarray(together & within_reach)

    def lead_m(self, other: "Trajectory") -> float:
        """Return how much further this trajectory reaches than the other, in its direction of travel."""
        return float(self.direction * (self.cell_m[self.last_cell] - other.cell_m[self.last_cell]))

    def gap_m(self, other: "Trajectory") -> float:
        """Return the length of track between the two trajectories, or 0 if they overlap."""
        return float(max(self.cell_m[0] - other.cell_m[-1], other.cell_m[0] - self.cell_m[-1], 0))

    def mismatch(self, other: "Trajectory") -> float:
        """Return how badly two trajectories fit where they come closest, as a multiple of the error that is
        allowed within one vehicle's path.
        """
        linking = self.parameters.linking
        fast_pace, slow_pace = sorted((self.pace, other.pace))
        if (
            self.direction != other.direction
            or slow_pace > linking.max_pace_ratio * fast_pace
            or self.gap_m(other) > linking.max_unseen_m
        ):
            return np.inf
        short, long = sorted((self, other), key=lambda trajectory: trajectory.length_m)
        lengths_known = short.both_ends_seen and long.both_ends_seen
        if lengths_known and long.length_m > linking.max_length_ratio * short.length_m:
            return np.inf
        nearest = np.rint(np.interp(other.cell_m, self.cell_m, np.arange(len(self.cell_m)))).astype(np.int64)
        step_m = other.cell_m - self.cell_m[nearest]
        theirs = np.argsort(np.abs(step_m), kind="stable")[: linking.compared_picks]
        own_edges = self.edges[:, nearest[theirs]]
        gap_m = np.abs(step_m[theirs])
        onward = np.where(step_m[theirs] * self.direction < 0, -1, 1)
        elapsed = onward * (other.edges[:, theirs] - own_edges)
        soonest = np.maximum(0, gap_m - linking.max_slack_m) * fast_pace
        latest = gap_m * slow_pace
        miss = np.maximum(np.maximum(soonest - elapsed, elapsed - latest), 0)
        miss /= (linking.tolerance_m + linking.drift_share * gap_m) * slow_pace
        # The head or the tail may be only an estimate, so the end with the smaller median miss decides.
        mismatch = float(np.sort(miss)[:, len(theirs) // 2].min())
        head, tail = own_edges
        overlap = (gap_m < linking.tolerance_m) & (other.head[theirs] < tail) & (head < other.tail[theirs])
        return min(mismatch, MISMATCH_LIMIT) if overlap.mean() > 0.5 else mismatch

    def joined(self, other: "Trajectory") -> "Trajectory":
        """Return both trajectories as one. A cell that both trajectories cover keeps the more precise times,
        or this trajectory's if they are equally precise.
        """
        parameters = self.parameters
        cell_m = np.append(self.cell_m, other.cell_m)
        edges = np.hstack([self.edges, other.edges])
        is_precise = np.hstack([self.is_precise, other.is_precise])
        precise_ends = is_precise.sum(axis=0)
        order = np.lexsort((-precise_ends, cell_m))
        keep = order[np.diff(cell_m[order], prepend=-np.inf) > 0]
        precise = keep[np.flatnonzero(precise_ends[keep])]
        if 2 * len(precise) > len(keep):
            # An estimate between precise picks must agree with them, which one made in a crossing may not.
            middle = edges.mean(axis=0)
            miss = np.abs(middle[keep] - np.interp(cell_m[keep], cell_m[precise], middle[precise]))
            outside = (cell_m[keep] < cell_m[precise[0]]) | (cell_m[keep] > cell_m[precise[-1]])
            keep = keep[outside | (miss < parameters.linking.imprecise_tolerance_m * self.pace)]
        cell_m, is_precise, edges = cell_m[keep], is_precise[:, keep], edges[:, keep]
        both_precise = is_precise[0] & is_precise[1]
        if both_precise.any():
            # Where only one end is precise, the other is estimated again from the pulses nearby.
            duration = np.interp(cell_m, cell_m[both_precise], (edges[1] - edges[0])[both_precise])
            estimates = [edges[1] - duration, edges[0] + duration]
            edges = np.where(is_precise[::-1] & ~is_precise, estimates, edges)
        profiles = np.hstack([self.profiles, other.profiles])[:, keep]
        both = Trajectory(cell_m, edges, is_precise, profiles, self.slowness, parameters)
        recent_paces = both.local_paces[:: self.direction][-parameters.speed.recent_picks :]
        pace = _usual_pace(recent_paces, parameters.speed)
        return replace(both, slowness=self.direction * pace) if pace > 0 else both

    @cached_property
    def local_paces(self) -> F64:
        """The vehicle's pace around each cell, in frames per metre."""
        cell_m, test_m = self.cell_m, self.parameters.slack.test_m
        middle = self.edges.mean(axis=0)
        low_m = np.clip(cell_m - test_m, cell_m[0], cell_m[-1])
        high_m = np.clip(cell_m + test_m, cell_m[0], cell_m[-1])
        elapsed = np.interp(high_m, cell_m, middle) - np.interp(low_m, cell_m, middle)
        return np.asarray(self.direction * elapsed / (high_m - low_m))

    @cached_property
    def in_slack(self) -> Bools:
        """Whether each cell lies in or right beside a slack loop, which shows as fibre that the vehicle
        passed in no time.
        """
        cell_m, speed, slack = self.cell_m, self.parameters.speed, self.parameters.slack
        blocks = np.array_split(np.arange(len(cell_m)), max(1, len(cell_m) // (2 * speed.recent_picks)))
        paces = [_usual_pace(self.local_paces[block], speed) for block in blocks]
        usual = np.interp(cell_m, [cell_m[block].mean() for block in blocks], paces)
        too_fast = self.local_paces < slack.max_pace_ratio * usual
        return distance_to_nearest(cell_m[too_fast], cell_m) <= slack.test_m

    def pace_between(self, from_m: float, to_m: float) -> float:
        """Return the vehicle's median time per metre over a stretch, leaving out slack loops, or its latest
        time per metre if it was not seen there.
        """
        paces = self.local_paces[(from_m <= self.cell_m) & (self.cell_m <= to_m) & ~self.in_slack]
        paces = paces[paces > 0]
        return upper_median(paces) if len(paces) else self.pace

    def clear_of_slack(self, chainage_m: F64) -> Bools:
        """Return, for each place, whether its nearest cell is outside all slack."""
        return np.asarray(np.interp(chainage_m, self.cell_m, self.in_slack.astype(float)) < 0.5)

    def followed(self, chainage_m: F64) -> Bools:
        """Return, for each place, whether the vehicle is known to have travelled over it."""
        near = distance_to_nearest(self.cell_m, chainage_m) <= self.parameters.linking.max_pick_distance_m
        return np.asarray(near & self.clear_of_slack(chainage_m))


def upper_median(values: F64) -> float:
    """Return the middle value, or the higher of the middle two, far faster than `np.median` on few values."""
    return float(np.sort(values)[len(values) // 2])


def _usual_pace(paces: F64, parameters: SpeedParameters) -> float:
    """Return the vehicle's median time per metre, leaving out the places where a slack loop has shortened
    it.
    """
    usual = np.sort(paces)[int(len(paces) * parameters.usual_pace_share)]
    return upper_median(paces[paces >= min(usual, parameters.min_pace_ratio * usual)])


def distance_to_nearest(sorted_points: F64, places: F64) -> F64:
    """Return each place's distance from the nearest of the points, or infinity if there are no points."""
    padded = np.concatenate([[-np.inf], sorted_points, [np.inf]])
    above = np.searchsorted(sorted_points, places) + 1
    return np.asarray(np.minimum(places - padded[above - 1], padded[above] - places))
