"""Dataclasses of arrays as safetensors, for the store."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray


def _arrays(holder: object, prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in vars(holder).items():
        if isinstance(value, np.ndarray):
            yield prefix + name, value
        elif is_dataclass(value):
            yield from _arrays(value, f"{prefix}{name}.")


def pack(holder: object) -> bytes:
    return bytes(
        safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in _arrays(holder)})
    )


def unpack(packed: bytes, holder: object) -> None:
    """Fill the holder's arrays, which must have the shapes that were packed."""
    stored = safetensors.numpy.load(packed)
    for name, array in _arrays(holder):
        array[...] = stored[name]
