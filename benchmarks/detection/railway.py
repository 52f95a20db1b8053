"""Measures the change detector over simulated months of weather, restarts and single-line working.

    python -m benchmarks.detection.railway [--seeds 230 240] [--bands 1 3] [--days 365] [--km 1.5]
        [--effects 0 0.5 1 2] [--plant local|long|slow|restart|nothing] [--budget 1]

The benchmark replays each simulated line, and reports the false cases, how soon each planted defect was
raised, and how well the defects' sizes were known at the end.
"""

import argparse
import os
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from simulator.effects import USUAL
from simulator.events import Restart
from simulator.features import Feature
from slabwatch.cases.case import Case
from slabwatch.site.knowledge import overlap
from slabwatch.store.database import Store
from slabwatch.store.passages import passages
from slabwatch.times import DAY_S
from tests.support.railway_year import plant, railway
from tests.support.simulated_weeks import START, Weeks, quiet_logs, replayed, site_in

NEAR_M = 12.0
HALF_A_YEAR_S = 182 * DAY_S
TRAINS_A_DAY = 54
GOALS = {"6 dB": 6, "4 dB": 12, "3 dB": 24, "-6 dB": 8, "0.2 dB a day": 4.5}
"""The trains within which each sort of defect should be raised or, for a growing one, its size in dB."""


@dataclass
class Outcome:
    """The false cases, detection delays and errors that were measured on one simulated line."""

    false: list[str] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    delays: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    size_errors_db: list[float] = field(default_factory=list)
    """The size error of each steady defect raised over half a year before the end; infinite if closed."""
    misses_m: list[float] = field(default_factory=list)
    further_cases: int = 0
    """The number of duplicate cases: those raised at a planted defect after its first case."""
    right_track: float = 0.0


def planted(weeks: Weeks, what: str) -> tuple[Weeks, list[Feature]]:
    """Add the defects that `what` names to a healthy line, and return the line and the defects.

    Each sort of defect in the table is given as its count, size in dB, length in metres and growth in dB a
    day.
    """
    length_m = (60, 120, 300, 300, 1000)[weeks.line.seed % 5]
    sorts = {
        "local": [(3, 6, 7, 0), (3, 4, 7, 0), (3, 3, 7, 0), (2, -6, 7, 0), (2, 0, 7, 0.2)],
        "long": [(1, 4, length_m, 0)],
        "slow": [(1, 0, length_m, 0.2)],
        "restart": [(5, 6, 7, 0), (5, 10, 7, 0)],
        "nothing": [],
    }
    defects: list[Feature] = []
    for count, gain_db, length_m, growth in sorts[what]:
        weeks, more = plant(
            weeks, count, gain_db, length_m, growth, apart_m=40, before_end_days=40 if growth else 5
        )
        defects += more
    # A growing defect is mended after 60 days, when it has reached 12 dB.
    defects = [
        replace(each, repaired=each.onset + 60 * DAY_S) if each.growth_db_per_day else each
        for each in defects
    ]
    line = weeks.line.with_features(defects)
    if what == "restart":
        line = line.with_effects(USUAL.with_events(*(Restart(each.onset) for each in defects)))
    return replace(weeks, line=line), defects


def sort_of(defect: Feature) -> str:
    """Return the name under which a planted defect is reported, such as "6 dB" or "0.2 dB a day"."""
    size = f"{defect.growth_db_per_day:g} dB a day" if defect.growth_db_per_day else f"{defect.gain_db:g} dB"
    return size + (f" over {defect.width_m:g} m" if defect.width_m > 7 else "")


def is_at(case: Case, defect: Feature) -> bool:
    """Whether a case was raised near a planted defect, and after that defect appeared."""
    stretch = defect.chainage_m - defect.width_m / 2, defect.chainage_m + defect.width_m / 2
    return case.origin == "das" and case.raised_at >= defect.onset and overlap(case.stretch, stretch, NEAR_M)


