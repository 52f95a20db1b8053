"""Corrects the confidence in each arch from what the same pair of runs shows elsewhere.

Arches grow forward in time, and the car's errors have no direction in time. So the crests that are found with
the two runs *exchanged* are a sample of this pair's false arches (as decoys are, in a false discovery rate).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from geometry_batch.detection.crests import Crests, LevelChange
from geometry_batch.detection.shape_fit import THIN
from geometry_batch.signals import samples
from slabwatch.arrays import F64, Bools

LEAST_ODDS = -4.0
"""Crests with lower log-odds than this are too unlike an arch to count in either direction."""
GONE_DIPS_BEFORE = (1.0, 2.0)
"""Before a pair's own crests are counted, it is taken to have this many dips that have gone, and arches."""
ALIKE = np.array([0.35, 0.25, 0.6])
"""How far two crests may differ and still count as alike: a standard deviation for the logarithm of each
of `_features`.
"""
FLOORS = np.array([0.0, 0.0, 0.1])
"""These are added to the features before the logarithm is taken, so that nearly equal rails are alike."""
TRUSTED_MM = (1.0, 2.0, 4.0)
TRUSTED_COUNT = (0.0, 1.0, 4.0)
"""A crest of `TRUSTED_MM` counts as this many further arches, because few errors are so large."""
CRAWL_ERRORS = np.array(
    [(1.0, 8, 0), (0.8, 10.5, 0), (1.2, 10.5, 0), (1.8, 11, 0), (1.1, 15, 0), (1.8, 15, 0)]
)
"""The usual errors of a crawl, as growth in mm, length in m and inequality of the rails. They are added to
the false crests, since a short pair of runs has too few stops for the exchange to show them.
"""
HIDDEN_CRAWL, BESIDE_CRAWL = 0.7, 3.0
"""The weight of each such error if the runs do not show where the car crawled, and beside a known crawl."""
OWN_TROUGH = samples(16)
"""A fall within this many samples of a larger rise is that rise's own trough."""
MOST_COMPARED = 1000
"""Each crest is compared with at most about this many others, so that time grows with the line's length."""


@dataclass(frozen=True)
class Confidence:
    """What a pair of runs says of its own crests."""

    is_arch: F64
    """The probability that each crest is an arch, and neither an error of the car nor a dip that has gone."""
    exchanged: int
    """The number of crests that would count as arches with the runs exchanged."""


def confidence(
    crests: Crests, odds: F64, exchanged: Crests, exchanged_odds: F64, may_crawl: F64
) -> Confidence:
    """Weigh the crests, and their log-odds of being arches, against those with the runs exchanged.

    `may_crawl` is the result of `crawl_weights` for the crests.
    """
    apart = ~_is_trough(exchanged, crests.where(odds > 0))
    exchanged, exchanged_odds = exchanged.where(apart), exchanged_odds[apart]
    new, false = _is_new_crest(crests, odds), _is_new_crest(exchanged, exchanged_odds)
    judged = odds > LEAST_ODDS
    features = _features(crests)
    these = features[judged]
    alike_false, alike_new = (
        _count_alike(these, _features(exchanged), false),
        _count_alike(these, features, new),
    )
    alike_false += may_crawl[judged] * _count_alike(these, CRAWL_ERRORS, np.ones(len(CRAWL_ERRORS)))
    trusted = np.interp(these[:, 0], TRUSTED_MM, TRUSTED_COUNT)
    is_arch = np.zeros(len(odds))
    is_arch[judged] = new[judged] * (1 - alike_false / (np.maximum(alike_new, 1) + trusted)).clip(0)
    return Confidence(is_arch, int((false > 0.5).sum()))


def crawl_weights(change: LevelChange, crests: Crests) -> F64:
    """Return how many false crests each of `CRAWL_ERRORS` counts as, for each crest."""
    beside_crawl = change.errors.crawl_mm[crests.sample // THIN] > 0
    return np.where(beside_crawl, BESIDE_CRAWL, HIDDEN_CRAWL * change.notes.hides_crawls)


def _is_trough(falls: Crests, rises: Crests) -> Bools:
    """Mark each fall that lies beside a larger rise."""
    starts, ends = (np.searchsorted(rises.sample, falls.sample + side * OWN_TROUGH) for side in (-1, 1))
    rises_mm = np.fmax(*rises.growth_mm)
    beside_mm = [rises_mm[start:end].max(initial=0) for start, end in zip(starts, ends, strict=True)]
    return np.asarray(np.fmax(*falls.growth_mm) < beside_mm, bool)


def _is_new_crest(crests: Crests, odds: F64) -> F64:
    """Return the probability that each crest is arch-like and no dip that has gone.

    The share of such dips is fitted to this pair by expectation-maximisation, because an arch may also grow
    in a dip: on a line with many arches and no tamping, that is the likelier cause.
    """
    arch_like = expit(odds) * (odds > LEAST_ODDS)
    dips, arches = GONE_DIPS_BEFORE
    share = dips / (dips + arches)
    for _ in range(10):
        gone = expit(crests.gone_dip_odds + logit(share))
        share = (dips + arch_like @ gone) / (dips + arches + arch_like.sum())
    return np.asarray(arch_like * (1 - gone), np.float64)


def _count_alike(features: F64, others: F64, weights: F64) -> F64:
    """For each crest, add up the weights of the other crests that resemble it in their `_features`."""
    counted = np.flatnonzero(weights > 0.01)
    every = len(counted) // MOST_COMPARED + 1
    counted = counted[::every]
    here, there = (np.log(each + FLOORS) / ALIKE for each in (features, others[counted]))
    squared = (here**2).sum(axis=1)[:, None] + (there**2).sum(axis=1) - 2 * here @ there.T
    return np.asarray(np.exp(-0.5 * squared) @ weights[counted] * every, np.float64)


def _features(crests: Crests) -> F64:
    """Return each crest's growth, length and inequality of the rails (indexed by crest and feature)."""
    higher, lower = np.fmax(*crests.growth_mm).clip(0.1), np.fmin(*crests.growth_mm)
    return np.stack([higher, crests.wavelength_m, (1 - lower / higher).clip(0, 1)], axis=1)
