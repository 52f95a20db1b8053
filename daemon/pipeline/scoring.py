"""Keeps the scorers of all a site's sections, and the site's live model, in step with the store."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING

import structlog

from daemon.pipeline.line_traffic import LineTraffic
from models.classifier import images
from models.classifier.bundle import live_version, load_bundle
from models.detector import LiveModel
from models.parameters import DEFAULTS
from models.preprocessing.grid import section_span
from models.saved_state import pack, unpack
from models.section_scorer import Assessment, SectionScorer
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Context
from slabwatch.site.state import SiteState
from slabwatch.store import detector_state, scans
from slabwatch.store.database import Store
from slabwatch.store.detector_state import PackedState
from slabwatch.store.facts import LEARNING_BASIS, LearningBasis

if TYPE_CHECKING:
    from models.classifier.predictor import Classifier

log = structlog.get_logger()

RECALL_MARGIN = 3
"""A restart rereads this many trains for each one that an image needs: one a track, and a spare."""
CHECKPOINT_SCANS = 100
"""A section's learned state is some 2 MB, so it is stored only once in this many scans.

After a restart, the daemon learns again from the scans that came after the state was last stored.
"""


@dataclass
class Relearning:
    """The progress of learning the baselines again from all the stored scans."""

    remaining: Iterator[Scan]
    total: int
    done: int = 0

    @property
    def share_done(self) -> float:
        """The share of the stored scans relearned, capped at 0.99 as a new map may split them into more."""
        return min(self.done / max(self.total, 1), 0.99)


class LineScorer:
    """Scores scans with the scorer of their section, and loads, relearns and saves those scorers."""

    def __init__(self, site: Site, store: Store, state: SiteState) -> None:
        self._site, self._store, self._state = site, store, state
        self._sections: dict[int, SectionScorer] = {}
        self.traffic = LineTraffic(site, store)
        self._unsaved: set[int] = set()
        self._since_checkpoint: Counter[int] = Counter()
        """For each section, the scans that it has learned from since its state was last stored."""
        self._parameters = replace(DEFAULTS, false_cases_per_km_year=site.detection.false_cases_per_km_year)
        self._replaces_stored_state = False
        self._basis: LearningBasis | None = None
        self._image_trains = 0
        self._loaded: Classifier | None = None
        self._loaded_version: str | None = None
        self._model_changed = False
        self.classifier: Classifier | None = None
        """The live model, or None if there is none or it was trained on another kind of scan."""
        self.relearning: Relearning | None = None
        """The relearning of the baselines that is under way, if any, during which no new scan is scored."""

    def follow_model(self) -> None:
        """Load the live model if it has changed. With no model, the change detector works alone."""
        version = live_version(self._site.state_dir)
        if version == self._loaded_version:
            return
        self._loaded_version, self._model_changed = version, True
        try:
            self._loaded = None if version is None else self._load(version)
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
        torch.set_num_threads(1)  # a second thread would mostly spin, and take the receiver's core
        device = pick_device(self._site.device)
        classifier = Classifier(bundle, device, lambda cause: log.error("scoring on the CPU", cause=cause))
        log.info("model loaded", version=version, device=describe_device(device))
        return classifier

    def prepare(self, bands: int, simulated: bool) -> None:
        """Get ready for scans of this kind: load the stored state if it fits, or else begin to relearn."""
        model = self._loaded
        fits = model is not None and model.manifest.fits(bands, simulated)
        bands = model.manifest.design.bands if model and fits else bands
        basis = LearningBasis(self._state.maps.version, bands, simulated)
        # `alerts reopen` asks for relearning by removing the stored basis.
        is_stored = self._replaces_stored_state or LEARNING_BASIS.read(self._store) is not None
        if basis == self._basis and is_stored and not self._model_changed:
            return
        if model and not fits:
            log.warning(
                "model not used: it was trained on other bands, or on simulated data", version=model.version
            )
        self.classifier = model if fits else None
        interval = model.manifest.design.interval if model else self._site.training.interval
        self._image_trains = images.trains_needed(interval)
        is_under_way = self.relearning is not None and basis == self._basis
        self._basis, self._model_changed = basis, False
        if is_under_way:
            return
        self._sections, self.relearning = {}, None
        self._unsaved.clear()
        self._since_checkpoint.clear()
        self._replaces_stored_state = LEARNING_BASIS.read(self._store) != basis or not self._load_state()
        if self._replaces_stored_state:
            self._sections = {}
            self.traffic.forget()
            history = scans.read_scans(self._store, self._state.maps)
            self.relearning = Relearning(history, scans.count_scans(self._store))
        else:
            self._recall_recent_trains()

    def _load_state(self) -> bool:
        """Load what each section had learned, and return False if any of it is missing or does not fit."""
        for section, stored in detector_state.section_states(self._store).items():
            for part in self._section(section).parts:
                packed = stored.get(part.name)
                if not (packed and packed.version == part.state_version and unpack(packed.arrays, part)):
                    return False
        return True

    def _recall_recent_trains(self) -> None:
        """Learn again from the scans since the state was last stored, and reload those that images need."""
        image_trains = self._image_trains if self.classifier else 0
        since = scans.start_of_recent_passage(self._store, CHECKPOINT_SCANS + RECALL_MARGIN * image_trains)
        for scan in filter(self._is_usable, scans.read_scans(self._store, self._state.maps, since)):
            if self.is_new(scan):
                self._step(scan, self._context(scan, scan.time))
            elif self.classifier:
                self._section(scan.section).recall(scan, self._context(scan, scan.time))

    def relearn(self, seconds: float) -> None:
        """Learn from further stored scans for about `seconds`. The caller must not be in a transaction."""
        if self.relearning is None:
            return
        deadline = time.monotonic() + seconds
        for scan in self.relearning.remaining:
            if self._is_usable(scan):
                assessment = self._step(scan, self._context(scan, scan.time))
                self.traffic.add_scan(scan, assessment.train.scan.track, live=False)
            self.relearning.done += 1
            if time.monotonic() > deadline:
                return
        self.relearning = None

    def is_new(self, scan: Scan) -> bool:
        """Whether the scan is later than the last that was scored in its section and direction."""
        return self._section(scan.section).is_new(scan)

    @property
    def has_current_maps(self) -> bool:
        """Whether the baselines rest on the maps that the store holds now."""
        return self._basis is not None and self._basis.maps_version == self._state.maps.version

    def score(self, scan: Scan, *, live: bool) -> tuple[Assessment, Context] | None:
        """Score a scan, or return None if its bands or its being simulated do not match the baselines."""
        if not self._is_usable(scan):
            return None
        context = self._context(scan, scan.time)
        if live:
            known = self._context(scan, inf).known
            for each in (context, *context.by_track.values()):
                each.found_later.clear()  # nothing has been found in the future, so such a date is a slip
                each.known += known  # even if the data's clock has been set back
        model = LiveModel(self.classifier, self._site.defect_kinds) if self.classifier else None
        assessment = self._step(scan, context, model)
        self.traffic.add_scan(scan, assessment.train.scan.track, live=live)
        return assessment, context

    def _step(self, scan: Scan, context: Context, model: LiveModel | None = None) -> Assessment:
        self._unsaved.add(scan.section)
        self._since_checkpoint[scan.section] += 1
        return self._section(scan.section).step(scan, context, model)

    @property
    def has_unsaved_state(self) -> bool:
        """Whether `save` has anything new to write to the store."""
        return self.relearning is None and (self._replaces_stored_state or bool(self._unsaved))

    def save(self, *, everything: bool = False) -> None:
        """Write each section's coverage, and its learned state if that is due, in the caller's transaction.

        Nothing is written during relearning, so that the store never holds half-learned baselines.
        """
        if self.relearning:
            return
        self.traffic.save()
        if self._basis is None:
            return
        if self._replaces_stored_state:
            detector_state.start_afresh(self._store, self._basis)
        for section in self._unsaved:
            scorer = self._sections[section]
            detector_state.save_coverage(self._store, section, scorer.newest_time, scorer.coverage())
        for section, count in list(self._since_checkpoint.items()):
            if everything or self._replaces_stored_state or count >= CHECKPOINT_SCANS:
                parts = self._sections[section].parts
                state = {part.name: PackedState(part.state_version, pack(part)) for part in parts}
                detector_state.save_state(self._store, section, state)
                del self._since_checkpoint[section]
        self._replaces_stored_state, self._unsaved = False, set()

    def _is_usable(self, scan: Scan) -> bool:
        basis = self._basis
        return basis is not None and scan.suits(basis.bands, basis.simulated, self._site.simulated)

    def _section(self, section: int) -> SectionScorer:
        if section not in self._sections:
            assert self._basis is not None
            self._sections[section] = SectionScorer(
                section, self._basis.bands, parameters=self._parameters, image_trains=self._image_trains
            )
        return self._sections[section]

    def _context(self, scan: Scan, time: float) -> Context:
        return self._state.knowledge.context(time, section_span(scan.section))
