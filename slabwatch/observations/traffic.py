"""The rule by which a track earns "monitored": it must keep giving scans, as is usual for the hour.

A fault that hides trains altogether leaves no scan in which to notice it. So each section of each track keeps
a *shortfall*: the number of trains that would usually have been scanned, and were not. It grows by the trains
that earlier days had in the hours that pass, or with the other track's trains if that is faster.
Each scan pays off several trains, so the shortfall stays near zero while a third of the trains are scanned.
"""

from dataclasses import dataclass, field

from slabwatch.times import DAY_S

HOUR_S, HOURS = 3600, 24
OVERDUE_TRAINS = 8.0
"""At this shortfall the track is not monitored."""
CASE_TRAINS = 14.0
"""At this shortfall a system case is raised. No more than this has to be paid off afterwards."""
CLEARED_TRAINS = 4.0
"""A track that has had a case is monitored again once its shortfall is down to this."""
TRAINS_PER_SCAN = 3.0
"""How much of the shortfall one scan pays off."""
MAX_TRAINS_PER_HOUR = 4.0
"""No more than this many trains are expected in an hour, so that a short delay on a busy line is no fault."""
UNLIMITED_TRAINS = 5.5
"""That limit does not apply to the first so many trains after each scan, so that one long wait is no fault
but one after every scan is.
"""
MAX_STEP_TRAINS = CASE_TRAINS / 2
"""One gap in the data, as between two recordings, adds at most this much towards a case, since nobody was
listening. All of it counts towards `OVERDUE_TRAINS`, until the next scan.
"""
LONGEST_STEP_S = 14 * DAY_S
"""Only this much of a jump of the clock is counted."""
USUAL_DAYS, USUAL_TRAINS = 7, 20
"""What is usual is a running mean over about this many days, or this many trains."""
ACCEPTED_DAYS = 4
"""Once a person has closed the case for thin traffic, the mean runs over only this many days."""
LEVEL_TRAINS = 4
"""The trains' level is a running mean over only this many, so that it soon follows a change of gain."""
NOISE_RISE_DB = 6.0
"""A noise floor this far above its usual level can be the reason why trains are missed."""
SPARE_DB = 2.0
"""The tracker begins to lose trains when their level is within this much of the least that it accepts."""
MIN_TRAINS = 6
"""A track is compared with the other one only once it has had this many trains."""


