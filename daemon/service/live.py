"""Runs the live daemon as four stages, each in its own thread, joined by bounded queues.

The receiver turns rows into frames, and the tracker finds trains in them. The processor (`keeper` in logs and
metrics) scores and stores the scans, and the publisher (`courier`) sends events to Redis. The receiver never
waits for a later stage: if its queue is full, it drops frames and counts them.
"""

import gc
import queue
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import structlog

from daemon.pipeline.processor import Processor, Report
from daemon.pipeline.retention import prune
from daemon.pipeline.stream_clock import StreamClock
from daemon.pipeline.system_cases import SourceSilence
from daemon.service.health import BEAT_S, Beat, Health
from daemon.service.lost_store import report_if_lost
from daemon.service.metrics import Metrics
from daemon.service.redis_publisher_thread import OutboxPublisher
from daemon.service.self_report import SelfReport, write_report
from daemon.service.store_retry import retry_while_unwritable
from daemon.service.systemd import feed_watchdog, notify
from daemon.service.warm_up import warm_up
from ingest.envelope.frames import FRAME_S, Envelope, Frame
from ingest.stream.subscriber import Subscriber
from ingest.tracking.tracker import MAX_GAP_S, Tracker
from slabwatch.site.config import Site
from slabwatch.stop_signals import stop_on_signal
from slabwatch.store.database import Store
from slabwatch.store.maps import Maps, orient_by_file

log = structlog.get_logger()

FRAME_QUEUE_BYTES = 256 << 20
"""The most memory that frames waiting for the tracker may take."""
FRAME_QUEUE_S = 3600.0
"""The most seconds of data that may wait for the tracker."""
OBSERVATION_QUEUE = 256
"""The most batches of scans and passages that may wait for the processor."""
PRUNE_EVERY_S = 3600.0
CATCH_UP_BEATS = 2
"""An idle processor looks for new verdicts, tables and models once in this many heartbeats."""
STAGES = "receiver", "tracker", "keeper", "courier"
"""The stages' names, as they appear in logs and metrics."""
SQLITE_STEPS_PER_BEAT = 1000
"""A long query sends a heartbeat after this many SQLite instructions, or about thirty scans."""
DRAIN_S = 2.0
"""At shutdown, the receiver spends at most this long on messages that have already arrived."""
BACKLOG_S = 15.0
"""At shutdown, the tracker spends at most this long on waiting frames, so that systemd need not kill it."""
SWITCH_INTERVAL_S = 0.0005
"""Python's thread switch interval, shortened so that the receiver gets the GIL back quickly.

The receiver must win the GIL back after each message, which may be thousands of times a second, so a long
interval would make it fall behind.
"""


@dataclass(frozen=True)
class RowsPaused:
    """A notice to the tracker that rows have stopped, so it should finish the trains that it is following."""


