"""The network as a detector: it classifies each train's images, and adds the predictions up into findings."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.classifier import images
from models.classifier.bundle import Calibration
from models.classifier.mean_image import MOST_TRAINS, SEARCHED_WIDTH, MeanImage, mean_image, since_onset
from models.classifier.novelty import change_db
from models.cusum import Cusum
from models.detector import LiveModel, Step
from models.parameters import DetectionParameters
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m, points_in, runs, widened
from models.preprocessing.normalise import NormalisedScan
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.cases.case import UNKNOWN
from slabwatch.cases.defect_rules import NEIGHBOUR_M, Finding
from slabwatch.cases.tally import NETWORK, TrainEvidence, time_of_day_bin, track_index
from slabwatch.observations.scan import MARGIN_M
from slabwatch.observations.scores import Scores
from slabwatch.position.chainage import FRAGMENT_M


@dataclass(frozen=True)
class Predictions:
    """The network's predictions for one train, in arrays by fragment, with NaN where there was no image."""

    defect: F32
    """The probability of any defect."""
    excess: F32
    """Each image's log-likelihood ratio for a defect, less the model's threshold."""
    votes: dict[int, dict[str, float]]
    """At the fragments of open cases, the probability of each kind that may be named, and of `unknown`."""
    keeping_weight: float
    sharpness: float | None

    def add_to_evidence(self, evidence: TrainEvidence, point: int, band: int) -> TrainEvidence:
        """Add the network's support for a case at this point, and its probability for each kind."""
        fragment = min(max((point - MARGIN_M) // FRAGMENT_M, 0), FRAGMENTS - 1)
        if np.isnan(self.defect[fragment]):
            return evidence
        support = math.tanh((self.excess[fragment] + self.keeping_weight) / 2)
        return replace(
            evidence,
            support=evidence.support | {NETWORK: support},
            probabilities=self.votes.get(fragment, {}),
            sharpness=self.sharpness,
        )

    def add_to_scores(self, scores: Scores) -> Scores:
        """Fill in each fragment's probability of a defect, to be stored with the scan."""
        return replace(scores, defect=self.defect)


class NetworkDetector:
    """Runs the live model over one section. With no model, the detector finds and forgets nothing."""

    name, state_version = NETWORK, 1

    def __init__(
        self, section: int, bands: int, parameters: DetectionParameters, thresholds: int = 1
    ) -> None:
        """Keep one CUSUM for each of `thresholds` thresholds: many to test a new model, one in the daemon."""
        self._section, self._parameters = section, parameters.network
        self._cusum = Cusum(thresholds, FRAGMENTS, parameters.cusum)

    def state(self) -> Arrays:
        return {"cusum": self._cusum.sums}

    def readiness(self) -> None:
        # Whether track counts as monitored does not depend on the network.
        return None

    def forget(self, points: Bools) -> None:
        """Reset the summed evidence at these points, because the track or the fibre there has changed."""
        self._cusum.sums[..., points[FRAGMENT_POINTS]] = 0

    def step(self, step: Step) -> tuple[Predictions | None, list[Finding]]:
        """Classify one train's images, and return a finding wherever the summed evidence raises a case."""
        scan = step.scan
        self.forget(step.repaired)
        same_way = [*(train.scan for train in step.earlier[track_index(scan.track)]), scan]
        cases = np.flatnonzero(widened(points_in(self._section, step.context.open_cases), 2)[FRAGMENT_POINTS])
        predictions = self._predict(step.model, same_way, cases) if step.model else None
        if predictions is None:
            return None, []
        known = points_in(self._section, step.context.known)[FRAGMENT_POINTS]
        excess = np.where(known, -np.inf, predictions.excess)[None]
        [sums] = self.accumulate(time_of_day_bin(scan.time, step.context.zone), scan.track, excess)
        return predictions, [self._finding(sums, start, stop) for start, stop in case_stretches(sums >= 1)]

    def accumulate(self, time_bin: int, direction: int, excess: F32) -> F32:
        """Add one train's evidence to each fragment's CUSUM, once for each candidate threshold.

        `excess` is (threshold, fragment), and so are the sums that are returned. A sum of 1 raises a case.
        """
        tuning = self._parameters
        steps = np.asarray(np.minimum(excess, tuning.most_weight) / tuning.threshold, np.float32)
        return self._cusum.add(time_bin, direction, steps)

    def _predict(self, model: LiveModel, scans: Sequence[NormalisedScan], cases: Ints) -> Predictions | None:
        """Classify the images of the last of one track's scans, if enough trains came before it.

        `cases` are the fragments at which a kind is wanted.
        """
        classifier, defect_kinds = model.classifier, model.defect_kinds
        design, calibration = classifier.manifest.design, classifier.manifest.calibration
        if len(scans) < images.trains_needed(design.interval):
            return None
        [trains] = images.merged_trains(np.array([len(scans) - 1]), design.interval)
        raw = images.FORMS[design.image].raw
        planes = np.array([scans[train].planes(raw, design.frozen_baseline) for train in trains])
        strips = images.cut(planes, np.arange(images.TRAINS)[None], FRAGMENT_POINTS)
        usable = images.usable(strips)
        log_probabilities = classifier(strips[usable])
        weights = np.full(FRAGMENTS, np.nan, np.float32)
        weights[usable] = weight_of_evidence(log_probabilities, calibration, design.classes, defect_kinds)
        defect = np.full(FRAGMENTS, np.nan, np.float32)
        defect[usable] = np.exp(log_probabilities) @ np.isin(design.classes, list(defect_kinds))
        cases = cases[usable[cases]]
        if design.frozen_baseline:  # such a model has never seen a mean image
            named = {int(fragment): MeanImage(strips[fragment], 1.0) for fragment in cases}
        else:
            named = _mean_images(scans, raw, cases)
        votes = dict(zip(named, _votes(model, list(named.values())), strict=True))
        excess = weights - calibration.threshold
        return Predictions(defect, excess, votes, self._parameters.keeping_weight, calibration.sharpness)

    def _finding(self, sums: F32, start: int, stop: int) -> Finding:
        middles_m = origin_m(self._section) + FRAGMENT_POINTS + 0.5
        near = slice(max(0, start - 2), stop + 2)
        centre_m = float(np.average(middles_m[near], weights=sums[near] ** 2))
        from_m = min(centre_m, middles_m[start] - FRAGMENT_M / 2)
        to_m = max(centre_m, middles_m[stop - 1] + FRAGMENT_M / 2)
        return Finding(NETWORK, centre_m, float(from_m), float(to_m), NEIGHBOUR_M, -1)


def _mean_images(scans: Sequence[NormalisedScan], raw: bool, fragments: Ints) -> dict[int, MeanImage]:
    """The mean image of each of the fragments at which one track's last scans show a rise."""
    if not len(fragments):
        return {}
    planes = np.array([scan.planes(raw) for scan in scans[-MOST_TRAINS:]])
    strips = images.cut(planes, np.arange(len(planes))[None], FRAGMENT_POINTS[fragments], SEARCHED_WIDTH)
    means = (mean_image(since_onset(trains)) for trains in strips)
    return {fragment: mean for fragment, mean in zip(fragments.tolist(), means, strict=True) if mean}


def _votes(model: LiveModel, means: Sequence[MeanImage]) -> list[dict[str, float]]:
    """Each image's vote for a case's kind. A change that is unlike all the training data votes `unknown`."""
    if not means:
        return []
    classifier, strips = model.classifier, np.array([mean.strip for mean in means])
    noise = np.array([[mean.noise] for mean in means], np.float32)
    novel = classifier.novelty.is_novel(change_db(strips) / noise)
    classes, nameable = classifier.manifest.design.classes, classifier.manifest.nameable
    return [
        vote(probabilities, classes, model.defect_kinds, nameable, is_novel)
        for probabilities, is_novel in zip(np.exp(classifier(strips)), novel, strict=True)
    ]


def vote(
    probabilities: F32,
    classes: Sequence[str],
    defect_kinds: Collection[str],
    nameable: Collection[str],
    is_novel: bool = False,
) -> dict[str, float]:
    """Share one image's probability of a defect among the kinds that may be named, and `unknown`."""
    votes = dict.fromkeys([*(kind for kind in nameable if kind in defect_kinds), UNKNOWN], 0.0)
    for kind, probability in zip(classes, probabilities.tolist(), strict=True):
        if kind in defect_kinds:
            votes[kind if kind in nameable and not is_novel else UNKNOWN] += probability
    return votes


def weight_of_evidence(
    log_probabilities: F32, calibration: Calibration, classes: Sequence[str], defect_kinds: Collection[str]
) -> F32:
    """Return how far each image has moved the log-odds of a defect away from their prior."""
    is_defect = np.isin(classes, list(defect_kinds))
    if not is_defect.any():
        return np.full(len(log_probabilities), -np.inf, np.float32)

    def log_odds(logs: F32) -> F32:
        defect, other = (np.logaddexp.reduce(logs[..., among], axis=-1) for among in (is_defect, ~is_defect))
        return np.asarray(defect - other)

    return log_odds(log_probabilities) - log_odds(np.log(calibration.prior, dtype=np.float32))


def case_stretches(passed: Bools) -> Ints:
    """Return each case's start and stop fragment, joining nearby fragments that passed the threshold."""
    return runs(passed, round(NEIGHBOUR_M / FRAGMENT_M))
