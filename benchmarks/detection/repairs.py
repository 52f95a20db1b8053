"""Measures how repairs are judged, and how soon a second track's defect is raised, on simulated lines.

python -m benchmarks.detection.repairs [LINES]

Each line has the simulator's usual weather, and odd seeds have one band and even seeds three.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from simulator.features import PLAIN, Feature
from slabwatch.cases.actions import CaseActions
from slabwatch.store.database import Store
from tests.support.railway_year import plant, railway
from tests.support.simulated_weeks import day, part, quiet_logs, replayed, site_in

FIRST_SEED, DAYS, NEAR_M = 100, 7, 30
ONSET, CREW = day(2.4), day(4.1)
SECOND_ONSET = day(5.1)
"""Within two days of a case, a change of the other track would widen that case, and raise no new one."""
REPAIRS = {
    "10 dB, not repaired": (10, 10),
    "6 dB, not repaired": (6, 6),
    "10 dB, repaired": (10, 0),
    "10 dB, repaired to 3 dB": (10, 3),
    "6 dB, repaired to -6 dB": (6, -6),
}
"""The change in dB before and after the crew's visit."""


def line_and_place(seed):
    weeks = railway(seed, DAYS, bands=1 if seed % 2 else 3, length_m=900)
    _, [placed] = plant(weeks, 1, after_days=1, before_end_days=1)
    return weeks, Feature(PLAIN, placed.chainage_m, ONSET)


def cases_at(found, defect):
    return [c for c in found if c.origin == "das" and abs(c.chainage_m - defect.chainage_m) < NEAR_M]


def judge_repair(seed, before_db, after_db):
    """Return the repair's outcome, the trains that it took, and the number of further cases at the place."""
    weeks, defect = line_and_place(seed)
    before, after = (
        replace(defect, gain_db=before_db, repaired=CREW),
        replace(defect, gain_db=after_db, onset=CREW),
    )
    scans = weeks.plus(before, after).scans()
    with tempfile.TemporaryDirectory() as folder:
        site = site_in(Path(folder))
        if not (raised := cases_at(replayed(site, part(scans, end=CREW)), defect)):
            return "never raised", 0, 0
        with Store(site.state_dir) as store:
            CaseActions(site, store, "crew").mark_repaired(raised[0].id)
        case, *others = cases_at(replayed(site, part(scans, start=CREW)), defect)
    return case.repair.outcome, weeks.trains_between(CREW, case.repair.judged_at or day(DAYS)), len(others)


def second_track_trains(seed):
    """Return how many of its own track's trains pass before 9 dB beside another track's 7 dB is raised."""
    weeks, defect = line_and_place(seed)
    both = replace(defect, gain_db=7, track=1), replace(defect, gain_db=9, track=-1, onset=SECOND_ONSET)
    with tempfile.TemporaryDirectory() as folder:
        found = cases_at(replayed(site_in(Path(folder)), weeks.plus(*both).scans()), defect)
    raised_at = min((case.raised_at for case in found if case.raised_at > SECOND_ONSET), default=None)
    return raised_at and sum(
        t.direction < 0 and SECOND_ONSET <= t.enter_time <= raised_at for t in weeks.trains
    )


def main(lines: int = 10) -> None:
    quiet_logs()
    seeds = range(FIRST_SEED, FIRST_SEED + lines)
    for name, sizes_db in REPAIRS.items():
        results = [judge_repair(seed, *sizes_db) for seed in seeds]
        print(f"{name}: {sum(others for *_, others in results)} further cases")
        for outcome in sorted({outcome for outcome, *_ in results}):
            trains = [count for each, count, _ in results if each == outcome]
            print(f"  {outcome}: {len(trains)}, median {median(trains):g} trains, at most {max(trains)}")
    print("The second track's defect, in its own trains:", *map(second_track_trains, seeds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
