"""Figures from a model's answers. Every class weighs the same, and within it every place."""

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
from ssl_training.evaluation.cross_validation import ABSENT, Answer

DRAWS = 4000
TEMPERATURES = (0.5, 20.0)
LEARNED_RECALL = 0.4


@dataclass(frozen=True)
class Estimate:
    """A mean of recalls, with its 95% interval over places."""

    value: float
    low: float
    high: float
    chance: float


def estimate(recalls: dict[str, list[float]]) -> Estimate:
    """From each class's recalls by place, by the Bayesian bootstrap.

    Half a place that was all wrong and half a place that was all right join each class (Jeffreys' prior), so
    that two perfect places do not read as certainty.
    """
    rng = np.random.default_rng(0)
    draws = [rng.dirichlet([0.5, 0.5, *[1] * len(each)], DRAWS) @ [0, 1, *each] for each in recalls.values()]
    low, high = np.quantile(np.mean(draws, axis=0), [0.025, 0.975]).tolist()
    value = float(np.mean([np.mean(each) for each in recalls.values()]))
    return Estimate(value, min(low, value), max(high, value), 1 / len(recalls))


def recall(answer: Answer, classes: Sequence[str], first: int = 0) -> float:
    """The share of its images called rightly, among the classes from `first` on."""
    return float(np.mean(np.array(classes[first:])[answer.logits[:, first:].argmax(axis=1)] == answer.kind))


def merge_assets(logits: F32, classes: Sequence[str], defect_kinds: Collection[str]) -> F32:
    harmless, merged = ~np.isin(classes, list(defect_kinds)), logits.copy()
    merged[:, harmless] = ABSENT
    merged[:, 0] = logits[:, harmless].max(axis=1)
    return merged


@dataclass(frozen=True)
class Marks:
    classes: list[str]
    answers: list[Answer]
    defect_kinds: Collection[str] = ()

    @cached_property
    def places(self) -> Counter[str]:
        return Counter(answer.kind for answer in self.answers)

    @cached_property
    def judged(self) -> list[str]:
        return [kind for kind in self.classes if self.places[kind]]

    def recalls(self, first: int = 0) -> dict[str, list[float]]:
        return {
            kind: [recall(answer, self.classes, first) for answer in self.answers if answer.kind == kind]
            for kind in self.judged
            if kind in self.classes[first:]
        }

    @cached_property
    def balanced_accuracy(self) -> Estimate:
        return estimate(self.recalls())

    @cached_property
    def naming(self) -> Estimate | None:
        """The same among the kinds alone, given that something is there."""
        recalls = self.recalls(first=1)
        return estimate(recalls) if len(recalls) > 1 else None

    @cached_property
    def _images(self) -> tuple[F64, F64, F64]:
        """Logits, true classes as 0 or 1, and weights that add up to 1 for each class."""
        counts = [len(answer.logits) for answer in self.answers]
        truth = np.array([[answer.kind == kind for kind in self.classes] for answer in self.answers], float)
        weights = 1 / np.array([self.places[answer.kind] for answer in self.answers]) / counts
        logits = np.concatenate([answer.logits for answer in self.answers], dtype=np.float64)
        return logits, truth.repeat(counts, axis=0), weights.repeat(counts)

    @cached_property
    def without_assets(self) -> "Marks":
        """As far as alerts go: an asset's places are left out, and calling one is calling `no_event`."""
        if not set(self.judged) & set(self.defect_kinds):
            return self
        answers = [
            replace(each, logits=merge_assets(each.logits, self.classes, self.defect_kinds))
            for each in self.answers
            if each.kind == NO_EVENT or each.kind in self.defect_kinds
        ]
        return replace(self, answers=answers)

    @cached_property
    def temperature(self) -> float:
        """Dividing the logits by it makes their probabilities truest.

        Kinds that were not learned have no say, or they would flatten the probabilities of all the others.
        """
        marks = self.without_assets
        learned = [kind for kind, each in marks.recalls().items() if np.mean(each) >= LEARNED_RECALL]
        if len(learned) > 1:
            marks = replace(marks, answers=[each for each in marks.answers if each.kind in learned])
        logits, truth, weights = marks._images

        def surprise(temperature: float) -> float:
            return float(-weights @ (truth * log_softmax(logits / temperature, axis=1)).sum(axis=1))

        return float(minimize_scalar(surprise, bounds=TEMPERATURES).x)

    @cached_property
    def confusion(self) -> F64:
        """(true, called): each judged class's row adds up to 1."""
        logits, truth, weights = self._images
        return np.asarray((truth.T * weights) @ np.eye(len(self.classes))[logits.argmax(axis=1)])

    def reliability(self, bins: int = 10) -> list[tuple[float, float, float]]:
        """By calibrated confidence: its mean, the share called rightly, and the share of all images."""
        logits, truth, weights = self._images
        confidence = softmax(logits / self.temperature, axis=1).max(axis=1)
        right = truth[np.arange(len(truth)), logits.argmax(axis=1)]
        where = np.minimum(confidence * bins, bins - 1).astype(int)
        total, sure, hits = (np.bincount(where, weights * each) for each in (1, confidence, right))
        return [(s / t, h / t, t / total.sum()) for t, s, h in zip(total, sure, hits, strict=True) if t]

    def as_json(self, prior: Sequence[float] | None) -> dict[str, Any]:
        """`prior` is the classes' prevalence, at which `accuracy` and the two-class matrix are given."""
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
        """The figures that make sense only when each answer is a place."""
        return {
            "interval": [self.balanced_accuracy.low, self.balanced_accuracy.high],
            "naming_accuracy": self.naming and self.naming.value,
            "places": [
                {
                    "kind": each.kind,
                    "chainage_m": float(each.chainage_m),
                    "recall": recall(each, self.classes),
                }
                for each in self.answers
                if each.kind != NO_EVENT
            ],
        }
