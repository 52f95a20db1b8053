"""Rows in `.npy` files (time × channel), with their layout from options or from a JSON file beside them."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from ingest.rows import PIECE_BYTES, Layout, Recording, Rows
from slabwatch.errors import SlabwatchError

DAMAGE = (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError)
"""What NumPy raises for a damaged array."""


class Sidecar(BaseModel, allow_inf_nan=False):
    """What `slabwatch record` writes beside each file."""

    start_ns: int
    rate_hz: float
    fibre_m: list[float]
    simulated: bool = False


def open_array(path: Path, name: object = None) -> np.memmap[Any, Any]:
    """The file's array of real numbers, mapped and not yet read."""
    try:
        array: np.memmap[Any, Any] = np.lib.format.open_memmap(path, mode="r")
    except DAMAGE as error:
        raise SlabwatchError(f"{name or path}: not a whole NumPy array of numbers ({error})") from error
    if array.dtype.kind not in "iuf":
        raise SlabwatchError(f"{name or path}: holds {array.dtype}; expected real numbers")
    return array


def read_sidecar(path: Path) -> Sidecar | None:
    try:
        return Sidecar.model_validate_json(path.with_suffix(".rows.json").read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise SlabwatchError(f"{path.with_suffix('.rows.json')}: {error.errors()[0]['msg']}") from None


def shape_of(path: Path) -> tuple[int, int]:
    shape = open_array(path).shape
    if len(shape) != 2 or 0 in shape:
        raise SlabwatchError(f"{path}: its shape is {shape}; expected rows × channels")
    return shape[0], shape[1]


def _read_rows(path: Path, first: int, count: int) -> NDArray[Any]:
    array = open_array(path)  # mapped anew for each piece, so that the pages already read are let go
    if array.flags.c_contiguous:
        return np.asarray(array[first : first + count])
    # Saved channel by channel. Through the map, a piece would bring in pages from all over the file.
    columns = np.empty((array.shape[1], count), array.dtype)
    with path.open("rb", buffering=0) as file:
        for channel, column in enumerate(columns):
            file.seek(array.offset + (channel * len(array) + first) * array.itemsize)
            file.readinto(column.view(np.uint8).data)
    return columns.T


def open_npy(path: Path, layout: Layout, start_ns: int) -> Recording:
    count, channels = shape_of(path)
    if channels != layout.channels:
        raise SlabwatchError(f"{path}: has {channels} channels, but its layout has {layout.channels}")

    def pieces() -> Iterator[Rows]:
        step = max(1, PIECE_BYTES // (4 * channels))
        for first in range(0, count, step):
            samples = _read_rows(path, first, min(step, count - first))
            yield Rows(layout, start_ns + round(first * 1e9 / layout.rate_hz), samples)

    return Recording(path, layout, start_ns, count, pieces)
