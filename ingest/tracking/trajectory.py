"""A vehicle's path: when its head and tail passed each cell. Times are in frames."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter

from slabwatch.arrays import F64, Bools

MAX_SLACK_M = 300.0
MAX_UNSEEN_M = 1000.0
"""A train is still followed after a deaf stretch or a crossing this long."""
MAX_BRIDGE_M = 30.0
"""A place further than this from any pick was not seen to be under the train."""

CLEARANCE_M = 30.0

COLLIDES = 1.0
"""The mismatch of a trace that fits another badly, yet is at its place and time: a ghost of it."""
LINK_PICKS = 11
LINK_TOLERANCE_M = 25.0
LINK_DRIFT = 0.15
"""How far off, as a share of the time unseen, an arrival may be."""
ROUGH_TOLERANCE_M = 15.0
MAX_PACE_RATIO = 2.5
MAX_LENGTH_RATIO = 3.0

PACE_PICKS = 80
"""The speed at which a vehicle is expected to go on is that over this many picks."""
FIT_M = 250.0
ODD_LENGTH_M = 12.0
LOOP_SIDE_PICKS = 20
SLACK_TEST_M = 25.0
SLACK_PACE = 0.4
"""Fibre that a train passes in less than this share of the usual time is slack."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    x: F64
    """The chainage of each cell that has a pick, rising."""
    edges: F64
    """(head and tail, cell)."""
    seen: Bools
    """(head and tail, cell): whether that end showed crisply there; if not, it is an estimate."""
    ridges: F64
    """(level in dB, length in m, 1 if both ends showed) × cell, of the piece that the cell came with."""
    slowness: float
    """Frames per metre of rising chainage, where the vehicle was last seen."""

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
    def front(self) -> int:
        """The index of the cell that the vehicle reached last."""
        return -1 if self.slowness > 0 else 0

    @property
    def back(self) -> int:
        return -1 - self.front

    @property
    def followed_m(self) -> float:
        return len(self.x) * _median(np.diff(self.x))

    @cached_property
    def crisp(self) -> bool:
        return bool(2 * np.count_nonzero(self.seen[0] | self.seen[1]) > len(self.x))

    @cached_property
    def whole(self) -> bool:
        return bool(self.ridges[2].any())

    @cached_property
    def level_db(self) -> float:
        return _median(self.ridges[0])

    @cached_property
    def length_m(self) -> float:
        """Between the points where the level has fallen by 6 dB; if not whole, a lower bound."""
        _, lengths_m, whole = self.ridges
        return _median(lengths_m[whole > 0]) if self.whole else float(lengths_m.max())

    def edges_at(self, chainage_m: F64) -> tuple[F64, F64]:
        """When head and tail pass these places, carrying on beyond the picks at the last speed."""
        beyond = (chainage_m - np.clip(chainage_m, self.x[0], self.x[-1])) * self.slowness
        return np.interp(chainage_m, self.x, self.head) + beyond, np.interp(
            chainage_m, self.x, self.tail
        ) + beyond

    def meets(self, other: "Trajectory", chainage_m: F64) -> Bools:
        """Where the other vehicle was near these places while this one was over them."""
        (head, tail), (other_head, other_tail) = self.edges_at(chainage_m), other.edges_at(chainage_m)
        clearance = CLEARANCE_M * abs(other.slowness)
        together = (other_head - clearance < tail) & (other_tail + clearance > head)
        return np.asarray(together & (distance_to(other.x, chainage_m) < MAX_UNSEEN_M))

    def lead_m(self, other: "Trajectory") -> float:
        """How much further along its way this trace reaches than the other."""
        return float(self.direction * (self.x[self.front] - other.x[self.front]))

    def gap_m(self, other: "Trajectory") -> float:
        """The track between the two traces; 0 if they overlap."""
        return float(max(self.x[0] - other.x[-1], other.x[0] - self.x[-1], 0))

    def mismatch(self, other: "Trajectory") -> float:
        """How badly the other trace fits this one where they come closest. Up to 1, they are one vehicle."""
        quick, slow = sorted((abs(self.slowness), abs(other.slowness)))
        if (
            self.direction != other.direction
            or slow > MAX_PACE_RATIO * quick
            or self.gap_m(other) > MAX_UNSEEN_M
        ):
            return np.inf
        short, long = sorted((self, other), key=lambda trace: trace.length_m)
        if short.whole and long.whole and long.length_m > MAX_LENGTH_RATIO * short.length_m:
            return np.inf
        nearest = np.rint(np.interp(other.x, self.x, np.arange(len(self.x)))).astype(np.int64)
        step_m = other.x - self.x[nearest]
        theirs = np.argsort(np.abs(step_m), kind="stable")[:LINK_PICKS]
        gap_m, onward = np.abs(step_m[theirs]), np.where(step_m[theirs] * self.direction < 0, -1, 1)
        unseen = onward * (other.edges[:, theirs] - self.edges[:, nearest[theirs]])
        soonest, latest = np.maximum(0, gap_m - MAX_SLACK_M) * quick, gap_m * slow
        miss = np.maximum(np.maximum(soonest - unseen, unseen - latest), 0)
        miss /= (LINK_TOLERANCE_M + LINK_DRIFT * gap_m) * slow
        # One end may be only an estimate, so the better end decides.
        mismatch = float(np.sort(miss)[:, len(theirs) // 2].min())
        head, tail = self.edges[:, nearest[theirs]]
        collide = (gap_m < LINK_TOLERANCE_M) & (other.head[theirs] < tail) & (head < other.tail[theirs])
        return min(mismatch, COLLIDES) if collide.mean() > 0.5 else mismatch

    def joined(self, other: "Trajectory") -> "Trajectory":
        """Both traces as one. At a cell in both, the pick with more ends seen wins, and then this trace's."""
        x, seen = np.append(self.x, other.x), np.hstack([self.seen, other.seen])
        edges, ends_seen = np.hstack([self.edges, other.edges]), seen.sum(axis=0)
        order = np.lexsort((-ends_seen, x))
        keep = order[np.diff(x[order], prepend=-np.inf) > 0]
        crisp = np.flatnonzero(ends_seen[keep])
        if 2 * len(crisp) > len(keep):
            # Between crisp picks a rough one must agree with them, which a crossing's ghost does not.
            sure, middle = keep[crisp], edges.mean(axis=0)
            miss = np.abs(middle[keep] - np.interp(x[keep], x[sure], middle[sure]))
            outside = (x[keep] < x[sure[0]]) | (x[keep] > x[sure[-1]])
            keep = keep[outside | (miss < ROUGH_TOLERANCE_M * abs(self.slowness))]
        x, seen, edges = x[keep], seen[:, keep], edges[:, keep]
        both_seen = seen[0] & seen[1]
        if both_seen.any():
            duration = np.interp(x, x[both_seen], (edges[1] - edges[0])[both_seen])
            edges = np.where(seen[::-1] & ~seen, [edges[1] - duration, edges[0] + duration], edges)
        both = Trajectory(x, edges, seen, np.hstack([self.ridges, other.ridges])[:, keep], self.slowness)
        pace = _without_slack(both._pace[:: self.direction][-PACE_PICKS:])
        return replace(both, slowness=self.direction * pace) if pace > 0 else both

    @cached_property
    def _pace(self) -> F64:
        """Frames per metre travelled around each cell."""
        middle = self.edges.mean(axis=0)
        low, high = (np.clip(self.x + side * SLACK_TEST_M, self.x[0], self.x[-1]) for side in (-1, 1))
        elapsed = np.interp(high, self.x, middle) - np.interp(low, self.x, middle)
        return np.asarray(self.direction * elapsed / (high - low))

    @cached_property
    def slack(self) -> Bools:
        """Whether each cell lies in or right beside fibre that the vehicle passed in no time."""
        blocks = np.array_split(np.arange(len(self.x)), max(1, len(self.x) // (2 * PACE_PICKS)))
        paces = [_without_slack(self._pace[block]) for block in blocks]
        usual = np.interp(self.x, [self.x[block].mean() for block in blocks], paces)
        return distance_to(self.x[self._pace < SLACK_PACE * usual], self.x) <= SLACK_TEST_M

    def loops(self) -> list[tuple[float, float]]:
        """The middle and length of each slack loop that was passed crisply on both sides."""
        # A pick with an estimated end can be tens of metres out, and would move the loop with it.
        sure = self.seen.all(axis=0)
        if sure.sum() < 2 * LOOP_SIDE_PICKS:
            return []
        if not sure.all():
            parts = self.x[sure], self.edges[:, sure], self.seen[:, sure], self.ridges[:, sure]
            return Trajectory(*parts, self.slowness).loops()
        middle, found = self.edges.mean(axis=0), []
        # A short loop too faint for picks only halves the pace beside it, which `slack` lets pass.
        hasty = self._pace < 0.7 * median_filter(self._pace, 2 * PACE_PICKS + 1, mode="reflect")
        suspect = self.slack | (distance_to(self.x[hasty], self.x) <= SLACK_TEST_M)
        for first, last in np.flatnonzero(np.diff(suspect, prepend=False, append=False)).reshape(-1, 2):
            sides = slice(max(0, first - LOOP_SIDE_PICKS), first), slice(last, last + LOOP_SIDE_PICKS)
            if any(len(self.x[side]) < LOOP_SIDE_PICKS / 2 or self.slack[side].any() for side in sides):
                continue
            fits = [np.polyfit(self.x[side], middle[side], 1) for side in sides]
            x, times = self.x[first:last], middle[first:last]
            before, after = (np.polyval(fit, x) for fit in fits)
            slowness = (fits[0][0] + fits[1][0]) / 2
            length_m = float((before - after).mean() / slowness)
            starts_m = np.arange(x[0] - SLACK_TEST_M, x[-1] + SLACK_TEST_M - length_m)
            if length_m <= SLACK_TEST_M or not len(starts_m):
                continue
            # Time stands still in the loop. Where it has no picks, any start that misses them fits alike.
            passed = np.clip((x - starts_m[:, None]) / length_m, 0, 1)
            miss_m = np.abs((before + passed * (after - before) - times) / slowness)
            misfit_m = np.minimum(miss_m, ODD_LENGTH_M / 2).sum(axis=1)
            fitting_m = starts_m[misfit_m <= misfit_m.min() + 1]
            if np.ptp(fitting_m) <= MAX_BRIDGE_M:
                found.append((float(fitting_m.mean() + length_m / 2), length_m))
        return found

    def followed(self, chainage_m: F64) -> Bools:
        """Whether the vehicle is known to have travelled over each of these places."""
        near = distance_to(self.x, chainage_m) <= MAX_BRIDGE_M
        return np.asarray(near & (np.interp(chainage_m, self.x, self.slack.astype(float)) < 0.5))

    def mean_pace(self, trains: list["Trajectory"]) -> float:
        """Frames per metre from end to end, fitted stretch by stretch so that slack cannot hasten it."""
        duration = self.tail - self.head
        # In a crossing, an end of the other train can pass for one of this train's.
        usual = median_filter(duration, 2 * PACE_PICKS + 1, mode="nearest")
        usable = ~self.slack & (
            np.abs(duration - usual) < ODD_LENGTH_M * np.maximum(self._pace, abs(self.slowness))
        )
        sure = usable & (self.seen.any(axis=0) if self.crisp else True)
        for train in trains:
            alone = sure & ~self.meets(train, self.x)
            sure = alone if alone.sum() >= PACE_PICKS / 2 else sure
        fits = self._fitted(sure)
        # Over a long stretch at an end the train may have braked, so there the lesser picks must do.
        if not fits or max(fits[0][0] - self.x[0], self.x[-1] - fits[-1][1]) > 2 * FIT_M:
            fits = self._fitted(usable)
        if not fits:
            return abs(self.slowness)
        starts, stops, paces = np.transpose(fits)
        everywhere = np.linspace(self.x[0], self.x[-1], 200)
        on_track = np.interp(everywhere, self.x, self.slack.astype(float)) < 0.5
        mean = float(
            np.interp(everywhere[on_track], np.column_stack([starts, stops]).ravel(), paces.repeat(2)).mean()
        )
        return mean if mean > 0 else abs(self.slowness)

    def _fitted(self, picks: Bools) -> list[tuple[float, float, float]]:
        """The start, stop and pace of each stretch that these picks cover."""
        x, middle = self.x[picks], self.edges.mean(axis=0)[picks]
        longest_step_m = max(1.5 * SLACK_TEST_M, 2.5 * _median(np.diff(self.x)))
        fits = []
        for run in np.split(np.arange(len(x)), np.flatnonzero(np.diff(x) > longest_step_m) + 1):
            span_m = np.ptp(x[run]) if len(run) else 0.0
            if span_m <= 2 * MAX_BRIDGE_M:
                continue
            for part in np.array_split(run, max(1, round(span_m / FIT_M))):
                offset = x[part] - x[part].mean()
                pace = self.direction * (offset @ middle[part]) / (offset @ offset)
                fits.append((x[part[0]], x[part[-1]], pace))
        # A short stretch's pace is rough, and must not stand for the long unseen one beside it.
        return [fit for fit in fits if fit[1] - fit[0] >= FIT_M / 2] or fits


def _median(values: F64) -> float:
    return float(np.sort(values)[len(values) // 2])


def _without_slack(paces: F64) -> float:
    """The usual one among local paces, of which slack may have shortened over half."""
    usual = np.sort(paces)[len(paces) * 3 // 4]
    return _median(paces[paces >= min(usual, 0.6 * usual)])


def distance_to(marks: F64, places: F64) -> F64:
    """How far each place is from the nearest of the (rising) marks."""
    fenced = np.concatenate([[-np.inf], marks, [np.inf]])
    above = np.searchsorted(marks, places) + 1
    return np.asarray(np.minimum(places - fenced[above - 1], fenced[above] - places))
