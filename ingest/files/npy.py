"""Reads rows from `.npy` files (time × channel), whose layout comes from options or a `.rows.json` file."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from ingest.files.blocks import Block, recording_of
from ingest.rows import Layout, Recording
from slabwatch.errors import SlabwatchError

DAMAGE = (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError)
"""The exceptions that NumPy raises for a damaged array file."""


class Sidecar(BaseModel, allow_inf_nan=False):
    """The start time and layout of a `.npy` file, which `slabwatch record` saves beside it as JSON."""

    start_ns: int
    rate_hz: float
    fibre_m: list[float]
    simulated: bool = False
    gauge_m: float | None = None


def open_array(path: Path, name: object = None) -> np.memmap[Any, Any]:
    """Memory-map a file's array of real numbers without reading it. Errors call the file `name`, if given."""
    try:
        array: np.memmap[Any, Any] = np.lib.format.open_memmap(path, mode="r")
    except DAMAGE as error:
        raise SlabwatchError(f"{name or path}: not a whole NumPy array of numbers ({error})") from error
    if array.dtype.kind not in "iuf":
        raise SlabwatchError(f"{name or path}: holds {array.dtype}; expected real numbers")
    return array


def read_sidecar(path: Path) -> Sidecar | None:
    """Return the contents of the `.rows.json` file beside a `.npy` file, or None if there is none."""
    try:
        return Sidecar.model_validate_json(path.with_suffix(".rows.json").read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise SlabwatchError(f"{path.with_suffix('.rows.json')}: {error.errors()[0]['msg']}") from None


def shape_of(path: Path) -> tuple[int, int]:
    """Return the numbers of rows and channels in a `.npy` file, or refuse an array of any other shape."""
    shape = open_array(path).shape
    if len(shape) != 2 or 0 in shape:
        raise SlabwatchError(f"{path}: its shape is {shape}; expected rows × channels")
    return shape[0], shape[1]


def open_npy(path: Path, layout: Layout, start_ns: int) -> Recording:
    """Check that a `.npy` file fits the layout, and return its recording."""
    count, channels = shape_of(path)
    if channels != layout.channels:
        raise SlabwatchError(f"{path}: has {channels} channels, but its layout has {layout.channels}")
    array = open_array(path)
    block = Block(array.offset, count, by_channel=not array.flags.c_contiguous)
    return recording_of(path, layout, start_ns, array.dtype, [block])
