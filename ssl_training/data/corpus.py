"""A site's store and ledger, read for training."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from math import ceil, inf

from models.baseline import COMMISSIONING_TRAINS
from models.classifier import images
from models.preprocessing.normalise import MIN_TRAINS
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import SECTION_M
from slabwatch.site.config import Site
from slabwatch.site.ledger import Entry
from slabwatch.site.state import SiteState
from slabwatch.site.training_recipe import Image
from slabwatch.store import scans
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.times import DAY_S
from ssl_training.data.labelled_places import MIN_IMAGES
from ssl_training.data.labels import Labels, label
from ssl_training.data.scan_history import History, build_history

MOST_SCANS = 8000
"""Of sections. From a longer history, whole weeks are taken at even steps, so that the work stays bounded."""
WEEK_S = 7 * DAY_S


class Corpus:
    """The scans up to `until` that are of a kind with the newest."""

    def __init__(self, site: Site, store: Store, until: float = inf) -> None:
        self._site, self._store = site, store
        self.tick: Callable[[], None] = lambda: None
        """Is called for each scan that is read, and may raise to stop the reading."""
        state = SiteState(site, store)
        # Cleared cases too: a mended cut still spoiled its days.
        self._knowledge, self._maps = replace(state.knowledge, cases=state.on_map(cases(store))), state.maps
        if not self._knowledge.labels():
            raise SlabwatchError(
                "no labels to train on: list known defects in the site's `ledger`, or confirm a case"
            )
        self.newest_bands, simulated = scans.latest_kind(store) or (1, False)
        self.simulated, self.maps_version = simulated or site.simulated, state.maps.version
        # Bands add up to one, so a history that began on one band, and has its baseline there, stays whole.
        query = "SELECT count(DISTINCT passage_id) FROM scans WHERE bands = 1 AND (simulated OR ?) = ?"
        [one_band] = store.db.execute(query, (site.simulated, self.simulated)).fetchone()
        self.bands = 1 if one_band >= 2 * COMMISSIONING_TRAINS else self.newest_bands
        query = "SELECT count(*), coalesce(max(time), 0) FROM scans WHERE time <= ?"
        self._scans, self.until = store.db.execute(query, (until,)).fetchone()
        self._labels_in: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._knowledge.labels():
            self._labels_in[int(entry.chainage_m // SECTION_M)].append(entry)
        self._histories: dict[tuple[int, bool], History | None] = {}

    @property
    def teaching(self) -> str:
        """Differs when people have changed the labels, roles, map or recipe."""
        site = self._site
        return _digest(
            self._knowledge.labels(), sorted(site.defect_kinds), self.maps_version, site.name, site.training
        )

    @property
    def experience(self) -> str:
        """Differs when there are new scans, verdicts or planned work."""
        verdicts = [(case.id, case.state) for case in self._knowledge.cases if case.origin != "system"]
        return _digest(self._scans, self.until, verdicts, self._knowledge.works)

    def labels(self, image: Image, interval: int) -> Labels:
        form = images.FORMS[image]
        return self.labels_for(1 if form.summed else self.bands, form.raw, interval)

    def labels_for(self, bands: int, raw: bool, interval: int) -> Labels:
        if (bands, raw) not in self._histories:
            usable = (
                scan for scan in scans.read_scans(self._store, self._maps) if self._is_usable(scan, bands)
            )
            self._histories[bands, raw] = build_history(
                usable, self._knowledge, bands, raw, self._site.state_dir, self._is_wanted
            )
        history = self._histories[bands, raw]
        needed = images.trains_needed(interval) + MIN_TRAINS + MIN_IMAGES
        if history is None or max(map(len, history.sequences)) < needed:
            raise SlabwatchError(
                f"too few trains to train on: with `training.interval` {interval} it takes"
                f" {needed} in one direction; run or replay more first"
            )
        labels = label(history.at_interval(interval), self._knowledge)
        if not labels.places:
            raise SlabwatchError(
                "no listed place has been seen by enough trains: check that the ledger's chainages lie on the"
                " monitored track, and that trains have passed between its `found` and `repaired` dates"
            )
        return labels

    def _is_usable(self, scan: Scan, bands: int) -> bool:
        self.tick()
        placed = scan.track_map.mapped == self._maps.current.mapped
        return placed and scan.time <= self.until and scan.suits(bands, self.simulated, self._site.simulated)

    def _is_wanted(self, scan: Scan) -> bool:
        """One week in every few, staggered between sections; and each label's last week."""
        if ((self.until - scan.time) // WEEK_S + scan.section) % ceil(self._scans / MOST_SCANS) == 0:
            return True
        return any(
            0 <= min(entry.repaired or inf, self.until) - scan.time < WEEK_S
            for entry in self._labels_in[scan.section]
        )


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
