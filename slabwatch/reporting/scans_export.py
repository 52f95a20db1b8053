"""Stored scans as a scans file, written a train at a time."""

import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile
from math import log
from pathlib import Path

import numpy as np

from slabwatch.arrays import F32, F64, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Stretch
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.store.scans import read_scans

NEAR = 0.75
"""Of a layout's spacing. A channel this near a point stands for it."""

Kind = tuple[int, bool]
"""A train's number of bands, and whether it is simulated."""
Layout = tuple[str, bool, bytes]
"""All that places a scan's channels."""


@dataclass(frozen=True)
class Exported:
    trains: int
    points: int
    bands: int
    left_out: int
    """Trains with other bands than the newest, or that are real where it is simulated."""


def export_scans(store: Store, path: Path, span: tuple[float, float], stretch: Stretch) -> Exported:
    """The points are the newest layout's channels, and earlier layouts' only where it has none."""
    store.db.execute("BEGIN")  # both passes see the same scans
    maps = read_maps(store)

    def trains() -> Iterator[list[Scan]]:
        by_train = (
            list(scans) for _, scans in groupby(read_scans(store, maps, span[0]), lambda s: s.passage_id)
        )
        return takewhile(lambda scans: scans[0].time < span[1], by_train)

    heads = []
    layouts: dict[tuple[Kind, Layout], F64] = {}
    for scans in trains():
        heads.append((scans[0].time, scans[0].direction, _kind(scans)))
        for scan in scans:
            key = (_kind(scans), _layout(scan))
            layouts[key] = layouts.pop(key) if key in layouts else scan.chainage_m
    kind = bands, simulated = heads[-1][2] if heads else (0, False)
    grid_m = _points([chainage_m for key, chainage_m in reversed(layouts.items()) if key[0] == kind])
    grid_m = grid_m[(stretch[0] <= grid_m) & (grid_m <= stretch[1])]
    if not len(grid_m):
        raise SlabwatchError(
            "no scans are stored for that time and place; `slabwatch passages` lists the trains"
        )
    time, direction = np.transpose([head[:2] for head in heads if head[2] == kind])
    grid, outward = _Grid(grid_m), maps.current.orientation
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as scratch:
        partial = Path(scratch, path.name)
        np.savez(
            partial,
            chainage_m=grid_m[::outward],
            time=time,
            direction=direction.astype(np.int64),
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
    return Exported(len(time), len(grid_m), bands, len(heads) - len(time))


def _kind(scans: list[Scan]) -> Kind:
    return len(scans[0].level_db), scans[0].simulated


def _layout(scan: Scan) -> Layout:
    return scan.track_map.version, scan.by_fibre, scan.axis_m.tobytes()


def _nearest(rising_m: F64, wanted_m: F64) -> tuple[Ints, F64]:
    """The index of the nearest of some places to each wanted one, and how far off it is."""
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
    """The file's points, and for each layout the channels that stand for them."""

    def __init__(self, chainage_m: F64) -> None:
        self._chainage_m = chainage_m
        self._picks: dict[Layout, tuple[slice, Ints, Ints]] = {}

    def amplitude(self, scans: list[Scan]) -> F32:
        """(point, band), linear; NaN where the train was masked, or no channel was near."""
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
        """The points within a layout's reach, the channel nearest to each, and which of those are too far."""
        rising_m, channels = np.unique(chainage_m, return_index=True)
        if not len(rising_m := rising_m[np.isfinite(rising_m)]):
            return slice(0), channels[:0], channels[:0]
        index, off_m = _nearest(rising_m, self._chainage_m)
        near = off_m <= _reach_m(rising_m)
        points = slice(near.argmax(), len(near) - near[::-1].argmax())
        return points, channels[index[points]], np.flatnonzero(~near[points])
