"""Whether a candidate may go live. It is tried on the newest trains, which training has not seen."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from models import images, recognition
from models.classifier import Classifier
from models.grid import FRAGMENT_POINTS, runs
from slabwatch.arrays import Bools
from slabwatch.ledger import NO_EVENT
from ssl_training.history import History
from ssl_training.labels import Place

HELD_BACK_SHARE, MOST_HELD_BACK = 0.15, 24
MOST_PER_PLACE = 40
MIN_SKILL = 0.5
"""Of the way from chance to perfect balanced accuracy."""


@dataclass(frozen=True)
class Trial:
    """Both figures are on places that training has seen, so they say nothing of skill at new places."""

    recall_at_seen_places: dict[str, float]
    false_cases: int
    """Healthy places that the held-back trains, on the whole, call defects."""

    @property
    def refusal(self) -> str | None:
        recalls = list(self.recall_at_seen_places.values())
        accuracy, chance = sum(recalls) / len(recalls), 1 / len(recalls)
        if accuracy < chance + MIN_SKILL * (1 - chance):
            return f"its balanced accuracy is only {accuracy:.0%}, even on the places that it was trained on"
        if self.false_cases:
            return f"it would raise {self.false_cases} cases on track that is presumed healthy"
        return None


def held_back(history: History) -> Bools:
    """(scan): each section's newest."""
    newest = np.zeros(len(history.time), bool)
    for section in np.unique(history.section):
        scans = np.flatnonzero((history.section == section) & (history.merged[:, 0] >= 0))
        newest[scans[len(scans) - min(round(HELD_BACK_SHARE * len(scans)), MOST_HELD_BACK) :]] = True
    return newest


def try_out(
    classifier: Classifier,
    history: History,
    places: list[Place],
    healthy: Bools,
    defect_kinds: Collection[str],
) -> Trial:
    """`healthy` is (scan, fragment), and false on all but the held-back scans."""
    classes = classifier.manifest.classes
    recalls: dict[str, list[float]] = {}
    for place in places:
        scans = place.scans[-MOST_PER_PLACE:]
        called = classifier(history.cut(scans, np.full(len(scans), place.point))).argmax(axis=1)
        recalls.setdefault(place.kind, []).append(float(np.mean(called == classes.index(place.kind))))

    false_cases = 0
    for section in np.unique(history.section):
        total, count = np.zeros((2, len(FRAGMENT_POINTS)))
        for scan in np.flatnonzero((history.section == section) & healthy.any(axis=1)):
            strips = history.cut(np.array([scan]), FRAGMENT_POINTS)
            usable = images.usable(strips) & healthy[scan]
            probabilities = classifier(strips[usable])
            recalls.setdefault(NO_EVENT, []).extend(
                (probabilities.argmax(axis=1) == classes.index(NO_EVENT)).tolist()
            )
            defect = recognition.defect_probability(probabilities, classes, defect_kinds)
            total[usable] += recognition.weight_of_evidence(defect)
            count += usable
        false_cases += len(runs((total > 0) & (count >= 5), 2))
    return Trial(
        {kind: round(float(np.mean(each)), 3) for kind, each in recalls.items() if each}, false_cases
    )
