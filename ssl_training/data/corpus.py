"""Reads a site's stored scans, ledger and cases for training."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf

from models.classifier import images
from models.classifier.bundle import Design
from models.parameters import DEFAULTS
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import format_position
from slabwatch.site.config import Site
from slabwatch.site.ledger import FURTHER_DEFECT_KINDS
from slabwatch.site.state import SiteState
from slabwatch.site.training_recipe import Image
from slabwatch.store import scans
from slabwatch.store.database import Store
from ssl_training.data import digests
from ssl_training.data.labelled_places import MIN_IMAGES
from ssl_training.data.labels import Labels, label
from ssl_training.data.scan_history import ScanHistory, build_history
from ssl_training.data.thinning import Thinning


class Corpus:
    """All that a site has to train on, up to the time `until`.

    Only scans that match the site as it is now are used: real or simulated, mapped or unmapped, and in
    suitable bands.
    """

    def __init__(self, site: Site, store: Store, until: float = inf) -> None:
        self._site = site
        self._store = store
        self.check_deadline: Callable[[], None] = lambda: None
        """A callback that is called for each scan that is read, and may raise an error to stop the
        reading.
        """
        state = SiteState(site, store)
        self._knowledge = state.knowledge
        self._maps = state.maps
        if not self._knowledge.labels():
            raise SlabwatchError(
                "no labels to train on: list known defects in the site's `ledger`, or confirm a case"
            )
        self.newest_bands, simulated = scans.newest_scan_kind(store) or (1, False)
        self.simulated = simulated or site.simulated
        self.maps_version = state.maps.version
        # Several bands can be summed into one. So a history that began on one band, and has its baseline
        # there, is read on one band throughout, and none of it is lost.
        query = "SELECT count(DISTINCT passage_id) FROM scans WHERE bands = 1 AND (simulated OR ?) = ?"
        [one_band] = store.db.execute(query, (site.simulated, self.simulated)).fetchone()
        self.bands = 1 if one_band >= 2 * DEFAULTS.baseline.commissioning_trains else self.newest_bands
        query = "SELECT count(*), coalesce(max(time), 0) FROM scans WHERE time <= ?"
        self._scans, self.until = store.db.execute(query, (until,)).fetchone()
        self._thinning = Thinning(self._scans, self.until, self._knowledge.labels())
        self._histories: dict[tuple[int, bool, bool], ScanHistory | None] = {}

    @property
    def settings_digest(self) -> str:
        """A digest that changes when people change the labels, the kinds' roles, the map or the recipe."""
        site = self._site
        # The further built-in kinds count only through the labels, so that stored digests stay valid.
        stated_kinds = site.defect_kinds - ({*FURTHER_DEFECT_KINDS} - site.roles.keys())
        return digests.settings_digest(
            self._knowledge, stated_kinds, self.maps_version, site.name, site.training
        )

    @property
    def data_digest(self) -> str:
        """A digest that changes when there are new scans, verdicts or planned work."""
        return digests.data_digest(self._knowledge, self._scans, self.until)

    def labels(self, image: Image, interval: int) -> Labels:
        """Label the site's history for one kind of image, with `interval` trains skipped inside
        each image.
        """
        form = images.FORMS[image]
        return self._labels(1 if form.summed else self.bands, form.raw, interval)

    def labels_of_model(self, design: Design) -> Labels:
        """Label the site's history, with the images that a stored model takes."""
        raw = images.FORMS[design.image].raw
        labels = self._labels(design.bands, raw, design.interval)
        if design.frozen_baseline and (frozen := self._history(design.bands, raw, frozen_baseline=True)):
            return replace(labels, history=replace(labels.history, planes=frozen.planes))
        return labels

    def _history(self, bands: int, raw: bool, frozen_baseline: bool = False) -> ScanHistory | None:
        """Read and score the scans, which is done once for each kind of image."""
        if (key := (bands, raw, frozen_baseline)) not in self._histories:
            budget = self._site.detection.false_cases_per_km_year
            self._histories[key] = build_history(
                (scan for scan in self.stored_scans(bands) if self._thinning.needs(scan.section, scan.time)),
                self._knowledge,
                bands,
                replace(DEFAULTS, false_cases_per_km_year=budget),
                lambda scan: scan.planes(raw, frozen_baseline),
                self._site.state_dir,
                lambda scan: self._thinning.keeps(scan.section, scan.time),
            )
        return self._histories[key]

    def _labels(self, bands: int, raw: bool, interval: int) -> Labels:
        """Label the site's history in the given number of bands, or explain why there is too little."""
        history = self._history(bands, raw)
        needed = images.trains_needed(interval) + MIN_IMAGES
        if history is None or max(history.seen[run].any(axis=1).sum() for run in history.sequences) < needed:
            raise SlabwatchError(
                f"too few trains to train on: with `training.interval` {interval} it takes"
                f" {DEFAULTS.baseline.warm_up_trains + needed} on one track;"
                " let the daemon run longer, or replay more recordings"
            )
        position = partial(format_position, mapped=self._maps.current.mapped, posts=self._site.posts)
        labels = label(history.at_interval(interval), self._knowledge, position)
        if not labels.places:
            raise SlabwatchError(
                "no listed place has been seen by enough trains: check that the ledger's chainages lie on the"
                " monitored track, and that trains have passed between its `found` and `repaired` dates"
            )
        return labels

    def stored_scans(self, bands: int = 1) -> Iterator[Scan]:
        """The scans as they were measured, by channel, if they can be read in so many bands."""
        return (scan for scan in scans.read_scans(self._store, self._maps) if self._is_usable(scan, bands))

    def _is_usable(self, scan: Scan, bands: int) -> bool:
        self.check_deadline()
        placed = scan.track_map.mapped == self._maps.current.mapped
        return placed and scan.time <= self.until and scan.suits(bands, self.simulated, self._site.simulated)
