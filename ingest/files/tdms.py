"""Reads Silixa's TDMS files: DASCore parses the header, and this module locates the rows.

The TDMS readers of DASCore and npTDMS are not used, because they handle Silixa's files badly. DASCore's
reader loads a file whole, and fails on most chunked files or puts their rows out of order. npTDMS holds an
interleaved segment twice in memory, and takes 30 to 60 times as long as this module to read it.

The header comes from a private function of DASCore, because the public `dascore.scan` gives neither the
samples' type nor the chunk size, and rounds the row period to a nanosecond. The tests of this module fail if
a DASCore release changes the private function that parses the header.
"""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
import structlog
from dascore.io.tdms.utils import _get_fileinfo

from ingest.files.blocks import Block, recording_of
from ingest.rows import Layout, Recording, gauge_length, respaced
from slabwatch.errors import SlabwatchError

log = structlog.get_logger()

LEAD_IN = struct.Struct("<4sIIQQ")
"""The start of a TDMS segment: tag, flags, version, the length of the rest, and the length of its metadata.
"""
TAG = b"TDSm"
HAS_METADATA = 1 << 1
"""The flag of a segment that describes its channels anew, and so may change the chunk size."""
INTERLEAVED = 1 << 5
"""The flag of a segment that is stored row by row, rather than one channel after another."""
UNFINISHED = 2**64 - 1
"""A segment gives this as its length if the program that was writing it was stopped."""
UNKNOWN_REST = "whatever followed; the file does not say how much"


def open_tdms(path: Path, spacing_m: float | None) -> Recording:
    """Check a TDMS file and return its recording. `spacing_m`, if given, overrides the file's own spacing."""
    with path.open("rb") as file:
        header, attributes = _get_fileinfo(file)
        channels, dtype = header["n_channels"], np.dtype(header["data_type"])
        blocks, missing = _blocks(path, file, channels * dtype.itemsize, header["chunk_size"])
    rate_hz, rows = attributes["SamplingFrequency[Hz]"], sum(block.rows for block in blocks)
    if missing and not rows:
        raise SlabwatchError(f"{path}: is cut short before its first whole row")
    if missing:
        read = f"{rows:,} rows ({rows / rate_hz:.1f} s)"
        log.warning(
            "the file is cut short, so only its whole rows are read",
            file=str(path),
            read=read,
            missing=missing,
        )
    time, distance = attributes["coords"]["time"], attributes["coords"]["distance"]
    fibre_m = distance.min() + distance.step * np.arange(channels, dtype=float)
    layout = Layout(
        rate_hz, respaced(fibre_m, spacing_m), gauge_m=gauge_length(attributes.get("GaugeLength"))
    )
    return recording_of(path, layout, int(time.min().astype("M8[ns]").astype(np.int64)), dtype, blocks)


def _blocks(path: Path, file: BinaryIO, row_bytes: int, chunk_rows: int) -> tuple[list[Block], str]:
    """Return the file's blocks of whole rows and, if the file is cut short, words for what is missing.

    A block is a segment that is stored row by row, or a chunk (`chunk_rows` of each channel in turn) of
    another segment.
    """
    blocks: list[Block] = []
    at, size = 0, path.stat().st_size
    while at < size:
        file.seek(at)
        lead_in = file.read(LEAD_IN.size)
        if len(lead_in) < LEAD_IN.size and TAG.startswith(lead_in[: len(TAG)]):
            return blocks, UNKNOWN_REST
        tag, flags, _, length, metadata = LEAD_IN.unpack(lead_in.ljust(LEAD_IN.size))
        begin, end = at + LEAD_IN.size + metadata, at + LEAD_IN.size + length
        stated_rows, spare = divmod(end - begin, row_bytes)
        if tag != TAG or end < begin or (spare and length != UNFINISHED):
            raise SlabwatchError(f"{path}: is damaged, in its segment at byte {at:,}")
        rows = max(0, min(end, size) - begin) // row_bytes
        if flags & INTERLEAVED:
            blocks.append(Block(begin, rows, False))
        elif at and flags & HAS_METADATA and rows > chunk_rows:
            raise SlabwatchError(f"{path}: its chunks may change size at byte {at:,}; save it interleaved")
        else:
            rows -= rows % chunk_rows if end > size else 0
            for first in range(0, rows, chunk_rows):
                blocks.append(Block(begin + first * row_bytes, min(chunk_rows, rows - first), True))
        if end > size:
            return blocks, UNKNOWN_REST if length == UNFINISHED else f"the next {stated_rows - rows:,} rows"
        at = end
    return blocks, ""
