"""What one train scored at each fragment of a section."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from slabwatch.arrays import F32, Bools

_THREE_HALVES = struct.Struct("<3e")


@dataclass(frozen=True)
class Scores:
    """One train's scores in one section. Each array has one value for each fragment."""

    seen: Bools
    """Whether the fragment was measured, rather than masked."""
    change_db: F32
    """The rise in dB over the predicted healthy level, or NaN until the place has warmed up."""
    defect: F32
    """The network's probability of any defect; NaN with no model or no image."""

    def pack(self) -> bytes:
        """Return the scores as they are stored: 16-bit floats with the axes (field, fragment)."""
        return np.array([self.seen, self.change_db, self.defect], "<f2").tobytes()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        seen, change_db, defect = np.frombuffer(packed, "<f2").astype(np.float32).reshape(3, -1)
        return cls(seen > 0, change_db, defect)

    @staticmethod
    def unpack_fragment(packed: bytes, fragment: int) -> tuple[float, float, float]:
        """Read just one fragment's `seen`, `change_db` and `defect` from packed scores."""
        halves = memoryview(packed).cast("H")
        return _THREE_HALVES.unpack(halves[fragment :: len(halves) // 3].tobytes())
