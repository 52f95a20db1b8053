"""The live monitor: four threads joined by bounded queues, of which the first never waits."""

import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from daemon.courier import Courier
from daemon.faults import Silent
from daemon.keeper import Keeper
from daemon.metrics import Metrics
from daemon.warm_up import warm_up
from ingest.envelope import FRAME_S, Envelope, Frame
from ingest.subscriber import Subscriber
from ingest.tracker import MAX_HOLE_S, Sighting, Tracker
from slabwatch.config import Site
from slabwatch.store.database import Store
from slabwatch.store.maps import Maps

log = structlog.get_logger()

FRAME_QUEUE_BYTES, FRAME_QUEUE_S = 256 << 20, 3600.0
SIGHTING_QUEUE = 256
CATCH_UP_S = 2.0
DRAIN_S = 2.0
"""At a stop, this long at most goes to the messages that have already arrived."""
SWITCH_INTERVAL_S = 0.0005
"""At one row a message the receiver needs the GIL thousands of times a second."""


@dataclass(frozen=True)
class Paused:
    """The rows have stopped, so the trains on the fibre will be followed no further."""


class Monitor:
    def __init__(self, site: Site, stop: threading.Event) -> None:
        self._site, self._stop = site, stop
        self._frames: queue.SimpleQueue[Frame | Paused | Silent | None] = queue.SimpleQueue()
        self._sightings: queue.Queue[list[Sighting | Silent] | None] = queue.Queue(SIGHTING_QUEUE)
        self._envelope, self._subscriber = Envelope(), Subscriber(site.source)
        self._metrics = Metrics(self._envelope.counts, self._subscriber)
        self._metrics.watch_queues(frames=self._frames.qsize, sightings=self._sightings.qsize)
        self._courier = Courier(site, self._metrics)
        self._failure: BaseException | None = None
        self._maps: Maps

    def run(self) -> None:
        """Until `stop` is set, and what had arrived by then is stored. A thread that fails ends the run."""
        with Store(self._site.state_dir) as store:
            keeper = Keeper(self._site, store, live=True, publish=True)
            self._metrics.watch_keeper(keeper)
            with self._metrics.served(self._site.http):
                self._prepare(keeper)
                sys.setswitchinterval(SWITCH_INTERVAL_S)
                receiver = self._start(self._receive, then=lambda: self._frames.put(None))
                self._start(self._track, then=lambda: self._sightings.put(None))
                courier = self._start(self._courier.run, then=self._stop.set)
                try:
                    self._keep(keeper)
                finally:
                    self._stop.set()
                    receiver.join()
                    self._courier.finish(courier)
        if self._failure:
            raise self._failure
        log.info("stopped", rows=self._envelope.counts.rows, lost_rows=self._envelope.counts.lost_rows)

    def _prepare(self, keeper: Keeper) -> None:
        import torch

        from models.device import describe_device, pick_device

        torch.set_num_threads(1)  # a second one would mostly spin, and take the receiver's core
        device = describe_device(pick_device(self._site.device))
        log.info("starting", site=self._site.name, device=device, redis=self._site.redis is not None)
        warm_up()
        keeper.catch_up()
        self._maps = keeper.state.maps

    def _start(self, work: Callable[[], None], then: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._failure = self._failure or error
                self._stop.set()
            finally:
                then()

        thread = threading.Thread(target=guarded, name=work.__name__.strip("_"), daemon=True)
        thread.start()
        return thread

    def _receive(self) -> None:
        source = self._site.source
        heard_at, data_time = time.monotonic(), time.time()
        paused = silent = False
        with self._subscriber as subscriber:
            log.info("subscribed", endpoint=source.endpoint, protocol=source.protocol)
            while not self._stop.is_set():
                # Only frames count as being heard: rows whose clock has stuck monitor nothing.
                if frame := self._take_message():
                    heard_at, data_time = time.monotonic(), frame.time
                    paused = silent = False
                    continue
                quiet_s = time.monotonic() - heard_at - subscriber.message_s
                if not paused and quiet_s > min(MAX_HOLE_S, source.silence_s):
                    paused = True
                    self._frames.put(Paused())
                if not silent and quiet_s > source.silence_s:
                    silent = True
                    self._frames.put(Silent(data_time + source.silence_s, source.silence_s))
            deadline = time.monotonic() + DRAIN_S
            while subscriber.has_queued and time.monotonic() < deadline:
                self._take_message()

    def _take_message(self) -> Frame | None:
        """Pass on the frames that the next message completes, and give the last of them."""
        frame = None
        for rows in self._subscriber.receive():
            for frame in self._envelope.push(rows):
                if self._frames.qsize() < min(
                    FRAME_QUEUE_BYTES / frame.energy.nbytes, FRAME_QUEUE_S / FRAME_S
                ):
                    self._frames.put(frame)
                else:
                    self._metrics.dropped_frames.inc()
        return frame

    def _track(self) -> None:
        tracker = Tracker(self._site.trains)
        while True:
            item = self._frames.get()
            found: list[Sighting | Silent]
            if isinstance(item, Frame):
                found = [*tracker.push(item, self._maps.at(item.time))]
            else:
                found = [item] if isinstance(item, Silent) else [*tracker.finish()]
            if found:
                self._sightings.put(found)
            if item is None:
                return

    def _keep(self, keeper: Keeper) -> None:
        while True:
            try:
                sightings = self._sightings.get(timeout=CATCH_UP_S)
            except queue.Empty:
                keeper.catch_up()
            else:
                if sightings is None:
                    return
                with self._metrics.keeping.time():
                    keeper.keep(sightings)
                self._courier.wake()
            self._maps = keeper.state.maps
