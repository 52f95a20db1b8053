"""From an aligned pair to ranked arches: crests are measured, and the network looks at their windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.cnn import Model
from geometry_batch.detection.crests import NOISIEST_MM, Change, Crests
from geometry_batch.detection.shape_fit import POINT_M
from geometry_batch.detection.unassessed import Stretch, unassessed
from geometry_batch.detection.windows import RANGE_MM, cut, window_of
from geometry_batch.runs import RAILS
from geometry_batch.signals import running_mean
from slabwatch.arrays import F32, F64, Ints
from slabwatch.position.chainage import format_position

GROSS_MM, GROSS_SIGMAS = 3.0, 5.0
"""An arch that has grown this much is reported whatever the network says."""
PAPERS_GROWTH_MM = 1.0
BOTH_RAILS = 0.4
"""The share of the larger growth that the other rail must have."""
SAME_M = 5.0
"""Crests this near each other are one arch."""

# The log-odds of an arch at real prevalence, from a logistic fit to simulated lines.
# Each kind of evidence is capped, so that none decides alone.
PRIOR = -17.1
PER_SIGMA, MOST_SIGMAS = 1.6, 11.0
PER_MM, MOST_MM = 2.1, 2.5
PER_FIT = 8.2
PER_NETWORK, MOST_NETWORK = 0.3, 8.0
PER_NARROWNESS, USUAL_BREADTH = 12.8, 1.1
SPIKE_BREADTH, SPIKE_SIGMAS, FEW_SPIKES = 0.95, 4.0, 5
PER_DOUBT, DOUBTFUL_BREADTHS = 1.9, (1.15, 1.3)
"""Two spikes side by side look like a short arch. The more tall spikes a pair of runs has, the more a crest
as narrow as the first of these must show; one as broad as the second is above suspicion."""
PER_EXTRA_M, USUAL_M = 0.3, 14.0


@dataclass(frozen=True)
class Arch:
    chainage_m: float
    amplitude_mm: float
    """The crest's level in the inspection: the paper's A."""
    growth_mm: float
    """Its rise since the reference: the paper's δ."""
    wavelength_m: float
    confidence: float
    rail: str
    """`both`, or the one that has risen."""
    sample: int

    @property
    def score(self) -> float:
        """From 0 to 1: how sure, times how large. A sure arch of 1 mm scores a half."""
        return self.confidence * self.growth_mm / (self.growth_mm + PAPERS_GROWTH_MM)

    def as_json(self) -> dict[str, Any]:
        return {
            "position": format_position(self.chainage_m, True),
            "chainage_m": round(self.chainage_m, 2),
            "amplitude_mm": round(self.amplitude_mm, 2),
            "growth_mm": round(self.growth_mm, 2),
            "wavelength_m": self.wavelength_m,
            "score": round(self.score, 4),
            "confidence": round(self.confidence, 3),
            "rail": self.rail,
        }


@dataclass(frozen=True)
class Findings:
    alignment: Alignment
    change: Change
    arches: list[Arch]
    """Best first."""
    unassessed: list[Stretch]
    model_version: str

    @property
    def compared_m(self) -> float:
        return float(((self.change.noise_mm <= NOISIEST_MM) & ~self.change.repeating).sum() * POINT_M)


def change_of(alignment: Alignment) -> Change:
    return Change(alignment.reference.grid_mm, alignment.comparable_mm)


def detect(alignment: Alignment, model: Model) -> Findings:
    change = change_of(alignment)
    crests = change.crests()
    arches = ranked(alignment, crests, log_odds(alignment, crests, model))
    return Findings(alignment, change, arches, unassessed(alignment, change), model.version)


def log_odds(alignment: Alignment, crests: Crests, model: Model) -> F64:
    """That each of an alignment's crests is an arch."""
    reference, growth_mm = alignment.reference.grid_mm, np.fmax(*crests.growth_mm)
    spike_fits_better, tall = crests.breadth < 1, crests.sigmas >= SPIKE_SIGMAS
    spikes = (tall & (crests.breadth < SPIKE_BREADTH)).sum()
    odds: F64 = (
        PRIOR
        - model.caution
        + PER_SIGMA * crests.sigmas.clip(None, MOST_SIGMAS)
        + PER_MM * growth_mm.clip(None, MOST_MM)
        + PER_FIT * crests.fit
        - PER_NARROWNESS * (USUAL_BREADTH - crests.breadth).clip(0)
        - PER_DOUBT * (tall & spike_fits_better)
        - np.log1p(spikes / FEW_SPIKES) * np.interp(crests.breadth, DOUBTFUL_BREADTHS, (PER_DOUBT, 0))
        - PER_EXTRA_M * (crests.wavelength_m - USUAL_M).clip(0)
    )
    # The network sees the rail that has risen more. It is not asked where it could not bring a crest to even
    # odds, nor where the reference itself nearly leaves the plot.
    rails = np.nan_to_num(crests.growth_mm, nan=-np.inf).argmax(axis=0)
    level_mm = np.choose(rails, np.abs(_around(reference, crests.sample)).max(axis=2))
    asked = (level_mm < RANGE_MM - PAPERS_GROWTH_MM) & (odds > -PER_NETWORK * MOST_NETWORK)
    windows = cut(
        reference, alignment.comparable_mm, rails[asked], window_of(crests.sample[asked], reference.shape[1])
    )
    odds[asked] += PER_NETWORK * model.log_odds(windows).clip(-MOST_NETWORK, MOST_NETWORK)
    gross = (growth_mm >= GROSS_MM) & (crests.sigmas >= GROSS_SIGMAS) & ~spike_fits_better
    return np.where(gross, np.maximum(odds, MOST_NETWORK), odds)


def ranked(alignment: Alignment, crests: Crests, odds: F64) -> list[Arch]:
    """The crests that are likelier than not, one for each place."""
    crests, odds = crests.where(odds > 0), odds[odds > 0]
    crest_mm = running_mean(_around(alignment.level_mm, crests.sample), 0.75).max(axis=(0, 2))
    arches = []
    for index, sample in enumerate(crests.sample.tolist()):
        rails_mm = np.nan_to_num(crests.growth_mm[:, index])
        rail = "both" if rails_mm.min() >= BOTH_RAILS * rails_mm.max() else RAILS[rails_mm.argmax()]
        measures = alignment.chainage_m[sample], crest_mm[index], rails_mm.max(), crests.wavelength_m[index]
        chainage_m, amplitude_mm, growth_mm, wavelength_m = map(float, measures)
        arches.append(
            Arch(chainage_m, amplitude_mm, growth_mm, wavelength_m, float(expit(odds[index])), rail, sample)
        )
    kept: list[Arch] = []
    for arch in sorted(arches, key=lambda arch: arch.chainage_m):
        if kept and arch.chainage_m - kept[-1].chainage_m < SAME_M:
            arch = max(arch, kept.pop(), key=lambda arch: arch.score)
        kept.append(arch)
    return sorted(kept, key=lambda arch: -arch.score)


def _around(level_mm: F32, sample: Ints) -> F32:
    """[rail, crest, sample] within a metre of each crest."""
    return np.nan_to_num(level_mm.take(sample[:, None] + np.arange(-4, 5), axis=1, mode="clip"))
