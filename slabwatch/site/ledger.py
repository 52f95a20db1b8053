"""The maintainers' known defects and assets, with their places and dates. A ledger is a tuple of entries."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from slabwatch.site.tracks import share_a_track

NO_EVENT = "no_event"
DEFECT_KINDS = ("crevice", "cracking", "bulge", "beam_gap")
ASSET_KINDS = ("switch", "highway_below")
FURTHER_DEFECT_KINDS = ("spalling", "void", "mud_pumping", "settlement", "corrugation")
FURTHER_ASSET_KINDS = ("expansion_joint",)
"""The other kinds that depots usually list, which the simulator does not make."""
STRUCTURE_KINDS = ("tunnel", "viaduct", "station")
"""The ranges that a case names, to help a crew find the place. They have no effect on detection."""


@dataclass(frozen=True)
class Entry:
    """One defect, asset or structure. `found` and `repaired` are Unix seconds, or None if not given."""

    kind: str
    chainage_m: float
    """The place, or the middle of a range."""
    found: float | None = None
    repaired: float | None = None
    """The earliest time at which the repair may have been done. `repaired_by` is the latest."""
    note: str = ""
    """Any remark. For a structure, this is its name."""
    track: int | None = None
    """The number of the entry's track (see `Tracks`), or None if the entry may be on any track."""
    length_m: float = 0.0
    """The length of a range, or 0 if the ledger gives one place."""
    slab: str = ""
    grade: str = ""
    repair_window_s: float = 0.0
    """The rest of the local day after `repaired` if that date has no hour, and otherwise 0."""
    unknown_track: str = ""
    """The track that the row names, as `fold_track` writes it, if site.yaml does not say which that is."""

    @property
    def stretch(self) -> tuple[float, float]:
        """The entry's first and last chainage, which are equal unless it is a range."""
        return self.chainage_m - self.length_m / 2, self.chainage_m + self.length_m / 2

    @property
    def repaired_by(self) -> float | None:
        """When the repair was surely finished.

        A repair with only a date counts as finished at the end of its day, because that day's trains may have
        come before the crew.
        """
        return None if self.repaired is None else self.repaired + self.repair_window_s


def separate_structures(
    entries: tuple[Entry, ...], roles: Mapping[str, str]
) -> tuple[tuple[Entry, ...], tuple[Entry, ...]]:
    """Return a ledger's defects and assets, and then its structures."""
    structures = tuple(entry for entry in entries if roles.get(entry.kind) == "structure")
    return tuple(entry for entry in entries if roles.get(entry.kind) != "structure"), structures


def structure_at(structures: Iterable[Entry], chainage_m: float, track: int | None) -> str | None:
    """Name the shortest structure that holds a place, as in "tunnel" or "Xishan (tunnel)"."""
    around = [
        each
        for each in structures
        if abs(chainage_m - each.chainage_m) <= each.length_m / 2 and share_a_track(each.track, track)
    ]
    if not around:
        return None
    shortest = min(around, key=lambda each: each.length_m)
    kind = shortest.kind.replace("_", " ")
    if not shortest.note:
        return kind
    return shortest.note if kind.lower() in shortest.note.lower() else f"{shortest.note} ({kind})"
