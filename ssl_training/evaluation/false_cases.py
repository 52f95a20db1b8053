"""Counts the cases that a model would raise on healthy track, and picks a threshold that keeps them in
budget.

The threshold is the weight of evidence that an image must exceed to count towards a case.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import log

import numpy as np
from scipy.signal import find_peaks
from scipy.special import logsumexp

from models.classifier import detector
from models.classifier.bundle import Calibration
from models.classifier.predictor import calibrated
from models.parameters import DEFAULTS
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.cases.tally import time_of_day_bin
from slabwatch.times import DAY_S
from ssl_training.data.labels import Labels
from ssl_training.evaluation.cross_validation import ScoreFunction, score_cells

SCREENED_IMAGES = 24_000
"""How many healthy images of the whole line are scored at random, to find the days that look worst."""
FOLLOWED_IMAGES = 12_000
"""How many healthy images are scored in the second pass, which takes every train on the days and fragments
that looked most like a defect in the random first pass.
"""
MIN_SCREENED_SHARE = 1 / 12
"""The random first pass must score at least this share of the healthy images on the days that are searched
for false cases.

A history too long for that is searched on only some of its days.
"""
THRESHOLDS = np.arange(-12, 20, 0.25, dtype=np.float32)
"""The candidate thresholds, as natural logarithms of the likelihood ratio for a defect."""
MIN_THRESHOLD_BY_WEEKS = {0: 5.0, 2: 2.0, 5: 1.0}
"""The lowest threshold allowed, by the number of weeks that were searched.

A short history needs a higher threshold, because it has not yet shown all kinds of weather.
"""
MAX_THRESHOLD = 10.0
"""The gate refuses a model that needs a higher threshold than this to keep within the budget."""
PLACE_FRAGMENTS = 5
"""False cases that are fewer than this many fragments apart are reported as one place."""
TAIL_PLACES = 10
"""The threshold is extrapolated from this many of the worst false cases."""
WORST_PLACES = 5
"""How many of the worst places the message names when a model is refused for its false cases."""


@dataclass(frozen=True)
class HealthySample:
    """A model's logits (image, class) on the cells of healthy track that looked most like a defect to it."""

    cells: Ints
    logits: F32
    weeks: float
    """How much history was searched for false cases, in weeks of the whole line."""


@dataclass(frozen=True)
class FalseCaseCurve:
    """How many false cases a model would have raised in `weeks` weeks, at each candidate threshold."""

    raised: F64
    """The number of false cases at each of `THRESHOLDS`."""
    weeks: float
    worst_m: Sequence[float] = ()
    """The chainages that look most like a defect to the model, worst first."""

    @classmethod
    def total(cls, parts: Sequence["FalseCaseCurve"]) -> "FalseCaseCurve":
        """Add up curves that were measured on separate parts of the track."""
        return cls(np.sum([part.raised for part in parts], axis=0), sum(part.weeks for part in parts))

    def cases(self, threshold: float) -> float:
        """The number of false cases at a threshold, interpolated between the candidate thresholds."""
        return float(np.interp(threshold, THRESHOLDS, self.raised))

    def threshold_for(self, cases_per_week: float) -> float:
        """The threshold at which the model is expected to raise `cases_per_week` false cases.

        Most histories are so short that the budget allows less than one false case in them, so the threshold
        cannot be found by counting. The method measures how far the threshold must rise to cut the ten worst
        false cases to five, and assumes that each further rise of that size halves the number again. The very
        worst false cases do not affect the estimate, because they may be true defects that nobody has listed.
        """
        count = min(TAIL_PLACES, int(self.raised.max()))
        least = float(
            np.interp(self.weeks, list(MIN_THRESHOLD_BY_WEEKS), list(MIN_THRESHOLD_BY_WEEKS.values()))
        )
        if count < 2:
            return least
        start, median = (float(THRESHOLDS[self.raised >= cases].max()) for cases in (count, count / 2))
        allowed = cases_per_week * self.weeks
        return max(least, start + (median - start) * max(0.0, log(count / allowed, 2)))


