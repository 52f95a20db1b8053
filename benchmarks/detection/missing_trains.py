"""Measures how soon a track that loses its trains is not monitored, and how often a healthy one is not.

    python -m benchmarks.detection.missing_trains

Only the trains' times and directions are simulated. After a year, one track loses its trains.
"""

import numpy as np

from simulator.traffic import SERVICE_HOURS, timetable
from slabwatch.observations.traffic import CASE_TRAINS, HOUR_S, Traffic
from slabwatch.times import DAY_S

SEEDS, DAYS, TICK_S = range(100, 110), 365, 600


def timetabled(seed: int, per_day: int) -> list[tuple[float, int]]:
    """Return the time and direction of each train of the simulator's timetable."""
    return [(train.enter_time, train.direction) for train in timetable(seed, 0, DAYS + 6, per_day)]


def at_random(seed: int, per_day: int) -> list[tuple[float, int]]:
    """Return trains with random times in the hours of service, and random directions."""
    rng, count = np.random.default_rng(seed), per_day * (DAYS + 6)
    times = np.sort(rng.integers(DAYS + 6, size=count) * DAY_S + rng.uniform(*SERVICE_HOURS, count) * HOUR_S)
    return list(zip(times.tolist(), rng.choice((-1, 1), count).tolist(), strict=True))


def one_year(trains: list[tuple[float, int]], lost_at: float) -> tuple[float, int, float, float]:
    """Return the healthy year's share of time overdue and its cases, and the hours from the loss to each."""
    record, overdue_s, cases, delays_s = Traffic(0, 1, 0, 0), 0, 0, {}
    ticks = [(float(time), 0) for time in range(0, (DAYS + 6) * DAY_S, TICK_S)]
    for time, direction in sorted(trains + ticks):
        record.advance(time)
        if direction == -1:
            record.add_other_scan(time, direction)
        elif direction == 1 and time < lost_at:
            record.add_scan(time)
        is_new_case = record.shortfall >= CASE_TRAINS and not record.is_reported
        record.is_reported |= is_new_case
        if time < lost_at:
            overdue_s, cases = overdue_s + TICK_S * (record.is_overdue and not direction), cases + is_new_case
        elif record.is_overdue:
            delays_s.setdefault(record.is_reported, time - lost_at)
    return overdue_s / lost_at, cases, min(delays_s.values()) / HOUR_S, delays_s[True] / HOUR_S


def main() -> None:
    for make, per_day in ((timetabled, 54), (timetabled, 300), (timetabled, 12), (at_random, 54)):
        lost_at = DAYS * DAY_S + 8 * HOUR_S
        share, cases, overdue_h, case_h = np.mean(
            [one_year(make(seed, per_day), lost_at) for seed in SEEDS], 0
        )
        print(
            f"{make.__name__}, {per_day} a day: healthy, it is not monitored {share:.2%} of the time,"
            f" with {cases:.1f} cases a year; lost at 08:00, it is not monitored after {overdue_h:.1f} h,"
            f" and has a case after {case_h:.1f} h"
        )


if __name__ == "__main__":
    main()
