"""Builds the dataset for one fit, from the places and the track that a fold allows training to use."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS
from slabwatch.arrays import Bools, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Balancer, Recipe
from ssl_training.data.balancers import balance
from ssl_training.data.dataset import Dataset, LabelledImages, Sampler
from ssl_training.data.folds import Fold
from ssl_training.data.label_propagation import pseudo_labelled
from ssl_training.data.labelled_places import TRAINING_WIDTH, LabelledPlace, evenly_spaced
from ssl_training.data.labels import Labels
from ssl_training.data.scan_history import F16, ScanHistory

IMAGES_PER_KIND = 500
"""How many labelled images are cut for the kind with the most places.

Every other kind gets the same number of images for each of its places.
"""
HEALTHY_PER_KIND = 1.5
"""The labelled set has this many times as many healthy images as `IMAGES_PER_KIND`."""
CHANGED_SHARE = 0.8
"""The share of an unlabelled batch that is drawn from places whose level has risen.

If the batch were drawn evenly, nine images in ten would show plain healthy track and teach little.
"""
COMPARED_EVERY_M = 4
"""The balancer's search for mislabelled strips compares them only at points this far apart, because the
interrogator resolves little more.
"""
CARRIED_SCALE = 1e-4
"""The factor that shrinks each strip's extra data (its defect's change and its `movable` flag) while the
class balancer makes new strips.

The balancer interpolates the shrunken data along with the strips, but the data is too small to affect which
strips count as neighbours.
"""


def make_dataset(labels: Labels, fold: Fold, recipe: Recipe) -> Dataset:
    """Cut and balance the fold's labelled images, and set up samplers of its healthy and unlabelled track."""
    rng = np.random.default_rng(recipe.seed)
    train_cells = labels.by_scan(fold.train_track)
    healthy = healthy_cells(labels.healthy & train_cells)
    unlisted = _unlisted_places(labels, fold, train_cells, recipe)
    guessed = pseudo_labelled(fold.train_places, unlisted)
    labelled = balanced_images(
        labels,
        [*fold.train_places, *guessed],
        healthy,
        recipe.balancer,
        IMAGES_PER_KIND,
        HEALTHY_PER_KIND,
        rng,
    )
    unlabelled = np.flatnonzero(labels.usable & train_cells)
    changed = unlabelled[labels.changed.ravel()[unlabelled]]
    if (share := recipe.unlabelled_share) is not None:
        count = len(labelled.classes) * share / (1 - share)
        changed = rng.permutation(changed)[: round(count * CHANGED_SHARE)]
        unlabelled = rng.permutation(unlabelled)[: round(count) - len(changed)]
    draw = _sampler(labels.history, unlabelled, changed) if len(unlabelled) else None
    guessed_share = len(guessed) / len(unlisted) if guessed else None
    return Dataset(
        labels.classes, labelled, _sampler(labels.history, healthy, healthy[:0]), draw, guessed_share
    )


def _unlisted_places(labels: Labels, fold: Fold, train_cells: Bools, recipe: Recipe) -> list[LabelledPlace]:
    """The unlisted defects to which the recipe lets this fold propagate its labels."""
    if recipe.algorithm != "label_propagation":
        return []
    places = [place for _, place in labels.unlisted if train_cells[place.scans[0], place.fragment]]
    share = recipe.unlabelled_share
    return places if share is None else places[: round(len(fold.train_places) * share / (1 - share))]


def healthy_cells(healthy: Bools) -> Ints:
    """The cell numbers in a (scan, fragment) mask of healthy images.

    If there is no healthy image, an error tells the user how much healthy track training needs.
    """
    if not healthy.any():
        raise SlabwatchError(
            "too little healthy track to learn from: it takes 200 m or so that the fibre hears,"
            " and more than 25 m from every ledger entry and case"
        )
    return np.flatnonzero(healthy)


def balanced_images(
    labels: Labels,
    places: Sequence[LabelledPlace],
    healthy: Ints,
    balancer: Balancer,
    per_kind: int,
    healthy_per_kind: float,
    rng: np.random.Generator,
) -> LabelledImages:
    """Cut labelled strips at the places and from a sample of the `healthy` cells, and balance their
    classes.
    """
    history = labels.history
    per_place = max(1, per_kind // max(Counter(place.kind for place in places).values(), default=1))
    thinned = rng.choice(healthy, min(len(healthy), round(healthy_per_kind * per_kind)), replace=False)
    parts = [_without_signature(history.cut_cells(thinned, TRAINING_WIDTH), 0, movable=True)]
    parts += [_images_of(history, place, per_place, labels.classes.index(place.kind)) for place in places]
    labelled = LabelledImages.joined(parts)

    # A balancer takes one flat row for each image, so the signature and the flag are appended to the strip.
    columns = [
        each.reshape(len(each), -1)
        for each in (labelled.strips, CARRIED_SCALE * labelled.signatures, CARRIED_SCALE * labelled.movable)
    ]
    compared = slice(0, columns[0].shape[1], COMPARED_EVERY_M)
    size = int(np.bincount(labelled.classes)[1:].max(initial=0))
    samples, classes = balance(
        balancer, np.hstack(columns, dtype=np.float32), labelled.classes, size, rng, compared
    )
    lines, signatures, movable = np.split(samples, [columns[0].shape[1], -1], axis=1)
    return LabelledImages(
        lines.reshape(-1, *labelled.strips.shape[1:]),
        classes,
        signatures.reshape(-1, *labelled.signatures.shape[1:]) / CARRIED_SCALE,
        movable[:, 0] > 0.9 * CARRIED_SCALE,
    )


def _images_of(history: ScanHistory, place: LabelledPlace, most: int, number: int) -> LabelledImages:
    """Up to `most` of a place's images, spread over its lifetime, as images of the class `number`."""
    scans = evenly_spaced(place.scans, most)
    strips = history.cut(scans, np.full(len(scans), place.point), TRAINING_WIDTH)
    cut = _without_signature(strips, number, place.signature is not None)
    if place.signature is not None:
        cut.signatures[:] = np.multiply.outer(
            place.gain(history.time[history.merged[scans]]), place.signature
        )
    return cut


def _without_signature(strips: F16, number: int, movable: bool) -> LabelledImages:
    filled = np.nan_to_num(strips.astype(np.float32))
    return LabelledImages(
        filled, np.full(len(strips), number), np.zeros_like(filled[:, :, 0]), np.full(len(strips), movable)
    )


def _sampler(history: ScanHistory, cells: Ints, favoured: Ints) -> Sampler:
    def draw(rng: np.random.Generator, count: int) -> F16:
        favoured_count = round(CHANGED_SHARE * count) if len(favoured) else 0
        drawn = np.concatenate(
            [rng.choice(favoured, favoured_count), rng.choice(cells, count - favoured_count)]
        )
        scans, fragments = np.divmod(drawn, FRAGMENTS)
        return history.cut(scans, FRAGMENT_POINTS[fragments] + rng.integers(-2, 3, count), TRAINING_WIDTH)

    return draw
