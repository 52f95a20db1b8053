"""Makes the image by which a case is named: the mean of all the trains since its change began.

Three trains are enough to notice a defect, but too noisy to tell a narrow defect from a slightly wider one.
All of a place's trains show the same defect, so their mean shows its shape and spectrum almost without noise.
"""

from dataclasses import dataclass

import numpy as np

from models.classifier import images
from models.classifier.images import COUPLED, RELATIVE
from models.preprocessing.rolling import local_mean
from slabwatch.arrays import F32, Bools

SEARCHED_WIDTH = 56
"""The length in metres of the track in which a case's defect is centred."""
PEAK_WITHIN_M = 8
"""A case's defect has a peak within this distance of the middle of the case's fragment."""
SPAN_M = 22
"""A defect's rise reaches at most this far from its highest peak."""
EDGE_SHARE = 0.4
"""A defect ends where its rise falls below this share of its peak."""
LEAST_TRAINS, MOST_TRAINS = 4, 36
"""The range of the number of one track's trains in a mean image."""
LEAST_RISE_DB = 1.2
"""A smaller rise has no shape to name."""
SHOWN_RISE_DB = 4.5
"""Every change is scaled to this peak, so that a faint defect is named by its shape like a strong one."""


@dataclass(frozen=True)
class MeanImage:
    """A place's mean change, as a strip (train, view, band, point) whose three trains are alike."""

    strip: F32
    noise: float
    """The strip's noise, as a multiple of that in the mean of three single trains."""


def middle_of_rise(rise_db: F32, peak: int, own: Bools | bool = True) -> int:
    """Return the point midway between the ends of the rise that has this peak, among its `own` points."""
    near = np.abs(np.arange(len(rise_db)) - peak) <= SPAN_M
    risen = np.flatnonzero((rise_db >= EDGE_SHARE * rise_db[peak]) & near & own)
    return int(risen[0] + risen[-1]) // 2


def since_onset(trains: F32) -> F32:
    """Of one track's strips (train, view, band, point), oldest first, keep those that show the change.

    The onset is the one that a step fits best. Trains that did not measure the place are left out.
    """
    trains = trains[images.usable(trains[:, None, ..., images.middle(images.WIDTH, trains.shape[-1])])]
    trains = trains[-MOST_TRAINS:]
    if len(trains) <= LEAST_TRAINS:
        return trains
    sums_db = np.nan_to_num(trains[::-1, RELATIVE]).cumsum(axis=0)
    fit = (sums_db**2).sum(axis=(1, 2)) / np.arange(1, len(trains) + 1)
    return trains[-LEAST_TRAINS - fit[LEAST_TRAINS - 1 :].argmax() :]


def mean_image(trains: F32) -> MeanImage | None:
    """Average strips (train, view, band, point) into one image that is centred on their rise.

    The fibre's coupling is left out. Returns None if the trains are too few, or show no rise.
    """
    if len(trains) < LEAST_TRAINS:
        return None
    mean_db = np.nansum(trains, axis=0) / np.maximum(np.isfinite(trains).sum(axis=0), LEAST_TRAINS)
    mean_db, width = mean_db.astype(np.float32), trains.shape[-1]
    [rise_db] = local_mean(mean_db[RELATIVE].mean(axis=0, keepdims=True), 3)
    searched = images.middle(2 * PEAK_WITHIN_M, width)
    peak = searched.start + int(rise_db[searched].argmax())
    if rise_db[peak] < LEAST_RISE_DB:
        return None
    first = min(max(middle_of_rise(rise_db, peak) + 1 - images.WIDTH // 2, 0), width - images.WIDTH)
    shown = slice(first, first + images.WIDTH)
    gain = SHOWN_RISE_DB / max(rise_db[peak], rise_db[shown].max())
    change_db = gain * mean_db[RELATIVE, :, shown]
    level_db = (mean_db[COUPLED] - mean_db[RELATIVE]).mean(axis=-1, keepdims=True)
    strip = np.repeat(np.array([[level_db + change_db, change_db]], np.float32), images.TRAINS, axis=0)
    return MeanImage(strip, float(gain * (images.TRAINS / len(trains)) ** 0.5))
