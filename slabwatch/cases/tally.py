"""The running totals of the evidence that trains have given for and against one case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from math import copysign
from operator import add
from statistics import linear_regression

from slabwatch.cases.naming import kind_probabilities
from slabwatch.times import DAY_S

NETWORK, CHANGE, DECAY, LONG_RISE = "network", "change", "decay", "long_rise"
"""The names of the detector that uses the model, and of the tests for a sudden, a slow and a long rise."""
TIME_OF_DAY_BINS = 6
"""The day is divided into this many equal periods, in which evidence is counted separately.

A defect that shows only in the afternoon heat is thus judged by afternoon trains.
"""
AFFECTED_RATIO = 0.6
"""How a direction or a time-of-day bin is judged to be affected by a defect.

A direction or bin is affected if the share of its trains that show the defect is at least this fraction of
the highest share in any direction or bin.
"""
MIN_SHARE_OF_SUPPORT = 0.1
"""A direction or time-of-day bin is ignored if it has less than this share of a case's supporting trains.

Without this minimum, one train that showed the defect at an hour with few trains could keep the case open.
"""
CLEAN_TRAINS_TO_CLEAR = 12.0
"""A case clears once this many trains have shown healthy track in each affected time-of-day bin."""
SUPPORT_WEIGHT = 2.0
"""One train that shows the defect cancels up to this many trains that showed healthy track."""
MEMORY_TRAINS = 20
"""A case's position is a running mean over about this many trains."""
SIZE_MEMORY_TRAINS = 12
"""A case's change in dB on each track is a running mean over about this many of that track's trains."""
SIZED_TRAINS = 4
"""A track's change is trusted by itself once this many of its trains have measured it."""
HEALTHY_TRACK_TRAINS = 6
"""This many trains are needed to show that a defect is not on their track."""
HEALTHY_TRACK_TRAINS_OF_LONG_RISE = 24
"""More are needed for a long rise, which a track's trains do not show until their own test finds it."""
HEALTHY_SHARE = 1 / 3
"""A track is healthy if no more than this share of its trains show the defect."""
LEAST_SIZE_DB = 2.0
"""A track whose change is smaller than this does not count as having the other track's larger defect."""
CLEAR_GAP_DB = 3.0
"""The larger defect must exceed that size by this much, or a defect fading on both tracks would lose one."""
STEADY_SHARE = 0.75
"""A defect is steady through the day if at least this share of the trains show it at every hour."""
IDLE_BIN_S = 14 * DAY_S
"""A time-of-day bin that has had no train for this long no longer keeps a case open.

That happens when the timetable changes, or when the case was raised under a wrong clock.
"""
CLEAN_TRAINS_AT_OTHER_HOURS = 36.0
"""If no train runs any more at the hours of a defect, this many healthy trains at any hour clear its case."""
PREDICTION_MEMORY_TRAINS = 80
"""The model's predictions for a case are averaged over about this many trains."""
TREND_DAYS = 14
"""A case's trend is fitted to this many of the newest days on which its rise was measured."""
GROWTH_DAYS = 5
"""A trend over fewer days is not taken for growth, because a steady defect's first days often give one."""
TREND_REACH_DAYS = 90
"""A day that lies further than this from the newest is left out of the trend, as after a wrong clock."""


def track_index(track: int) -> int:
    """Return a track's row in the tables of a tally: 0 for increasing chainage, and 1 for decreasing."""
    return (1 - track) // 2


def time_of_day_bin(time: float, zone: tzinfo) -> int:
    """Return the index of the period of the local day in which a time falls."""
    return datetime.fromtimestamp(time, zone).hour * TIME_OF_DAY_BINS // 24


@dataclass(frozen=True)
class TrainEvidence:
    """What the detectors made of one train at one place."""

    time: float
    direction: int
    """The train's track, by the direction that its trains usually take."""
    support: dict[str, float]
    """Each detector's support for a defect, from −1 (healthy) to +1.

    A detector that could not judge the train has no entry.
    """
    change_db: float | None
    probabilities: dict[str, float]
    """The model's probability for each kind of defect, `unknown` included; empty if it made no prediction."""
    has_model: bool = False
    """Whether a model was in use, even if it could not judge this train."""
    sharpness: float | None = None
    """How sure many of this model's predictions make a case's kind. See `slabwatch.cases.naming`."""


