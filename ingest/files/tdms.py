"""Silixa's TDMS files. DASCore reads the header only: it would load the rows whole, and misorder chunks."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from dascore.io.tdms.utils import _get_fileinfo

from ingest.files.blocks import Block, recording_of
from ingest.rows import Layout, Recording
from slabwatch.errors import SlabwatchError

LEAD_IN = struct.Struct("<4sIIQQ")
"""Of a segment: its tag, flags and version, the length of all that follows, and that of its metadata."""
HAS_METADATA, INTERLEAVED = 1 << 1, 1 << 5
UNFINISHED = 2**64 - 1
"""The length of a segment whose writer was stopped."""


def open_tdms(path: Path, spacing_m: float | None) -> Recording:
    with path.open("rb") as file:
        about, attributes = _get_fileinfo(file)
        channels, dtype = about["n_channels"], np.dtype(about["data_type"])
        blocks = list(_blocks(path, file, channels * dtype.itemsize, about["chunk_size"]))
    time, distance = attributes["coords"]["time"], attributes["coords"]["distance"]
    first_m, step_m = (distance.min(), distance.step) if spacing_m is None else (0.0, spacing_m)
    layout = Layout(attributes["SamplingFrequency[Hz]"], first_m + step_m * np.arange(channels, dtype=float))
    return recording_of(path, layout, int(time.min().astype("M8[ns]").astype(np.int64)), dtype, blocks)


def _blocks(path: Path, file: BinaryIO, row_bytes: int, chunk_rows: int) -> Iterator[Block]:
    """A segment holds rows, or else chunks that hold `chunk_rows` samples of each channel in turn."""
    at, size = 0, path.stat().st_size
    while at < size:
        file.seek(at)
        tag, flags, _, length, metadata = LEAD_IN.unpack(file.read(LEAD_IN.size).ljust(LEAD_IN.size))
        begin = at + LEAD_IN.size + metadata
        end = size if length == UNFINISHED else at + LEAD_IN.size + length
        rows, spare = divmod(end - begin, row_bytes)
        if tag != b"TDSm" or not begin <= end <= size or (spare and length != UNFINISHED):
            raise SlabwatchError(f"{path}: is cut short or damaged, in its segment at byte {at:,}")
        if flags & INTERLEAVED:
            yield Block(begin, rows, False)
        elif at and flags & HAS_METADATA and rows > chunk_rows:
            raise SlabwatchError(f"{path}: its chunks may change size at byte {at:,}; save it interleaved")
        else:
            rows -= rows % chunk_rows if length == UNFINISHED else 0
            for first in range(0, rows, chunk_rows):
                yield Block(begin + first * row_bytes, min(chunk_rows, rows - first), True)
        at = end
