"""Simulated sites with a ledger, for the benchmarks and tests of training."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from simulator.effects import STILL, USUAL, Effects
from simulator.features import DEFECT_KINDS, Feature, table_1
from simulator.line import make_line, new_defects
from simulator.traffic import timetable
from slabwatch.site.config import Site
from tests.support.simulated_weeks import START, Weeks, day, replayed, site_in

POINTS_PER_M = 2 / 3
CLEARANCE_M = 40
PAPER_TRAINS = 1869


def empty_line(seed: int, days: float, bands: int, length_m: float, effects: Effects = USUAL) -> Weeks:
    line = make_line(
        seed, length_m=length_m, channels=round(POINTS_PER_M * length_m), features=(), effects=effects
    )
    return Weeks(line, timetable(seed, START, days), bands)


def appearing(
    weeks: Weeks,
    seed: int,
    per_kind: int,
    days: tuple[float, float],
    strengths: tuple[float, float] = (1, 1),
    kinds: Sequence[str] = DEFECT_KINDS,
) -> list[Feature]:
    """Defects at new places, which begin between the two `days`. Each kind spans the `strengths` evenly."""
    onset = day(days[0]), day(days[1])
    features = new_defects(weeks.line, seed, onset, kinds=kinds, per_kind=per_kind, clearance_m=CLEARANCE_M)
    steps = np.linspace(*strengths, per_kind).repeat(len(kinds))
    return [replace(feature, strength=float(step)) for feature, step in zip(features, steps, strict=True)]


def dated(seed: int, days: float, bands: int, per_kind: int, length_m: float) -> Weeks:
    """A line whose defects began in its first week, with every effect on."""
    weeks = empty_line(seed, days, bands, length_m)
    return weeks.plus(*appearing(weeks, seed, per_kind, (3, 6)))


def papers_line(seed: int, channels: int, one_track: bool) -> Weeks:
    """The DAS paper's line: the places of its Table 1 on 1.5 km, all present from the first of
    1,869 trains.
    """
    line = make_line(seed, channels=channels, features=table_1(seed, 1500), effects=STILL)
    trains = timetable(seed, START, 40)[:PAPER_TRAINS]
    return Weeks(line, tuple(replace(train, direction=1) for train in trains) if one_track else trains, 1)


def with_history(folder: Path, weeks: Weeks, traceless: bool = False, **settings) -> Site:
    """A site that has replayed the weeks, and whose ledger lists their features.

    With `traceless`, the features are listed in the ledger but left out of the scans.
    """
    folder.mkdir(parents=True, exist_ok=True)
    weeks.line.write_ledger(folder / "ledger.csv")
    site = site_in(folder, ledger="ledger.csv", **settings)
    replayed(site, (replace(weeks, line=weeks.line.with_features(())) if traceless else weeks).scans())
    return site
