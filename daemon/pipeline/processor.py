"""Stores each observation together with its scores, case changes and events, in one transaction."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import structlog

from daemon.pipeline.case_updates import CaseUpdater
from daemon.pipeline.fold_cases import clear_folds, raise_fold
from daemon.pipeline.overdue_tracks import OverdueTracks
from daemon.pipeline.scoring import LineScorer
from daemon.pipeline.stream_clock import Tick
from daemon.pipeline.system_cases import SourceSilence, SystemCases
from ingest.tracking.cut_detector import Cut
from ingest.tracking.fold_finder import Fold
from ingest.tracking.tracker import Observation, StreamStarted
from ingest.tracking.waterfall import CELL_M
from slabwatch.observations.passage import DIRECTIONS, Passage
from slabwatch.observations.scan import Scan
from slabwatch.publishing import events
from slabwatch.site.config import Site
from slabwatch.site.state import SiteState
from slabwatch.store import daily_record, outbox, scans, waiting_scans
from slabwatch.store.database import Store
from slabwatch.store.facts import RELEARNING, RelearningProgress
from slabwatch.store.passages import add_passage, data_time, find_passage, update_passage
from slabwatch.store.renumbering import renumber

log = structlog.get_logger()

SLICE_S = 0.25
"""Relearning and the scoring of waiting scans stop after this long, so that new trains can be stored."""
PROGRESS_LOG_S = 10.0
"""The progress of relearning the baselines is logged at most once in this many seconds."""

Report = Observation | SourceSilence | Tick
"""Anything that the processor takes."""


class Processor:
    """Scores and stores the tracker's observations, for the live daemon and for replay alike.

    Live data always counts as new, whatever its date. Replayed data counts only if it is later than what the
    store already has. While the baselines are relearned, live scans are stored and wait to be scored.
    """

    def __init__(self, site: Site, store: Store, *, live: bool, publish: bool) -> None:
        self._site, self._store, self._live = site, store, live
        self._publish = publish and site.redis is not None
        self.counts: Counter[str] = Counter()
        self._uncommitted: Counter[str] = Counter()
        self._progress_logged_at: float | None = None
        self._kind: tuple[int, bool] | None = None
        """The number of bands of the last scan to arrive, and whether it was simulated."""
        self.reload()

    def reload(self) -> None:
        """Forget all that is in memory and read the store again, as after a transaction that failed."""
        site, store = self._site, self._store
        renumber(store, site)
        self.state = SiteState(site, store, unattended=self._live)
        self.scorer = LineScorer(site, store, self.state)
        self.case_updater = CaseUpdater(site, store, self.state, self._publish)
        self._has_announced_terms = False
        self._system_cases = SystemCases(store, self.case_updater)
        self._overdue = OverdueTracks(site, store, self.state, self.case_updater, self.scorer.traffic)
        self.waiting_scans = waiting_scans.count(store)
        self._stored_progress = RELEARNING.read(store)

    @property
    def relearning_share(self) -> float | None:
        """The share of the stored scans relearned: 1 while new scans wait for scoring, and then None."""
        if relearning := self.scorer.relearning:
            return relearning.share_done
        return 1.0 if self.waiting_scans else None

    def catch_up(self, upcoming: Scan | None = None) -> None:
        """Pick up any new ledger, map or model, then relearn or score waiting scans for about `SLICE_S`."""
        if upcoming:
            self._kind = len(upcoming.level_db), upcoming.simulated
        self._follow(
            self._kind or waiting_scans.last_kind(self._store) or scans.newest_scan_kind(self._store)
        )
        if not self._has_announced_terms:
            with self._store.transaction():
                self.state.follow_store()
                self.case_updater.announce_new_terms()
            self._has_announced_terms = True
        if self._live and upcoming is None and self.case_updater.shelved_faults(time.time()):
            with self._store.transaction():
                self.state.follow_store()
                self.case_updater.wake_faults(time.time())
        self.scorer.relearn(SLICE_S)
        scores_waiting = self.waiting_scans and not self.scorer.relearning
        if scores_waiting or self.scorer.has_unsaved_state or self._progress() != self._stored_progress:
            with self._store.transaction():
                self.state.follow_store()
                if scores_waiting and self.scorer.has_current_maps:
                    self._score_waiting_scans()
                self._save()
        self._log_progress()

    def process(self, observations: Sequence[Report]) -> None:
        """Store these observations, and all that follows from them, in one transaction."""
        if scan := next((each for each in observations if isinstance(each, Scan)), None):
            self.catch_up(scan)
            while not self._live and self.relearning_share is not None:
                self.catch_up(scan)
        else:
            self._follow(None)
        self._uncommitted.clear()
        with self._store.transaction():
            self.state.follow_store()
            for observation in observations:
                self._take(observation)
            self._save()
        self.counts.update(self._uncommitted)

    def finish(self) -> None:
        """Save all that has been learned, so that the next start need not go over the last scans again."""
        with self._store.transaction():
            self.scorer.save(everything=True)

    def _follow(self, kind: tuple[int, bool] | None) -> None:
        """Pick up any new ledger, map or model, and prepare for scans of this (bands, simulated) `kind`."""
        self.state.follow_files()
        self.state.follow_store()
        self.scorer.follow_model()
        if kind:
            self.scorer.prepare(kind[0], kind[1] or self._site.simulated)

    def _save(self) -> None:
        self.case_updater.save()
        self.scorer.save()
        if (progress := self._progress()) != self._stored_progress:
            if progress:
                RELEARNING.write(self._store, progress)
            else:
                RELEARNING.clear(self._store)
            self._stored_progress = progress

    def _progress(self) -> RelearningProgress | None:
        """Return relearning's progress in whole per cent, so that it is stored about 100 times at most."""
        share = self.relearning_share
        return None if share is None else RelearningProgress(round(share, 2))

    def _log_progress(self) -> None:
        share, now, logged_at = self.relearning_share, time.monotonic(), self._progress_logged_at
        if share is None and logged_at is not None:
            log.info("the baselines are relearned, and no train is waiting to be scored")
            self._progress_logged_at = None
        elif share is not None and (logged_at is None or now > logged_at + PROGRESS_LOG_S):
            log.info("relearning the baselines", done=f"{share:.0%}", waiting_scans=self.waiting_scans)
            self._progress_logged_at = now

    def _take(self, observation: Report) -> None:
        match observation:
            case Scan():
                self._take_scan(observation)
            case Passage():
                self._take_passage(observation)
            case SourceSilence():
                self._system_cases.source_fell_silent(observation)
            case Tick() if self.relearning_share is None and self._is_new(observation.time):
                self.scorer.traffic.add_tick(observation, live=self._live)
                self._overdue.review(observation.time)
            case StreamStarted() if self._is_new(observation.time):
                self._system_cases.stream_started(observation, self._live)
            case Fold() if self._is_new(observation.time):
                raise_fold(self.case_updater, observation, self.state.maps.at(observation.time))
            case Cut() if self._is_new(observation.time):
                track_map = self.state.maps.at(observation.time)
                self._system_cases.fibre_cut(observation.time, observation.chainage_m, CELL_M, track_map)

    def _is_new(self, time: float) -> bool:
        return self._live or time > data_time(self._store)

    def _take_scan(self, scan: Scan) -> None:
        if scans.has_scan(self._store, scan):
            return
        self._uncommitted["scans"] += 1
        if self._is_new(scan.time):
            self.state.follow_spacing(scan)
            self.case_updater.follow_time(scan.time)
        is_up_to_date = self.relearning_share is None and self.scorer.has_current_maps
        can_score = is_up_to_date and scan.track_map == self.state.maps.at(scan.time)
        if self._live and not can_score:
            waiting_scans.add(self._store, scans.add_scan(self._store, scan, None))
            self.waiting_scans += 1
        elif can_score and (self._live or self.scorer.is_new(scan)):
            scans.add_scan(self._store, *self._score(scan, live=self._live))
        else:
            scans.add_scan(self._store, scan, None)

    def _score(self, scan: Scan, *, live: bool) -> tuple[Scan, bytes | None]:
        """Score a scan if possible, update the cases, and return the scan with its track and scores."""
        if not (scored := self.scorer.score(scan, live=live)):
            return scan, None
        assessment, context = scored
        scan = replace(scan, track=assessment.train.scan.track)
        classifier = self.scorer.classifier
        self._system_cases.follow_scan(scan, assessment)
        self.case_updater.follow_scan(scan, assessment, context, classifier.version if classifier else None)
        daily_record.add_scores(self._store, scan, assessment.scores, self._site.timezone)
        return scan, assessment.scores.pack()

    def _score_waiting_scans(self) -> None:
        """Score the stored trains that have waited longest, stopping after about `SLICE_S`."""
        store, deadline = self._store, time.monotonic() + SLICE_S
        # Waiting trains came live, so their alerts are sent even if a replay is what scores them.
        self.case_updater.publish = self._site.redis is not None
        while time.monotonic() < deadline and (passage_id := waiting_scans.first_train(store)):
            for scan in scans.read_waiting_train(store, self.state.maps, passage_id):
                on_track, packed = self._score(scan, live=True)
                if packed:
                    scans.set_scores(store, on_track, packed)
            waiting_scans.remove_train(store, passage_id)
            if passage := find_passage(store, passage_id):
                update_passage(store, scans.with_track(store, passage))
                self._end_passage(passage)
        self.case_updater.publish = self._publish
        self.waiting_scans = waiting_scans.count(store)

    def _end_passage(self, passage: Passage) -> None:
        self._system_cases.passage_ended(passage, self.state.maps.at(passage.end))

    def _take_passage(self, passage: Passage) -> None:
        if not (self.waiting_scans and waiting_scans.has_train(self._store, passage.id)):
            self._end_passage(passage)
        passage = scans.with_track(self._store, passage)
        if not add_passage(self._store, passage):
            self._uncommitted["skipped"] += 1
            return
        self._uncommitted["passages"] += 1
        clear_folds(self.case_updater, passage)
        if self.relearning_share is None and (self._live or passage.end >= data_time(self._store)):
            self._overdue.review(passage.end)
        if self._publish:
            outbox.queue(
                self._store, events.PASSAGES, events.passage(self._site.name, passage, self._site.terms)
            )
        if self._live:
            log.info(
                "passage", id=passage.id, direction=DIRECTIONS[passage.direction], speed_kmh=passage.speed_kmh
            )
