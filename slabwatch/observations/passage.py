"""One train followed along the fibre."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from slabwatch.times import rfc3339

if TYPE_CHECKING:
    from slabwatch.site.tracks import Tracks

DIRECTIONS = {1: "increasing", -1: "decreasing"}


def passage_id(unix_s: float, direction: int, chainage_m: float) -> str:
    """Make a passage's id from when and where the train was first seen, so that replay gives the same id."""
    when = rfc3339(unix_s).replace("-", "").replace(":", "")
    return f"{when}-{DIRECTIONS[direction][:3]}-{round(chainage_m)}"


@dataclass(frozen=True)
class Passage:
    """One train's journey along the fibre, with its times, direction, speed and length."""

    id: str
    start: float
    """Unix time at which the head was at `from_m`."""
    end: float
    """Unix time at which the tail left `to_m`."""
    direction: int
    """+1 towards increasing chainage, else −1."""
    speed_kmh: float | None
    """The train's mean speed, or None if it came from a scans file that gave no speed."""
    length_m: float | None
    """The train's length, which only the tracker measures.

    The length is None for a train from a scans file.
    """
    from_m: float
    to_m: float
    partial: bool
    """Whether the data began or ended during the passage, or the train was lost before the fibre's end."""
    mapped: bool
    map_version: str
    loops: tuple[tuple[float, float], ...] = ()
    """The slack loops that this train showed and the map lacks, as (fibre distance of middle, length)."""
    track: int | None = None
    """The track on which most of the train's scans were made (see `Scan.track`), or None if not known."""

    @property
    def tracked(self) -> bool:
        """Whether the tracker followed this train in the fibre's rows.

        A train that the tracker did not follow came from a scans file.
        """
        return self.length_m is not None

    def as_json(self, tracks: "Tracks") -> dict[str, Any]:
        """Return the passage as `passages --json` and the events show it."""
        shown = {"start": rfc3339(self.start), "end": rfc3339(self.end)}
        loops = [{"fibre_m": fibre_m, "length_m": length_m} for fibre_m, length_m in self.loops]
        named = {"direction": DIRECTIONS[self.direction], "track": tracks.name_if_known(self.track)}
        return vars(self) | shown | named | {"loops": loops}