@dataclass
class Tally:
    """The evidence for and against one case, summed over the trains that have passed its place.

    A defect may show on one track only, or only at some hours. Trains count for or against the case only in
    the directions and time-of-day bins that are affected.
    """

    detectors: list[str]
    """The detectors that have found the defect.

    The case clears only when all of these detectors see healthy track.
    """
    band: int
    """The index of the change detector's feature, such as a frequency band, in which the change is
    largest.
    """
    trains_seen: list[list[int]] = field(
        default_factory=lambda: [[0] * TIME_OF_DAY_BINS, [0] * TIME_OF_DAY_BINS]
    )
    """(direction, time-of-day bin): the number of trains that were judged. Increasing chainage is first."""
    trains_supporting: list[list[int]] = field(
        default_factory=lambda: [[0] * TIME_OF_DAY_BINS, [0] * TIME_OF_DAY_BINS]
    )
    """(direction, time-of-day bin): the number of trains that showed the defect."""
    clean_trains: list[float] = field(default_factory=lambda: [0.0] * TIME_OF_DAY_BINS)
    """(time-of-day bin): the progress towards clearing, counted in trains that showed healthy track."""
    trains_for: int = 0
    trains_against: int = 0
    last_train_at: list[float | None] = field(default_factory=lambda: [None] * TIME_OF_DAY_BINS)
    """(time-of-day bin): when a train on an affected track was last judged."""
    track_db: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """(direction): the running mean of the change that the trains have shown."""
    track_trains: list[int] = field(default_factory=lambda: [0, 0])
    """(direction): the number of trains that have measured the change."""
    daily_change: list[list[float]] = field(default_factory=list)
    """One row for each day: the day's number, the sum of the worse track's rises in dB, and their number."""
    mean_probabilities: dict[str, float] = field(default_factory=dict)
    prediction_count: int = 0
    sharpness: float | None = None
    """That of the model which made the newest prediction."""
    named_by_model: bool = False
    """Whether the case's kind came from the model's predictions, and not from the ledger."""
    announced_db: float | None = None
    """The rise when the case was raised or last worsened. Further worsening is measured from this value."""
    announced_lesser_db: float | None = None
    """The size on the less affected track at that time, which may worsen while the other does not."""
    announced_width_m: float = 0.0
    rated_db: float | None = None
    rated_db_per_day: float | None = None
    """The change and its growth by which the case has its priority. See `SiteTerms.revise_priority`."""
    zone: tzinfo = UTC
    """The zone of the time-of-day bins. It never changes, so that the counts keep their hours."""

    @property
    def change_db(self) -> float | None:
        """The change on the worse track, or the mean of all the trains while there are still few."""
        tracks = list(zip(self.track_db, self.track_trains, strict=True))
        shown = [tracks[track_index(track)] for track in self.directions()]
        if any(trains >= SIZED_TRAINS for _, trains in shown):
            return max((size_db for size_db, trains in tracks if trains >= SIZED_TRAINS), key=abs)
        total = sum(trains for _, trains in shown)
        return sum(size_db * trains for size_db, trains in shown) / total if total else None

    @property
    def lesser_db(self) -> float | None:
        """The size of the change on the less affected track, or None unless both tracks have measured it."""
        return min(map(abs, self.track_db)) if min(self.track_trains) >= SIZED_TRAINS else None

    @property
    def confidence(self) -> float:
        """The share of counted trains that support the case.

        One imaginary train is counted for the case and one against it (Laplace's rule), so that a few trains
        cannot give a confidence of 0 or 1.
        """
        return (self.trains_for + 1) / (self.trains_for + self.trains_against + 2)

    def kind_probabilities(self) -> dict[str, float]:
        """Return the probability of each kind, given that there is a defect, or nothing if none shows."""
        trains = min(self.prediction_count, PREDICTION_MEMORY_TRAINS)
        return kind_probabilities(self.mean_probabilities, trains, self.sharpness)

    def directions(self) -> list[int]:
        """Return the directions (+1, −1) whose trains show the defect."""
        affected = _affected(
            [sum(row) for row in self.trains_supporting], [sum(row) for row in self.trains_seen]
        )
        return [1 - 2 * index for index in affected]

    def affected_bins(self) -> list[int]:
        """Return the time-of-day bins in which the defect shows, among trains of the affected directions."""
        rows = [track_index(direction) for direction in self.directions()]
        if len(rows) == 1:
            return _affected(self.trains_supporting[rows[0]], self.trains_seen[rows[0]])
        return _affected([*map(add, *self.trains_supporting)], [*map(add, *self.trains_seen)])

    def shows_on(self, track: int) -> bool:
        """Whether several of a track's trains show the defect about as well as the other track's do."""
        row = track_index(track)
        is_as_large = abs(self.track_db[row]) >= max(
            AFFECTED_RATIO * abs(self.change_db or 0.0), LEAST_SIZE_DB
        )
        return sum(self.trains_supporting[row]) >= SIZED_TRAINS and (
            track in self.directions() or is_as_large
        )

    def is_healthy_track(self, track: int) -> bool:
        """Whether a track's trains have shown no defect, at the hours at which the other track's do."""
        row, bins = track_index(track), self.affected_bins()
        seen, supporting = (
            sum(table[row][time_bin] for time_bin in bins)
            for table in (self.trains_seen, self.trains_supporting)
        )
        needed = HEALTHY_TRACK_TRAINS_OF_LONG_RISE if LONG_RISE in self.detectors else HEALTHY_TRACK_TRAINS
        is_mostly_clean = seen >= needed and supporting <= HEALTHY_SHARE * seen
        # Weather can lift healthy track just enough to support a case, but not to a like size.
        size_db, worse_db = abs(self.track_db[row]), abs(self.change_db or 0.0)
        is_small = self.track_trains[row] >= needed and size_db < LEAST_SIZE_DB < worse_db - CLEAR_GAP_DB
        return is_small or (is_mostly_clean and track not in self.directions())

    def forget_track(self, track: int) -> None:
        """Drop a track's trains, because the case is not about that track."""
        row = track_index(track)
        self.trains_seen[row], self.trains_supporting[row] = [0] * TIME_OF_DAY_BINS, [0] * TIME_OF_DAY_BINS
        self.track_db[row], self.track_trains[row] = 0.0, 0

    def restore_track(self, trains: Sequence[TrainEvidence]) -> None:
        """Count a forgotten track again, beginning with these trains of it, which show the defect."""
        row = track_index(trains[-1].direction)
        for train in trains:
            time_bin = time_of_day_bin(train.time, self.zone)
            self.trains_seen[row][time_bin] += 1
            self.trains_supporting[row][time_bin] += any(
                train.support.get(name, 0.0) > 0 for name in self.detectors
            )
            self._add_to_size(train)

    def swap_tracks(self) -> None:
        """Exchange the two tracks, because a new map runs the other way along the fibre."""
        for table in (self.trains_seen, self.trains_supporting, self.track_db, self.track_trains):
            table.reverse()

    def start_afresh(self, change_db: float | None) -> None:
        """Count towards clearing anew, and measure worsening from `change_db`, as for a reopened case."""
        self.clean_trains = [0.0] * TIME_OF_DAY_BINS
        if change_db is not None:
            self.announced_db, self.announced_lesser_db = change_db, None
            for row in map(track_index, self.directions()):
                self.track_db[row], self.track_trains[row] = (
                    change_db,
                    min(self.track_trains[row], SIZED_TRAINS),
                )

    def hides_at(self, time: float) -> bool:
        """Whether trains at this time of day have passed the defect, and mostly not shown it."""
        time_bin, rows = time_of_day_bin(time, self.zone), [track_index(track) for track in self.directions()]
        was_tried = any(self.trains_seen[row][time_bin] for row in rows)
        return was_tried and not self.is_usual_hour(time)

    def varies_by_hour(self) -> bool:
        """Whether there is a time of day at which many trains have not shown the defect."""
        counts = (
            each
            for row in map(track_index, self.directions())
            for each in zip(self.trains_seen[row], self.trains_supporting[row], strict=True)
        )
        return any(seen >= SIZED_TRAINS and supporting < STEADY_SHARE * seen for seen, supporting in counts)

    def is_usual_hour(self, time: float) -> bool:
        """Whether the defect showed at this time of day, or only at hours that no longer have trains."""
        bins = self.bins_with_trains(time)
        return not bins or time_of_day_bin(time, self.zone) in bins

    def is_clean(self, time: float) -> bool:
        """Whether enough trains have shown healthy track in the affected directions and time-of-day bins."""
        if bins := self.bins_with_trains(time):
            return all(self.clean_trains[time_bin] >= CLEAN_TRAINS_TO_CLEAR for time_bin in bins)
        return sum(self.clean_trains) >= CLEAN_TRAINS_AT_OTHER_HOURS

    def clean_run(self) -> float:
        """Return by how many the healthy trains have lately outnumbered the rest, at the defect's hours."""
        return sum(self.clean_trains[time_bin] for time_bin in self.affected_bins())

    def bins_with_trains(self, time: float) -> list[int]:
        """Return the affected time-of-day bins in which trains still run."""
        last_at = [(time_bin, self.last_train_at[time_bin]) for time_bin in self.affected_bins()]
        return [time_bin for time_bin, at in last_at if at is not None and abs(time - at) < IDLE_BIN_S]

    def trend_db_per_day(self) -> float | None:
        """Return the slope of the daily mean rise, or None until three days have been measured."""
        if len(self.daily_change) < 3:
            return None
        days = [day for day, _, _ in self.daily_change]
        means = [total / count for _, total, count in self.daily_change]
        return linear_regression(days, means).slope if len(set(days)) > 1 else None

    def growth_db_per_day(self) -> float | None:
        """Return how fast a rise is rising, or a drop is dropping, once enough days have shown that."""
        trend = self.trend_db_per_day() if len(self.daily_change) >= GROWTH_DAYS else None
        return None if trend is None else trend * copysign(1, self.change_db or 0)

    def add(self, evidence: TrainEvidence) -> None:
        """Add one train's evidence.

        A train counts as showing healthy track only if every detector that found the defect could judge that
        train. With no model in use, the change detector judges in the network's place.
        """
        judges = [name for name in self.detectors if name != NETWORK or evidence.has_model] or [CHANGE]
        supports = [evidence.support[name] for name in judges if name in evidence.support]
        if not supports or (max(supports) <= 0 and len(supports) < len(judges)):
            return
        support = max(supports)
        row = track_index(evidence.direction)
        time_bin = time_of_day_bin(evidence.time, self.zone)
        self.trains_seen[row][time_bin] += 1
        self.trains_supporting[row][time_bin] += support > 0
        affected = self.directions()
        is_affected_track = evidence.direction in affected
        if is_affected_track:
            self._count_towards_clearing(evidence.time, support)
        if not self.is_usual_hour(evidence.time):
            return
        self._add_to_size(evidence)
        if not is_affected_track:
            return
        self.trains_for += support > 0
        self.trains_against += support <= 0
        worse_track = max(affected, key=lambda track: abs(self.track_db[track_index(track)]))
        if evidence.change_db is not None and evidence.direction == worse_track:
            self._add_to_day(evidence.time // DAY_S, evidence.change_db)
        if evidence.probabilities:
            self.prediction_count, self.sharpness = self.prediction_count + 1, evidence.sharpness
            weight = 1 / min(self.prediction_count, PREDICTION_MEMORY_TRAINS)
            self.mean_probabilities = {
                kind: (1 - weight) * self.mean_probabilities.get(kind, 0.0) + weight * probability
                for kind, probability in evidence.probabilities.items()
            }

    def _add_to_size(self, evidence: TrainEvidence) -> None:
        if evidence.change_db is not None:
            row = track_index(evidence.direction)
            self.track_trains[row] += 1
            weight = 1 / min(self.track_trains[row], SIZE_MEMORY_TRAINS)
            self.track_db[row] += weight * (evidence.change_db - self.track_db[row])

    def _count_towards_clearing(self, time: float, support: float) -> None:
        time_bin = time_of_day_bin(time, self.zone)
        if all(at is None or abs(time - at) >= IDLE_BIN_S for at in self.last_train_at):
            self.clean_trains = [0.0] * TIME_OF_DAY_BINS  # what trains showed before so long a gap is stale
        self.last_train_at[time_bin] = time
        step = -support * (SUPPORT_WEIGHT if support > 0 else 1)
        self.clean_trains[time_bin] = min(
            max(self.clean_trains[time_bin] + step, 0.0), 1.5 * CLEAN_TRAINS_TO_CLEAR
        )

    def _add_to_day(self, day: float, change_db: float) -> None:
        if not self.daily_change or self.daily_change[-1][0] != day:
            recent = [row for row in self.daily_change if abs(day - row[0]) <= TREND_REACH_DAYS]
            self.daily_change = [*recent[1 - TREND_DAYS :], [day, 0.0, 0]]
        self.daily_change[-1][1] += change_db
        self.daily_change[-1][2] += 1


def _affected(supporting: list[int], seen: list[int]) -> list[int]:
    """Return the indices of the directions, or time-of-day bins, in which trains show the defect."""
    shares = [
        count / total if count and count >= MIN_SHARE_OF_SUPPORT * sum(supporting) else 0.0
        for count, total in zip(supporting, seen, strict=True)
    ]
    return [index for index, share in enumerate(shares) if share and share >= AFFECTED_RATIO * max(shares)]
