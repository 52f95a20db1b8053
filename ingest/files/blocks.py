"""Reads rows that are stored uncompressed in a file, a piece at a time, for the `.npy` and TDMS readers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.rows import PIECE_BYTES, Layout, Recording, Rows
from slabwatch.errors import SlabwatchError


@dataclass(frozen=True, slots=True)
class Block:
    """A run of rows that is stored in one place in a file, starting `offset` bytes into it."""

    offset: int
    rows: int
    by_channel: bool
    """Whether the block is stored one channel after another, rather than row by row."""


def recording_of(
    path: Path, layout: Layout, start_ns: int, dtype: np.dtype[Any], blocks: Iterable[Block]
) -> Recording:
    """Return a recording that reads these blocks in turn. The blocks' rows must follow each other with no
    gap.
    """
    blocks, step = list(blocks), max(1, PIECE_BYTES // (4 * layout.channels))

    def pieces() -> Iterator[Rows]:
        done = 0
        for block in blocks:
            for first in range(0, block.rows, step):
                samples = _read(path, block, first, (min(step, block.rows - first), layout.channels), dtype)
                yield Rows(layout, start_ns + round(done * 1e9 / layout.rate_hz), samples)
                done += len(samples)

    return Recording(path, layout, start_ns, sum(block.rows for block in blocks), pieces)


def _read(path: Path, block: Block, first: int, shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Read (row, channel) samples. Each piece gets its own memory map, so that earlier pages are freed."""
    if not block.by_channel:
        return np.asarray(
            np.memmap(path, dtype, "r", block.offset + first * shape[1] * dtype.itemsize, shape)
        )
    # With a memory map, one piece of such a block would load pages from all over the block.
    columns = np.empty(shape[::-1], dtype)
    with path.open("rb", buffering=0) as file:
        for channel, column in enumerate(columns):
            file.seek(block.offset + (channel * block.rows + first) * dtype.itemsize)
            if file.readinto(column.view(np.uint8).data) != column.nbytes:
                raise SlabwatchError(f"{path}: was cut short while it was being read")
    return columns.T
