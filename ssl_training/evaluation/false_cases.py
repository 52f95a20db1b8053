"""How many cases a model would raise on healthy track, and the doubt that keeps them within the budget."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import log

import numpy as np
from scipy.signal import find_peaks
from scipy.special import logsumexp

from models.classifier import detector
from models.classifier.bundle import Calibration
from models.classifier.predictor import calibrated
from models.cusum import Cusum
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.times import DAY_S
from ssl_training.data.labels import Labels
from ssl_training.evaluation.cross_validation import Score, score_cells

SCREENED, FOLLOWED = 24_000, 12_000
"""Images for a whole line: a sample of all its healthy track, then every train of the worst fragment-days."""
LEAST_SCREENED_SHARE = 1 / 12
DOUBTS = np.arange(-12, 20, 0.25, dtype=np.float32)
LEAST_DOUBTS = {0: 5.0, 2: 2.0, 5: 1.0}
"""By the weeks searched: a guard against weather that so short a history has not shown."""
MOST_DOUBT = 10.0
PLACE_FRAGMENTS = 5
TAIL_PLACES, WORST_PLACES = 10, 5


@dataclass(frozen=True)
class Survey:
    """A model's logits over healthy track, wherever and whenever that looked worst."""

    cells: Ints
    logits: F32
    weeks: float
    """Of the whole line, that were searched."""


@dataclass(frozen=True)
class Exposure:
    raised: F64
    """(doubt): the cases that would have been raised at each of `DOUBTS`."""
    weeks: float
    worst_m: Sequence[float] = ()
    """The places that would be raised first."""

    @classmethod
    def total(cls, parts: Sequence["Exposure"]) -> "Exposure":
        return cls(np.sum([part.raised for part in parts], axis=0), sum(part.weeks for part in parts))

    def cases(self, doubt: float) -> float:
        return float(np.interp(doubt, DOUBTS, self.raised))

    def doubt_for(self, cases_per_week: float) -> float:
        """A budget allows under one case in most histories, so the worst places' tail is carried on.

        Its slope comes from their median, since the very worst may be a true defect that nobody has listed.
        """
        count = min(TAIL_PLACES, int(self.raised.max()))
        least = float(np.interp(self.weeks, list(LEAST_DOUBTS), list(LEAST_DOUBTS.values())))
        if count < 2:
            return least
        start, median = (float(DOUBTS[self.raised >= cases].max()) for cases in (count, count / 2))
        allowed = cases_per_week * self.weeks
        return max(least, start + (median - start) * max(0.0, log(count / allowed, 2)))


def survey(score: Score, labels: Labels, track: Bools) -> Survey:
    history, rng = labels.history, np.random.default_rng(0)
    healthy = labels.healthy & labels.by_scan(track)
    share = healthy.sum() / labels.healthy.sum()
    _, day = np.unique(np.column_stack([history.section, history.time // DAY_S]), axis=0, return_inverse=True)
    # Where there is more than can be screened, some days of some sections stand for the rest.
    order = rng.permutation(day.max() + 1)
    per_day = np.bincount(day, healthy.sum(axis=1))[order]
    searched = order[per_day.cumsum() - per_day <= share * SCREENED / LEAST_SCREENED_SHARE]
    cells = np.flatnonzero(healthy & np.isin(day, searched)[:, None])
    spell = day[cells // FRAGMENTS] * FRAGMENTS + cells % FRAGMENTS

    screened = rng.permutation(len(cells))[: 1 + round(share * SCREENED)]
    logits = score_cells(score, history, cells[screened])
    spells, which = np.unique(spell[screened], return_inverse=True)
    alarm = np.bincount(which, logsumexp(logits[:, 1:], axis=1) - logits[:, 0]) / np.bincount(which)
    worst = spells[np.argsort(-alarm)]
    sizes = np.bincount(spell)[worst]
    followed = cells[np.isin(spell, worst[sizes.cumsum() - sizes <= share * FOLLOWED])]
    return Survey(
        followed, score_cells(score, history, followed), len(cells) / (7 * _daily_cells(labels, day))
    )


def _daily_cells(labels: Labels, day: Ints) -> float:
    """The healthy images of one day over the whole line, of whose sections a long history keeps only some."""
    counts = labels.healthy.sum(axis=1)
    owns = ((labels.history.section == section) & (counts > 0) for section in labels.sections)
    return float(sum(counts[own].sum() / len(np.unique(day[own])) for own in owns if own.any()))


def exposure(
    found: Survey,
    labels: Labels,
    calibration: Calibration,
    classes: Sequence[str],
    defect_kinds: Collection[str],
) -> Exposure:
    """Gathers the evidence as the daemon does, at every doubt at once."""
    history, cases, worst = labels.history, np.zeros(len(DOUBTS)), []
    weights = np.full(labels.healthy.shape, np.nan, np.float32)
    weights.flat[found.cells] = detector.weight_of_evidence(
        calibrated(found.logits, calibration), calibration, classes, defect_kinds
    )
    for section in labels.sections:
        evidence, raised = Cusum.empty(len(DOUBTS), FRAGMENTS), np.zeros((len(DOUBTS), FRAGMENTS), bool)
        for scan in np.flatnonzero((history.section == section) & ~np.isnan(weights).all(axis=1)):
            excess = weights[scan] - DOUBTS[:, None]
            raised |= detector.weigh(evidence, history.time[scan], history.direction[scan], excess) >= 1
        cases += [len(detector.stretches(hot)) for hot in raised]
        height = raised.sum(axis=0)
        peaks, _ = find_peaks(np.pad(height, 1), distance=PLACE_FRAGMENTS)
        worst += [(height[peak], origin_m(section) + float(FRAGMENT_POINTS[peak])) for peak in peaks - 1]
    # At low doubts neighbours merge, which must not read as fewer cases.
    cases = np.maximum.accumulate(cases[::-1])[::-1]
    return Exposure(cases, found.weeks, [at_m for _, at_m in sorted(worst, reverse=True)[:WORST_PLACES]])


def prevalence(labels: Labels) -> list[float]:
    counts = [int(labels.healthy.sum())]
    counts += [
        sum(len(place.scans) for place in labels.places if place.kind == kind) for kind in labels.classes[1:]
    ]
    return [count / sum(counts) for count in counts]
