"""One train followed along the fibre."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

DIRECTIONS = {1: "increasing", -1: "decreasing"}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def rfc3339(unix_s: float) -> str:
    """The time in UTC, to the millisecond."""
    moment = EPOCH + timedelta(milliseconds=round(unix_s * 1000))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def passage_id(unix_s: float, direction: int, chainage_m: float) -> str:
    """A name from when and where the train was first seen, so that replay gives the same one."""
    when = rfc3339(unix_s).replace("-", "").replace(":", "")
    return f"{when}-{DIRECTIONS[direction][:3]}-{round(chainage_m)}"


@dataclass(frozen=True)
class Passage:
    id: str
    start: float
    """Unix time at which the head was at `from_m`."""
    end: float
    """Unix time at which the tail left `to_m`."""
    direction: int
    """+1 towards increasing chainage, else −1."""
    speed_kmh: float | None
    """None, as is the length, for a passage that came from a scans file."""
    length_m: float | None
    from_m: float
    to_m: float
    partial: bool
    """The data began or ended under the train, or the train was lost short of the fibre's end."""
    mapped: bool
    map_version: str

    def as_json(self) -> dict[str, Any]:
        shown = {"start": rfc3339(self.start), "end": rfc3339(self.end)}
        return asdict(self) | shown | {"direction": DIRECTIONS[self.direction]}
