"""The changes that a site's listed places made, against which a new one is judged strange."""

import itertools

import numpy as np
import torch

from models.classifier.novelty import Novelty, change_db
from slabwatch.arrays import F32
from ssl_training.data.labelled_places import Place, evenly
from ssl_training.data.labels import Labels
from ssl_training.training import augment

HEALTHY_IMAGES, MOST_PLACES = 4000, 60
SHIFTS_M, SCALES = np.arange(-8, 8.1), (-1.2, -1, -0.83, 0.83, 1, 1.2)
NOISE_FLOOR = 0.1
"""Of the mean variance, so that detail finer than the optics resolve counts for little."""
NOISE_SHARE, PLACES_SHARE = 0.8, 0.95
"""The tolerance covers this much of the healthy images, and of the places, each set against the others."""


def fit_novelty(labels: Labels) -> Novelty:
    """Where no kind has appeared twice, there is no measure of likeness, and nothing is strange."""
    healthy = change_db(labels.history.cut_cells(evenly(np.flatnonzero(labels.healthy), HEALTHY_IMAGES)))
    variances, axes = np.linalg.eigh(healthy.T @ healthy / len(healthy))
    whitening = axes / np.sqrt(variances + NOISE_FLOOR * variances.mean() + 1e-9)

    appeared = [place for place in labels.places if place.signature is not None]
    appeared = [appeared[at] for at in evenly(np.arange(len(appeared)), MOST_PLACES)]
    variants = [_variants(place) for place in appeared]
    tolerance = np.array([np.inf, 0], np.float32)

    def knowing(known: list[F32]) -> Novelty:
        white = np.vstack([healthy[:0], *known]) @ whitening
        return Novelty(whitening, white.T / np.linalg.norm(white, axis=1), tolerance)

    differences = []
    for at, place in enumerate(appeared):
        if sum(other.kind == place.kind for other in appeared) > 1:
            as_seen = augment.crop(torch.tensor(place.signature)).reshape(1, -1).numpy()
            [explained], [left] = knowing(variants[:at] + variants[at + 1 :]).fit(as_seen)
            differences.append(left / explained)
    novelty = knowing(variants)
    if differences:
        tolerance[:] = (
            np.quantile(novelty.fit(healthy)[1], NOISE_SHARE),
            np.quantile(differences, PLACES_SHARE),
        )
    return novelty


def _variants(place: Place) -> F32:
    """(variant, band × point): its change, shifted, stretched and reversed."""
    shifts_m, scales = torch.tensor(list(itertools.product(SHIFTS_M, SCALES)), dtype=torch.float32).T
    signature = torch.tensor(place.signature).expand(len(scales), -1, -1)
    return augment.crop(augment.moved(signature, shifts_m, scales)).flatten(1).numpy()
