"""The live waterfall, cut from the tracker's own ring when a browser asks, so that it is free until then."""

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
ROW_FRAMES = 2
MAX_COLUMNS = 600
TOP_DB = 45.0
OUTLINE_POINTS = 40

_names: WeakKeyDictionary[Waterfall, str] = WeakKeyDictionary()


def waterfall(snapshot: TrackerSnapshot | None, after: str) -> dict[str, Any] | None:
    """The rows since the `cursor` of an earlier answer, oldest first, and the trains upon them."""
    if snapshot is None:
        return None
    ring, end = snapshot.waterfall, snapshot.frames // ROW_FRAMES
    name, row_s = _names.setdefault(ring, secrets.token_hex(4)), ROW_FRAMES * ring.frame_s
    depth = min(round(SHOWN_S / row_s), ring.depth // ROW_FRAMES - 1)
    asked, _, row = after.partition(":")
    follows = asked == name and row.isdecimal() and len(row) < 20 and end - depth <= int(row) <= end
    first = int(row) if follows else max(0, end - depth)
    edges_m = np.linspace(
        ring.cell_m[0] - CELL_M / 2, ring.cell_m[-1] + CELL_M / 2, min(len(ring.cell_m), MAX_COLUMNS) + 1
    )
    return {
        "cursor": f"{name}:{end}",
        "follows": follows,
        "row_s": row_s,
        "depth": depth,
        "from_m": edges_m[0],
        "to_m": edges_m[-1],
        "columns": len(edges_m) - 1,
        "levels": b64encode(_levels(ring, first, end, edges_m).tobytes()).decode(),
        "trains": [
            {"speed_kmh": round(speed_kmh), "direction": trace.direction}
            | _outline(trace, end * ROW_FRAMES, ring.frame_s)
            for trace, speed_kmh in snapshot.trains
        ],
    }


def _levels(ring: Waterfall, first: int, end: int, edges_m: F64) -> NDArray[np.uint8]:
    """(row, column): the loudest of each, from 1 at the noise floor to 255 at TOP_DB; 0 for no data."""
    frames = np.arange(first * ROW_FRAMES, end * ROW_FRAMES) % ring.depth
    starts = ring.cell_m[:-1].searchsorted(edges_m[:-1])
    over_db = np.fmax.reduceat(ring.cell_db[frames] - ring.cell_floor_db, starts, axis=1)
    over_db = np.fmax.reduce(over_db.reshape(-1, ROW_FRAMES, len(starts)), axis=1)
    # Between two regions of interest there are columns and no cells.
    over_db[:, ring.cell_m[starts] - edges_m[:-1] > 2 * (edges_m[1] - edges_m[0])] = np.nan
    return np.asarray(np.nan_to_num(1 + 254 * np.clip(over_db / TOP_DB, 0, 1)), np.uint8)


def _outline(trace: Trajectory, frames: int, frame_s: float) -> dict[str, Any]:
    """How many seconds ago its head and its tail passed each of some places."""
    chainage_m = np.linspace(trace.x[0], trace.x[-1], OUTLINE_POINTS)
    head_s, tail_s = (((frames - edge) * frame_s).round(2).tolist() for edge in trace.edges_at(chainage_m))
    return {"chainage_m": chainage_m.round(1).tolist(), "head_s": head_s, "tail_s": tail_s}