@dataclass
class Traffic:
    """The usual and the recent traffic of one track in one section. Hours and days are in UTC."""

    section: int
    track: int
    time: float
    """The time on the data's clock up to which the shortfall has been counted."""
    last_scan: float
    usual: list[float] = field(default_factory=lambda: [0.0] * HOURS)
    """The mean number of scans in each hour of the earlier days."""
    today: list[int] = field(default_factory=lambda: [0] * HOURS)
    days: int = 0
    trains: int = 0
    first_scan: float | None = None
    first_trains_per_hour: float = 0.0
    """The rate of the first `USUAL_TRAINS` trains, which stands in for `usual` on the first day."""
    others_per_train: float = 1.0
    """How many trains the other track usually has for each one of this track."""
    usual_noise_db: float | None = None
    """The noise floor at which this track's trains are usually scanned, or None if no rows have been seen."""
    train_db: float | None = None
    """The level of the last few trains, in the bands in which they are followed."""
    is_drowned: bool = False
    """Whether the noise floor has risen so near `train_db` that a usual train cannot be followed."""
    unpaid: float = 0.0
    """The shortfall that was left after the last scan. The next four fields count from that scan."""
    due_at_full_rate: float = 0.0
    """The trains that the hours since then usually have, however busy those are, up to `UNLIMITED_TRAINS`."""
    due: float = 0.0
    """The trains that the hours since then usually have, up to `MAX_STEP_TRAINS` for each gap in the data."""
    due_in_gaps: float = 0.0
    """The rest of the trains that were due in such gaps."""
    others: int = 0
    """The trains that were scanned on the other track."""
    diverted_at: float | None = None
    """When a train in this track's usual direction was last scanned on the other track."""
    is_reported: bool = False
    """Whether a system case has named this section and track, and its trains have yet to come back."""
    is_accepted: bool = False
    """Whether a person has closed that case, so that whatever traffic is left may be learned as usual."""

    @property
    def shortfall(self) -> float:
        """The number of usual trains that are known to have given no scan."""
        by_other_track = self.others / max(self.others_per_train, 1) if self.trains >= MIN_TRAINS else 0
        return self.unpaid + max(self.due, self.due_at_full_rate, by_other_track)

    @property
    def is_overdue(self) -> bool:
        """Whether too few trains have been scanned lately for the track to count as monitored."""
        return self.is_reported or self.shortfall + self.due_in_gaps >= OVERDUE_TRAINS

    @property
    def _is_first_day(self) -> bool:
        return self.first_scan is not None and 0 <= self.time - self.first_scan < DAY_S

    @property
    def is_diverted(self) -> bool:
        """Whether this track's trains are running on the other one, as in single-line working."""
        return self.diverted_at is not None and self.diverted_at > max(self.last_scan, self.time - DAY_S / 2)

    def advance(self, time: float) -> None:
        """Count the trains that are usually scanned between the last time and this later one."""
        due, last = 0.0, min(time, self.time + LONGEST_STEP_S)
        while self.time < last:
            hour = int(self.time // HOUR_S)
            end = min(last, (hour + 1) * HOUR_S)
            usual, hours = self.usual[hour % HOURS], (end - self.time) / HOUR_S
            due += min(usual, MAX_TRAINS_PER_HOUR) * hours
            full_rate = self.first_trains_per_hour if self._is_first_day else usual
            self.due_at_full_rate = min(self.due_at_full_rate + full_rate * hours, UNLIMITED_TRAINS)
            self.time = end
            if end % DAY_S == 0:
                self._end_day()
        self.time = max(self.time, time)
        self.due += min(due, MAX_STEP_TRAINS)
        self.due_in_gaps += max(0.0, due - MAX_STEP_TRAINS)

    def _end_day(self) -> None:
        """Learn from the day's traffic, unless it was so thin that learning it would hide a fault."""
        scans = sum(self.today)
        if scans and (self.is_accepted or scans * TRAINS_PER_SCAN >= sum(self.usual)):
            self.days += 1
            weight = 1 / min(self.days, ACCEPTED_DAYS if self.is_accepted else USUAL_DAYS)
            pairs = zip(self.usual, self.today, strict=True)
            self.usual = [round(usual + weight * (count - usual), 3) for usual, count in pairs]
        self.today = [0] * HOURS

    def add_levels(self, train_db: float, noise_db: float) -> None:
        """Learn from the level of a train that was followed in the rows, and the noise floor at that time."""
        self.train_db = _running_mean(self.train_db, train_db, LEVEL_TRAINS)
        if self.is_accepted or not self.is_overdue:
            self.usual_noise_db = _running_mean(self.usual_noise_db, noise_db, USUAL_TRAINS)

    def noise_rise_db(self, noise_db: float | None) -> float:
        """Return how far this noise floor is above the usual one, or 0 if either is not known."""
        return 0.0 if noise_db is None or self.usual_noise_db is None else noise_db - self.usual_noise_db

    def follow_noise(self, noise_db: float | None, min_level_db: float) -> None:
        """Take the present noise floor, above which a train must stand by `min_level_db` to be followed."""
        is_near = (
            noise_db is not None
            and self.train_db is not None
            and self.train_db < noise_db + min_level_db + SPARE_DB
        )
        self.is_drowned = is_near and self.noise_rise_db(noise_db) >= NOISE_RISE_DB

    def add_scan(self, time: float) -> None:
        """Count a scan of this track."""
        if self.is_accepted or not self.is_overdue:
            count = min(self.trains + 1, USUAL_TRAINS)
            self.others_per_train = _running_mean(self.others_per_train, self.others, count)
        unpaid = max(0.0, min(self.shortfall, CASE_TRAINS) - TRAINS_PER_SCAN)
        # What is usual on the first day is a guess, which is not enough for a case.
        self._start_counting(min(unpaid, OVERDUE_TRAINS) if self._is_first_day else unpaid)
        if self.first_scan is None:
            self.first_scan = time
        elif self.trains == USUAL_TRAINS - 1 and time > self.first_scan:
            self.first_trains_per_hour = self.trains * HOUR_S / (time - self.first_scan)
        self.trains, self.last_scan = self.trains + 1, time
        self.today[int(time // HOUR_S) % HOURS] += 1
        if self.unpaid <= CLEARED_TRAINS:
            self.is_reported = self.is_accepted = False

    def add_other_scan(self, time: float, direction: int) -> None:
        """Count a scan of the other track, by a train that ran in this direction."""
        self.others += 1
        if direction == self.track:
            self.diverted_at = time

    def excuse(self) -> None:
        """Keep the shortfall from leading to a case, because its cause is known. The track stays overdue."""
        if self.shortfall > OVERDUE_TRAINS:
            self._start_counting(OVERDUE_TRAINS)

    def _start_counting(self, unpaid: float) -> None:
        self.unpaid, self.others = unpaid, 0
        self.due = self.due_at_full_rate = self.due_in_gaps = 0.0


def _running_mean(mean: float | None, value: float, count: int) -> float:
    return value if mean is None else mean + (value - mean) / count
