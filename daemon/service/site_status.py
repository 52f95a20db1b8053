"""Reads the site's current state from the store, for the status page and the metrics."""

import shutil
import time
from functools import cached_property

import numpy as np

from slabwatch.arrays import F32
from slabwatch.cases.case import OPEN_STATES, Case
from slabwatch.observations.scores import Scores
from slabwatch.reporting.coverage import Coverage, coverage
from slabwatch.site.config import Site
from slabwatch.store import outbox
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_GEOMETRY_JOB, LAST_TRAINING
from slabwatch.store.maps import read_maps
from slabwatch.store.pruning import used_bytes
from slabwatch.store.scans import newest_scores

RECENT_TRAINS = 20
"""The number of newest trains over which a fragment's rise and predictions are averaged."""


class SiteStatus:
    """The site's state at one moment. Each property is read from the store when it is first used."""

    def __init__(self, site: Site, store: Store) -> None:
        self.site, self.store, self.now = site, store, time.time()

    @cached_property
    def coverage(self) -> Coverage:
        return coverage(self.store, self.now, self.site.tracks)

    @cached_property
    def open_cases(self) -> list[Case]:
        return cases(self.store, OPEN_STATES)

    @cached_property
    def backlog(self) -> int:
        return outbox.backlog(self.store)

    @cached_property
    def store_bytes(self) -> int:
        return used_bytes(self.store)

    @cached_property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self.store.folder).free

    @cached_property
    def last_successes(self) -> dict[str, float]:
        """When each scheduled job last succeeded, in Unix seconds, or 0 if it never has."""
        training, geometry = LAST_TRAINING.read(self.store), LAST_GEOMETRY_JOB.read(self.store)
        times = {"training": training.finished_at if training else 0}
        if self.site.geometry.inbox:
            times["geometry"] = geometry.finished_at if geometry else 0
        return times

    @cached_property
    def _scores(self) -> dict[int, list[Scores]]:
        return newest_scores(self.store, read_maps(self.store).current, RECENT_TRAINS)

    def change_db(self, track: int | None = None) -> dict[int, F32]:
        """The recent trains' mean rise in dB over the healthy level, as an array indexed by fragment per
        section, on one track or on all.

        A fragment that none of the recent trains measured is NaN.
        """
        scores = (
            newest_scores(self.store, read_maps(self.store).current, RECENT_TRAINS, track)
            if track
            else self._scores
        )
        return {section: _mean([each.change_db for each in trains]) for section, trains in scores.items()}

    @property
    def drift_db(self) -> float | None:
        """How many dB the median fragment is from its predicted healthy level.

        Defects are too few to move the median, so a large value means that the line is being predicted badly.
        """
        known = _finite_values(list(self.change_db().values()))
        return float(np.median(np.abs(known))) if len(known) else None

    @property
    def flagged(self) -> float | None:
        """The share of fragments in which the network has lately seen a defect, if a model is live."""
        known = _finite_values([_mean([each.defect for each in trains]) for trains in self._scores.values()])
        return float(np.mean(known > 0.5)) if len(known) else None


def _mean(trains: list[F32]) -> F32:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(trains, axis=0) / np.isfinite(trains).sum(axis=0), np.float32)


def _finite_values(sections: list[F32]) -> F32:
    values = np.array(sections, np.float32)
    return values[np.isfinite(values)]
