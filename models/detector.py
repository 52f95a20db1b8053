"""The interface of a detector. To add one, write such a class and list it in `section_scorer.DETECTORS`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from models.parameters import DetectionParameters
from models.preprocessing.normalise import NormalisedScan
from models.saved_state import Stateful
from slabwatch.arrays import Bools
from slabwatch.cases.defect_rules import Finding
from slabwatch.cases.tally import TrainEvidence
from slabwatch.observations.scores import Scores
from slabwatch.site.knowledge import Context

if TYPE_CHECKING:
    from models.classifier.predictor import Classifier


@dataclass(frozen=True)
class LiveModel:
    """The site's trained network, and the kinds that the site counts as defects."""

    classifier: "Classifier"
    defect_kinds: Collection[str]


class DetectorOutput(Protocol):
    """What one detector made of one train. It is plain data, which later trains do not alter."""

    def add_to_evidence(self, evidence: TrainEvidence, point: int, band: int) -> TrainEvidence:
        """Add what this detector saw at one of the section's points to the evidence for a case there."""

    def add_to_scores(self, scores: Scores) -> Scores:
        """Fill in this detector's part of the scores that are stored with the scan."""


@dataclass(eq=False)
class ScoredTrain:
    """One train over one section, and each detector's output for it, by the detector's name."""

    scan: NormalisedScan
    outputs: dict[str, DetectorOutput] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """All that a detector is given to score one train."""

    scan: NormalisedScan
    earlier: tuple[Sequence[ScoredTrain], Sequence[ScoredTrain]]
    """The trains before this one, oldest first: those of each track."""
    context: Context
    model: LiveModel | None


@dataclass(frozen=True)
class Readiness:
    """What a detector contributes to a section's coverage."""

    warmed_up: Bools
    """(track, point): where it can raise a case."""
    is_unsettled: bool = False
    """Whether the line is in a state that it has yet to learn, so that it is less sensitive than usual."""


class Detector(Stateful, Protocol):
    """Looks for defects in one section. It touches no store, socket or clock."""

    def step(self, step: Step) -> tuple[DetectorOutput | None, list[Finding]]:
        """Score one train and learn from it. The output is None if the detector could not judge it."""

    def forget(self, points: Bools) -> None:
        """Forget all that was learned at these points, because the track there has been repaired."""

    def readiness(self) -> Readiness | None:
        """How well it is watching the section. None if coverage does not depend on this detector."""


DetectorFactory = Callable[[int, int, DetectionParameters], Detector]
"""Makes a detector from the section's number, the number of bands and the parameters."""
