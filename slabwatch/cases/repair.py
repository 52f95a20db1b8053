"""A repair is a claim until trains bear it out. This module keeps the claim, and judges it train by train."""

from dataclasses import dataclass, field
from itertools import accumulate
from math import copysign
from statistics import fmean
from typing import Any, Literal

from slabwatch.cases.tally import (
    NETWORK,
    TIME_OF_DAY_BINS,
    Tally,
    TrainEvidence,
    time_of_day_bin,
    track_index,
)
from slabwatch.times import rfc3339

Outcome = Literal["claimed", "borne_out", "failed", "taken_back"]

LEFT_SHARE = 0.5
"""A repair has failed if more than this share of the defect's change is left."""
LEAST_LEFT_DB, MOST_LEFT_DB = 1.5, 5.0
"""A good repair may always leave the first of these, which is noise, and never more than the second."""
TRAIN_LIMIT_DB = 3.0
"""One train counts for no more than this, so that a lorry beside the line cannot fail a repair."""
FAILED_SUM_DB = 8.0
"""A repair has failed when one track's last trains have, in sum, shown this much more than may be left."""
CHECK_TRAINS = 6
"""This many trains on each of the defect's tracks must have passed before a repair is borne out."""
USUAL_HOURS_TRAINS = 2
"""This many of those trains must have passed at hours at which the defect showed, as heat may cause it."""
KEPT_TRAINS = 12
"""A repair is judged by at most this many of each track's last trains."""


def allowed_left_db(before_db: float) -> float:
    """Return how much of a change of this size a good repair may leave."""
    return min(max(LEFT_SHARE * abs(before_db), LEAST_LEFT_DB), MOST_LEFT_DB)


@dataclass
class Repair:
    """The last repair that was claimed for a case, and what the trains have shown of it since."""

    claimed_at: float
    finished_at: float
    """Only trains after this time judge the repair. It is the end of the day for a date with no hour."""
    before_db: float | None
    after_db: float | None = None
    outcome: Outcome = "claimed"
    judged_at: float | None = None
    shown_db: list[list[float]] = field(default_factory=lambda: [[], []])
    """(track, train): the change that the last trains showed, oldest first."""
    excess_db: list[list[float]] = field(default_factory=lambda: [[], []])
    """(track, train): how far each of the last trains showed more than a good repair may leave."""
    trains_by_hours: list[int] = field(default_factory=lambda: [0] * TIME_OF_DAY_BINS)
    """(time-of-day bin): the number of trains on the defect's tracks that have judged the repair."""

    def judge(self, tally: Tally, evidence: TrainEvidence) -> Outcome:
        """Count one train for or against the repair, and return the outcome so far."""
        if evidence.time < self.finished_at or (excess_db := self._excess_db(tally, evidence)) is None:
            return self.outcome
        if excess_db < 0 and tally.hides_at(evidence.time):
            return self.outcome
        row = track_index(evidence.direction)
        self.excess_db[row] = [*self.excess_db[row], excess_db][-KEPT_TRAINS:]
        if evidence.change_db is not None:
            self.shown_db[row] = [*self.shown_db[row], evidence.change_db][-KEPT_TRAINS:]
        rows = [track_index(track) for track in tally.directions()] or [row]
        self.trains_by_hours[time_of_day_bin(evidence.time, tally.zone)] += row in rows
        sums_db = list(accumulate(reversed(self.excess_db[row])))
        if max(sums_db) >= FAILED_SUM_DB:
            self._end("failed", evidence.time, [self.shown_db[row][-1 - sums_db.index(max(sums_db)) :]])
        elif self._has_met_usual_hours(tally, evidence.time) and all(
            len(self.excess_db[each]) >= CHECK_TRAINS and sum(self.excess_db[each]) < 0 for each in rows
        ):
            self._end("borne_out", evidence.time, [self.shown_db[each] for each in rows])
        return self.outcome

    def _has_met_usual_hours(self, tally: Tally, time: float) -> bool:
        """Whether trains have passed at the defect's hours, and at all of them if it came and went by day."""
        counts = [self.trains_by_hours[time_bin] for time_bin in tally.bins_with_trains(time)]
        pick = min if tally.varies_by_hour() else max
        return pick(counts, default=USUAL_HOURS_TRAINS) >= USUAL_HOURS_TRAINS

    def _excess_db(self, tally: Tally, evidence: TrainEvidence) -> float | None:
        # A defect that only the network found is part of the usual level, so only the network can see it.
        if tally.detectors == [NETWORK] and evidence.has_model:
            support = evidence.support.get(NETWORK)
            return None if support is None else support * TRAIN_LIMIT_DB
        if evidence.change_db is None:
            return None
        before_db = self.before_db or 0.0
        excess_db = evidence.change_db * copysign(1, before_db) - allowed_left_db(before_db)
        return min(max(excess_db, -TRAIN_LIMIT_DB), TRAIN_LIMIT_DB)

    def _end(self, outcome: Outcome, time: float, tracks_db: list[list[float]]) -> None:
        self.outcome, self.judged_at = outcome, time
        self.after_db = max((fmean(each) for each in tracks_db if each), key=abs, default=None)

    @property
    def levels(self) -> str:
        """The change before and after the repair in words, or nothing if either was not measured."""
        if self.before_db is None or self.after_db is None:
            return ""
        return f"{self.before_db:+.1f} dB before, {self.after_db:+.1f} dB after"

    def as_json(self) -> dict[str, Any]:
        """Return the repair as a case's JSON shows it."""
        return {
            "outcome": self.outcome,
            "claimed_at": rfc3339(self.claimed_at),
            "judged_at": None if self.judged_at is None else rfc3339(self.judged_at),
            "before_db": None if self.before_db is None else round(self.before_db, 1),
            "after_db": None if self.after_db is None else round(self.after_db, 1),
        }
