"""Whether a candidate may go live. Each test gives its reason for refusing, or None."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from models.bundle import Calibration
from models.classifier import calibrated
from models.recognition import weight_of_evidence
from slabwatch.arrays import F32
from slabwatch.knowledge import LISTED_M
from ssl_training.examination import Answer
from ssl_training.false_cases import MOST_DOUBT, Exposure
from ssl_training.metrics import Estimate, Marks, recall

LEAST_SKILL = 1 / 3
"""Of the way from chance to perfect."""
KNOWN, LOST = 0.7, 0.35
"""Shares of a place's images: that pass the doubt, if it is known; that speak for it at all, if lost."""
TOLERANCE, STANDARD_ERRORS = 0.02, 2.0
"""A candidate is worse only by more than both, since two seeds of one recipe differ too."""

Value = TypeVar("Value")
Record = list[tuple[str, float, float | None]]
"""The kind and chainage of each place that a model knows, and its recall there while it was held out."""


@dataclass(frozen=True)
class Witness:
    """A model's answers at places, whether or not it was trained on them."""

    marks: Marks
    calibration: Calibration

    def at(self, other: Answer) -> Answer | None:
        same = ((each.kind, each.chainage_m, each) for each in self.marks.answers)
        return next(iter(_entries(same, other.kind, other.chainage_m)), None)

    @property
    def defects(self) -> list[Answer]:
        return [each for each in self.marks.answers if each.kind in self.marks.defect_kinds]

    def knows(self, answer: Answer) -> bool:
        """Whether the daemon would soon raise a case on these images."""
        return bool(np.mean(self.weights(answer) > self.calibration.doubt) >= KNOWN)

    def weights(self, answer: Answer) -> F32:
        marks, calibration = self.marks, self.calibration
        log_probabilities = calibrated(answer.logits, calibration)
        return weight_of_evidence(log_probabilities, calibration, marks.classes, marks.defect_kinds)

    @property
    def raised_share(self) -> float | None:
        """Of the defects, those at which it would soon raise a case by itself."""
        return float(np.mean([self.knows(each) for each in self.defects])) if self.defects else None


def without_skill(marks: Marks) -> str | None:
    """Naming is tested apart, since with shuffled kinds a model still tells defects from healthy track.

    Assets are never alerted, and being always there are seldom learned, so they do not count against it.
    """
    marks = marks.without_assets

    def lacks(skill: Estimate) -> bool:
        return skill.low <= skill.chance or skill.value < skill.chance + LEAST_SKILL * (1 - skill.chance)

    for what, skill in (("balanced accuracy", marks.balanced_accuracy), ("naming of kinds", marks.naming)):
        if skill and lacks(skill):
            return (
                f"it shows no real skill on unseen places: its {what} is {skill.value:.0%}"
                f" ({skill.low:.0%} to {skill.high:.0%}), and chance is {skill.chance:.0%}."
                " Check the ledger's kinds and places, and give `found` dates"
            )
    return None


def loses_a_defect(candidate: Witness, earlier: Witness) -> str | None:
    """More doubt is no loss: a longer history may call for it, and the live model must then give way."""
    for now in candidate.defects:
        if (
            (before := earlier.at(now))
            and earlier.knows(before)
            and np.mean(candidate.weights(now) > 0) < LOST
        ):
            return f"it has lost the {now.kind} at {now.chainage_m:.0f} m"
    return None


def loses_a_kind(nameable: list[str], before: list[str], defect_kinds: Collection[str]) -> str | None:
    if lost := [kind for kind in before if kind in defect_kinds and kind not in nameable]:
        return (
            f"it cannot name {', '.join(lost)}, as the live model can."
            " Keep a mended defect's row in the ledger, with its `repaired` date"
        )
    return None


def over_budget(exposure: Exposure, doubt: float, cases_per_week: float) -> str | None:
    """One place beyond the budget is let pass: it may be an unlisted defect, and is worth a case."""
    cases = exposure.cases(min(doubt, MOST_DOUBT))
    if doubt <= MOST_DOUBT and cases <= 1 + cases_per_week * exposure.weeks:
        return None
    worst_m = ", ".join(f"{at_m:.0f}" for at_m in exposure.worst_m)
    return (
        f"it cannot keep within {cases_per_week:g} false cases a week. Track that is presumed healthy looks"
        f" defective to it, most at {worst_m} m; list any defect there"
    )


def record_of(marks: Marks, taught: Sequence[Answer]) -> Record:
    """Healthy blocks are in it too. A place that could not be held out has no recall."""
    held = [
        (each.kind, each.chainage_m, recall(each, marks.classes)) for each in marks.without_assets.answers
    ]
    return [
        *held,
        *(
            (each.kind, each.chainage_m, None)
            for each in taught
            if not _entries(held, each.kind, each.chainage_m)
        ),
    ]


def gain_over_live(marks: Marks, live: Witness, record: Record) -> tuple[float, float]:
    """In balanced accuracy on unseen places, with its standard error.

    It goes place by place. At one that the live model was trained on, its `record` stands.
    """
    gains: dict[str, list[float]] = {}
    for answer in marks.without_assets.answers:
        before = _entries(record, answer.kind, answer.chainage_m)
        if not before and (direct := Witness(live.marks.without_assets, live.calibration).at(answer)):
            before = [recall(direct, live.marks.classes)]
        if before and before[0] is not None:
            gains.setdefault(answer.kind, []).append(recall(answer, marks.classes) - before[0])
    error = np.sqrt(sum(np.var(each) / len(each) for each in gains.values())) / max(len(gains), 1)
    return float(np.mean([np.mean(each) for each in gains.values()] or 0)), float(error)


def worse_than_live(gain: float, error: float) -> str | None:
    if gain >= -max(TOLERANCE, STANDARD_ERRORS * error):
        return None
    return f"its balanced accuracy on unseen places is {-100 * gain:.0f} points below the live model's"


def carried_on(own: Record, live: Record) -> Record:
    """For a candidate that passed while a little worse, so that the standard cannot sink night by night."""
    return [(kind, at_m, next(iter(_entries(live, kind, at_m)), None) or value) for kind, at_m, value in own]


def _entries(record: Iterable[tuple[str, float, Value]], kind: str, at_m: float) -> list[Value]:
    return [
        value for listed, listed_m, value in record if listed == kind and abs(listed_m - at_m) <= LISTED_M
    ]
