"""A site's stored scans as the daemon saw them, from which images are cut batch by batch."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from models.baseline import COMMISSIONING_TRAINS, Baseline, side
from models.classifier import images
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, POINTS, origin_m
from models.preprocessing.normalise import Normaliser
from slabwatch.arrays import F64, Bools, Ints
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Knowledge

F16 = NDArray[np.float16]

SETTLING_TRAINS = 3 * COMMISSIONING_TRAINS
"""Per direction. By then a baseline is frozen even where many trains were masked."""


@dataclass(frozen=True, eq=False)
class History:
    """Arrays are by scan, in time order. A *cell* is one fragment of one scan, numbered row-major."""

    planes: F16
    """(scan, view, band, point), mapped from a scratch file."""
    section: Ints
    direction: Ints
    time: F64
    seen: Bools
    """(scan, fragment): whether this train's part of an image can be used."""
    sequences: list[Ints]
    """Unbroken runs of one direction's trains over one section."""
    interval: int

    @property
    def bands(self) -> int:
        return int(self.planes.shape[2])

    def at_interval(self, interval: int) -> "History":
        return replace(self, interval=interval)

    @cached_property
    def merged(self) -> Ints:
        """(scan, 3): the scans in the images of which it is the newest; −1 where too few came before it."""
        merged = np.full((len(self.time), images.TRAINS), -1)
        for members in self.sequences:
            newest = np.arange(images.trains_needed(self.interval) - 1, len(members))
            merged[members[newest]] = members[images.merged_trains(newest, self.interval)]
        return merged

    def cut(self, scans: Ints, points: Ints, width: int = images.WIDTH) -> F16:
        return images.cut(self.planes, self.merged[scans], points, width)

    def cut_cells(self, cells: Ints, width: int = images.WIDTH) -> F16:
        scans, fragments = np.divmod(cells, FRAGMENTS)
        return self.cut(scans, FRAGMENT_POINTS[fragments], width)


def build_history(
    scans: Iterable[Scan],
    knowledge: Knowledge,
    bands: int,
    raw: bool,
    scratch: Path,
    wanted: Callable[[Scan], bool] = lambda scan: True,
) -> History | None:
    """None if there are no scans. One that is not `wanted` is left out, but still makes the baseline."""
    normalisers: dict[int, Normaliser] = {}
    trains: Counter[tuple[int, int]] = Counter()
    sequences: dict[tuple[int, int], list[list[int]]] = defaultdict(lambda: [[]])
    rows: list[tuple[int, int, float, Bools]] = []
    with tempfile.TemporaryFile(dir=scratch) as file:
        for scan in scans:
            if scan.section not in normalisers:
                normalisers[scan.section] = Normaliser(scan.section, Baseline.empty(bands))
            normaliser, first_m = normalisers[scan.section], origin_m(scan.section)
            context = knowledge.context(scan.time, (first_m, first_m + POINTS))
            if normaliser.restart(context).any():
                trains[scan.section, 0] = trains[scan.section, 1] = 0
            track = scan.section, side(scan.direction)
            trains[track] += 1
            if (kept := wanted(scan)) or trains[track] <= SETTLING_TRAINS:
                view = normaliser.view(scan, context)
                normaliser.learn(view, context)
            if kept:
                planes = view.planes(raw)
                file.write(planes.astype(np.float16).tobytes())
                seen = images.usable(images.cut(planes[None], np.zeros((1, 1), np.int64), FRAGMENT_POINTS))
                sequences[track][-1].append(len(rows))
                rows.append((scan.section, scan.direction, scan.time, seen))
            elif sequences[track][-1]:
                sequences[track].append([])
        if not rows:
            return None
        file.flush()
        mapped = np.memmap(file, np.float16, "r", shape=(len(rows), images.VIEWS, bands, POINTS))
    section, direction, time, seen = map(np.array, zip(*rows, strict=True))
    runs = [np.array(run) for each in sequences.values() for run in each if run]
    return History(np.asarray(mapped), section, direction, time, seen, runs, 0)
