"""Saves what a section's scorer has learned, under fixed names, so that renaming code loses no state."""

from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Stateful(Protocol):
    """A part of the scorer whose learned state outlasts a restart."""

    @property
    def name(self) -> str:
        """The name under which this part's learned state is stored."""

    @property
    def state_version(self) -> int:
        """The version of the state's format. A site with another version stored relearns from its scans."""

    def state(self) -> Arrays:
        """Return the learned arrays by their stored names, uncopied, so that `unpack` can fill them."""


def pack(part: Stateful) -> bytes:
    """Return a part's learned arrays as bytes in the safetensors format."""
    arrays = {name: np.ascontiguousarray(array) for name, array in part.state().items()}
    return bytes(safetensors.numpy.save(arrays))


def unpack(packed: bytes, part: Stateful) -> bool:
    """Fill a part's arrays from stored bytes, or return False and change nothing if they do not fit."""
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
