"""One train followed along the fibre."""

from dataclasses import dataclass
from typing import Any

from slabwatch.times import rfc3339

DIRECTIONS = {1: "increasing", -1: "decreasing"}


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
    loops: tuple[tuple[float, float], ...] = ()
    """Slack that the map does not know: the fibre distance of each loop's middle, and its length."""

    def as_json(self) -> dict[str, Any]:
        shown = {"start": rfc3339(self.start), "end": rfc3339(self.end)}
        loops = [{"fibre_m": fibre_m, "length_m": length_m} for fibre_m, length_m in self.loops]
        return vars(self) | shown | {"direction": DIRECTIONS[self.direction], "loops": loops}
