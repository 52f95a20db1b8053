"""`/metrics`. The hot paths keep plain counts, which are read only when Prometheus asks."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    start_http_server,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from daemon.keeper import Keeper
from ingest.seams import StreamCounts
from ingest.subscriber import Subscriber
from slabwatch.config import Http
from slabwatch.errors import SlabwatchError

log = structlog.get_logger()


class Metrics(Collector):
    def __init__(self, stream: StreamCounts, subscriber: Subscriber) -> None:
        self._stream, self._subscriber = stream, subscriber
        self._keeper: Keeper | None = None
        registry = self._registry = CollectorRegistry()
        self.dropped_frames = Counter(
            "slabwatch_frames_dropped",
            "Tenths of a second dropped because the tracker fell behind.",
            registry=registry,
        )
        self.events_sent = Counter("slabwatch_events_sent", "Events that Redis has taken.", registry=registry)
        self.backlog = Gauge("slabwatch_outbox_backlog", "Events waiting for Redis.", registry=registry)
        self.redis_up = Gauge("slabwatch_redis_up", "Whether Redis answered last time.", registry=registry)
        self.keeping = Histogram(
            "slabwatch_keep_seconds", "Time to score and store a sighting.", registry=registry
        )
        self._queues = Gauge(
            "slabwatch_queue_depth", "Items waiting for a stage.", ["queue"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def watch_queues(self, **depths: Callable[[], int]) -> None:
        for name, depth in depths.items():
            self._queues.labels(name).set_function(depth)

    def watch_keeper(self, keeper: Keeper) -> None:
        self._keeper = keeper

    @contextmanager
    def served(self, http: Http | None) -> Iterator[None]:
        if http is None:
            yield
            return
        host, port = http.address
        try:
            server, _ = start_http_server(port, host, self._registry)
        except OSError as error:
            raise SlabwatchError(f"http.listen {http.listen}: {error.strerror}") from error
        log.info("serving metrics", host=host, port=server.server_port)
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    def collect(self) -> Iterator[Metric]:
        stream = self._stream
        for name, meaning, count in (
            ("rows_received", "Rows taken in.", stream.rows),
            ("rows_lost", "Rows missing, by the timestamps.", stream.lost_rows),
            ("rows_repeated", "Rows dropped because their time had already come.", stream.repeated_rows),
            ("gaps", "Holes in the stream.", stream.gaps),
            ("stream_restarts", "Changes of layout, and clocks set back.", stream.restarts),
            ("disconnects", "Connections to the interrogator that ended.", self._subscriber.disconnects),
        ):
            yield CounterMetricFamily(f"slabwatch_{name}", meaning, count)
        rejected = CounterMetricFamily("slabwatch_messages_rejected", "Messages dropped.", labels=["reason"])
        for reason, count in self._subscriber.rejected.items():
            rejected.add_metric([reason], count)
        yield rejected
        if self._keeper:
            yield from _of_keeper(self._keeper)


def _of_keeper(keeper: Keeper) -> Iterator[Metric]:
    yield CounterMetricFamily("slabwatch_passages", "Trains followed.", keeper.counts["passages"])
    yield CounterMetricFamily("slabwatch_scans", "Sections scanned.", keeper.counts["scans"])
    by_origin = Tally(case.origin for case in list(keeper.state.knowledge.cases) if case.is_open)
    open_cases = GaugeMetricFamily("slabwatch_open_cases", "Cases that are not closed.", labels=["origin"])
    for origin in ("das", "system"):
        open_cases.add_metric([origin], by_origin[origin])
    yield open_cases
    model = GaugeMetricFamily("slabwatch_model_info", "The model that is scoring.", labels=["version"])
    if classifier := keeper.lookout.classifier:
        model.add_metric([classifier.version], 1)
    yield model
