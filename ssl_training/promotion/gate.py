"""The gate: the checks that a candidate model must pass before it goes live.

Each `refuse_` function returns its reason for refusing, in words for the user, or None if the check passes.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from models.classifier.bundle import Calibration
from models.classifier.detector import weight_of_evidence
from models.classifier.predictor import calibrated
from slabwatch.site.knowledge import LISTED_M
from slabwatch.site.ledger import NO_EVENT
from ssl_training.data.labels import WritePosition
from ssl_training.evaluation.cross_validation import ABSENT_LOGIT, PlacePredictions
from ssl_training.evaluation.false_cases import MAX_THRESHOLD, FalseCaseCurve
from ssl_training.evaluation.metrics import ClassificationMetrics, recall

MIN_SKILL = 1 / 3
"""A model's accuracy must be at least this share of the way from guessing to perfect."""
DETECTED_SHARE = 0.7
"""A model detects a defect if at least this share of the defect's images exceed the model's threshold."""
LOST_SHARE = 0.35
"""A candidate model has lost a defect that an earlier model detected if less than this share of the defect's
images exceed the candidate's threshold.
"""
MAX_EXCUSED_SHARE = 0.5
"""A candidate may miss at most this share of the defects that the live model detects, and only where the
false-case budget now calls for a higher threshold.
"""
FAILED_FIT_SHARE = 0.6
"""The final fit must recall at least this share of what the fits of cross-validation recalled."""
TOLERANCE = 0.02
"""A candidate's balanced accuracy may be this much below the live model's, since two trainings that differ
only in their random seed also differ in accuracy.
"""
STANDARD_ERRORS = 2.0
"""A drop in accuracy counts against a candidate only if the drop exceeds both `TOLERANCE` and this many
standard errors.
"""

Value = TypeVar("Value")
RecallRecord = list[tuple[str, float, float | None]]
"""The kind, chainage and held-out recall of each place that a model was trained on.

Bundles store these triples under `evaluation.standard.record`, so the order of kind, chainage and recall must
not change.
"""


@dataclass(frozen=True)
class CalibratedPredictions:
    """A model's predictions at places, with the calibration that says which of them would raise a case."""

    metrics: ClassificationMetrics
    calibration: Calibration

    def at(self, other: PlacePredictions) -> PlacePredictions | None:
        """This model's predictions at the place that `other` is about, or None if it has none there."""
        same = ((each.kind, each.chainage_m, each) for each in self.metrics.predictions)
        return next(iter(_values_at(same, other.kind, other.chainage_m)), None)

    @property
    def defects(self) -> list[PlacePredictions]:
        return [each for each in self.metrics.predictions if each.kind in self.metrics.defect_kinds]

    def detects(self, prediction: PlacePredictions) -> bool:
        """Whether the daemon would soon raise a case on a place's images."""
        return self.share_above_threshold(prediction) >= DETECTED_SHARE

    def share_above_threshold(self, prediction: PlacePredictions) -> float:
        """The share of a place's images that the daemon would count towards a case."""
        metrics = self.metrics
        calibration = self.calibration
        log_probabilities = calibrated(prediction.logits, calibration)
        weights = weight_of_evidence(log_probabilities, calibration, metrics.classes, metrics.defect_kinds)
        return float(np.mean(weights > calibration.threshold))

    @property
    def raised_share(self) -> float | None:
        """The share of the defects at which the model alone would soon raise a case."""
        return float(np.mean([self.detects(each) for each in self.defects])) if self.defects else None


def refuse_unskilled(metrics: ClassificationMetrics) -> str | None:
    """Refuse a model that does little better than guessing on held-out places.

    Skill at telling the kinds of defect apart is checked separately, because a model that was trained on
    shuffled kinds can still tell defects from healthy track. Assets, such as switches, are left out of the
    test of skill, because they raise no alerts and are seldom learned.
    """
    metrics = metrics.without_assets
    for what, skill in (
        ("balanced accuracy", metrics.balanced_accuracy),
        ("naming of kinds", metrics.naming),
    ):
        if not skill:
            continue
        poor = skill.value < skill.chance + MIN_SKILL * (1 - skill.chance)
        if poor or skill.low <= skill.chance:
            advice = "Check the ledger's kinds and places, and give `found` dates"
            return (
                f"it shows no real skill on unseen places: its {what} is {skill.value:.0%}"
                f" ({skill.low:.0%} to {skill.high:.0%}), and guessing would score {skill.chance:.0%}."
                f" {advice if poor else 'It takes more listed places to be sure'}"
            )
    return None


def refuse_failed_fit(seen: ClassificationMetrics, held_out: ClassificationMetrics) -> str | None:
    """Refuse a final fit that is far worse on its own training places than the folds were on unseen ones.

    The fits are compared over all their places, because two sound fits often differ at any single place.
    """
    final, folds = (
        np.mean([recall(each, metrics.classes) for each in metrics.predictions if each.kind != NO_EVENT])
        for metrics in (seen.without_assets, held_out.without_assets)
    )
    if final >= FAILED_FIT_SHARE * folds:
        return None
    return (
        f"its last fit failed: it names {final:.0%} of the listed places' images rightly, where its trial"
        f" fits named {folds:.0%}. Raise `training.steps`"
    )


