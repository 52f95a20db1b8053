"""The sections' watches and the live model, kept in step with the store."""

from math import inf
from typing import TYPE_CHECKING

import structlog

from models.classifier import images
from models.classifier.bundle import live_version, load_bundle
from models.preprocessing.grid import POINTS, origin_m
from models.saved_state import pack, unpack
from models.section_scorer import LEAST_RECENT, Assessment, SectionScorer
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Context
from slabwatch.site.state import SiteState
from slabwatch.store import detector_state, scans
from slabwatch.store.database import Store
from slabwatch.store.detector_state import Basis

if TYPE_CHECKING:
    from models.classifier.predictor import Classifier

log = structlog.get_logger()

UNPREPARED = Basis("", 0, False)
RECALL_MARGIN = 3
"""Trains read back for each one needed in one direction: both directions, and some to spare."""


class LineScorer:
    def __init__(self, site: Site, store: Store, state: SiteState) -> None:
        self._site, self._store, self._state = site, store, state
        self._watches: dict[int, SectionScorer] = {}
        self._unsaved: set[int] = set()
        self._relearned = False
        self._basis = UNPREPARED
        self._interval = site.training.interval
        self._model: Classifier | None = None
        self._model_version: str | None = None
        self.classifier: Classifier | None = None
        """The live model, if it fits the scans."""

    def follow_model(self) -> None:
        """Load the live model if it has changed. Without one, the change detector carries on alone."""
        version = live_version(self._site.state_dir)
        if version == self._model_version:
            return
        self._model_version, self._basis = version, UNPREPARED
        try:
            self._model = None if version is None else self._load(version)
        except SlabwatchError as error:
            log.error("model not loaded", cause=str(error))

    def _load(self, version: str) -> "Classifier":
        import torch

        from models.classifier.device import describe_device, pick_device
        from models.classifier.predictor import Classifier

        bundle = load_bundle(self._site.state_dir, version)
        if bundle.manifest.site != self._site.name:
            raise SlabwatchError(
                f"model {version} belongs to the site {bundle.manifest.site!r}; run `slabwatch train`"
            )
        torch.set_num_threads(1)  # a second one would mostly spin, and take the receiver's core
        device = pick_device(self._site.device)
        classifier = Classifier(bundle, device, lambda cause: log.error("scoring on the CPU", cause=cause))
        log.info("model loaded", version=version, device=describe_device(device))
        return classifier

    def prepare(self, bands: int, simulated: bool) -> None:
        """Get ready for scans of this kind, outside a transaction: it may read the whole history."""
        model = self._model
        fits = model is not None and model.manifest.fits(bands, simulated)
        bands = model.manifest.design.bands if model and fits else bands
        basis = Basis(self._state.maps.version, bands, simulated)
        if basis == self._basis:
            return
        if model and not fits:
            log.warning(
                "model not used: it was trained on other bands, or on simulated data", version=model.version
            )
        self.classifier = model if fits else None
        self._basis, self._watches = basis, {}
        self._interval = model.manifest.design.interval if model else self._site.training.interval
        self._relearned = detector_state.learned_from(self._store) != basis
        if self._relearned:
            for scan in scans.read_scans(self._store, self._state.maps):
                if self._usable(scan):
                    self._step(scan, None)
            return
        for section, packed in detector_state.watch_states(self._store).items():
            unpack(packed, self.watch(section).learned)
        needed = RECALL_MARGIN * max(LEAST_RECENT, images.trains_needed(self._interval))
        for scan in scans.read_scans(
            self._store, self._state.maps, scans.time_of_recent(self._store, needed)
        ):
            if self._usable(scan) and not self.watch(scan.section).is_news(scan):
                self.watch(scan.section).recall(scan, self._context(scan, scan.time), self._interval)

    def _usable(self, scan: Scan) -> bool:
        return scan.suits(self._basis.bands, self._basis.simulated, self._site.simulated)

    def watch(self, section: int) -> SectionScorer:
        if section not in self._watches:
            self._watches[section] = SectionScorer(section, self._basis.bands)
        return self._watches[section]

    def _context(self, scan: Scan, time: float) -> Context:
        return self._state.knowledge.context(time, (origin_m(scan.section), origin_m(scan.section) + POINTS))

    def assess(self, scan: Scan, live: bool) -> Assessment | None:
        """Score the scan, unless it is older than its section's last, or was cut by an outdated map."""
        news = live or self.watch(scan.section).is_news(scan)
        current = self._basis.maps == self._state.maps.version
        if news and current and scan.track_map == self._state.maps.at(scan.time) and self._usable(scan):
            return self._step(scan, self.classifier, live)
        return None

    def _step(self, scan: Scan, classifier: "Classifier | None", live: bool = False) -> Assessment:
        context = self._context(scan, scan.time)
        if live:
            context.awaited.clear()  # nothing has been found in the future, so such a date is a slip
            context.known += self._context(scan, inf).known  # even if the data's clock has been set back
        self._unsaved.add(scan.section)
        return self.watch(scan.section).step(
            scan, context, classifier, self._site.defect_kinds, self._interval
        )

    @property
    def unsaved(self) -> bool:
        return self._relearned or bool(self._unsaved)

    def save(self) -> None:
        """Write what has been learned, in the caller's transaction."""
        if self._relearned:
            detector_state.start_afresh(self._store, self._basis)
        for section in self._unsaved & self._watches.keys():
            watch = self._watches[section]
            time = float(watch.learned.newest.max())
            detector_state.save_watch(self._store, section, time, watch.coverage(), pack(watch.learned))
        self._relearned, self._unsaved = False, set()
