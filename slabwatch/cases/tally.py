"""What the trains have said of one case."""

from dataclasses import dataclass, field
from statistics import linear_regression

from slabwatch.times import DAY_S

TIME_OF_DAY_BINS = 6
"""The day is cut into this many spells, so that a defect of the afternoon heat is judged in afternoons."""
TELLING_SHARE = 0.6
"""A spell or direction tells on a case if its trains support it this often, compared with the best one's."""
RARE_SHARE = 0.1
"""A spell with less of the support, such as that of one late train, cannot keep a case open."""
CLEAN_PASSES = 12.0
RELAPSE = 2.0
"""A supporting train undoes up to this many clean passes."""
MEMORY_TRAINS = 20
VOTING_TRAINS = 80
TREND_DAYS = 14


def time_of_day_bin(time: float) -> int:
    return int(time % DAY_S * TIME_OF_DAY_BINS // DAY_S)


@dataclass(frozen=True)
class TrainEvidence:
    """One train over one place."""

    time: float
    direction: int
    support: dict[str, float]
    """From −1 (clean) to +1 (defect), for each detector that had a view."""
    change_db: float | None
    probabilities: dict[str, float]
    """Of each kind of defect, `unknown` included; empty if the network had no view."""


@dataclass
class Tally:
    detectors: list[str]
    """Those that have raised the case; only all of them together can clear it."""
    band: int
    """The change detector's feature in which the change is largest."""
    seen: list[list[int]] = field(default_factory=lambda: [[0] * TIME_OF_DAY_BINS, [0] * TIME_OF_DAY_BINS])
    supporting: list[list[int]] = field(
        default_factory=lambda: [[0] * TIME_OF_DAY_BINS, [0] * TIME_OF_DAY_BINS]
    )
    """Trains by direction (increasing first) and spell."""
    clean: list[float] = field(default_factory=lambda: [0.0] * TIME_OF_DAY_BINS)
    trains_for: int = 0
    trains_against: int = 0
    change_db: float | None = None
    changes: int = 0
    days: list[list[float]] = field(default_factory=list)
    """Day number, sum of change in dB, and trains."""
    votes: dict[str, float] = field(default_factory=dict)
    ballots: int = 0
    voted: bool = False
    """Whether the case has its kind from the votes, and not from the ledger."""
    announced_db: float | None = None
    announced_width_m: float = 0.0

    @property
    def confidence(self) -> float:
        """The share of telling trains that support the case, by Laplace's rule."""
        return (self.trains_for + 1) / (self.trains_for + self.trains_against + 2)

    def share(self, kind: str) -> float | None:
        """The probability that the defect is of this kind, given that there is one."""
        return self.votes[kind] / sum(self.votes.values()) if self.votes.get(kind) else None

    def directions(self) -> list[int]:
        telling = _telling([sum(row) for row in self.supporting], [sum(row) for row in self.seen])
        return [1 - 2 * index for index in telling]

    def spells(self) -> list[int]:
        rows = [(1 - direction) // 2 for direction in self.directions()]
        supporting, seen = (
            [sum(table[row][spell] for row in rows) for spell in range(TIME_OF_DAY_BINS)]
            for table in (self.supporting, self.seen)
        )
        return _telling(supporting, seen)

    def is_clean(self) -> bool:
        """Whether enough clean trains have passed at the hours, and on the track, that showed the defect."""
        spells = self.spells()
        return bool(spells) and all(self.clean[spell] >= CLEAN_PASSES for spell in spells)

    def trend_db_per_day(self) -> float | None:
        if len(self.days) < 3:
            return None
        days, means = [day for day, _, _ in self.days], [total / count for _, total, count in self.days]
        return linear_regression(days, means).slope if len(set(days)) > 1 else None

    def add(self, reading: TrainEvidence) -> None:
        """Count a train. One that a detector could not see is neither for nor against."""
        supports = [reading.support[name] for name in self.detectors if name in reading.support]
        if not supports or (max(supports) <= 0 and len(supports) < len(self.detectors)):
            return
        support, row, spell = max(supports), (1 - reading.direction) // 2, time_of_day_bin(reading.time)
        self.seen[row][spell] += 1
        self.supporting[row][spell] += support > 0
        if reading.direction not in self.directions():
            return
        step = -support * (RELAPSE if support > 0 else 1)
        self.clean[spell] = min(max(self.clean[spell] + step, 0.0), 1.5 * CLEAN_PASSES)
        if spell not in self.spells():
            return
        self.trains_for += support > 0
        self.trains_against += support <= 0
        if reading.change_db is not None:
            self._add_change(reading.time // DAY_S, reading.change_db)
        if reading.probabilities:
            self.ballots += 1
            weight = 1 / min(self.ballots, VOTING_TRAINS)
            self.votes = {
                kind: (1 - weight) * self.votes.get(kind, 0.0) + weight * probability
                for kind, probability in reading.probabilities.items()
            }

    def _add_change(self, day: float, change_db: float) -> None:
        self.changes += 1
        self.change_db = (self.change_db or 0.0) + (change_db - (self.change_db or 0.0)) / min(
            self.changes, MEMORY_TRAINS
        )
        if not self.days or self.days[-1][0] != day:
            self.days = [*self.days[1 - TREND_DAYS :], [day, 0.0, 0]]
        self.days[-1][1] += change_db
        self.days[-1][2] += 1


def _telling(supporting: list[int], seen: list[int]) -> list[int]:
    shares = [
        yes / all_ if yes and yes >= RARE_SHARE * sum(supporting) else 0.0
        for yes, all_ in zip(supporting, seen, strict=True)
    ]
    return [index for index, share in enumerate(shares) if share and share >= TELLING_SHARE * max(shares)]