def sample_healthy_track(score: ScoreFunction, labels: Labels, track: Bools) -> HealthySample:
    """Find and score the days and fragments of healthy `track` that look most like a defect to a model.

    Because scoring every image would take too long, a random sample is scored first, and then every train is
    scored on the days and fragments that came out worst. `track` is a mask of (section, fragment).
    """
    history = labels.history
    rng = np.random.default_rng(0)
    healthy = labels.healthy & labels.by_scan(track)
    share = healthy.sum() / labels.healthy.sum()
    _, day = np.unique(np.column_stack([history.section, history.time // DAY_S]), axis=0, return_inverse=True)
    # A history that is too long to screen is represented by a random choice of section-days.
    order = rng.permutation(day.max() + 1)
    per_day = np.bincount(day, healthy.sum(axis=1))[order]
    searched = order[per_day.cumsum() - per_day <= share * SCREENED_IMAGES / MIN_SCREENED_SHARE]
    cells = np.flatnonzero(healthy & np.isin(day, searched)[:, None])
    fragment_day = day[cells // FRAGMENTS] * FRAGMENTS + cells % FRAGMENTS

    screened = rng.permutation(len(cells))[: 1 + round(share * SCREENED_IMAGES)]
    logits = score_cells(score, history, cells[screened])
    fragment_days, which = np.unique(fragment_day[screened], return_inverse=True)
    alarm = np.bincount(which, logsumexp(logits[:, 1:], axis=1) - logits[:, 0]) / np.bincount(which)
    worst = fragment_days[np.argsort(-alarm)]
    sizes = np.bincount(fragment_day)[worst]
    followed = cells[np.isin(fragment_day, worst[sizes.cumsum() - sizes <= share * FOLLOWED_IMAGES])]
    return HealthySample(
        followed, score_cells(score, history, followed), len(cells) / (7 * _daily_cells(labels, day))
    )


def _daily_cells(labels: Labels, day: Ints) -> float:
    """How many healthy images the whole line gives in a day.

    Each section is averaged over its own days, because a long history is thinned to different days in each
    section.
    """
    counts = labels.healthy.sum(axis=1)
    owns = ((labels.history.section == section) & (counts > 0) for section in labels.sections)
    return float(sum(counts[own].sum() / len(np.unique(day[own])) for own in owns if own.any()))


def false_case_curve(
    sample: HealthySample,
    labels: Labels,
    calibration: Calibration,
    classes: Sequence[str],
    defect_kinds: Collection[str],
) -> FalseCaseCurve:
    """Add up the sample's evidence train by train, as the daemon does, and count cases at every threshold."""
    history = labels.history
    cases = np.zeros(len(THRESHOLDS))
    worst = []
    weights = np.full(labels.healthy.shape, np.nan, np.float32)
    weights.flat[sample.cells] = detector.weight_of_evidence(
        calibrated(sample.logits, calibration), calibration, classes, defect_kinds
    )
    for section in labels.sections:
        network = detector.NetworkDetector(section, history.bands, DEFAULTS, thresholds=len(THRESHOLDS))
        raised = np.zeros((len(THRESHOLDS), FRAGMENTS), bool)
        for scan in np.flatnonzero((history.section == section) & ~np.isnan(weights).all(axis=1)):
            excess = weights[scan] - THRESHOLDS[:, None]
            time_bin = time_of_day_bin(history.time[scan], labels.zone)
            raised |= network.accumulate(time_bin, history.track[scan], excess) >= 1
        cases += [len(detector.case_stretches(hot)) for hot in raised]
        height = raised.sum(axis=0)
        peaks, _ = find_peaks(np.pad(height, 1), distance=PLACE_FRAGMENTS)
        worst += [(height[peak], origin_m(section) + float(FRAGMENT_POINTS[peak])) for peak in peaks - 1]
    # At low thresholds neighbouring cases merge into one, which must not count as an improvement.
    cases = np.maximum.accumulate(cases[::-1])[::-1]
    return FalseCaseCurve(
        cases, sample.weeks, [at_m for _, at_m in sorted(worst, reverse=True)[:WORST_PLACES]]
    )


def prevalence(labels: Labels) -> list[float]:
    """Each class's share of the site's labelled images, in the order of `labels.classes`."""
    counts = [int(labels.healthy.sum())]
    counts += [
        sum(len(place.scans) for place in labels.places if place.kind == kind) for kind in labels.classes[1:]
    ]
    return [count / sum(counts) for count in counts]
