"""Simulated weeks on one line, replayed as a user would, for the benchmarks and tests of detection."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import structlog

from daemon.replay import replay
from simulator.effects import STILL, Effects
from simulator.line import Line, make_line
from simulator.scans import Scans, simulate_scans
from simulator.traffic import Train, timetable
from slabwatch.cases.case import Case
from slabwatch.site.config import Site
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.times import DAY_S

START = 1_800_000_000 // DAY_S * DAY_S
CHANNELS = 1000


def day(number: float) -> float:
    return START + number * DAY_S


def quiet_logs() -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))


@dataclass(frozen=True)
class Weeks:
    """A simulated line and its timetable, from which the scans of days or weeks are made."""

    line: Line
    trains: tuple[Train, ...]
    bands: int

    @classmethod
    def healthy(cls, seed: int, days: float, bands: int = 3, effects: Effects = STILL) -> "Weeks":
        return cls(
            make_line(seed, channels=CHANNELS, features=(), effects=effects),
            timetable(seed, START, days),
            bands,
        )

    def plus(self, *features) -> "Weeks":
        return replace(self, line=self.line.with_features((*self.line.features, *features)))

    def scans(self) -> Scans:
        return simulate_scans(self.line, self.trains, self.line.seed, self.bands)

    def trains_between(self, start: float, end: float) -> int:
        return sum(start <= train.enter_time <= end for train in self.trains)


def part(scans: Scans, start: float = -np.inf, end: float = np.inf) -> Scans:
    """Return the scans of the trains that passed from `start` until `end`."""
    return scans.between(start, end)


def site_in(folder: Path, **settings) -> Site:
    return Site.model_validate({"name": "line"} | settings, context={"folder": folder})


def replayed(site: Site, scans: Scans) -> list[Case]:
    """Replay the scans into the site, and return all of the site's cases."""
    with Store(site.state_dir) as store:
        scans.write(site.state_dir / "scans.npz")
        replay(site, store, [site.state_dir / "scans.npz"])
        return cases(store)


def changes(shown):
    """The changes in what `alerts show --json` printed, but for those of the priority alone."""
    return [each["change"] for each in shown["record"] if each["change"] != "reprioritised"]