class Monitor:
    """The live daemon of one site: its threads, its queues and its status page."""

    def __init__(self, site: Site, store: Store) -> None:
        self._site, self._store, self._stop = site, store, threading.Event()
        self._frames: queue.SimpleQueue[Frame | RowsPaused | SourceSilence | None] = queue.SimpleQueue()
        self._observations: queue.Queue[list[Report] | None] = queue.Queue(OBSERVATION_QUEUE)
        self._envelope, self._subscriber = Envelope(), Subscriber(site.source)
        self._tracker, self._health = Tracker(site.trains), Health()
        orient_by_file(store, site, None)
        report_if_lost(site, store)
        self._processor = Processor(site, store, live=True, publish=True)
        self._metrics = Metrics(self._envelope.counts, self._subscriber, self._processor, self._health)
        self._metrics.watch_queues(frames=self._frames.qsize, sightings=self._observations.qsize)
        self._publisher = OutboxPublisher(site, self._metrics, self._health, self._stop)
        self._failure: BaseException | None = None
        self._maps: Maps
        self._device: str
        self._receiving = False
        self._version = version("slabwatch")
        self._reported: SelfReport | None = None
        self._status = f"Subscribed to {site.source.endpoint}"

    def run(self) -> None:
        """Run until SIGTERM or SIGINT, and store the data that had arrived by then.

        If any thread fails, the daemon stops and that thread's exception is raised.
        """
        with self._served():
            self._prepare()
            with stop_on_signal(self._stop):
                self._run_stages()
        if self._failure:
            raise self._failure
        log.info("stopped", rows=self._envelope.counts.rows, lost_rows=self._envelope.counts.lost_rows)

    def _run_stages(self) -> None:
        stop, health = self._stop, self._health
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        receiving, tracking, processing, delivering = map(health.register, STAGES)
        receiver = self._start("receiver", lambda: self._receive(receiving), lambda: self._frames.put(None))
        self._start("tracker", lambda: self._track(tracking), lambda: self._observations.put(None))
        publisher = self._start("courier", lambda: self._publisher.run(delivering), stop.set)
        self._start("pruner", self._prune)
        self._start("watchdog", lambda: feed_watchdog(health, stop))
        try:
            self._process(processing)
        finally:
            stop.set()
            health.ready = False
            notify("STOPPING=1")
            receiver.join()
            self._publisher.finish(publisher)

    def _served(self) -> AbstractContextManager[None]:
        if self._site.http is None:
            return nullcontext()
        from daemon.web.live_state import LiveState
        from daemon.web.routes import application
        from daemon.web.server import served

        live = LiveState(self._health, self._envelope.counts, self._tracker, self._processor, self._publisher)
        return served(self._site.http, application(self._site, live, self._metrics), self._fail)

    def _prepare(self) -> None:
        notify("STATUS=Warming up")
        from models.classifier.device import describe_device, pick_device

        self._device = describe_device(pick_device(self._site.device))
        log.info("starting", site=self._site.name, device=self._device, redis=self._site.redis is not None)
        warm_up()
        self._processor.catch_up()
        self._maps = self._processor.state.maps
        # Exempt start-up's objects from garbage collection: scanning them holds the GIL for 0.1 s.
        gc.collect()
        gc.freeze()

    def _start(
        self, name: str, work: Callable[[], None], then: Callable[[], None] = lambda: None
    ) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._fail(error)
            finally:
                then()

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._stop.set()

    def _receive(self, beat: Beat) -> None:
        source = self._site.source
        heard_at, data_time = time.monotonic(), time.time()
        paused = silent = False
        with self._subscriber as subscriber:
            self._health.ready = True
            log.info("subscribed", endpoint=source.endpoint, protocol=source.protocol)
            notify("READY=1", f"STATUS=Subscribed to {source.endpoint}")
            while not self._stop.is_set():
                beat()
                # Only a frame ends a silence, since rows whose timestamps have stuck are of no use.
                if frame := self._take_messages():
                    heard_at, data_time = time.monotonic(), frame.time
                    paused = silent = False
                    self._receiving = True
                    continue
                quiet_s = time.monotonic() - heard_at - subscriber.message_s
                if not paused and quiet_s > min(MAX_GAP_S, source.silence_s):
                    paused, self._receiving = True, False
                    self._frames.put(RowsPaused())
                if not silent and quiet_s > source.silence_s:
                    silent = True
                    self._frames.put(SourceSilence(data_time + source.silence_s, source.silence_s))
            deadline = time.monotonic() + DRAIN_S
            while subscriber.has_queued and time.monotonic() < deadline:
                self._take_messages()

    def _take_messages(self) -> Frame | None:
        """Read the interrogator's next messages, queue each frame whose rows are now all in, and return the
        last frame, if any.
        """
        # The frames are queued together, so that the tracker wakes once for all of them.
        frames = [frame for rows in self._subscriber.receive() for frame in self._envelope.push(rows)]
        for frame in frames:
            if self._frames.qsize() < min(FRAME_QUEUE_BYTES / frame.energy.nbytes, FRAME_QUEUE_S / FRAME_S):
                self._frames.put(frame)
            else:
                self._metrics.dropped_frames.inc()
        return frames[-1] if frames else None

    def _track(self, beat: Beat) -> None:
        running_at, clock = time.monotonic(), StreamClock(self._tracker)
        while True:
            beat()
            if not self._stop.is_set():
                running_at = time.monotonic()
            self._health.behind_s = self._frames.qsize() * FRAME_S
            try:
                item = self._frames.get(timeout=BEAT_S)
            except queue.Empty:
                continue
            found: list[Report]
            if isinstance(item, Frame):
                if time.monotonic() > running_at + BACKLOG_S and self._stop.is_set():
                    continue
                began = time.perf_counter()
                found = [*self._tracker.push(item, self._maps.at(item.time)), *clock.ticks(item.time)]
                self._metrics.tracking.observe(time.perf_counter() - began)
            else:
                found = [item] if isinstance(item, SourceSilence) else [*self._tracker.finish()]
            while found:
                beat()  # the tracker is not stuck while it waits for the processor
                with suppress(queue.Full):
                    self._observations.put(found, timeout=BEAT_S)
                    break
            if item is None:
                return

    def _process(self, beat: Beat) -> None:
        # A query over years of scans can take a while, and working through it is progress too.
        self._store.db.set_progress_handler(beat, SQLITE_STEPS_PER_BEAT)
        processor, idle_turns = self._processor, 0
        retry = partial(
            retry_while_unwritable, health=self._health, stop=self._stop, beat=beat, undo=processor.reload
        )
        while True:
            beat()
            is_behind = processor.relearning_share is not None
            try:
                observations = self._observations.get(block=not is_behind, timeout=BEAT_S)
            except queue.Empty:
                idle_turns += 1
                if is_behind or idle_turns % CATCH_UP_BEATS == 0:
                    retry(processor.catch_up)
            else:
                if observations is None:
                    with suppress(sqlite3.OperationalError):  # it only saves the next start some work
                        processor.finish()
                    return
                with self._metrics.processing.time():
                    retry(partial(processor.process, observations))
                self._publisher.wake()
            self._maps = processor.state.maps
            self._store.require_in_place()
            self._report_status()
            self._write_self_report()

    def _write_self_report(self) -> None:
        report = SelfReport(
            version=self._version,
            device=self._device,
            endpoint=self._site.source.endpoint,
            receiving=self._receiving,
            redis_error=self._publisher.error,
        )
        if report != self._reported and write_report(self._site.state_dir, report):
            self._reported = report

    def _report_status(self) -> None:
        """Keep the line that `systemctl status` shows up to date, once the daemon has subscribed."""
        share = self._processor.relearning_share
        status = f"Subscribed to {self._site.source.endpoint}"
        if share is not None:
            status += f"; relearning the baselines ({share:.0%} done)"
        if self._health.ready and status != self._status:
            self._status = status
            notify(f"STATUS={status}")

    def _prune(self) -> None:
        site, stop = self._site, self._stop
        with Store(site.state_dir) as store:
            while not stop.is_set():
                retry_while_unwritable(
                    lambda: prune(site, store, self._processor.state.knowledge, stop), self._health, stop
                )
                stop.wait(PRUNE_EVERY_S)
