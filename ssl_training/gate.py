"""Whether a candidate may go live. Each test gives its reason for refusing, or None."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slabwatch.knowledge import LISTED_M
from slabwatch.ledger import NO_EVENT
from ssl_training.examination import Answer
from ssl_training.false_cases import MOST_DOUBT, Exposure
from ssl_training.metrics import Estimate, Marks, recall

LEAST_SKILL = 1 / 3
"""Of the way from chance to perfect."""
KNOWN, LOST = 0.7, 0.35
"""The share of a place's images called defects, by a model that knows it and by one that has lost it."""
TOLERANCE, STANDARD_ERRORS = 0.02, 2.0
"""A candidate is worse only by more than both, since two seeds of one recipe differ too."""


@dataclass(frozen=True)
class Witness:
    """A model's answers at listed places, whether or not it was trained on them."""

    classes: list[str]
    answers: list[Answer]

    def at(self, kind: str, chainage_m: float) -> Answer | None:
        return next(
            (each for each in self.answers if _is_at(each.kind, each.chainage_m, kind, chainage_m)), None
        )

    def alarm(self, answer: Answer, defect_kinds: Collection[str]) -> float:
        return float(np.isin(np.array(self.classes)[answer.logits.argmax(axis=1)], list(defect_kinds)).mean())


def _is_at(kind: str, chainage_m: float, wanted_kind: str, wanted_m: float) -> bool:
    return kind == wanted_kind and abs(chainage_m - wanted_m) <= LISTED_M


def without_skill(marks: Marks) -> str | None:
    """Naming is tested apart, since with shuffled kinds a model still tells defects from healthy track."""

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


def loses_a_defect(candidate: Witness, earlier: Witness, defect_kinds: Collection[str]) -> str | None:
    for now in candidate.answers:
        before = earlier.at(now.kind, now.chainage_m) if now.kind in defect_kinds else None
        if (
            before
            and earlier.alarm(before, defect_kinds) >= KNOWN
            and candidate.alarm(now, defect_kinds) < LOST
        ):
            return f"it has lost the {now.kind} at {now.chainage_m:.0f} m"
    return None


def over_budget(exposure: Exposure, doubt: float, cases_per_week: float) -> str | None:
    """One place beyond the budget is let pass: it may be an unlisted defect, and is worth a case."""
    cases = exposure.cases(min(doubt, MOST_DOUBT))
    if doubt <= MOST_DOUBT and cases <= 1 + cases_per_week * exposure.weeks:
        return None
    return (
        f"it cannot keep within {cases_per_week:g} false cases a week: over {exposure.weeks:.1f} weeks,"
        " too many places that are presumed healthy look like defects to it. List any that are"
    )


def worse_than_live(marks: Marks, live: Witness, record: dict[str, Any]) -> str | None:
    """Place by place. At those that the live model was trained on, its cross-validated `record` stands."""
    gains: dict[str, list[float]] = {}
    for answer in marks.answers:
        before = (
            record["classes"][NO_EVENT]["recall"] if answer.kind == NO_EVENT else _recorded(record, answer)
        )
        if before is None and (direct := live.at(answer.kind, answer.chainage_m)):
            before = recall(direct, live.classes)
        if before is not None:
            gains.setdefault(answer.kind, []).append(recall(answer, marks.classes) - before)
    gain = np.mean([np.mean(each) for each in gains.values()])
    error = np.sqrt(sum(np.var(each) / len(each) for each in gains.values())) / len(gains)
    if gain >= -max(TOLERANCE, STANDARD_ERRORS * error):
        return None
    return f"its balanced accuracy on unseen places is {-100 * gain:.0f} points below the live model's"


def _recorded(record: dict[str, Any], answer: Answer) -> float | None:
    places: Sequence[dict[str, Any]] = record["places"]
    return next(
        (p["recall"] for p in places if _is_at(p["kind"], p["chainage_m"], answer.kind, answer.chainage_m)),
        None,
    )
