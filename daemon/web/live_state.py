"""Gives the status page access to what the running daemon holds in memory."""

from dataclasses import dataclass

from daemon.pipeline.processor import Processor
from daemon.service.health import Health
from daemon.service.redis_publisher_thread import OutboxPublisher
from ingest.stream.continuity import StreamCounts
from ingest.tracking.tracker import Tracker


@dataclass(frozen=True)
class LiveState:
    """The daemon's running parts. The HTTP thread reads them and must never change them."""

    health: Health
    stream: StreamCounts
    tracker: Tracker
    processor: Processor
    publisher: OutboxPublisher
