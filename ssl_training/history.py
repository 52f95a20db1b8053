"""A site's stored scans as the daemon saw them, from which images are cut batch by batch."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from models import images
from models.baseline import Baseline
from models.grid import POINTS, origin_m
from models.views import Viewer
from slabwatch.arrays import F32, F64, Ints
from slabwatch.knowledge import Knowledge
from slabwatch.scan import Scan


@dataclass(frozen=True)
class History:
    """Arrays are by scan."""

    planes: NDArray[np.float16]
    """(scan, plane, point), mapped from a scratch file, so that years of scans need not fit in memory."""
    section: Ints
    time: F64
    merged: Ints
    """(scan, 3): the scans in the images of which it is the newest; −1 where too few came before it."""

    @property
    def bands(self) -> int:
        return int(self.planes.shape[1]) // images.VIEWS

    def cut(self, scans: Ints, points: Ints) -> F32:
        return images.cut(self.planes, self.merged[scans], points)


def build_history(
    scans: Iterable[Scan], knowledge: Knowledge, bands: int, interval: int, scratch: Path
) -> History | None:
    """None if there are no scans."""
    viewers: dict[int, Viewer] = {}
    sequences: dict[tuple[int, int], list[int]] = defaultdict(list)
    sections, times = [], []
    with tempfile.TemporaryFile(dir=scratch) as file:
        for index, scan in enumerate(scans):
            if scan.section not in viewers:
                viewers[scan.section] = Viewer(scan.section, Baseline.empty(bands))
            viewer, first_m = viewers[scan.section], origin_m(scan.section)
            context = knowledge.context(scan.time, (first_m, first_m + POINTS))
            viewer.restart(context)
            view = viewer.view(scan, context)
            viewer.learn(view, context)
            file.write(view.planes.astype(np.float16).tobytes())
            sequences[scan.section, scan.direction].append(index)
            sections.append(scan.section)
            times.append(scan.time)
        if not times:
            return None
        file.flush()
        planes = np.memmap(file, np.float16, "r", shape=(len(times), images.VIEWS * bands, POINTS))
    merged = np.full((len(times), images.TRAINS), -1)
    for members in map(np.array, sequences.values()):
        newest = np.arange(images.trains_needed(interval) - 1, len(members))
        merged[members[newest]] = members[images.merged_trains(newest, interval)]
    return History(np.asarray(planes), np.array(sections), np.array(times), merged)
