"""Saves what a section's scorer has learned, under names that do not depend on Python's."""

from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Stateful(Protocol):
    """A part of the scorer whose learned state outlasts a restart."""

    @property
    def name(self) -> str:
        """The name under which its state is stored."""

    @property
    def state_version(self) -> int:
        """A stored state of any other version is not loaded. The site relearns from its scans instead."""

    def state(self) -> Arrays:
        """The learned arrays themselves, not copies, by their stored names."""


def pack(part: Stateful) -> bytes:
    arrays = {name: np.ascontiguousarray(array) for name, array in part.state().items()}
    return bytes(safetensors.numpy.save(arrays))


def unpack(packed: bytes, part: Stateful) -> bool:
    """Fill the part's arrays. Returns False, and changes nothing, if the stored ones do not fit them."""
    try:
        stored = safetensors.numpy.load(packed)
    except safetensors.SafetensorError:
        return False
    own = part.state()
    if _shapes(stored) != _shapes(own):
        return False
    for name, array in own.items():
        array[...] = stored[name]
    return True


def _shapes(arrays: Arrays) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}
