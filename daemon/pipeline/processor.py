"""Sightings into the store: scored, weighed against the cases, and queued for Redis, in one transaction."""

from collections import Counter
from collections.abc import Sequence

import structlog

from daemon.pipeline.case_updates import CaseUpdater
from daemon.pipeline.scoring import LineScorer
from daemon.pipeline.system_cases import Faults, Silent
from ingest.tracking.cut_detector import Cut
from ingest.tracking.tracker import Observation, StreamStarted
from ingest.tracking.waterfall import CELL_M
from slabwatch.observations.passage import DIRECTIONS, Passage
from slabwatch.observations.scan import Scan
from slabwatch.publishing import events
from slabwatch.site.config import Site
from slabwatch.site.state import SiteState
from slabwatch.store import outbox, scans
from slabwatch.store.database import Store
from slabwatch.store.passages import add_passage, data_time

log = structlog.get_logger()


class Processor:
    """Serves the live monitor and replay alike. Only a live source's data is news whatever its date."""

    def __init__(self, site: Site, store: Store, *, live: bool, publish: bool) -> None:
        self._site, self._store, self._live = site, store, live
        self._publish = publish and site.redis is not None
        self.counts: Counter[str] = Counter()
        self._uncommitted: Counter[str] = Counter()
        self.reload()

    def reload(self) -> None:
        """Know only what the store holds, as after a transaction that failed."""
        site, store = self._site, self._store
        self.state = SiteState(site, store, unattended=self._live)
        self.scorer = LineScorer(site, store, self.state)
        self.case_updater = CaseUpdater(site, store, self.state, self._publish)
        self._faults = Faults(store, self.case_updater)

    def catch_up(self) -> None:
        """Follow the ledger, the map and the model, ahead of the next train."""
        self._follow(scans.latest_kind(self._store))
        if self.scorer.unsaved:
            with self._store.transaction():
                self.scorer.save()

    def keep(self, observations: Sequence[Observation | Silent]) -> None:
        scan = next((observation for observation in observations if isinstance(observation, Scan)), None)
        self._follow((len(scan.level_db), scan.simulated) if scan else None)
        self._uncommitted.clear()
        with self._store.transaction():
            self.state.follow_store()
            for observation in observations:
                self._take(observation)
            self.case_updater.save()
            self.scorer.save()
        self.counts.update(self._uncommitted)

    def _follow(self, kind: tuple[int, bool] | None) -> None:
        self.state.follow_files()
        self.state.follow_store()
        self.scorer.follow_model()
        if kind:
            self.scorer.prepare(kind[0], kind[1] or self._site.simulated)

    def _take(self, observation: Observation | Silent) -> None:
        match observation:
            case Scan():
                self._scan(observation)
            case Passage():
                self._passage(observation)
            case Silent():
                self._faults.silence(observation)
            case StreamStarted() if self._is_news(observation.time):
                self._faults.rows_began(observation, self._live)
            case Cut() if self._is_news(observation.time):
                self._faults.cut(
                    observation.time, observation.chainage_m, CELL_M, self.state.maps.at(observation.time)
                )

    def _is_news(self, time: float) -> bool:
        return self._live or time > data_time(self._store)

    def _scan(self, scan: Scan) -> None:
        if scans.has_scan(self._store, scan):
            return
        if self._is_news(scan.time):
            self.state.follow_spacing(scan)
            self.case_updater.follow_ledger(scan.time)
        assessment = self.scorer.assess(scan, self._live)
        scans.add_scan(self._store, scan, assessment.scores.pack() if assessment else None)
        self._uncommitted["scans"] += 1
        if assessment:
            watch, classifier = self.scorer.watch(scan.section), self.scorer.classifier
            self._faults.scan(scan, watch, assessment)
            model = classifier.version if classifier else None
            self.case_updater.weigh(scan, watch, assessment.findings, assessment.context, model)

    def _passage(self, passage: Passage) -> None:
        self._faults.passage_ended(passage.id, passage.end, self.state.maps.at(passage.end))
        if not add_passage(self._store, passage):
            self._uncommitted["skipped"] += 1
            return
        self._uncommitted["passages"] += 1
        if self._publish:
            outbox.queue(self._store, events.PASSAGES, events.passage(self._site.name, passage))
        if self._live:
            log.info(
                "passage", id=passage.id, direction=DIRECTIONS[passage.direction], speed_kmh=passage.speed_kmh
            )
