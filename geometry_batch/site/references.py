"""Keeps each track's reference run as a file in the state folder."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from slabwatch.arrays import F64
from slabwatch.position.chainage import Posts
from slabwatch.store.inspections import Track
from slabwatch.tables.run_notes import Route

if TYPE_CHECKING:
    from geometry_batch.runs import GeometryRun


def save_reference(folder: Path, track: Track, run: "GeometryRun") -> None:
    """Write a run as the file of a track's reference, in a single step."""
    folder.mkdir(exist_ok=True)
    partial = folder / "partial.npz"
    np.savez(
        partial,
        chainage_m=run.chainage_m,
        level_mm=run.level_mm,
        route=astuple(run.route),
        switches_m=run.switches_m,
        crawls_m=run.crawls_m,
        kilometres=run.posts.lengths_m,
    )
    partial.replace(_path(folder, track))


def load_reference(folder: Path, track: Track) -> "GeometryRun":
    """Read a track's reference. A file that version 0.1 wrote has only the chainage and the levels."""
    from geometry_batch.runs import GeometryRun  # SciPy is slow to import, and deleting a track needs none

    with np.load(_path(folder, track)) as arrays:
        return GeometryRun(
            track.source,
            arrays["chainage_m"],
            arrays["level_mm"],
            route=Route(*map(str, arrays.get("route", ()))),
            switches_m=arrays.get("switches_m", np.empty(0)),
            crawls_m=arrays.get("crawls_m", np.empty(0)),
            posts=_posts_in(arrays),
        )


def with_other_posts(folder: Path, tracks: list[Track], posts: Posts) -> list[Track]:
    """Return the tracks whose reference was read by other kilometre posts, without loading any levels."""
    found = []
    for track in tracks:
        with np.load(_path(folder, track)) as arrays:
            if _posts_in(arrays) != posts:
                found.append(track)
    return found


def delete_unused(folder: Path, tracks: list[Track]) -> None:
    """Delete each reference's file that none of the tracks has."""
    for path in {*folder.glob("reference-*.npz")} - {_path(folder, track) for track in tracks}:
        path.unlink()


def _posts_in(arrays: Mapping[str, F64]) -> Posts:
    return Posts(tuple((int(km), float(length_m)) for km, length_m in arrays.get("kilometres", ())))


def _path(folder: Path, track: Track) -> Path:
    return folder / f"reference-{track.reference}.npz"
