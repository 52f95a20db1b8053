"""Labelled windows from aligned runs, split by kilometre so that no place is on two sides."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.windows import STRIDE, WINDOW, cut, window_count, window_of
from geometry_batch.signals import STEP_M, running_mean, samples
from geometry_batch.training.planted_arches import plant, random_arch
from slabwatch.arrays import F32, F64, Bools, Ints

PLANTED_MM = ((0.7, 1.5), (1.0, 4.5))
"""Half of the planted arches come from each range, since the small ones are the hard ones."""
PLANTED_EVERY = 5
"""Windows."""
LISTED_M = 10.0
"""A listed arch is moved to the largest rise this near."""
GUARD_M = 25.0
"""A window whose middle is this near an arch is not normal."""
NORMAL_PER_ARCHING = 6
"""The most that the paper's subsets need."""
ODD_SHARE = 0.3
"""Of the normal windows, those chosen because the runs differ most in them."""
BLOCK_M = 1000


@dataclass(frozen=True)
class Examples:
    levels_mm: F32
    """[window, run, sample]"""
    arching: Bools
    chainage_m: F64
    """Of each window's middle."""
    odd: Bools
    """Picked for being hard, so no fair sample of normal track."""

    def __len__(self) -> int:
        return len(self.arching)

    def where(self, chosen: Bools | Ints) -> "Examples":
        return Examples(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def flipped(self) -> "Examples":
        return replace(self, levels_mm=self.levels_mm[..., ::-1])

    def some(self, arching: bool, count: int, rng: np.random.Generator) -> "Examples":
        """Up to `count` of one class, at random."""
        return self.where(rng.permutation(np.flatnonzero(self.arching == arching))[:count])

    def count(self, arching: bool) -> int:
        return int((self.arching == arching).sum())


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(
        *(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Examples))
    )


def held_out(chainage_m: F64, examples: Examples, one_in: int = 6) -> Bools:
    """One kilometre in six, as the paper validates on one image in six, from the first that has an arch."""
    first_m = examples.chainage_m[examples.arching].min()
    aside: Bools = (chainage_m // BLOCK_M - first_m // BLOCK_M) % one_in == 0
    return aside


def split(examples: Examples, aside: Bools) -> tuple[Examples, Examples]:
    """The rest and those set aside, without the windows that overlap another block."""
    inside = np.abs(examples.chainage_m % BLOCK_M - BLOCK_M / 2) <= (BLOCK_M - WINDOW * STEP_M) / 2
    return examples.where(inside & ~aside), examples.where(inside & aside & ~examples.odd)


def balanced(examples: Examples, rng: np.random.Generator, *, flip: bool) -> Examples:
    """As many normal windows as arching ones; with `flip`, the arching ones are mirrored too."""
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
    """The `listed_m` arches, about `planted` windows of made-up ones, and normal windows for all of them."""
    reference, inspection, chainage_m = alignment.reference.grid_mm, alignment.level_mm, alignment.chainage_m
    count = window_count(len(chainage_m))
    middles = (np.arange(count) * STRIDE + WINDOW // 2).clip(None, len(chainage_m) - 1)
    change = running_mean(np.nan_to_num(inspection - reference), 2)
    whole = running_mean(np.isfinite(inspection - reference).astype(np.float32), 20)[:, middles] > 0.95
    normal = whole.copy()
    for at_m in (*listed_m, *suspect_m):
        normal[:, np.abs(chainage_m[middles] - at_m) <= GUARD_M] = False

    def take(levels: F32, chosen: Bools, arching: bool, odd: bool = False) -> Examples:
        rails, windows = np.nonzero(chosen)
        labels = (np.full(len(rails), label) for label in (arching, odd))
        return Examples(
            cut(reference, levels, rails, windows), next(labels), chainage_m[middles[windows]], *labels
        )

    confirmed = np.zeros_like(whole)
    for at_m in listed_m:
        if len(near := np.flatnonzero(np.abs(chainage_m - at_m) <= LISTED_M)):
            crest = near[change[:, near].sum(axis=0).argmax()]
            confirmed[:, window_of(crest, len(chainage_m))] = change[:, crest] >= change[:, crest].max() / 2
    parts = [take(inspection, confirmed & whole, True)]
    along_m = np.arange(len(chainage_m), dtype=np.float64) * STEP_M
    while planted > 0 and normal.any():
        windows = np.flatnonzero(normal.any(axis=0))
        windows = rng.permutation(windows[windows % PLANTED_EVERY == rng.choice(windows) % PLANTED_EVERY])[
            :planted
        ]
        crests_m = along_m[middles[windows]] + rng.uniform(-0.55, 0.55, len(windows)) * STRIDE * STEP_M
        arches = [random_arch(rng, at_m, PLANTED_MM[rng.integers(2)]) for at_m in crests_m]
        chosen = np.zeros_like(whole)
        chosen[[int(np.argmax(arch.rails)) for arch in arches], windows] = True
        parts.append(take(plant(inspection, along_m, arches), chosen & normal, True))
        planted -= max(len(parts[-1]), 1)
    wanted = min(NORMAL_PER_ARCHING * sum(map(len, parts)), int(normal.sum()))
    oddness = np.abs(change).take(middles[:, None] + np.arange(-samples(5), samples(5)), axis=1, mode="clip")
    odd = _largest(oddness.max(axis=2) * normal, round(min(ODD_SHARE * wanted, 0.05 * normal.sum())))
    usual = _largest(rng.random(normal.shape) * (normal & ~odd), wanted - int(odd.sum()))
    return joined([*parts, take(inspection, odd, False, odd=True), take(inspection, usual, False)])


def _largest(values: F64, count: int) -> Bools:
    chosen = np.zeros(values.size, bool)
    chosen[np.argsort(-values, axis=None)[:count]] = True
    return chosen.reshape(values.shape)
