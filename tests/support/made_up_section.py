"""Scans of one section, made from a few lines of NumPy, for direct tests of the scorer's parts."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from models.section_scorer import SectionScorer
from slabwatch.observations.scan import Scan
from slabwatch.position.track_map import UNMAPPED
from slabwatch.site.knowledge import Context

CHAINAGE_M = np.arange(-100.0, 1100)
START, HEADWAY_S = 1_800_000_000.0, 1600.0


def field(rng, sd_db, smooth_m=3):
    """A random pattern along the section, smooth over a few metres."""
    values = gaussian_filter1d(rng.standard_normal(len(CHAINAGE_M)), smooth_m)
    return sd_db * values / values.std()


def bump(at_m, gain_db, length_m=7):
    return gain_db * (np.abs(CHAINAGE_M - at_m) <= length_m / 2)


class Section:
    """A fibre with a fixed coupling, over which trains of any loudness pass in turn from each end."""

    def __init__(self, seed=0, bands=1, **scorer_options):
        self.rng, self.bands, self.trains = np.random.default_rng(seed), bands, 0
        self.coupling_db = field(self.rng, 4)
        self.scorer = SectionScorer(0, bands, **scorer_options)

    @property
    def now(self):
        return START + self.trains * HEADWAY_S

    def next_scan(self, extra_db=0.0):
        self.trains += 1
        noise_db = np.array([field(self.rng, 1.2, 2) for _ in range(self.bands)])
        level_db = (60 + self.rng.normal(0, 3) + self.coupling_db + noise_db + extra_db).astype(np.float32)
        direction = 1 if self.trains % 2 else -1
        return Scan(f"train-{self.trains}", 0, self.now, direction, level_db, CHAINAGE_M, False, UNMAPPED)

    def run(self, trains, extra_db=0.0, context=None):
        """The assessments of so many more trains."""
        return [self.scorer.step(self.next_scan(extra_db), context or Context()) for _ in range(trains)]
