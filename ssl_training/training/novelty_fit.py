"""Fits the novelty detector to the changes that a site's listed defects made."""

import itertools

import numpy as np
import torch

from models.classifier.novelty import Novelty, change_db
from slabwatch.arrays import F32
from ssl_training.data.labelled_places import LabelledPlace, evenly_spaced
from ssl_training.data.labels import Labels
from ssl_training.training import augment

HEALTHY_IMAGES = 4000
"""The noise of healthy track is measured on at most this many images."""
MAX_PLACES = 60
"""The templates of known defects, with which new changes are compared, are made from at most this many
places, to bound the work of scoring.
"""
SHIFTS_M = np.arange(-8, 8.1)
"""Each place's change is stored as a template of a known defect at each of these shifts along the track."""
SCALES = (-1.2, -1, -0.83, 0.83, 1, 1.2)
"""Each place's change is stored as a template of a known defect, stretched by each of these factors.

A negative factor reverses the change along the track.
"""
NOISE_FLOOR = 1.0
"""The multiple of the mean variance that is added to every component before whitening.

Without the added variance, fine detail would be magnified, and places of one kind differ most in fine detail.
"""
NOISE_SHARE = 0.8
"""The allowance for noise is set so that this share of healthy images would not count as a novel change."""
PLACES_SHARE = 0.95
"""The allowance for differences among places is set so that this share of the known defects would not count
as novel, when each is compared with all the others.
"""


def fit_novelty(labels: Labels) -> Novelty:
    """Store as templates the changes made by defects that were seen to appear, and measure how far a change
    may differ from them before it counts as novel.

    If no kind has appeared twice, nothing shows how much places of one kind differ, and no change counts as
    novel.
    """
    whitening = noise_whitening(labels)
    appeared = [place for place in labels.places if place.signature is not None]
    appeared = [appeared[at] for at in evenly_spaced(np.arange(len(appeared)), MAX_PLACES)]
    known = [variants(place) for place in appeared]
    differences = []
    for at, place in enumerate(appeared):
        if sum(other.kind == place.kind for other in appeared) > 1:
            [explained], [left] = novelty_among(known[:at] + known[at + 1 :], whitening).fit(as_seen(place))
            differences.append(left / explained)
    novelty = novelty_among(known, whitening)
    if differences:
        novelty.tolerance[:] = (
            np.quantile(novelty.fit(_healthy_changes(labels))[1], NOISE_SHARE),
            np.quantile(differences, PLACES_SHARE),
        )
    return novelty


def noise_whitening(labels: Labels) -> F32:
    """The matrix that makes the noise of healthy track equal in all components. See `Novelty.whitening`."""
    healthy = _healthy_changes(labels)
    variances, axes = np.linalg.eigh(healthy.T @ healthy / len(healthy))
    return np.asarray(axes / np.sqrt(variances + NOISE_FLOOR * variances.mean() + 1e-9))


def _healthy_changes(labels: Labels) -> F32:
    return change_db(labels.history.cut_cells(evenly_spaced(np.flatnonzero(labels.healthy), HEALTHY_IMAGES)))


def novelty_among(known: list[F32], whitening: F32) -> Novelty:
    """A detector whose templates are the `variants` of some places, and to which no change is yet novel."""
    white = np.vstack([whitening[:0], *known]) @ whitening
    return Novelty(whitening, white.T / np.linalg.norm(white, axis=1), np.array([np.inf, 0], np.float32))


def as_seen(place: LabelledPlace) -> F32:
    """A place's change over the width of an image, as (1, band × point)."""
    return augment.crop(torch.tensor(place.signature)).reshape(1, -1).numpy()


def variants(place: LabelledPlace) -> F32:
    """A place's change at every shift and stretch, as (variant, band × point)."""
    shifts_m, scales = torch.tensor(list(itertools.product(SHIFTS_M, SCALES)), dtype=torch.float32).T
    signature = torch.tensor(place.signature).expand(len(scales), -1, -1)
    return augment.crop(augment.moved(signature, shifts_m, scales)).flatten(1).numpy()
