"""Lessons from the part of the track that a fold leaves open."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS
from slabwatch.arrays import Bools, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Balancer, Recipe
from ssl_training.data.balancers import balance
from ssl_training.data.dataset import Draw, Lessons, Pool
from ssl_training.data.folds import Fold
from ssl_training.data.labelled_places import WIDE, Place, evenly
from ssl_training.data.labels import Labels
from ssl_training.data.scan_history import F16, History

IMAGES_PER_KIND = 500
"""For the kind with the most places."""
HEALTHY_PER_KIND = 1.5
"""`no_event` is thinned to this many times a kind's images."""
CHANGED_SHARE = 0.8
"""Of an unlabelled batch. Drawn evenly, nine in ten would be plain healthy track."""
COMPARED_EVERY_M = 4
"""The optics leave little between such points."""
RIDER = 1e-4
"""Scales what must be interpolated along with a strip, yet must not sway who its neighbours are."""


def lessons_for(labels: Labels, fold: Fold, recipe: Recipe) -> Lessons:
    rng, open_cells = np.random.default_rng(recipe.seed), labels.by_scan(fold.open)
    healthy = healthy_cells(labels.healthy & open_cells)
    pool = balanced_pool(
        labels, fold.taught, healthy, recipe.balancer, IMAGES_PER_KIND, HEALTHY_PER_KIND, rng
    )
    unlabelled = np.flatnonzero(labels.usable & open_cells)
    changed = unlabelled[labels.changed.ravel()[unlabelled]]
    if (share := recipe.unlabelled_share) is not None:
        count = len(pool.classes) * share / (1 - share)
        changed = rng.permutation(changed)[: round(count * CHANGED_SHARE)]
        unlabelled = rng.permutation(unlabelled)[: round(count) - len(changed)]
    draw = _drawing(labels.history, unlabelled, changed) if len(unlabelled) else None
    return Lessons(labels.classes, pool, _drawing(labels.history, healthy, healthy[:0]), draw)


def healthy_cells(healthy: Bools) -> Ints:
    if not healthy.any():
        raise SlabwatchError(
            "too little healthy track to learn from: it takes 200 m or so that is heard,"
            " and more than 25 m from every ledger entry and case"
        )
    return np.flatnonzero(healthy)


def balanced_pool(
    labels: Labels,
    places: Sequence[Place],
    healthy: Ints,
    balancer: Balancer,
    per_kind: int,
    healthy_per_kind: float,
    rng: np.random.Generator,
) -> Pool:
    history = labels.history
    per_place = max(1, per_kind // max(Counter(place.kind for place in places).values(), default=1))
    thinned = rng.choice(healthy, min(len(healthy), round(healthy_per_kind * per_kind)), replace=False)
    parts = [_unchanged(history.cut_cells(thinned, WIDE), 0, movable=True)]
    for place in places:
        scans = evenly(place.scans, per_place)
        strips = history.cut(scans, np.full(len(scans), place.point), WIDE)
        parts.append(_unchanged(strips, labels.classes.index(place.kind), place.signature is not None))
        if place.signature is not None:
            parts[-1].signatures[:] = np.multiply.outer(
                place.gain(history.time[history.merged[scans]]), place.signature
            )
    pool = Pool(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    columns = [
        each.reshape(len(each), -1) for each in (pool.strips, RIDER * pool.signatures, RIDER * pool.movable)
    ]
    compared = slice(0, columns[0].shape[1], COMPARED_EVERY_M)
    size = int(np.bincount(pool.classes)[1:].max(initial=0))
    samples, classes = balance(
        balancer, np.hstack(columns, dtype=np.float32), pool.classes, size, rng, compared
    )
    lines, signatures, movable = np.split(samples, [columns[0].shape[1], -1], axis=1)
    return Pool(
        lines.reshape(-1, *pool.strips.shape[1:]),
        classes,
        signatures.reshape(-1, *pool.signatures.shape[1:]) / RIDER,
        movable[:, 0] > 0.9 * RIDER,
    )


def _unchanged(strips: F16, number: int, movable: bool) -> Pool:
    filled = np.nan_to_num(strips.astype(np.float32))
    return Pool(
        filled, np.full(len(strips), number), np.zeros_like(filled[:, :, 0]), np.full(len(strips), movable)
    )


def _drawing(history: History, cells: Ints, favoured: Ints) -> Draw:
    def draw(rng: np.random.Generator, count: int) -> F16:
        some = round(CHANGED_SHARE * count) if len(favoured) else 0
        drawn = np.concatenate([rng.choice(favoured, some), rng.choice(cells, count - some)])
        scans, fragments = np.divmod(drawn, FRAGMENTS)
        return history.cut(scans, FRAGMENT_POINTS[fragments] + rng.integers(-2, 3, count), WIDE)

    return draw
