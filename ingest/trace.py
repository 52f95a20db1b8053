"""A vehicle's path: when its head and tail passed each cell. Times are in frames."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slabwatch.arrays import F64, Bools

MAX_SLACK_M = 300.0
MAX_UNSEEN_M = 1000.0
"""A train is still followed after a deaf stretch or a crossing this long."""
LINK_TOLERANCE_M = 25.0
LINK_DRIFT = 0.15
"""How far off, as a share of the time unseen, an arrival may be."""
LINK_PICKS = 11
MAX_PACE_RATIO = 2.5
PACE_PICKS = 80
LOCAL_M = 250.0
SLACK_TEST_M = 25.0
SLACK_PACE = 0.4
"""Fibre that a train passes in less than this share of the usual time is slack."""
MAX_BRIDGE_M = 30.0
"""A place further than this from any pick was not seen to be under the train."""


@dataclass(frozen=True, eq=False)
class Trace:
    """Arrays are by cell, in rising chainage `x`."""

    x: F64
    head: F64
    tail: F64
    levels_db: F64
    lengths_m: F64
    whole: Bools
    """Of the piece that the cell came with: its level, its length, and whether both its ends were seen."""
    slowness: float
    """Frames per metre of rising chainage, where the vehicle was last seen."""

    @classmethod
    def piece(
        cls, x: F64, head: F64, tail: F64, slowness: float, level_db: float, length_m: float, whole: bool
    ) -> "Trace":
        cells = len(x)
        return cls(x, head, tail, np.full(cells, level_db), np.full(cells, length_m), np.full(cells, whole), slowness)

    def later(self, frames: int) -> "Trace":
        return replace(self, head=self.head + frames, tail=self.tail + frames)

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

    @cached_property
    def middle(self) -> F64:
        return (self.head + self.tail) / 2

    @cached_property
    def sustained_db(self) -> float:
        return float(np.median(self.levels_db))

    @cached_property
    def length_m(self) -> float:
        """The apparent length, between the points where the level has fallen by 6 dB."""
        return float(np.median(self.lengths_m[self.whole]) if self.whole.any() else self.lengths_m.max())

    def edges_at(self, chainage_m: F64) -> tuple[F64, F64]:
        """When head and tail pass these places, carrying on beyond the picks at the last speed."""
        beyond = (chainage_m - np.clip(chainage_m, self.x[0], self.x[-1])) * self.slowness
        head, tail = (np.interp(chainage_m, self.x, edge) + beyond for edge in (self.head, self.tail))
        return head, tail

    def mismatch(self, other: "Trace") -> float:
        """How badly the other trace fits this one where they come closest. Up to 1, they are one vehicle."""
        if self.direction != other.direction or max(self.x[0] - other.x[-1], other.x[0] - self.x[-1]) > MAX_UNSEEN_M:
            return np.inf
        nearest = np.rint(np.interp(other.x, self.x, np.arange(len(self.x)))).astype(np.int64)
        step_m = other.x - self.x[nearest]
        theirs = np.argsort(np.abs(step_m), kind="stable")[:LINK_PICKS]
        ours, gap_m = nearest[theirs], np.abs(step_m[theirs])
        quick, slow = sorted((abs(self.slowness), abs(other.slowness)))
        if slow > MAX_PACE_RATIO * quick and gap_m[0] > MAX_BRIDGE_M:
            return np.inf
        onward = np.where(step_m[theirs] * self.direction < 0, -1, 1)
        unseen = onward * np.array([other.head[theirs] - self.head[ours], other.tail[theirs] - self.tail[ours]])
        soonest, latest = np.maximum(0, gap_m - MAX_SLACK_M) * quick, gap_m * slow
        miss = np.maximum(np.maximum(soonest - unseen, unseen - latest), 0)
        miss /= (LINK_TOLERANCE_M + LINK_DRIFT * gap_m) * slow
        # A hidden end is only estimated, so the better end decides.
        return float(np.sort(miss)[:, len(ours) // 2].min())

    def joined(self, other: "Trace") -> "Trace":
        """Both traces as one. At a cell in both, a whole pick wins, and then this trace's."""
        x = np.append(self.x, other.x)
        order = np.lexsort((~np.append(self.whole, other.whole), x))
        keep = order[np.diff(x[order], prepend=-np.inf) > 0]
        both = Trace(
            x[keep],
            np.append(self.head, other.head)[keep],
            np.append(self.tail, other.tail)[keep],
            np.append(self.levels_db, other.levels_db)[keep],
            np.append(self.lengths_m, other.lengths_m)[keep],
            np.append(self.whole, other.whole)[keep],
            self.slowness,
        )
        pace = _without_slack(both._pace[:: self.direction][-PACE_PICKS:])
        return replace(both, slowness=self.direction * pace) if pace > 0 else both

    @cached_property
    def _pace(self) -> F64:
        """Frames per metre travelled around each cell, over ±SLACK_TEST_M."""
        low, high = (np.clip(self.x + side * SLACK_TEST_M, self.x[0], self.x[-1]) for side in (-1, 1))
        elapsed = np.interp(high, self.x, self.middle) - np.interp(low, self.x, self.middle)
        return np.asarray(self.direction * elapsed / (high - low))

    @cached_property
    def _usual_pace(self) -> F64:
        """The pace that the track around each cell would take with no slack in it."""
        blocks = np.array_split(np.arange(len(self.x)), max(1, round(np.ptp(self.x) / (3 * LOCAL_M))))
        blocks = [block for block in blocks if len(block)]
        paces = [_without_slack(self._pace[block]) for block in blocks]
        return np.interp(self.x, [self.x[block].mean() for block in blocks], paces)

    @cached_property
    def slack(self) -> Bools:
        """Whether each cell lies in or right beside fibre that the vehicle passed in no time."""
        inside = self.x[self._pace < SLACK_PACE * self._usual_pace]
        return distance_to(inside, self.x) <= SLACK_TEST_M

    def followed(self, chainage_m: F64) -> Bools:
        """Whether the vehicle is known to have travelled over each of these places."""
        near = distance_to(self.x, chainage_m) <= MAX_BRIDGE_M
        return near & (np.interp(chainage_m, self.x, self.slack.astype(float)) < 0.5)

    @cached_property
    def mean_pace(self) -> float:
        """Frames per metre over the stretches that were followed, slack left out."""
        x, middle = self.x[~self.slack], self.middle[~self.slack]
        breaks = np.flatnonzero(np.diff(x) > 1.5 * SLACK_TEST_M) + 1
        paces, lengths_m = [], []
        for run in np.split(np.arange(len(x)), breaks):
            if len(run) < 4:
                continue
            for part in np.array_split(run, max(1, round(np.ptp(x[run]) / LOCAL_M))):
                if len(part) >= 4:
                    offset = x[part] - x[part].mean()
                    paces.append(abs(offset @ middle[part]) / (offset @ offset))
                    lengths_m.append(np.ptp(x[part]))
        return float(np.average(paces, weights=lengths_m)) if paces else abs(self.slowness)


def _without_slack(paces: F64) -> float:
    """The usual one among local paces, of which slack may have shortened over half."""
    usual = np.sort(paces)[len(paces) * 3 // 4]
    moving = np.sort(paces[paces >= min(usual, 0.6 * usual)])
    return float(moving[len(moving) // 2])


def distance_to(marks: F64, places: F64) -> F64:
    """How far each place is from the nearest of the (rising) marks."""
    fenced = np.concatenate([[-np.inf], marks, [np.inf]])
    above = np.searchsorted(marks, places) + 1
    return np.asarray(np.minimum(places - fenced[above - 1], fenced[above] - places))
