"""Reads Silixa's TDMS files: DASCore parses the header, and this module locates the rows.

The TDMS readers of DASCore and npTDMS are not used, because they handle Silixa's files badly. DASCore's
reader loads a file whole, and fails on most chunked files or puts their rows out of order. npTDMS holds an
interleaved segment twice in memory, takes 30 to 60 times as long as this module to read it, and reads a
truncated file without an error.

The header comes from a private function of DASCore, because the public `dascore.scan` gives neither the
samples' type nor the chunk size, and rounds the row period to a nanosecond. The tests of this module fail if
a DASCore release changes the private function that parses the header.
"""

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
"""The start of a TDMS segment: tag, flags, version, the length of the rest, and the length of its metadata.
"""
HAS_METADATA = 1 << 1
"""The flag of a segment that describes its channels anew, and so may change the chunk size."""
INTERLEAVED = 1 << 5
"""The flag of a segment that is stored row by row, rather than one channel after another."""
UNFINISHED = 2**64 - 1
"""A segment gives this as its length if the program that was writing it was stopped."""


def open_tdms(path: Path, spacing_m: float | None) -> Recording:
    """Check a TDMS file and return its recording. `spacing_m`, if given, overrides the file's own spacing."""
    with path.open("rb") as file:
        header, attributes = _get_fileinfo(file)
        channels, dtype = header["n_channels"], np.dtype(header["data_type"])
        blocks = list(_blocks(path, file, channels * dtype.itemsize, header["chunk_size"]))
    time, distance = attributes["coords"]["time"], attributes["coords"]["distance"]
    first_m, step_m = (distance.min(), distance.step) if spacing_m is None else (0.0, spacing_m)
    layout = Layout(attributes["SamplingFrequency[Hz]"], first_m + step_m * np.arange(channels, dtype=float))
    return recording_of(path, layout, int(time.min().astype("M8[ns]").astype(np.int64)), dtype, blocks)


def _blocks(path: Path, file: BinaryIO, row_bytes: int, chunk_rows: int) -> Iterator[Block]:
    """Yield the file's blocks of rows: each segment that is stored row by row, and each chunk (`chunk_rows`
    of each channel in turn) of the other segments.
    """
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
