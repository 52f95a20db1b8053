"""Decides which crests of an aligned pair of runs are arches, and ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.car_errors import car_notes
from geometry_batch.detection.cnn import ArchingModel
from geometry_batch.detection.confidence import Confidence, confidence, crawl_weights
from geometry_batch.detection.crests import Crests, LevelChange
from geometry_batch.detection.shape_fit import POINT_M, THIN
from geometry_batch.detection.unassessed import UnassessedStretch, unassessed, unjudged
from geometry_batch.detection.windows import RANGE_MM, cut, window_of
from geometry_batch.runs import RAILS
from geometry_batch.signals import running_mean
from slabwatch.arrays import F32, F64, Ints
from slabwatch.position.chainage import Posts, format_position

GROSS_MM = 3.0
"""A crest that has risen by this height is reported as an arch whatever the network predicts, unless it looks
like a measurement spike.
"""
GROSS_SIGMAS = 5.0
"""A large rise (`GROSS_MM`) overrides the network only if it is also this many standard deviations above the
noise.
"""
PAPERS_GROWTH_MM = 1.0
"""The growth above which the arching paper counts a rise as an arch."""
BOTH_RAILS_SHARE = 0.4
"""An arch is on both rails if the lower rail has at least this share of the higher rail's growth."""
SAME_ARCH_M = 5.0
"""Crests nearer to each other than this distance are one arch."""

# The terms of the log-odds that a crest is an arch, from a logistic regression on simulated lines with a
# realistic number of arches. Each kind of evidence is capped (MOST_...), so that none decides alone.
PRIOR_LOG_ODDS = -17.1
"""The log-odds that a crest is an arch before any evidence is added."""
PER_SIGMA = 1.6
"""The log-odds added for each standard deviation of noise by which a crest stands out."""
MOST_SIGMAS = 11.0
PER_MM = 2.1
"""The log-odds added for each millimetre of growth."""
MOST_MM = 2.5
PER_FIT = 8.2
"""The log-odds added when an arch's shape explains the whole of the change around a crest."""
PER_NETWORK = 0.3
"""The factor by which the neural network's log-odds are multiplied before they are added to the other
evidence for an arch.
"""
MOST_NETWORK = 8.0
PER_NARROWNESS = 12.8
"""The log-odds of an arch that a spike-like crest loses, for each unit by which its breadth (how much better
an arch fits it than a spike) is below `USUAL_BREADTH`.
"""
USUAL_BREADTH = 1.1
SPIKE_BREADTH = 0.95
"""A tall crest is counted as a measurement spike if its breadth (how much better an arch fits it than a
spike) is below this value.
"""
SPIKE_SIGMAS = 4.0
"""A crest that is this many standard deviations above the noise counts as tall, in the tests for measurement
spikes.
"""
FEW_SPIKES = 5
"""Once a pair of runs has about this many measurement spikes, narrow crests need clearly more evidence to
count as arches.
"""
SPIKE_PENALTY = 1.9
"""The log-odds taken from a tall crest that a spike fits better than an arch does."""
SPIKE_LIKE_BREADTHS = (1.15, 1.3)
"""In runs with many spikes, a crest is penalised fully below the first of these breadths (how much better an
arch fits it than a spike), and not at all above the second. Two spikes side by side look like a short arch,
so a narrow crest needs more evidence where spikes are common.
"""
PER_EXTRA_M = 0.3
"""The log-odds taken away for each metre by which a crest is longer than `USUAL_M`."""
USUAL_M = 14.0
CHORD_PENALTY = 3.5
"""The log-odds taken away for a car with a chord, whose noise has an arch's shape, so that a good fit proves
less.
"""
DOUBTFUL_ODDS = -2.0
"""A rise of over `PAPERS_GROWTH_MM` that is not reported is listed as unassessed if it has these log-odds."""


