"""The running totals of the evidence that trains have given for and against one case."""

from dataclasses import dataclass, field
from statistics import linear_regression

from slabwatch.times import DAY_S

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
"""A case's rise in dB and its position are running means over about this many trains."""
PREDICTION_MEMORY_TRAINS = 80
"""The model's predictions for a case are averaged over about this many trains."""
TREND_DAYS = 14
"""A case's trend is fitted to this many of the newest days on which its rise was measured."""


def time_of_day_bin(time: float) -> int:
    """Return the index of the period of the day (UTC) in which a time falls."""
    return int(time % DAY_S * TIME_OF_DAY_BINS // DAY_S)


@dataclass(frozen=True)
class TrainEvidence:
    """What the detectors made of one train at one place."""

    time: float
    direction: int
    support: dict[str, float]
    """Each detector's support for a defect, from −1 (healthy) to +1.

    A detector that could not judge the train has no entry.
    """
    change_db: float | None
    probabilities: dict[str, float]
    """The model's probability for each kind of defect, `unknown` included; empty if it made no prediction."""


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
    change_db: float | None = None
    change_count: int = 0
    daily_change: list[list[float]] = field(default_factory=list)
    """One row for each day: the day's number, the sum of its rises in dB, and its number of trains."""
    mean_probabilities: dict[str, float] = field(default_factory=dict)
    prediction_count: int = 0
    named_by_model: bool = False
    """Whether the case's kind came from the model's predictions, and not from the ledger."""
    announced_db: float | None = None
    """The rise when the case was raised or last worsened. Further worsening is measured from this value."""
    announced_width_m: float = 0.0

    @property
    def confidence(self) -> float:
        """The share of counted trains that support the case.

        One imaginary train is counted for the case and one against it (Laplace's rule), so that a few trains
        cannot give a confidence of 0 or 1.
        """
        return (self.trains_for + 1) / (self.trains_for + self.trains_against + 2)

    def share(self, kind: str) -> float | None:
        """Return the probability that the defect is of this kind, given that there is a defect."""
        probability = self.mean_probabilities.get(kind)
        return probability / sum(self.mean_probabilities.values()) if probability else None

    def directions(self) -> list[int]:
        """Return the directions (+1, −1) whose trains show the defect."""
        affected = _affected(
            [sum(row) for row in self.trains_supporting], [sum(row) for row in self.trains_seen]
        )
        return [1 - 2 * index for index in affected]

    def affected_bins(self) -> list[int]:
        """Return the time-of-day bins in which the defect shows, among trains of the affected directions."""
        rows = [(1 - direction) // 2 for direction in self.directions()]
        trains_supporting, trains_seen = (
            [sum(table[row][time_bin] for row in rows) for time_bin in range(TIME_OF_DAY_BINS)]
            for table in (self.trains_supporting, self.trains_seen)
        )
        return _affected(trains_supporting, trains_seen)

    def is_clean(self) -> bool:
        """Whether enough trains have shown healthy track in the affected directions and time-of-day bins."""
        affected_bins = self.affected_bins()
        return bool(affected_bins) and all(
            self.clean_trains[time_bin] >= CLEAN_TRAINS_TO_CLEAR for time_bin in affected_bins
        )

    def trend_db_per_day(self) -> float | None:
        """Return the slope of the daily mean rise, or None until three days have been measured."""
        if len(self.daily_change) < 3:
            return None
        days = [day for day, _, _ in self.daily_change]
        means = [total / count for _, total, count in self.daily_change]
        return linear_regression(days, means).slope if len(set(days)) > 1 else None

    def add(self, evidence: TrainEvidence) -> None:
        """Add one train's evidence.

        A train counts as showing healthy track only if every detector that found the defect could judge that
        train.
        """
        supports = [evidence.support[name] for name in self.detectors if name in evidence.support]
        if not supports or (max(supports) <= 0 and len(supports) < len(self.detectors)):
            return
        support = max(supports)
        row = (1 - evidence.direction) // 2
        time_bin = time_of_day_bin(evidence.time)
        self.trains_seen[row][time_bin] += 1
        self.trains_supporting[row][time_bin] += support > 0
        if evidence.direction not in self.directions():
            return
        step = -support * (SUPPORT_WEIGHT if support > 0 else 1)
        self.clean_trains[time_bin] = min(
            max(self.clean_trains[time_bin] + step, 0.0), 1.5 * CLEAN_TRAINS_TO_CLEAR
        )
        if time_bin not in self.affected_bins():
            return
        self.trains_for += support > 0
        self.trains_against += support <= 0
        if evidence.change_db is not None:
            self._add_change(evidence.time // DAY_S, evidence.change_db)
        if evidence.probabilities:
            self.prediction_count += 1
            weight = 1 / min(self.prediction_count, PREDICTION_MEMORY_TRAINS)
            self.mean_probabilities = {
                kind: (1 - weight) * self.mean_probabilities.get(kind, 0.0) + weight * probability
                for kind, probability in evidence.probabilities.items()
            }

    def _add_change(self, day: float, change_db: float) -> None:
        self.change_count += 1
        mean_db = self.change_db or 0.0
        self.change_db = mean_db + (change_db - mean_db) / min(self.change_count, MEMORY_TRAINS)
        if not self.daily_change or self.daily_change[-1][0] != day:
            self.daily_change = [*self.daily_change[1 - TREND_DAYS :], [day, 0.0, 0]]
        self.daily_change[-1][1] += change_db
        self.daily_change[-1][2] += 1


def _affected(supporting: list[int], seen: list[int]) -> list[int]:
    """Return the indices of the directions, or time-of-day bins, in which trains show the defect."""
    shares = [
        count / total if count and count >= MIN_SHARE_OF_SUPPORT * sum(supporting) else 0.0
        for count, total in zip(supporting, seen, strict=True)
    ]
    return [index for index, share in enumerate(shares) if share and share >= AFFECTED_RATIO * max(shares)]
