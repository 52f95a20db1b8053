"""The maintainers' known defects and assets, with their places and dates. A ledger is a tuple of entries."""

from dataclasses import dataclass

NO_EVENT = "no_event"
DEFECT_KINDS = ("crevice", "cracking", "bulge", "beam_gap")
ASSET_KINDS = ("switch", "highway_below")


@dataclass(frozen=True)
class Entry:
    """One defect or asset. `found` and `repaired` are Unix seconds, or None where the ledger gives none."""

    kind: str
    chainage_m: float
    """The place, or the middle of a range."""
    found: float | None = None
    repaired: float | None = None
    """The earliest time at which the repair may have been done. `repaired_by` is the latest."""
    note: str = ""
    track: int | None = None
    """The number of the entry's track (see `Tracks`), or None if the entry may be on any track."""
    length_m: float = 0.0
    """The length of a range, or 0 if the ledger gives one place."""
    slab: str = ""
    grade: str = ""
    repair_window_s: float = 0.0
    """The rest of the local day after `repaired` if that date has no hour, and otherwise 0."""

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
