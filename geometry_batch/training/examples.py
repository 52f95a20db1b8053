"""Makes labelled windows from aligned runs, and splits them into training and validation sets.

The split is by whole kilometres, so that no piece of track is in both sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.detect import change_of
from geometry_batch.detection.shape_fit import THIN
from geometry_batch.detection.windows import STRIDE, WINDOW, cut, window_count, window_of
from geometry_batch.signals import STEP_M, running_mean, samples
from geometry_batch.training.planted_arches import CHORD_M, plant, random_arch
from slabwatch.arrays import F32, F64, Bools, Ints

PLANTED_MM = ((0.7, 1.5), (1.0, 4.5))
"""The two ranges of growth of the made-up arches that are added for training. Half of the arches come from
the lower range, because small arches are harder to learn.
"""
PLANTED_EVERY = 5
"""Made-up arches are added at least this many windows apart, so that they do not overlap."""
LISTED_M = 10.0
"""An arch that the user lists is moved to the largest rise within this distance of the given chainage."""
GUARD_M = 25.0
"""A window whose middle is within this distance of an arch is never labelled as normal."""
NORMAL_PER_ARCHING = 6
"""The number of normal windows kept for each arching one: the most that the study of class ratios needs."""
HARD_SHARE = 0.3
"""The share of the normal windows that are hard negatives, chosen because the runs differ most in them."""
BLOCK_M = 1000
"""The length of the blocks of track that go whole to either training or validation."""


@dataclass(frozen=True)
class Examples:
    """Labelled windows for the network. Arrays are indexed by window unless they say otherwise."""

    levels_mm: F32
    """The levels (indexed by window, run and sample), where run 0 is the reference and run 1 the inspection.
    """
    arching: Bools
    chainage_m: F64
    """The chainage of each window's middle."""
    hard: Bools
    """Whether the window is a hard negative: normal track chosen because the runs differ most there. Hard
    negatives are no fair sample of normal track, so they are left out of validation.
    """

    def __len__(self) -> int:
        return len(self.arching)

    def where(self, chosen: Bools | Ints) -> "Examples":
        """Select windows by a mask or by their indices."""
        return Examples(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def flipped(self) -> "Examples":
        """Mirror every window along the track."""
        return replace(self, levels_mm=self.levels_mm[..., ::-1])

    def some(self, arching: bool, count: int, rng: np.random.Generator) -> "Examples":
        """Choose up to `count` windows of one class at random."""
        return self.where(rng.permutation(np.flatnonzero(self.arching == arching))[:count])

    def count(self, arching: bool) -> int:
        return int((self.arching == arching).sum())


def joined(parts: Sequence[Examples]) -> Examples:
    """Concatenate sets of examples."""
    return Examples(
        *(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Examples))
    )


