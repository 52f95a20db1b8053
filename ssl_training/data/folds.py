"""Splits the track into folds for cross-validation.

The split is by place, and comes before any image is cut, scaled or balanced, so that nothing of a held-out
place leaks into training.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from ssl_training.data.labelled_places import LabelledPlace
from ssl_training.data.labels import Labels

FOLDS = 3
"""The number of folds. Each fold costs one training run, and three folds keep the nightly job short."""
APART_M = 20.0
"""Training uses no image this near to held-out track, because a nearer image would include some of the track
that is kept for testing.
"""
PLACE_MARGIN_M = 32.0
"""Healthy and unlabelled images keep this far from a held-out place, so that none shows even its edge."""
BLOCK_M = 100.0
"""Healthy track is held out in blocks of this length, and each block counts as one place in the metrics."""


@dataclass(frozen=True)
class Fold:
    """One split of the places and the track into a part to train on and a part that is held out for testing.

    The masks of training track and of held-out track have the axes (section, fragment).
    """

    train_places: list[LabelledPlace]
    train_track: Bools
    """The track from which training may cut healthy and unlabelled images."""
    held_out: list[LabelledPlace]
    held_out_track: Bools


def no_hold_out(labels: Labels) -> Fold:
    """The fold that trains on every place and all the track, for fitting the final model."""
    everywhere = np.ones(labels.chainage_m.shape, bool)
    return Fold(labels.places, everywhere, [], ~everywhere)


def hold_out(labels: Labels, held_out: Sequence[LabelledPlace], held_out_track: Bools) -> Fold:
    """The fold that holds out the given places and track, and trains on all that is far enough from them."""
    held_out_m = np.sort([place.chainage_m for place in held_out])
    track_m = labels.chainage_m[held_out_track]
    train_places = [
        place for place in labels.places if _far_from(np.array(place.chainage_m), held_out_m, APART_M)
    ]
    train_track = _far_from(labels.chainage_m, held_out_m, PLACE_MARGIN_M)
    train_track &= _far_from(labels.chainage_m, track_m, APART_M)
    return Fold(train_places, train_track, list(held_out), held_out_track)


def _overlapping_groups(labels: Labels) -> list[list[LabelledPlace]]:
    """The places in groups whose images overlap, and which must therefore be held out together."""
    gaps_m = np.diff([place.chainage_m for place in labels.places])
    bounds = [0, *(np.flatnonzero(gaps_m >= APART_M) + 1), len(labels.places)]
    return [labels.places[start:stop] for start, stop in pairwise(bounds)]


def kinds_to_hold_out(labels: Labels) -> list[str]:
    """The kinds with two or more separate places: one to train on, and one to hold out."""
    groups = Counter(
        kind for group in _overlapping_groups(labels) for kind in {place.kind for place in group}
    )
    return [kind for kind in labels.classes[1:] if groups[kind] >= 2]


def make_folds(labels: Labels, count: int, seed: int) -> list[Fold]:
    """Deal each kind's places, and the blocks of healthy track, evenly into at most `count` folds."""
    rng = np.random.default_rng(seed)
    testable = kinds_to_hold_out(labels)
    if not testable:
        raise SlabwatchError(
            "too few places: a model is tested on places that it has not seen, so some kind needs at least"
            " two; four to six of each kind make a useful model"
        )
    groups = _overlapping_groups(labels)
    held_out: list[list[LabelledPlace]] = [[] for _ in range(count)]
    for at in sorted(rng.permutation(len(groups)), key=lambda at: -len(groups[at])):
        group = [place for place in groups[at] if place.kind in testable]
        kinds = [place.kind for place in group]
        # The group joins the fold with the fewest places of its kinds, or else with the fewest places.
        emptiest = min(held_out, key=lambda fold: (sum(kinds.count(place.kind) for place in fold), len(fold)))
        emptiest.extend(group)

    healthy = np.array(
        [labels.healthy[labels.history.section == each].any(axis=0) for each in labels.sections]
    )
    fold_of_block = np.full(healthy.shape, -1)
    fold_of_block[healthy] = np.unique(labels.chainage_m[healthy] // BLOCK_M, return_inverse=True)[1] % count
    folds = (hold_out(labels, held_out[number], fold_of_block == number) for number in range(count))
    return [fold for fold in folds if fold.held_out or fold.held_out_track.any()]


def _far_from(at_m: F64, held_out_m: F64, metres: float) -> Bools:
    """For each chainage in `at_m`, whether it is at least `metres` from all of the sorted `held_out_m`."""
    return np.asarray(
        held_out_m.searchsorted(at_m - metres, "right") == held_out_m.searchsorted(at_m + metres)
    )
