"""Balanced, augmented batches of labelled images."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from models import images
from models.grid import FRAGMENT_POINTS
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.ledger import NO_EVENT
from ssl_training.history import History
from ssl_training.labels import SIGNATURE_M, Place

HEALTHY_SHARE = 0.4
SHIFT_M = 3
"""A defect may lie anywhere in its fragment."""
APPEARED_SHARE, PLANTED_SHARE = 0.7, 0.7
"""Of a kind's images, those from places seen to appear; and of those, the ones moved to other track."""
STRENGTH, STRETCH = (0.6, 1.5), (0.8, 1.25)
TRAIN_SD, BAND_SD = 0.15, 0.12
YOUNG_SHARE = 0.5
"""Of planted defects, those that the older trains came too early to see."""
DRIFT_DB, DRIFT_M = 0.9, 3.0
"""Healthy track wanders from its frozen baseline, further over a year than any history shows."""
MAX_DRAWS = 50


class Batches:
    def __init__(self, history: History, places: list[Place], healthy: Bools, seed: int) -> None:
        self._history, self._rng = history, np.random.default_rng(seed)
        self._healthy = np.flatnonzero(healthy)
        self._places = {
            kind: [p for p in places if p.kind == kind] for kind in sorted({p.kind for p in places})
        }
        self.classes = [NO_EVENT, *self._places]

    def healthy(self, count: int) -> F32:
        strips: list[F32] = []
        for _ in range(MAX_DRAWS if len(self._healthy) else 0):
            scans, fragments = np.divmod(self._rng.choice(self._healthy, 2 * count), len(FRAGMENT_POINTS))
            drawn = self._history.cut(
                scans, FRAGMENT_POINTS[fragments] + self._rng.integers(-2, 3, 2 * count)
            )
            strips += list(drawn[images.usable(drawn)])
            if len(strips) >= count:
                return np.array(strips[:count])
        raise SlabwatchError(
            "no healthy track to learn from: all of it is masked, or near a ledger entry or a case"
        )

    def draw(self, count: int) -> tuple[F32, Ints]:
        """Strips, as `images.cut` gives them, and their classes."""
        rng = self._rng
        strips = self.healthy(count)
        labels = np.where(rng.random(count) < HEALTHY_SHARE, 0, rng.integers(1, len(self.classes), count))
        for at in np.flatnonzero(labels):
            places = self._places[self.classes[labels[at]]]
            appeared = [place for place in places if place.signature is not None]
            if appeared and rng.random() < APPEARED_SHARE:
                places = appeared
            place = places[rng.integers(len(places))]
            if place.signature is not None and rng.random() < PLANTED_SHARE:
                strips[at] += self._planted(place.signature)
            else:
                point = place.point + rng.integers(-SHIFT_M, SHIFT_M + 1, 1)
                [strips[at]] = self._history.cut(rng.choice(place.scans, 1), point)
        strips += self._drift(count)[:, None]
        reverse = rng.random(count) < 0.5
        strips[reverse] = strips[reverse, ..., ::-1]
        return strips, labels

    def _drift(self, count: int) -> F32:
        """(image, plane, point): what other weather would do to all three trains alike."""
        white = self._rng.standard_normal((count, 1 + self._history.bands, len(images.OFFSETS)), np.float32)
        smooth = gaussian_filter1d(white, DRIFT_M, mode="wrap") * np.float32(
            np.sqrt(2 * np.sqrt(np.pi) * DRIFT_M)
        )
        by_band = DRIFT_DB * (0.85 * smooth[:, :1] + 0.5 * smooth[:, 1:])
        return np.asarray(np.tile(by_band, (1, images.VIEWS, 1)), np.float32)

    def _planted(self, signature: F32) -> F32:
        """(train, plane, point): a defect's change, varied, to be laid over another place."""
        rng = self._rng
        at = (images.OFFSETS - 0.5 + rng.uniform(-SHIFT_M, SHIFT_M)) / rng.uniform(*STRETCH) + SIGNATURE_M
        shape = np.array([np.interp(at, np.arange(len(band)), band) for band in signature])
        shape *= rng.normal(1, BAND_SD, (len(shape), 1)) * rng.uniform(*STRENGTH)
        by_train = rng.normal(1, TRAIN_SD, images.TRAINS)
        if rng.random() < YOUNG_SHARE:
            by_train[: rng.integers(1, images.TRAINS)] = 0
        return np.asarray(by_train[:, None, None] * np.tile(shape, (images.VIEWS, 1)), np.float32)
