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
    is_sparse: Bools | bool = False
    """Whether the fragment lies between distant channels, so that a quiet score proves nothing."""

    def pack(self) -> bytes:
        """Return the scores as they are stored: 16-bit floats with the axes (field, fragment).

        The first field is 0 at a masked fragment, 1 at a seen one, and 2 at one that is seen but sparse.
        """
        return np.array([self.seen * (1 + self.is_sparse), self.change_db, self.defect], "<f2").tobytes()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        seen, change_db, defect = np.frombuffer(packed, "<f2").astype(np.float32).reshape(3, -1)
        return cls(seen > 0, change_db, defect, seen > 1)

    @staticmethod
    def unpack_fragment(packed: bytes, fragment: int) -> tuple[bool, float, float, bool]:
        """Read just one fragment's four values from packed scores."""
        halves = memoryview(packed).cast("H")
        seen, change_db, defect = _THREE_HALVES.unpack(halves[fragment :: len(halves) // 3].tobytes())
        return seen > 0, change_db, defect, seen > 1
