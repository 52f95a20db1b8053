"""Exports the stored scans as a scans file, one train at a time so that little memory is needed."""

import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile
from math import log, nan
from pathlib import Path
from statistics import median

import numpy as np

from slabwatch.arrays import F32, F64, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Stretch
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.store.pruning import was_pruned_in_part
from slabwatch.store.scans import read_scans

NEAR = 0.75
"""A channel supplies a point's value if it lies within this fraction of the channel spacing from it."""

ScanKind = tuple[int, bool]
"""A train's number of bands, and whether it is simulated."""
LayoutKey = tuple[str, bool, bytes]
"""Everything that decides where a scan's channels lie: the map version, the kind of axis and the axis."""


@dataclass(frozen=True)
class Exported:
    """The size of an exported scans file."""

    trains: int
    points: int
    bands: int
    left_out: int
    """The number of trains left out because they differ from the newest in bands, or in being simulated."""


def export_scans(store: Store, path: Path, span: tuple[float, float], stretch: Stretch) -> Exported:
    """Write the scans of a span of time and a stretch of track to a scans file.

    The file has a point at each channel of the newest scans. Channels of older scans add points only on track
    where the newest scans have no channel.
    """
    store.db.execute("BEGIN")  # both passes see the same scans
    maps = read_maps(store)

    def trains() -> Iterator[list[Scan]]:
        by_train = (
            list(scans) for _, scans in groupby(read_scans(store, maps, span[0]), lambda s: s.passage_id)
        )
        return takewhile(lambda scans: scans[0].time < span[1], by_train)

    summaries = []
    layouts: dict[tuple[ScanKind, LayoutKey], F64] = {}
    for scans in trains():
        first = scans[0]
        pruned = was_pruned_in_part(store, first.passage_id)
        summaries.append((first.time, first.direction, _speed_kmh(scans), pruned, _kind(scans)))
        for scan in scans:
            key = (_kind(scans), _layout(scan))
            layouts[key] = layouts.pop(key) if key in layouts else scan.chainage_m
    kind = bands, simulated = summaries[-1][-1] if summaries else (0, False)
    grid_m = _points([chainage_m for key, chainage_m in reversed(layouts.items()) if key[0] == kind])
    grid_m = grid_m[(stretch[0] <= grid_m) & (grid_m <= stretch[1])]
    if not len(grid_m):
        raise SlabwatchError(
            "no scans are stored for that time and place; `slabwatch passages` lists the trains"
        )
    kept = [summary[:-1] for summary in summaries if summary[-1] == kind]
    time, direction, speed_kmh, is_pruned = np.transpose(kept)
    grid, outward = _Grid(grid_m), maps.current.orientation
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as scratch:
        partial = Path(scratch, path.name)
        np.savez(
            partial,
            chainage_m=grid_m[::outward],
            time=time,
            direction=direction.astype(np.int64),
            speed_kmh=speed_kmh,
            pruned=is_pruned.astype(bool),
            mapped=maps.current.mapped,
            simulated=simulated,
        )
        shape = (len(time), len(grid_m), bands)[: 2 if bands == 1 else 3]
        with (
            zipfile.ZipFile(partial, "a") as archive,
            archive.open("amplitude.npy", "w", force_zip64=True) as file,
        ):
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
            for scans in trains():
                if _kind(scans) == kind:
                    file.write(grid.amplitude(scans)[::outward].tobytes())
        partial.replace(path)
    store.db.execute("COMMIT")
    return Exported(len(time), len(grid_m), bands, len(summaries) - len(time))


def _speed_kmh(scans: list[Scan]) -> float:
    """Return the median of a train's speeds over its sections, or NaN if none is known."""
    return median([scan.speed_kmh for scan in scans if scan.speed_kmh is not None] or [nan])


def _kind(scans: list[Scan]) -> ScanKind:
    return len(scans[0].level_db), scans[0].simulated


def _layout(scan: Scan) -> LayoutKey:
    return scan.track_map.version, scan.by_fibre, scan.axis_m.tobytes()


def _nearest(rising_m: F64, wanted_m: F64) -> tuple[Ints, F64]:
    """Return, for each wanted position, the index of the nearest of `rising_m` and the distance to it."""
    index = np.searchsorted((rising_m[1:] + rising_m[:-1]) / 2, wanted_m)
    return index, np.abs(rising_m[index] - wanted_m)


def _reach_m(rising_m: F64) -> float:
    return NEAR * float(np.median(np.diff(rising_m))) if len(rising_m) > 1 else 0.0


def _points(layouts: list[F64]) -> F64:
    grid_m = np.empty(0)
    for chainage_m in layouts:
        rising_m = np.unique(chainage_m[np.isfinite(chainage_m)])
        new = _nearest(grid_m, rising_m)[1] > _reach_m(rising_m) if len(grid_m) else slice(None)
        grid_m = np.union1d(grid_m, rising_m[new])
    return grid_m


class _Grid:
    """The points of the exported file, and for each layout the channels that supply their values."""

    def __init__(self, chainage_m: F64) -> None:
        self._chainage_m = chainage_m
        self._picks: dict[LayoutKey, tuple[slice, Ints, Ints]] = {}

    def amplitude(self, scans: list[Scan]) -> F32:
        """Return one train's linear amplitude as (point, band); NaN where masked or far from any channel."""
        level_db = np.full((len(scans[0].level_db), len(self._chainage_m)), np.nan, "<f4")
        for scan in scans:
            if (layout := _layout(scan)) not in self._picks:
                self._picks[layout] = self._pick(scan.chainage_m)
            points, channels, far = self._picks[layout]
            own_db = scan.level_db.take(channels, axis=1)
            own_db[:, far] = np.nan
            np.copyto(level_db[:, points], own_db, where=~np.isnan(own_db))
        level_db *= log(10) / 20
        amplitude: F32 = np.exp(level_db.T)
        return amplitude

    def _pick(self, chainage_m: F64) -> tuple[slice, Ints, Ints]:
        """The file's points that lie in the span of these channels, the channel nearest to each point, and
        the points that are too far from any channel to get a value.
        """
        rising_m, channels = np.unique(chainage_m, return_index=True)
        if not len(rising_m := rising_m[np.isfinite(rising_m)]):
            return slice(0), channels[:0], channels[:0]
        index, off_m = _nearest(rising_m, self._chainage_m)
        near = off_m <= _reach_m(rising_m)
        points = slice(near.argmax(), len(near) - near[::-1].argmax())
        return points, channels[index[points]], np.flatnonzero(~near[points])
