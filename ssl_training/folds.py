"""Splits of the track itself, made before any image is cut, scaled or balanced."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from ssl_training.labels import Labels, Place

FOLDS = 3
APART_M = 20.0
"""Nothing this near a held-out place is trained on, labelled or not: its image would show that place."""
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
    held_m = np.sort([*(place.chainage_m for place in held), *labels.chainage_m[held_track]])
    held_places_m = np.sort([place.chainage_m for place in held])
    taught = [place for place in labels.places if _clear(np.array(place.chainage_m), held_places_m)]
    return Fold(taught, _clear(labels.chainage_m, held_m), list(held), held_track)


def judged_kinds(labels: Labels) -> list[str]:
    """Those that have a place to learn from while another is held out."""
    places = Counter(place.kind for place in labels.places)
    return [kind for kind in labels.classes[1:] if places[kind] >= 2]


def make_folds(labels: Labels, count: int, seed: int) -> list[Fold]:
    """Each kind's places are dealt out evenly, and places that overlap go together."""
    rng, judged = np.random.default_rng(seed), judged_kinds(labels)
    if not judged:
        raise SlabwatchError(
            "too few places: a model is tested on places that it has not seen, so some kind needs at least"
            " two; four to six of each kind make a useful model"
        )
    gaps_m = np.diff([place.chainage_m for place in labels.places])
    groups = np.split(np.arange(len(labels.places)), np.flatnonzero(gaps_m >= APART_M) + 1)
    held: list[list[Place]] = [[] for _ in range(count)]
    for at in sorted(rng.permutation(len(groups)), key=lambda at: -len(groups[at])):
        group = [labels.places[index] for index in groups[at] if labels.places[index].kind in judged]
        kinds = [place.kind for place in group]
        min(held, key=lambda fold: (sum(kinds.count(place.kind) for place in fold), len(fold))).extend(group)

    healthy = np.array(
        [labels.healthy[labels.history.section == each].any(axis=0) for each in labels.sections]
    )
    turn = np.full(healthy.shape, -1)
    turn[healthy] = np.unique(labels.chainage_m[healthy] // BLOCK_M, return_inverse=True)[1] % count
    return [holding_out(labels, held[number], turn == number) for number in range(count)]


def _clear(at_m: F64, held_m: F64) -> Bools:
    """Whether none of the rising `held_m` is near."""
    return np.asarray(held_m.searchsorted(at_m - APART_M, "right") == held_m.searchsorted(at_m + APART_M))