@dataclass(frozen=True)
class Arch:
    """One place where an inspection shows the track to have arched, in the reference's chainage."""

    chainage_m: float
    amplitude_mm: float
    """The crest's level in the inspection: A in the arching paper."""
    growth_mm: float
    """The crest's rise since the reference: δ in the arching paper."""
    wavelength_m: float
    confidence: float
    """The estimated probability that the crest is an arch, from 0.5 to 1."""
    rail: str
    """`both`, or the one rail that has risen: `left` or `right`."""
    sample: int
    """The crest's index on the reference's grid."""

    @property
    def score(self) -> float:
        """The value from 0 to 1 by which arches are ranked. An arch with 1 mm of growth and a confidence of 1
        scores 0.5.
        """
        return self.confidence * self.growth_mm / (self.growth_mm + PAPERS_GROWTH_MM)

    def as_json(self, posts: Posts) -> dict[str, Any]:
        """Return the arch as `geometry detect --json` prints it."""
        return {
            "position": format_position(self.chainage_m, True, posts),
            "chainage_m": round(self.chainage_m, 2),
            "amplitude_mm": round(self.amplitude_mm, 2),
            "growth_mm": round(self.growth_mm, 2),
            "wavelength_m": self.wavelength_m,
            "score": round(self.score, 4),
            "confidence": round(self.confidence, 3),
            "rail": self.rail,
        }


@dataclass(frozen=True)
class ArchFindings:
    """The result of comparing one inspection with its reference."""

    alignment: Alignment
    change: LevelChange
    arches: list[Arch]
    """The arches, with the highest score first."""
    unassessed: list[UnassessedStretch]
    model_version: str
    compared_m: float
    """The length of track on which an arch would have been seen."""
    exchanged: int
    """The number of arch-like crests with the two runs exchanged, which can only be false."""

    @property
    def expected_false(self) -> float:
        """How many of the arches are expected to be false."""
        return sum(1 - arch.confidence for arch in self.arches)


def change_of(alignment: Alignment, switches_m: Sequence[float] = ()) -> LevelChange:
    """Measure the change in level from an alignment's reference to its inspection.

    `switches_m` are the chainages of the switches that are known apart from the runs' own marks.
    """
    notes = car_notes(alignment, np.array(switches_m, np.float64))
    return LevelChange(alignment.reference.grid_mm, alignment.comparable_mm, notes)


def detect(alignment: Alignment, model: ArchingModel, switches_m: Sequence[float] = ()) -> ArchFindings:
    """Find the arches in an aligned inspection, and the stretches that could not be assessed."""
    change = change_of(alignment, switches_m)
    crests, odds, sure = weighed_crests(alignment, change, model)
    arches = ranked(alignment, crests, sure.is_arch)
    doubtful = (odds > DOUBTFUL_ODDS) & (np.fmax(*crests.growth_mm) > PAPERS_GROWTH_MM)
    left_out = unjudged(change, crests.sample[doubtful], np.array([arch.sample for arch in arches], np.int64))
    compared_m = POINT_M * (len(change.noise_mm) - int(np.sum(np.any([*left_out.values()], axis=0))))
    stretches = unassessed(alignment, left_out)
    return ArchFindings(alignment, change, arches, stretches, model.version, compared_m, sure.exchanged)


def weighed_crests(
    alignment: Alignment, change: LevelChange, model: ArchingModel
) -> tuple[Crests, F64, Confidence]:
    """Return the crests, their `log_odds`, and the confidence that the pair of runs gives to each."""
    crests, exchanged = change.crests(), change.crests(exchanged=True)
    odds = log_odds(alignment, change, crests, model)
    exchanged_odds = log_odds(alignment, change, exchanged, model, exchanged=True)
    return crests, odds, confidence(crests, odds, exchanged, exchanged_odds, crawl_weights(change, crests))


