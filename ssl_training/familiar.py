"""The changes that a site's listed places made, against which a new one is judged strange."""

import itertools

import numpy as np
import torch

from models.novelty import Novelty, change_db
from slabwatch.arrays import F32
from ssl_training import augment
from ssl_training.labels import Labels, Place, evenly

HEALTHY_IMAGES, IMAGES_PER_PLACE = 4000, 60
MOST_PLACES = 60
SHIFTS_M, SCALES = np.arange(-6, 6.1, 1.5), (-1.2, -1, -0.83, 0.83, 1, 1.2)
NOISE_FLOOR = 0.1
"""Of the mean variance, so that detail finer than the optics resolve counts for little."""
FAMILIAR_SHARE = 0.97
"""Of the images of a known kind, at a place that gave no template."""


def fit_novelty(labels: Labels) -> Novelty:
    history = labels.history
    healthy = change_db(history.cut_cells(evenly(np.flatnonzero(labels.healthy), HEALTHY_IMAGES)))
    variances, axes = np.linalg.eigh(healthy.T @ healthy / len(healthy))
    whitening = axes / np.sqrt(variances + NOISE_FLOOR * variances.mean() + 1e-9)
    whitening /= np.sqrt(max(((healthy @ whitening) ** 2).sum(axis=1).mean(), 1e-9))

    appeared = [place for place in labels.places if place.signature is not None]
    appeared = [appeared[at] for at in evenly(np.arange(len(appeared)), MOST_PLACES)]
    templates = [
        np.zeros((len(whitening), 0), np.float32),
        *(_templates(place, whitening) for place in appeared),
    ]
    limit = np.array([np.inf], np.float32)
    strangeness = [
        Novelty(whitening, np.hstack(templates[:number] + templates[number + 1 :]), limit).strangeness(
            change_db(history.cut_cells(place.cells(IMAGES_PER_PLACE)))
        )
        for number, place in enumerate(appeared, 1)
        if sum(other.kind == place.kind for other in appeared) > 1
    ]
    if strangeness:
        limit[0] = np.quantile(np.concatenate(strangeness), FAMILIAR_SHARE)
    return Novelty(whitening, np.hstack(templates), limit)


def _templates(place: Place, whitening: F32) -> F32:
    shifts_m, scales = torch.tensor(list(itertools.product(SHIFTS_M, SCALES)), dtype=torch.float32).T
    signature = torch.tensor(place.signature).expand(len(scales), -1, -1)
    white = augment.crop(augment.moved(signature, shifts_m, scales)).flatten(1).numpy() @ whitening
    return np.asarray(white.T / np.linalg.norm(white, axis=1))
