"""Accuracy and other metrics of a model's predictions.

Every class has the same weight, and so has every place within a class, however many images it has.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from slabwatch.arrays import F32, F64
from slabwatch.site.ledger import NO_EVENT
from ssl_training.evaluation.cross_validation import ABSENT_LOGIT, PlacePredictions

BOOTSTRAP_DRAWS = 4000
"""How many random draws estimate the 95% interval of the balanced accuracy."""
TEMPERATURE_RANGE = (0.5, 20.0)
"""The lowest and highest temperature by which calibration may divide the logits."""
RELIABILITY_BINS = 10
"""The reliability diagram divides confidence into this many equal ranges."""
LEARNED_RECALL = 0.4
"""A kind whose mean recall is below this counts as not learned, and does not affect the temperature."""


@dataclass(frozen=True)
class Estimate:
    """A balanced accuracy, with its 95% interval over places, and what guessing would score (`chance`)."""

    value: float
    low: float
    high: float
    chance: float

    def as_json(self) -> dict[str, float]:
        return {"value": self.value, "low": self.low, "high": self.high, "chance": self.chance}


def estimate(recalls: dict[str, list[float]]) -> Estimate:
    """The balanced accuracy of each class's recalls by place, with an interval from the Bayesian bootstrap.

    For the interval, each class gets an imaginary half of a place that is all wrong and half of a place that
    is all right (Jeffreys' prior), so that two perfect places do not count as certainty.
    """
    rng = np.random.default_rng(0)
    draws = [
        rng.dirichlet([0.5, 0.5, *[1] * len(each)], BOOTSTRAP_DRAWS) @ [0, 1, *each]
        for each in recalls.values()
    ]
    low, high = np.quantile(np.mean(draws, axis=0), [0.025, 0.975]).tolist()
    value = float(np.mean([np.mean(each) for each in recalls.values()]))
    return Estimate(value, min(low, value), max(high, value), 1 / len(recalls))


def recall(prediction: PlacePredictions, classes: Sequence[str], first: int = 0) -> float:
    """The share of a place's images that are classified rightly, choosing among the classes from
    `first` on.
    """
    return float(
        np.mean(np.array(classes[first:])[prediction.logits[:, first:].argmax(axis=1)] == prediction.kind)
    )


def merge_assets(logits: F32, classes: Sequence[str], defect_kinds: Collection[str]) -> F32:
    """Merge the assets' logits (image, class) into that of `no_event`, because neither raises an alert."""
    harmless = ~np.isin(classes, list(defect_kinds))
    merged = logits.copy()
    merged[:, harmless] = ABSENT_LOGIT
    merged[:, 0] = logits[:, harmless].max(axis=1)
    return merged


@dataclass(frozen=True)
class ClassificationMetrics:
    """The metrics of a set of predictions at places, each worked out when it is first asked for."""

    classes: list[str]
    predictions: list[PlacePredictions]
    defect_kinds: Collection[str] = ()

    @cached_property
    def places(self) -> Counter[str]:
        return Counter(prediction.kind for prediction in self.predictions)

    @cached_property
    def judged(self) -> list[str]:
        """The classes that have at least one place among the predictions."""
        return [kind for kind in self.classes if self.places[kind]]

    def recalls(self, first: int = 0) -> dict[str, list[float]]:
        """The recall at each place, by class, choosing among the classes from index `first` on."""
        return {
            kind: [
                recall(prediction, self.classes, first)
                for prediction in self.predictions
                if prediction.kind == kind
            ]
            for kind in self.judged
            if kind in self.classes[first:]
        }

    @cached_property
    def balanced_accuracy(self) -> Estimate:
        """The mean over the classes of each class's mean recall over its places."""
        return estimate(self.recalls())

    @cached_property
    def naming(self) -> Estimate | None:
        """The balanced accuracy at telling the kinds apart, with healthy track (`no_event`) ruled out as an
        answer, or None with fewer than two kinds.
        """
        recalls = self.recalls(first=1)
        return estimate(recalls) if len(recalls) > 1 else None

    @cached_property
    def _images(self) -> tuple[F64, F64, F64]:
        """All images' logits and one-hot true classes, as (image, class), and weights that sum to 1
        by class.
        """
        counts = [len(prediction.logits) for prediction in self.predictions]
        truth = np.array(
            [[prediction.kind == kind for kind in self.classes] for prediction in self.predictions], float
        )
        weights = 1 / np.array([self.places[prediction.kind] for prediction in self.predictions]) / counts
        logits = np.concatenate([prediction.logits for prediction in self.predictions], dtype=np.float64)
        return logits, truth.repeat(counts, axis=0), weights.repeat(counts)

    @cached_property
    def without_assets(self) -> "ClassificationMetrics":
        """The metrics that matter for alerts: assets' places are left out, and assets count as `no_event`."""
        if not set(self.judged) & set(self.defect_kinds):
            return self
        predictions = [
            replace(each, logits=merge_assets(each.logits, self.classes, self.defect_kinds))
            for each in self.predictions
            if each.kind == NO_EVENT or each.kind in self.defect_kinds
        ]
        return replace(self, predictions=predictions)

    @cached_property
    def temperature(self) -> float:
        """The divisor of the logits that makes their probabilities most accurate (temperature scaling).

        Kinds that the model failed to learn are left out of the temperature's fit, or they would flatten the
        probabilities of all the others.
        """
        metrics = self.without_assets
        learned = [kind for kind, each in metrics.recalls().items() if np.mean(each) >= LEARNED_RECALL]
        if len(learned) > 1:
            metrics = replace(
                metrics, predictions=[each for each in metrics.predictions if each.kind in learned]
            )
        logits, truth, weights = metrics._images

        def log_loss(temperature: float) -> float:
            return float(-weights @ (truth * log_softmax(logits / temperature, axis=1)).sum(axis=1))

        return float(minimize_scalar(log_loss, bounds=TEMPERATURE_RANGE).x)

    @cached_property
    def confusion(self) -> F64:
        """The confusion matrix (true class, predicted class). The row of each tested class adds up to 1."""
        logits, truth, weights = self._images
        return np.asarray((truth.T * weights) @ np.eye(len(self.classes))[logits.argmax(axis=1)])

    def reliability(self) -> list[tuple[float, float, float]]:
        """For each bin of confidence: its mean confidence, its accuracy, and its share of all images."""
        logits, truth, weights = self._images
        confidence = softmax(logits / self.temperature, axis=1).max(axis=1)
        right = truth[np.arange(len(truth)), logits.argmax(axis=1)]
        where = np.minimum(confidence * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
        total, sure, hits = (np.bincount(where, weights * each) for each in (1, confidence, right))
        return [(s / t, h / t, t / total.sum()) for t, s, h in zip(total, sure, hits, strict=True) if t]

    def as_json(self, prior: Sequence[float] | None) -> dict[str, Any]:
        """The metrics as JSON. `accuracy` and `defect_confusion` weight the classes by `prior`, if it is
        given.
        """
        logits, truth, weights = self._images
        rows = [self.classes.index(kind) for kind in self.judged]
        recalls = self.confusion.diagonal()[rows]
        precisions = recalls / np.maximum(self.confusion.sum(axis=0)[rows], 1e-12)
        f1 = 2 * precisions * recalls / np.maximum(precisions + recalls, 1e-12)
        probabilities = softmax(logits / self.temperature, axis=1)
        auc = [roc_auc_score(truth[:, row], probabilities[:, row], sample_weight=weights) for row in rows]

        prevalence = np.ones(len(self.classes)) if prior is None else np.array(prior)
        calls = np.eye(len(self.classes))[(probabilities * prevalence).argmax(axis=1)]
        natural = (truth.T * weights * (truth @ prevalence)) @ calls
        natural /= natural.sum()
        sides = np.array(
            [[kind not in self.defect_kinds, kind in self.defect_kinds] for kind in self.classes], float
        )
        by_class = zip(self.judged, precisions.tolist(), recalls.tolist(), f1.tolist(), strict=True)
        return {
            "balanced_accuracy": self.balanced_accuracy.value,
            "accuracy": float(natural.trace()),
            "auc": float(np.mean(auc)),
            "f1": float(f1.mean()),
            "g_mean": float(recalls.prod() ** (1 / len(rows))),
            "chance": self.balanced_accuracy.chance,
            "classes": {kind: {"precision": p, "recall": r, "f1": f} for kind, p, r, f in by_class},
            "confusion": {
                "true": self.judged,
                "called": self.classes,
                "shares": self.confusion[rows].tolist(),
            },
            "defect_confusion": {
                "true": ["no defect", "defect"],
                "called": ["no defect", "defect"],
                "shares": (sides.T @ natural @ sides).tolist(),
            },
        }

    def over_places(self) -> dict[str, Any]:
        """The further metrics, as JSON, that make sense only when each set of predictions is from
        one place.
        """
        return {
            "interval": [self.balanced_accuracy.low, self.balanced_accuracy.high],
            "naming_accuracy": self.naming and self.naming.value,
            "places": [
                {
                    "kind": each.kind,
                    "chainage_m": float(each.chainage_m),
                    "recall": recall(each, self.classes),
                }
                for each in self.predictions
                if each.kind != NO_EVENT
            ],
        }
