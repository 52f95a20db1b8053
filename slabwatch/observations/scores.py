"""What one train scored at each fragment of a section."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from slabwatch.arrays import F32, Bools

_THREE_HALVES = struct.Struct("<3e")


@dataclass(frozen=True)
class Scores:
    """Arrays are by fragment."""

    seen: Bools
    change_db: F32
    """Over the commissioning baseline; NaN while that warms up."""
    defect: F32
    """The network's probability of any defect; NaN with no model or no image."""

    def pack(self) -> bytes:
        return np.array([self.seen, self.change_db, self.defect], "<f2").tobytes()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        seen, change_db, defect = np.frombuffer(packed, "<f2").astype(np.float32).reshape(3, -1)
        return cls(seen > 0, change_db, defect)

    @staticmethod
    def unpack_fragment(packed: bytes, fragment: int) -> tuple[float, float, float]:
        """One fragment's `seen`, `change_db` and `defect`."""
        halves = memoryview(packed).cast("H")
        return _THREE_HALVES.unpack(halves[fragment :: len(halves) // 3].tobytes())
