"""The daemon's Prometheus metrics.

The stages keep only cheap counts, and the store is read at each scrape.
"""

import collections
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from daemon.pipeline.processor import Processor
from daemon.service.health import Health
from daemon.service.site_status import SiteStatus
from ingest.stream.continuity import StreamCounts
from ingest.stream.subscriber import Subscriber
from slabwatch.cases.case import Origin
from slabwatch.reporting.coverage import STATES

FRAME_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Metrics(Collector):
    """Collects the metrics that the running daemon holds in memory."""

    def __init__(
        self, stream: StreamCounts, subscriber: Subscriber, processor: Processor, health: Health
    ) -> None:
        self._stream, self._subscriber, self._processor, self._health = stream, subscriber, processor, health
        registry = self._registry = CollectorRegistry()
        self.dropped_frames = Counter(
            "slabwatch_frames_dropped",
            "Frames of 0.1 s dropped because the tracker fell behind.",
            registry=registry,
        )
        self.events_sent = Counter("slabwatch_events_sent", "Events that Redis has taken.", registry=registry)
        self.redis_up = Gauge("slabwatch_redis_up", "1 if the last call to Redis worked.", registry=registry)
        self.notifiers_down = Gauge(
            "slabwatch_notifiers_down",
            "Notifiers on this Redis that have stopped, or cannot reach a recipient.",
            registry=registry,
        )
        self.tracking = Histogram(
            "slabwatch_track_seconds",
            "Time to follow the trains through a tenth of a second.",
            registry=registry,
            buckets=FRAME_BUCKETS_S,
        )
        self.processing = Histogram(
            "slabwatch_keep_seconds", "Time to score and store a batch of scans.", registry=registry
        )
        self.delivering = Histogram(
            "slabwatch_deliver_seconds", "Time to hand Redis a batch of events.", registry=registry
        )
        self._queues = Gauge(
            "slabwatch_queue_depth", "Items waiting for a stage.", ["queue"], registry=registry
        )
        build = Gauge("slabwatch_build_info", "Slabwatch's version.", ["version"], registry=registry)
        build.labels(version("slabwatch")).set(1)
        ProcessCollector(registry=registry)

    def watch_queues(self, **depths: Callable[[], int]) -> None:
        """Report the length of each named queue, by calling its function at each scrape."""
        for name, depth in depths.items():
            self._queues.labels(name).set_function(depth)

    def exposition(self, status: SiteStatus) -> bytes:
        """Return all the metrics, from memory and from the store, in Prometheus's text format."""
        return generate_latest(self) + generate_latest(_StoreMetrics(status))

    def collect(self) -> Iterator[Metric]:
        yield from self._registry.collect()
        stream, processor = self._stream, self._processor
        share = processor.relearning_share
        for name, help_text, count in (
            ("rows_received", "Rows received from the interrogator.", stream.rows),
            ("rows_lost", "Rows that never arrived, judged by the timestamps.", stream.lost_rows),
            ("rows_repeated", "Rows dropped because their timestamps were repeats.", stream.repeated_rows),
            ("gaps", "Spans of time whose rows never arrived.", stream.gaps),
            ("stream_restarts", "Times that the layout changed or the clock went back.", stream.restarts),
            ("disconnects", "Connections to the interrogator that ended.", self._subscriber.disconnects),
            ("passages", "Trains followed.", processor.counts["passages"]),
            ("scans", "Scans made: one for each train and 1 km section.", processor.counts["scans"]),
        ):
            yield CounterMetricFamily(f"slabwatch_{name}", help_text, count)
        rejected = CounterMetricFamily(
            "slabwatch_messages_rejected", "Unreadable messages that were dropped.", labels=["reason"]
        )
        for reason, count in self._subscriber.rejected.items():
            rejected.add_metric([reason], count)
        yield rejected
        yield _labelled_gauge(
            "stage",
            "stage_stuck",
            "1 if the stage has made no progress for a minute.",
            self._health.stalled(),
        )
        yield GaugeMetricFamily(
            "slabwatch_ready",
            "1 if the daemon has warmed up and subscribed to the stream.",
            self._health.ready,
        )
        for name, help_text, value in (
            ("store_unwritable", "1 if the store cannot be written.", bool(self._health.unwritable)),
            ("relearning", "Whether the baselines are being relearned.", share is not None),
            (
                "relearned_ratio",
                "The share of the stored scans that is relearned.",
                1 if share is None else share,
            ),
            ("waiting_scans", "Scans that are stored but wait to be scored.", processor.waiting_scans),
            ("tables_refused", "Edited tables that could not be read.", len(processor.state.refusals)),
        ):
            yield GaugeMetricFamily(f"slabwatch_{name}", help_text, value)
        classifier = processor.scorer.classifier
        yield _labelled_gauge(
            "version",
            "model_info",
            "The model that is scoring.",
            {classifier.version: 1} if classifier else {},
        )


class _StoreMetrics(Collector):
    def __init__(self, status: SiteStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        by_origin = collections.Counter(case.origin for case in status.open_cases)
        cases = {origin: by_origin[origin] for origin in get_args(Origin)}
        yield _labelled_gauge("origin", "open_cases", "Cases that are not closed.", cases)
        metres = {state.replace(" ", "_"): status.coverage.total_m(state) for state in STATES}
        yield _labelled_gauge(
            "state", "coverage_meters", "Length of track in each state of coverage.", metres
        )
        yield from self._by_track()
        for name, help_text, value in (
            (
                "cases_needing_attention",
                "Cases that are new, or have worsened or come back since the last verdict.",
                sum(case.needs_attention for case in status.open_cases),
            ),
            ("outbox_backlog", "Events waiting for Redis.", status.backlog),
            ("drift_decibels", "The median fragment's distance from its healthy level.", status.drift_db),
            ("flagged_ratio", "The share of the track that the network calls a defect.", status.flagged),
            ("store_bytes", "Size of the data in the store.", status.store_bytes),
            (
                "store_limit_bytes",
                "The store's size limit, from retention.max_gb.",
                status.site.retention.max_bytes,
            ),
            ("disk_free_bytes", "Room left on the store's disk.", status.free_bytes),
            ("last_scan_timestamp_seconds", "The newest scan's time.", status.coverage.newest_scan),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"slabwatch_{name}", help_text, value)
        for job, finished_at in status.last_successes.items():
            name = f"slabwatch_{job}_last_success_timestamp_seconds"
            yield GaugeMetricFamily(name, "When the job last succeeded; 0 if it never has.", finished_at)

    def _by_track(self) -> Iterator[Metric]:
        status, terms = self._status, self._status.site.terms
        defects = GaugeMetricFamily(
            "slabwatch_open_defects", "Open cases of defects and arches.", labels=["track", "priority"]
        )
        names = dict.fromkeys(terms.tracks.name(track) for track in (1, -1, None))
        counts = collections.Counter(
            {(name, rule.priority): 0 for name in names for rule in terms.priorities}
        )
        counts.update(
            (name, terms.priority(case)) for case in status.open_cases if (name := terms.track_name(case))
        )
        for (name, priority), count in counts.items():
            defects.add_metric([name, str(priority)], count)
        yield defects
        metres = GaugeMetricFamily(
            "slabwatch_track_coverage_meters",
            "Length of each track in each state of coverage.",
            labels=["track", "state"],
        )
        for name, covered in status.coverage.tracks.items():
            for state in STATES:
                metres.add_metric([name, state.replace(" ", "_")], covered.total_m(state))
        yield metres


def _labelled_gauge(label: str, name: str, help_text: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"slabwatch_{name}", help_text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
