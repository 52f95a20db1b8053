"""Whether a candidate may go live. Each test gives its reason for refusing, or None."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from models.classifier.bundle import Calibration
from models.classifier.detector import weight_of_evidence
from models.classifier.predictor import calibrated
from slabwatch.site.knowledge import LISTED_M
from ssl_training.evaluation.cross_validation import Answer
from ssl_training.evaluation.false_cases import MOST_DOUBT, Exposure
from ssl_training.evaluation.metrics import Marks, recall

LEAST_SKILL = 1 / 3
"""Of the way from chance to perfect."""
KNOWN, LOST = 0.7, 0.35
"""The share of a place's images that count towards a case, if a model knows it, and if it has lost it."""
MOST_EXCUSED = 0.5
"""Of the defects that a model knows, those that may be given up to keep within the false-case budget."""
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
        return self.counted(answer) >= KNOWN

    def counted(self, answer: Answer) -> float:
        """The share of its images that the daemon would count towards a case."""
        marks, calibration = self.marks, self.calibration
        log_probabilities = calibrated(answer.logits, calibration)
        weights = weight_of_evidence(log_probabilities, calibration, marks.classes, marks.defect_kinds)
        return float(np.mean(weights > calibration.threshold))

    @property
    def raised_share(self) -> float | None:
        """Of the defects, those at which it would soon raise a case by itself."""
        return float(np.mean([self.knows(each) for each in self.defects])) if self.defects else None


def without_skill(marks: Marks) -> str | None:
    """Naming is tested apart, since with shuffled kinds a model still tells defects from healthy track.

    Assets are never alerted, and being always there are seldom learned, so they do not count against it.
    """
    marks = marks.without_assets
    for what, skill in (("balanced accuracy", marks.balanced_accuracy), ("naming of kinds", marks.naming)):
        if not skill:
            continue
        poor = skill.value < skill.chance + LEAST_SKILL * (1 - skill.chance)
        if poor or skill.low <= skill.chance:
            advice = "Check the ledger's kinds and places, and give `found` dates"
            return (
                f"it shows no real skill on unseen places: its {what} is {skill.value:.0%}"
                f" ({skill.low:.0%} to {skill.high:.0%}), and chance is {skill.chance:.0%}."
                f" {advice if poor else 'It takes more listed places to be sure'}"
            )
    return None


def loses_a_defect(
    candidate: Witness, earlier: Witness, doubt_today: Callable[[], float] | None = None
) -> str | None:
    """Each is judged at its own doubt, as the daemon would use it.

    A loss is excused if the earlier model would not know the defect either, at the doubt that today's
    history asks of it. That takes a survey, so it is worked out only on demand.
    """
    pairs = [(now, earlier.at(now)) for now in candidate.defects]
    known = [(now, before) for now, before in pairs if before and earlier.knows(before)]
    lost = [(now, before) for now, before in known if candidate.counted(now) < LOST]
    if doubt_today and 0 < len(lost) <= MOST_EXCUSED * len(known):
        wary = replace(earlier, calibration=replace(earlier.calibration, threshold=doubt_today()))
        lost = [(now, before) for now, before in lost if wary.knows(before)]
    places = ", ".join(f"the {now.kind} at {now.chainage_m:.0f} m" for now, _ in lost)
    return f"it has lost {places}" if lost else None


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
