"""The DAS paper's images and labels: a fragment's 30 measured amplitudes under each of three trains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from models.classifier.images import TRAINS
from models.classifier.networks.layers import IMAGE_SHAPE
from models.preprocessing.grid import FRAGMENTS
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from ssl_training.data.labelled_places import LabelledPlace
from ssl_training.data.labels import Labels

POINTS_PER_FRAGMENT = prod(IMAGE_SHAPE)


def measured_points(scan: Scan) -> F32:
    """A scan's amplitude over all its bands, as (fragment, point).

    The points are 1/6 m apart, as the paper's channels are. Channels at any other spacing are interpolated.
    """
    amplitude = np.sqrt((10 ** (scan.level_db / 10)).sum(axis=0))
    heard = np.flatnonzero(np.isfinite(amplitude + scan.chainage_m))
    if not len(heard):
        return np.zeros((FRAGMENTS, POINTS_PER_FRAGMENT), np.float32)
    heard = heard[scan.chainage_m[heard].argsort()]
    at_m = scan.section * SECTION_M + np.arange(0, SECTION_M, FRAGMENT_M / POINTS_PER_FRAGMENT)
    points = np.interp(at_m, scan.chainage_m[heard], amplitude[heard])
    return np.asarray(points, np.float32).reshape(FRAGMENTS, POINTS_PER_FRAGMENT)


@dataclass(frozen=True, eq=False)
class MeasuredImages:
    """The measured points of every scan in a labelled history, as `amplitude` (scan, fragment, point)."""

    labels: Labels
    amplitude: F32

    @classmethod
    def read(cls, labels: Labels, scans: Iterable[Scan]) -> Self:
        """Take the points from those of the stored `scans` that the labelled history holds."""
        history = labels.history
        rows = {key: row for row, key in enumerate(zip(history.section, history.time, strict=True))}
        amplitude = np.zeros((len(history.time), FRAGMENTS, POINTS_PER_FRAGMENT), np.float32)
        for scan in scans:
            if (row := rows.get((scan.section, scan.time))) is not None:
                amplitude[row] = measured_points(scan)
        return cls(labels, amplitude)

    def cut_cells(self, cells: Ints) -> F32:
        """The images (image, train, point) of the given cells, each of which is one fragment of one scan."""
        scans, fragments = np.divmod(cells, FRAGMENTS)
        return self.amplitude[self.labels.history.merged[scans], fragments[:, None]]

    @cached_property
    def disjoint(self) -> Bools:
        """A (scan, fragment) mask of usable images of which no two share a train.

        The paper uses each train once: its 1,869 trains give 623 images of each fragment.
        """
        history = self.labels.history
        newest = np.zeros(len(history.time), bool)
        for scans in history.sequences:
            newest[scans] = np.arange(len(scans)) // (history.interval + 1) % TRAINS == TRAINS - 1
        return self.labels.usable & newest[:, None]

    def cells_by_class(self, places: Sequence[LabelledPlace], track: Bools) -> list[Ints]:
        """The cells of each class, from the given places and the given track (section, fragment).

        As in the paper, a place is one fragment, and every unlisted fragment is `no_event`, even beside a
        defect.
        """
        labels = self.labels
        classes = np.where(labels.by_scan(track), 0, -1)
        for place in labels.places:
            classes[labels.history.section == labels.history.section[place.scans[0]], place.fragment] = -1
        for place in places:
            classes[place.scans, place.fragment] = labels.classes.index(place.kind)
        return [np.flatnonzero(self.disjoint & (classes == each)) for each in range(len(labels.classes))]
