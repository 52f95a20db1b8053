"""The network as a detector: its verdicts on each train's images, gathered into findings."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from models.classifier import images
from models.classifier.bundle import Calibration
from models.classifier.novelty import change_db
from models.cusum import Cusum
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m, points_in, runs
from models.preprocessing.normalise import NormalisedScan
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.cases.case import UNKNOWN
from slabwatch.cases.defect_rules import NEIGHBOUR_M, NETWORK, Finding
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.site.knowledge import Context

if TYPE_CHECKING:
    from models.classifier.predictor import Classifier

MOST_WEIGHT = 2.0
"""From one train, since its image shares trains with earlier ones."""
KEEPING_WEIGHT = 1.0
NEGLIGIBLE = 0.005
"""A defect this improbable has too small a vote for its strangeness to matter."""
THRESHOLD = 14.0
"""The sum of weights of evidence, each less the model's doubt, that raises a case."""


@dataclass(frozen=True)
class Predictions:
    """The network on one train. Arrays are by fragment, and NaN where there is no image."""

    defect: F32
    """The probability of any defect."""
    excess: F32
    """The weight of evidence for one, less the model's doubt."""
    kinds: dict[str, F32]
    """The probability of each kind that the model may name."""
    strange: Bools

    def support(self, fragment: int) -> float:
        """From −1 (clean) to +1. It takes less to keep a case open than to raise one."""
        return math.tanh((self.excess[fragment] + KEEPING_WEIGHT) / 2)

    def votes(self, fragment: int) -> dict[str, float]:
        """The probability of a defect, shared among its kinds."""
        named = {
            kind: 0.0 if self.strange[fragment] else float(each[fragment])
            for kind, each in self.kinds.items()
        }
        return named | {UNKNOWN: max(0.0, float(self.defect[fragment]) - sum(named.values()))}


def weight_of_evidence(
    log_probabilities: F32, calibration: Calibration, classes: Sequence[str], defect_kinds: Collection[str]
) -> F32:
    """How far each image has moved the log-odds of a defect from their prior."""
    is_defect = np.isin(classes, list(defect_kinds))
    if not is_defect.any():
        return np.full(len(log_probabilities), -np.inf, np.float32)

    def log_odds(logs: F32) -> F32:
        defect, other = (np.logaddexp.reduce(logs[..., side], axis=-1) for side in (is_defect, ~is_defect))
        return np.asarray(defect - other)

    return log_odds(log_probabilities) - log_odds(np.log(calibration.prior, dtype=np.float32))


def classify(
    classifier: "Classifier", views: Sequence[NormalisedScan], defect_kinds: Collection[str]
) -> Predictions | None:
    """The verdicts on the newest of one direction's views, if enough came before it."""
    design, calibration = classifier.manifest.design, classifier.manifest.calibration
    if len(views) < images.trains_needed(design.interval):
        return None
    [trains] = images.merged_trains(np.array([len(views) - 1]), design.interval)
    planes = np.array([views[train].planes(images.FORMS[design.image].raw) for train in trains])
    strips = images.cut(planes, np.arange(images.TRAINS)[None], FRAGMENT_POINTS)
    usable = images.usable(strips)
    log_probabilities = classifier(strips[usable])
    excess = np.full(FRAGMENTS, np.nan, np.float32)
    excess[usable] = weight_of_evidence(log_probabilities, calibration, design.classes, defect_kinds)
    probabilities = np.full((len(design.classes), FRAGMENTS), np.nan, np.float32)
    probabilities[:, usable] = np.exp(log_probabilities).T
    kinds = {
        kind: probabilities[design.classes.index(kind)]
        for kind in classifier.manifest.nameable
        if kind in defect_kinds
    }
    defect = np.array([kind in defect_kinds for kind in design.classes], np.float32) @ probabilities
    strange = defect > NEGLIGIBLE
    strange[strange] = classifier.novelty.is_strange(change_db(strips[strange]))
    return Predictions(defect, excess - calibration.threshold, kinds, strange)


def weigh(evidence: Cusum, time: float, direction: int, excess: F32) -> F32:
    """Count one train's (doubt, fragment) weights less that doubt. Gives the evidence, where 1 is a case."""
    steps = np.asarray(np.minimum(excess, MOST_WEIGHT) / THRESHOLD, np.float32)
    return evidence.add(time, direction, steps, steps, steps)


def stretches(hot: Bools) -> Ints:
    """(case, start and stop): neighbouring fragments make one case."""
    return runs(hot, round(NEIGHBOUR_M / FRAGMENT_M))


def gather(
    evidence: Cusum, section: int, view: NormalisedScan, verdicts: Predictions, context: Context
) -> list[Finding]:
    excess = np.where(points_in(section, context.known)[FRAGMENT_POINTS], -np.inf, verdicts.excess)
    [sums] = weigh(evidence, view.time, view.direction, excess[None])
    middles_m = origin_m(section) + FRAGMENT_POINTS + 0.5
    findings = []
    for start, stop in stretches(sums >= 1):
        near = slice(max(0, start - 2), stop + 2)
        centre_m = float(np.average(middles_m[near], weights=sums[near] ** 2))
        from_m, to_m = (
            min(centre_m, middles_m[start] - FRAGMENT_M / 2),
            max(centre_m, middles_m[stop - 1] + FRAGMENT_M / 2),
        )
        findings.append(Finding(NETWORK, centre_m, float(from_m), float(to_m), NEIGHBOUR_M, -1))
    return findings
