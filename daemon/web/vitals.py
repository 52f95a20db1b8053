"""What only the running daemon knows. The HTTP thread reads it, and changes none of it."""

from dataclasses import dataclass

from daemon.courier import Courier
from daemon.health import Health
from daemon.keeper import Keeper
from ingest.seams import StreamCounts
from ingest.tracker import Tracker


@dataclass(frozen=True)
class Vitals:
    health: Health
    stream: StreamCounts
    tracker: Tracker
    keeper: Keeper
    courier: Courier
