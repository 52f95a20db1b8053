"""A site's stored scans, normalised as the daemon normalised them, from which training cuts its images."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from models.classifier import images
from models.parameters import DetectionParameters
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, POINTS, section_span
from models.preprocessing.normalise import NormalisedScan
from models.section_scorer import SectionScorer
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.cases.tally import track_index
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Knowledge

F16 = NDArray[np.float16]


@dataclass(frozen=True, eq=False)
class ScanHistory:
    """A site's normalised scans. The first axis of each array is the scan, in time order.

    A *cell* is one fragment of one scan, and its number is scan × `FRAGMENTS` + fragment.
    """

    planes: F16
    """Levels in dB as (scan, view, band, point), memory-mapped from a temporary file."""
    section: Ints
    track: Ints
    time: F64
    seen: Bools
    """Whether each train measured enough around each fragment to be part of an image, as (scan, fragment)."""
    sequences: list[Ints]
    """The indices of the scans in each unbroken run of trains over one section on one track."""
    interval: int

    @property
    def bands(self) -> int:
        return int(self.planes.shape[2])

    def at_interval(self, interval: int) -> "ScanHistory":
        return replace(self, interval=interval)

    @cached_property
    def merged(self) -> Ints:
        """For each scan, the indices of the three scans that make up an image with that scan as the newest,
        as (scan, 3).

        A scan's row holds −1 if too few trains came before it to make an image.
        """
        merged = np.full((len(self.time), images.TRAINS), -1)
        for members in self.sequences:
            newest = np.arange(images.trains_needed(self.interval) - 1, len(members))
            merged[members[newest]] = members[images.merged_trains(newest, self.interval)]
        return merged

    def cut(self, scans: Ints, points: Ints, width: int = images.WIDTH) -> F16:
        """The strips (image, train, view, band, point) whose newest trains are the given scans, around the
        given points.
        """
        return images.cut(self.planes, self.merged[scans], points, width)

    def cut_cells(self, cells: Ints, width: int = images.WIDTH) -> F16:
        """The strips (image, train, view, band, point) of the given cells, each one fragment of one scan."""
        scans, fragments = np.divmod(cells, FRAGMENTS)
        return self.cut(scans, FRAGMENT_POINTS[fragments], width)


def build_history(
    scans: Iterable[Scan],
    knowledge: Knowledge,
    bands: int,
    parameters: DetectionParameters,
    planes_of: Callable[[NormalisedScan], F32],
    scratch: Path,
    wanted: Callable[[Scan], bool],
) -> ScanHistory | None:
    """Normalise the scans as the daemon does, and collect those that are `wanted`, if any.

    A scan that is not wanted is still learned from, so that the predicted healthy level equals the daemon's.
    """
    scorers: dict[int, SectionScorer] = {}
    sequences: dict[tuple[int, int], list[list[int]]] = defaultdict(lambda: [[]])
    rows: list[tuple[int, int, float, Bools]] = []
    with tempfile.TemporaryFile(dir=scratch) as file:
        for scan in scans:
            if scan.section not in scorers:
                scorers[scan.section] = SectionScorer(scan.section, bands, parameters=parameters)
            context = knowledge.context(scan.time, section_span(scan.section))
            normalised = scorers[scan.section].normalise(scan, context)
            track = scan.section, track_index(normalised.track)
            if wanted(scan):
                planes = planes_of(normalised)
                file.write(planes.astype(np.float16).tobytes())
                seen = images.usable(images.cut(planes[None], np.zeros((1, 1), np.int64), FRAGMENT_POINTS))
                sequences[track][-1].append(len(rows))
                rows.append((scan.section, normalised.track, scan.time, seen))
            elif sequences[track][-1]:
                sequences[track].append([])
        if not rows:
            return None
        file.flush()
        mapped = np.memmap(file, np.float16, "r", shape=(len(rows), images.VIEWS, bands, POINTS))
    section, tracks, time, seen = map(np.array, zip(*rows, strict=True))
    runs = [np.array(run) for each in sequences.values() for run in each if run]
    return ScanHistory(np.asarray(mapped), section, tracks, time, seen, runs, 0)
