"""The data for the status page's live waterfall.

The waterfall is read from the tracker's ring buffer only when a browser asks, so it costs nothing while
nobody looks.
"""

import secrets
from base64 import b64encode
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ingest.tracking.tracker import TrackerSnapshot
from ingest.tracking.trajectory import Trajectory
from ingest.tracking.waterfall import CELL_M, Waterfall
from slabwatch.arrays import F64

SHOWN_S = 120.0
"""How much of the recent past the waterfall shows."""
FRAMES_PER_ROW = 2
"""The number of frames that are merged into one row of the picture."""
MAX_COLUMNS = 600
"""The greatest width of the picture, which keeps an answer small however long the line is."""
TOP_DB = 45.0
"""The level over the noise floor that gets the brightest colour."""
OUTLINE_POINTS = 40
"""The number of points along each edge of a train's outline."""

_cursor_prefixes: WeakKeyDictionary[Waterfall, str] = WeakKeyDictionary()
"""A random name for each ring buffer, with which the cursors that are sent to browsers begin.

A cursor from before a restart or a new layout of channels has another name, and so is recognised as out of
date.
"""


def waterfall(snapshot: TrackerSnapshot | None, after: str) -> dict[str, Any] | None:
    """Return the picture's new rows, oldest first, and the outlines of the trains that are being followed.

    `after` is the `cursor` of the browser's previous answer. If the `after` cursor is empty or too old, the
    whole picture is sent and `follows` is false. The result is None until the tracker has data.
    """
    if snapshot is None:
        return None
    ring = snapshot.waterfall
    end = snapshot.frames // FRAMES_PER_ROW
    prefix = _cursor_prefixes.setdefault(ring, secrets.token_hex(4))
    row_s = FRAMES_PER_ROW * ring.frame_s
    depth = min(round(SHOWN_S / row_s), ring.depth // FRAMES_PER_ROW - 1)
    asked_prefix, _, row = after.partition(":")
    follows = asked_prefix == prefix and row.isdecimal() and len(row) < 20 and end - depth <= int(row) <= end
    first = int(row) if follows else max(0, end - depth)
    edges_m = np.linspace(
        ring.cell_m[0] - CELL_M / 2, ring.cell_m[-1] + CELL_M / 2, min(len(ring.cell_m), MAX_COLUMNS) + 1
    )
    return {
        "cursor": f"{prefix}:{end}",
        "follows": follows,
        "row_s": row_s,
        "depth": depth,
        "from_m": edges_m[0],
        "to_m": edges_m[-1],
        "columns": len(edges_m) - 1,
        "levels": b64encode(_levels(ring, first, end, edges_m).tobytes()).decode(),
        "trains": [
            {"speed_kmh": round(speed_kmh), "direction": trace.direction}
            | _outline(trace, end * FRAMES_PER_ROW, ring.frame_s)
            for trace, speed_kmh in snapshot.trains
        ],
    }


def _levels(ring: Waterfall, first: int, end: int, edges_m: F64) -> NDArray[np.uint8]:
    """Return the picture's pixels (indexed by row and column), each of which shows the highest level that it
    covers.

    A pixel runs from 1 at the noise floor to 255 at `TOP_DB`, and is 0 where there is no data.
    """
    frames = np.arange(first * FRAMES_PER_ROW, end * FRAMES_PER_ROW) % ring.depth
    starts = ring.cell_m[:-1].searchsorted(edges_m[:-1])
    over_db = np.fmax.reduceat(ring.cell_db[frames] - ring.cell_floor_db, starts, axis=1)
    over_db = np.fmax.reduce(over_db.reshape(-1, FRAMES_PER_ROW, len(starts)), axis=1)
    # The interrogator may skip stretches of fibre. Columns that fall in such a stretch have no data.
    over_db[:, ring.cell_m[starts] - edges_m[:-1] > 2 * (edges_m[1] - edges_m[0])] = np.nan
    return np.asarray(np.nan_to_num(1 + 254 * np.clip(over_db / TOP_DB, 0, 1)), np.uint8)


def _outline(trace: Trajectory, frames: int, frame_s: float) -> dict[str, Any]:
    """Return how many seconds ago a train's head and tail passed each of `OUTLINE_POINTS` chainages."""
    chainage_m = np.linspace(trace.cell_m[0], trace.cell_m[-1], OUTLINE_POINTS)
    head_s, tail_s = (((frames - edge) * frame_s).round(2).tolist() for edge in trace.edges_at(chainage_m))
    return {"chainage_m": chainage_m.round(1).tolist(), "head_s": head_s, "tail_s": tail_s}
