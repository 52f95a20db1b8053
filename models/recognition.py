"""The network as a detector: its verdicts on each train's images, gathered into findings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from models import images
from models.evidence import Evidence
from models.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m, points_in, runs
from models.views import View
from slabwatch.arrays import F32
from slabwatch.cases.rules import NEIGHBOUR_M, NETWORK, Finding
from slabwatch.chainage import FRAGMENT_M
from slabwatch.knowledge import Context

if TYPE_CHECKING:
    from models.classifier import Classifier

DOUBT = 1.5
"""Log-odds that a verdict must exceed to speak for a defect: an image shares trains with earlier ones."""
MOST_LOG_ODDS = 2.0
THRESHOLD = 14.0


@dataclass(frozen=True)
class Verdicts:
    """The network on one train. Arrays are by fragment, and NaN where there is no image."""

    probabilities: F32
    """(fragment, class)."""
    defect: F32
    classes: list[str]
    nameable: list[str]

    def votes(self, fragment: int) -> dict[str, float]:
        row = self.probabilities[fragment].tolist()
        return {} if np.isnan(row[0]) else {kind: row[self.classes.index(kind)] for kind in self.nameable}


def defect_probability(probabilities: F32, classes: list[str], defect_kinds: Collection[str]) -> F32:
    return probabilities @ np.array([kind in defect_kinds for kind in classes], np.float32)


def weight_of_evidence(defect: F32) -> F32:
    """What one train's verdict adds to, or takes from, the evidence."""
    defect = np.clip(defect, 1e-4, 1 - 1e-4)
    return np.asarray(np.minimum(np.log(defect / (1 - defect)) - DOUBT, MOST_LOG_ODDS))


def classify(
    classifier: "Classifier", views: Sequence[View], defect_kinds: Collection[str]
) -> Verdicts | None:
    """The verdicts on the newest of one direction's views, if enough came before it."""
    manifest = classifier.manifest
    if len(views) < images.trains_needed(manifest.interval):
        return None
    [trains] = images.merged_trains(np.array([len(views) - 1]), manifest.interval)
    planes = np.array([views[train].planes for train in trains])
    strips = images.cut(planes, np.arange(images.TRAINS)[None], FRAGMENT_POINTS)
    usable = images.usable(strips)
    probabilities = np.full((FRAGMENTS, len(manifest.classes)), np.nan, np.float32)
    probabilities[usable] = classifier(strips[usable])
    defect = defect_probability(probabilities, manifest.classes, defect_kinds)
    return Verdicts(probabilities, defect, manifest.classes, manifest.nameable)


def gather(
    evidence: Evidence, section: int, view: View, verdicts: Verdicts, threshold: float, context: Context
) -> list[Finding]:
    steps = weight_of_evidence(verdicts.defect) / threshold
    steps[points_in(section, context.known)[FRAGMENT_POINTS]] = -np.inf
    [sums] = evidence.add(view.time, view.direction, *[steps[None]] * 3)
    middles_m = origin_m(section) + FRAGMENT_POINTS + 0.5
    findings = []
    for start, stop in runs(sums >= 1, round(NEIGHBOUR_M / FRAGMENT_M)):
        near = slice(max(0, start - 2), stop + 2)
        centre_m = float(np.average(middles_m[near], weights=sums[near] ** 2))
        from_m, to_m = (
            min(centre_m, middles_m[start] - FRAGMENT_M / 2),
            max(centre_m, middles_m[stop - 1] + FRAGMENT_M / 2),
        )
        findings.append(Finding(NETWORK, centre_m, float(from_m), float(to_m), NEIGHBOUR_M, -1))
    return findings
