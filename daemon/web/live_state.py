"""What only the running daemon knows. The HTTP thread reads it, and changes none of it."""

from dataclasses import dataclass

from daemon.pipeline.processor import Processor
from daemon.service.health import Health
from daemon.service.outbox_publisher import OutboxPublisher
from ingest.stream.continuity import StreamCounts
from ingest.tracking.tracker import Tracker


@dataclass(frozen=True)
class LiveState:
    health: Health
    stream: StreamCounts
    tracker: Tracker
    processor: Processor
    publisher: OutboxPublisher