def run(seed: int, bands: int, effects: float, options: argparse.Namespace) -> Outcome:
    """Simulate and replay one line, and compare its cases with the defects that were planted."""
    quiet_logs()
    weeks, defects = planted(railway(seed, options.days, bands, 1000 * options.km, effects), options.plant)
    scans, outcome = weeks.scans(), Outcome()
    with tempfile.TemporaryDirectory() as folder:
        site = site_in(Path(folder), detection={"false_cases_per_km_year": options.budget})
        cases = replayed(site, scans)
        with Store(site.state_dir) as store:
            tracks = [passage.track for passage in passages(store)]
    outcome.right_track = float(np.mean(np.array(tracks) == scans.track[np.argsort(scans.time)]))
    for case in cases:
        place = "the whole line" if case.chainage_m is None else f"{case.chainage_m:.0f} m"
        where = f"{seed}:{place}, day {(case.raised_at - START) / DAY_S:.0f}"
        if case.tally is None:
            outcome.system.append(f"{case.kind} {where}")
        elif not any(is_at(case, defect) for defect in defects):
            outcome.false.append(f"{case.tally.detectors[0]} {where}")
    for defect in defects:
        own = [case for case in cases if is_at(case, defect)]
        outcome.further_cases += len(own[1:])
        if not own:
            outcome.delays[sort_of(defect)].append(np.inf)
            continue
        raised_at = own[0].raised_at
        trains = np.count_nonzero((scans.time >= defect.onset) & (scans.time <= raised_at))
        outcome.delays[sort_of(defect)].append(
            defect.peak_db(raised_at) if defect.growth_db_per_day else trains
        )
        outcome.misses_m.append(abs(own[0].chainage_m - defect.chainage_m))
        if not defect.growth_db_per_day and scans.time.max() - raised_at > HALF_A_YEAR_S:
            outcome.size_errors_db.append(
                own[0].tally.change_db - defect.gain_db if own[0].is_open else np.inf
            )
    return outcome


def report(outcomes: list[Outcome], verbose: bool) -> None:
    """Print the false cases, delays and errors of all the simulated lines together."""
    false, system = (
        [each for outcome in outcomes for each in getattr(outcome, name)] for name in ("false", "system")
    )
    sorts = dict(Counter(each.split()[0] for each in false))
    counts = [len(outcome.false) for outcome in outcomes]
    print(f"  false cases: mean {np.mean(counts):.1f}, by line {counts}, {sorts}")
    print(f"  system cases: {system if verbose else dict(Counter(each.split()[0] for each in system))}")
    print(f"  trains on the right track: worst line {min(each.right_track for each in outcomes):.2%}")
    for sort in sorted({sort for outcome in outcomes for sort in outcome.delays}):
        delays = np.sort([delay for outcome in outcomes for delay in outcome.delays.get(sort, [])])
        goal = GOALS.get(sort, TRAINS_A_DAY)
        print(
            f"  {sort}: {np.count_nonzero(delays <= goal)} of {len(delays)} within {goal:g},"
            f" median {np.median(delays):.1f}, never {np.isinf(delays).sum()}"
            f"; the slowest third {delays[-len(delays) // 3 :].round(1).tolist()}"
        )
    if misses_m := [miss for outcome in outcomes for miss in outcome.misses_m]:
        further = sum(outcome.further_cases for outcome in outcomes)
        print(
            f"  position: median {np.median(misses_m):.1f} m, worst {max(misses_m):.1f} m"
            f"; {further} further cases"
        )
    if errors_db := sorted(error for outcome in outcomes for error in outcome.size_errors_db):
        within = np.count_nonzero(np.abs(errors_db) <= 1.5)
        print(
            f"  after half a year: {np.isfinite(errors_db).sum()} of {len(errors_db)} open,"
            f" {within} within 1.5 dB"
        )
    if verbose:
        print(f"  {false}\n  size errors {np.round(errors_db, 1).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(230, 240))
    parser.add_argument("--bands", type=int, nargs="+", default=(1, 3))
    parser.add_argument("--effects", type=float, nargs="+", default=(1.0,))
    parser.add_argument("--days", type=float, default=365)
    parser.add_argument("--km", type=float, default=1.5)
    parser.add_argument("--budget", type=float, default=1.0)
    parser.add_argument("--plant", choices=("local", "long", "slow", "restart", "nothing"), default="local")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with get_context("spawn").Pool(2) as pool:
        for effects in options.effects:
            for bands in options.bands:
                outcomes = pool.starmap(
                    run, [(seed, bands, effects, options) for seed in range(*options.seeds)], 1
                )
                print(f"{bands} band(s), effects × {effects:g}, {options.days:g} days on {options.km:g} km:")
                report(outcomes, options.verbose)


if __name__ == "__main__":
    main()