def log_odds(
    alignment: Alignment, change: LevelChange, crests: Crests, model: ArchingModel, *, exchanged: bool = False
) -> F64:
    """Return the log-odds (indexed by crest) that each crest has an arch's size and shape, less the model's
    threshold. With `exchanged`, the crests are those of the reference against the inspection.
    """
    runs_mm = alignment.reference.grid_mm, alignment.comparable_mm
    (reference, inspection), growth_mm = runs_mm[::-1] if exchanged else runs_mm, np.fmax(*crests.growth_mm)
    spike_fits_better, tall = crests.breadth < 1, crests.sigmas >= SPIKE_SIGMAS
    spikes = (tall & (crests.breadth < SPIKE_BREADTH)).sum()
    odds: F64 = (
        PRIOR_LOG_ODDS
        - model.threshold
        - CHORD_PENALTY * change.notes.has_chord
        + PER_SIGMA * crests.sigmas.clip(None, MOST_SIGMAS)
        + PER_MM * growth_mm.clip(None, MOST_MM)
        + PER_FIT * crests.fit
        - PER_NARROWNESS * (USUAL_BREADTH - crests.breadth).clip(0)
        - SPIKE_PENALTY * (tall & spike_fits_better)
        - np.log1p(spikes / FEW_SPIKES) * np.interp(crests.breadth, SPIKE_LIKE_BREADTHS, (SPIKE_PENALTY, 0))
        - PER_EXTRA_M * (crests.wavelength_m - USUAL_M).clip(0)
    )
    # The network is shown the rail that has risen more. It is skipped for a crest that it could not lift to
    # even odds, where the reference's own level nearly leaves the range of the image, and where one rail
    # alone cannot be trusted.
    rails = np.nan_to_num(crests.growth_mm, nan=-np.inf).argmax(axis=0)
    level_mm = np.choose(rails, np.abs(_around(reference, crests.sample)).max(axis=2))
    classified = (level_mm < RANGE_MM - PAPERS_GROWTH_MM) & (odds > -PER_NETWORK * MOST_NETWORK)
    classified &= change.errors.tilted[crests.sample // THIN] < 0.5
    windows = cut(
        reference,
        inspection,
        rails[classified],
        window_of(crests.sample[classified], reference.shape[1]),
    )
    odds[classified] += PER_NETWORK * model.log_odds(windows).clip(-MOST_NETWORK, MOST_NETWORK)
    gross = (growth_mm >= GROSS_MM) & (crests.sigmas >= GROSS_SIGMAS) & ~spike_fits_better
    return np.where(gross, np.maximum(odds, MOST_NETWORK), odds)


def ranked(alignment: Alignment, crests: Crests, is_arch: F64) -> list[Arch]:
    """Turn the crests that are likelier than not to be arches into one arch a place, highest score first."""
    crests, is_arch = crests.where(is_arch > 0.5), is_arch[is_arch > 0.5]
    crest_mm = running_mean(_around(alignment.level_mm, crests.sample), 0.75).max(axis=(0, 2))
    arches = []
    for index, sample in enumerate(crests.sample.tolist()):
        rails_mm = np.nan_to_num(crests.growth_mm[:, index])
        rail = "both" if rails_mm.min() >= BOTH_RAILS_SHARE * rails_mm.max() else RAILS[rails_mm.argmax()]
        measures = alignment.chainage_m[sample], crest_mm[index], rails_mm.max(), crests.wavelength_m[index]
        chainage_m, amplitude_mm, growth_mm, wavelength_m = map(float, measures)
        arches.append(
            Arch(chainage_m, amplitude_mm, growth_mm, wavelength_m, float(is_arch[index]), rail, sample)
        )
    kept: list[Arch] = []
    for arch in sorted(arches, key=lambda arch: arch.chainage_m):
        if kept and arch.chainage_m - kept[-1].chainage_m < SAME_ARCH_M:
            arch = max(arch, kept.pop(), key=lambda arch: arch.score)
        kept.append(arch)
    return sorted(kept, key=lambda arch: -arch.score)


def _around(level_mm: F32, sample: Ints) -> F32:
    """Cut out the levels (indexed by rail, crest and sample) within a metre of each crest."""
    return np.nan_to_num(level_mm.take(sample[:, None] + np.arange(-4, 5), axis=1, mode="clip"))
