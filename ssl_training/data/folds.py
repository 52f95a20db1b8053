"""Splits of the track itself, made before any image is cut, scaled or balanced."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from ssl_training.data.labelled_places import Place
from ssl_training.data.labels import Labels

FOLDS = 3
APART_M = 20.0
"""Nothing this near held-out track is trained on, labelled or not: its image would show that track."""
SHUNNED_M = 32.0
"""Around a held-out place, so that no unlabelled image shows even its flank."""
BLOCK_M = 100.0
"""Healthy track is held out in blocks, and each block counts as one place."""


@dataclass(frozen=True)
class Fold:
    """Masks are (section, fragment)."""

    taught: list[Place]
    open: Bools
    """The track that training may look at."""
    held: list[Place]
    held_track: Bools


def whole(labels: Labels) -> Fold:
    """Nothing held out."""
    everywhere = np.ones(labels.chainage_m.shape, bool)
    return Fold(labels.places, everywhere, [], ~everywhere)


def holding_out(labels: Labels, held: Sequence[Place], held_track: Bools) -> Fold:
    held_m, track_m = np.sort([place.chainage_m for place in held]), labels.chainage_m[held_track]
    taught = [place for place in labels.places if _clear(np.array(place.chainage_m), held_m, APART_M)]
    is_open = _clear(labels.chainage_m, held_m, SHUNNED_M) & _clear(labels.chainage_m, track_m, APART_M)
    return Fold(taught, is_open, list(held), held_track)


def _groups(labels: Labels) -> list[list[Place]]:
    """Places that overlap."""
    gaps_m = np.diff([place.chainage_m for place in labels.places])
    bounds = [0, *(np.flatnonzero(gaps_m >= APART_M) + 1), len(labels.places)]
    return [labels.places[start:stop] for start, stop in pairwise(bounds)]


def judged_kinds(labels: Labels) -> list[str]:
    """Those that have a place to learn from while another is held out."""
    groups = Counter(kind for group in _groups(labels) for kind in {place.kind for place in group})
    return [kind for kind in labels.classes[1:] if groups[kind] >= 2]


def make_folds(labels: Labels, count: int, seed: int) -> list[Fold]:
    """Each kind's places are dealt out evenly, and places that overlap go together."""
    rng, judged = np.random.default_rng(seed), judged_kinds(labels)
    if not judged:
        raise SlabwatchError(
            "too few places: a model is tested on places that it has not seen, so some kind needs at least"
            " two; four to six of each kind make a useful model"
        )
    groups = _groups(labels)
    held: list[list[Place]] = [[] for _ in range(count)]
    for at in sorted(rng.permutation(len(groups)), key=lambda at: -len(groups[at])):
        group = [place for place in groups[at] if place.kind in judged]
        kinds = [place.kind for place in group]
        min(held, key=lambda fold: (sum(kinds.count(place.kind) for place in fold), len(fold))).extend(group)

    healthy = np.array(
        [labels.healthy[labels.history.section == each].any(axis=0) for each in labels.sections]
    )
    turn = np.full(healthy.shape, -1)
    turn[healthy] = np.unique(labels.chainage_m[healthy] // BLOCK_M, return_inverse=True)[1] % count
    folds = (holding_out(labels, held[number], turn == number) for number in range(count))
    return [fold for fold in folds if fold.held or fold.held_track.any()]


def _clear(at_m: F64, held_m: F64, metres: float) -> Bools:
    """Whether none of the rising `held_m` is near."""
    return np.asarray(held_m.searchsorted(at_m - metres, "right") == held_m.searchsorted(at_m + metres))
