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
    found: float | None = None
    repaired: float | None = None
    note: str = ""