def held_out(chainage_m: F64, examples: Examples, one_in: int = 6) -> Bools:
    """Mark the chainages that are kept for validation: one kilometre in `one_in`.

    Kilometres are counted from the first kilometre that has an arch. The default share follows the arching
    paper, which validates on one image in six.
    """
    first_m = examples.chainage_m[examples.arching].min()
    aside: Bools = (chainage_m // BLOCK_M - first_m // BLOCK_M) % one_in == 0
    return aside


def split(examples: Examples, aside: Bools) -> tuple[Examples, Examples]:
    """Split examples into the training set and the validation set, which `aside` marks.

    Windows that cross the border between two kilometres are dropped, so that no track is in both sets.
    """
    inside = np.abs(examples.chainage_m % BLOCK_M - BLOCK_M / 2) <= (BLOCK_M - WINDOW * STEP_M) / 2
    return examples.where(inside & ~aside), examples.where(inside & aside & ~examples.hard)


def balanced(examples: Examples, rng: np.random.Generator, *, flip: bool) -> Examples:
    """Choose equal numbers of normal and arching windows. With `flip`, mirrored copies are added first."""
    arching = examples.where(examples.arching)
    arching = joined([arching, arching.flipped()]) if flip else arching
    normal = examples.some(False, len(arching), rng)
    if flip and len(normal) < len(arching):
        normal = joined([normal, normal.flipped()])
    count = min(len(arching), len(normal))
    return joined([arching.some(True, count, rng), normal.some(False, count, rng)])


def examples_of(
    alignment: Alignment, listed_m: F64, suspect_m: F64, planted: int, rng: np.random.Generator
) -> Examples:
    """Make labelled windows from one aligned pair of runs.

    The arching windows are those of the arches at `listed_m`, and about `planted` more with made-up arches.
    The normal windows are taken from track that is away from both `listed_m` and `suspect_m`.
    """
    reference, inspection, chainage_m = alignment.reference.grid_mm, alignment.level_mm, alignment.chainage_m
    count = window_count(len(chainage_m))
    middles = (np.arange(count) * STRIDE + WINDOW // 2).clip(None, len(chainage_m) - 1)
    change = running_mean(np.nan_to_num(inspection - reference), 2)
    whole = running_mean(np.isfinite(inspection - reference).astype(np.float32), 20)[:, middles] > 0.95
    # An error at a crawl can look just like an arch, and the network is not asked about one at a switch.
    measured = change_of(alignment)
    erring = maximum_filter1d(measured.errors.crawl_mm + measured.errors.tilted > 0, WINDOW // THIN)
    normal = whole & ~erring[middles // THIN]
    for at_m in (*listed_m, *suspect_m):
        normal[:, np.abs(chainage_m[middles] - at_m) <= GUARD_M] = False

    def take(levels: F32, chosen: Bools, arching: bool, hard: bool = False) -> Examples:
        rails, windows = np.nonzero(chosen)
        return Examples(
            levels_mm=cut(reference, levels, rails, windows),
            arching=np.full(len(rails), arching),
            chainage_m=chainage_m[middles[windows]],
            hard=np.full(len(rails), hard),
        )

    confirmed = np.zeros_like(whole)
    for at_m in listed_m:
        if len(near := np.flatnonzero(np.abs(chainage_m - at_m) <= LISTED_M)):
            crest = near[change[:, near].sum(axis=0).argmax()]
            confirmed[:, window_of(crest, len(chainage_m))] = change[:, crest] >= change[:, crest].max() / 2
    parts = [take(inspection, confirmed & whole, True)]
    along_m = np.arange(len(chainage_m), dtype=np.float64) * STEP_M
    chord_m = CHORD_M * measured.notes.has_chord
    while planted > 0 and normal.any():
        windows = np.flatnonzero(normal.any(axis=0))
        spaced = windows[windows % PLANTED_EVERY == rng.choice(windows) % PLANTED_EVERY]
        windows = rng.permutation(spaced)[:planted]
        crests_m = along_m[middles[windows]] + rng.uniform(-0.55, 0.55, len(windows)) * STRIDE * STEP_M
        arches = [random_arch(rng, at_m, PLANTED_MM[rng.integers(2)], chord_m) for at_m in crests_m]
        chosen = np.zeros_like(whole)
        chosen[[int(np.argmax(arch.rails)) for arch in arches], windows] = True
        parts.append(take(plant(inspection, along_m, arches), chosen & normal, True))
        planted -= max(len(parts[-1]), 1)
    wanted = min(NORMAL_PER_ARCHING * sum(map(len, parts)), int(normal.sum()))
    difference_mm = np.abs(change).take(
        middles[:, None] + np.arange(-samples(5), samples(5)), axis=1, mode="clip"
    )
    hard = _largest(difference_mm.max(axis=2) * normal, round(min(HARD_SHARE * wanted, 0.05 * normal.sum())))
    usual = _largest(rng.random(normal.shape) * (normal & ~hard), wanted - int(hard.sum()))
    return joined([*parts, take(inspection, hard, False, hard=True), take(inspection, usual, False)])


def _largest(values: F64, count: int) -> Bools:
    chosen = np.zeros(values.size, bool)
    chosen[np.argsort(-values, axis=None)[:count]] = True
    return chosen.reshape(values.shape)