def refuse_lost_defect(
    candidate: CalibratedPredictions,
    earlier: CalibratedPredictions,
    threshold_today: Callable[[], float],
    position: WritePosition,
) -> str | None:
    """Refuse a candidate that misses a defect which an earlier model detected, each at its own threshold.

    A missed defect is excused if the earlier model would also miss it at the threshold that it would need to
    keep within the false-case budget on the scans stored now. `threshold_today` works out the earlier model's
    up-to-date threshold, and is slow, so it is called only when a defect has been missed.
    """
    pairs = [(now, earlier.at(now)) for now in candidate.defects]
    detected = [(now, before) for now, before in pairs if before and earlier.detects(before)]
    lost = [(now, before) for now, before in detected if candidate.share_above_threshold(now) < LOST_SHARE]
    if 0 < len(lost) <= MAX_EXCUSED_SHARE * len(detected):
        stricter = replace(earlier, calibration=replace(earlier.calibration, threshold=threshold_today()))
        lost = [(now, before) for now, before in lost if stricter.detects(before)]
    places = ", ".join(f"the {now.kind} at {position(now.chainage_m)}" for now, _ in lost)
    advice = "If a defect has been mended, give its `repaired` date"
    return f"it has lost {places}: it would no longer raise a case there. {advice}" if lost else None


def refuse_lost_kind(nameable: list[str], before: list[str], defect_kinds: Collection[str]) -> str | None:
    """Refuse a candidate that cannot name a kind of defect which the live model can name."""
    if lost := [kind for kind in before if kind in defect_kinds and kind not in nameable]:
        return (
            f"it cannot name {', '.join(lost)}, as the live model can."
            " Keep a mended defect's row in the ledger, with its `repaired` date"
        )
    return None


def refuse_over_budget(
    curve: FalseCaseCurve, threshold: float, cases_per_week: float, position: WritePosition
) -> str | None:
    """Refuse a model that cannot keep within the budget of false cases.

    One case beyond the budget is allowed, because it may be a true defect that nobody has listed.
    """
    cases = curve.cases(min(threshold, MAX_THRESHOLD))
    if threshold <= MAX_THRESHOLD and cases <= 1 + cases_per_week * curve.weeks:
        return None
    worst = ", ".join(map(position, curve.worst_m))
    return (
        f"it cannot keep within {cases_per_week:g} false cases a week. Track that is presumed healthy looks"
        f" defective to it, most of all at {worst}; if a defect is there, add it to the ledger"
    )


def recall_record(metrics: ClassificationMetrics, trained_on: Sequence[PlacePredictions]) -> RecallRecord:
    """Record a model's recall at each held-out place and healthy block, for later candidates to match.

    A place that was trained on but could not be held out is recorded with a recall of None.
    """
    held_out = [
        (each.kind, each.chainage_m, recall(each, metrics.classes))
        for each in metrics.without_assets.predictions
    ]
    return [
        *held_out,
        *(
            (each.kind, each.chainage_m, None)
            for each in trained_on
            if not _values_at(held_out, each.kind, each.chainage_m)
        ),
    ]


def gain_over_live(
    metrics: ClassificationMetrics, live: CalibratedPredictions, record: RecallRecord
) -> tuple[float, float]:
    """How much better a candidate's balanced accuracy is than the live model's, and the standard error of
    that.

    The candidate and the live model are compared place by place. Where the live model was trained on a place,
    its score there would flatter it, so the held-out recall in its `record` is used instead.

    At places of the live model's kinds, both models choose among those kinds alone. Otherwise a newly listed
    kind that resembles one of them would count against the candidate.
    """
    gains: dict[str, list[float]] = {}
    is_shared = np.isin(metrics.classes, live.metrics.classes)
    for prediction in metrics.without_assets.predictions:
        if prediction.kind in live.metrics.classes:
            prediction = replace(prediction, logits=np.where(is_shared, prediction.logits, ABSENT_LOGIT))
        before = _values_at(record, prediction.kind, prediction.chainage_m)
        if not before and (
            direct := CalibratedPredictions(live.metrics.without_assets, live.calibration).at(prediction)
        ):
            before = [recall(direct, live.metrics.classes)]
        if before and before[0] is not None:
            gains.setdefault(prediction.kind, []).append(recall(prediction, metrics.classes) - before[0])
    error = np.sqrt(sum(np.var(each) / len(each) for each in gains.values())) / max(len(gains), 1)
    return float(np.mean([np.mean(each) for each in gains.values()] or 0)), float(error)


def refuse_worse_than_live(gain: float, error: float) -> str | None:
    """Refuse a candidate whose accuracy is below the live model's by more than chance explains."""
    if gain >= -max(TOLERANCE, STANDARD_ERRORS * error):
        return None
    return (
        f"its balanced accuracy on unseen places is {-100 * gain:.0f} points below the live model's."
        " Check the ledger's rows and the settings that were changed last"
    )


def keep_live_recalls(own: RecallRecord, live: RecallRecord) -> RecallRecord:
    """A candidate's list of recalls by place, with the live model's recall put in wherever the live model has
    one.

    A candidate that passed while slightly worse than the live model stores the live model's recalls, so that
    the accuracy required of later candidates cannot drop night by night.
    """
    return [
        (kind, at_m, next(iter(_values_at(live, kind, at_m)), None) or value) for kind, at_m, value in own
    ]


def _values_at(record: Iterable[tuple[str, float, Value]], kind: str, at_m: float) -> list[Value]:
    return [
        value for listed, listed_m, value in record if listed == kind and abs(listed_m - at_m) <= LISTED_M
    ]
