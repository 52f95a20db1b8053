"""Defines the interface of a detector. A new detector must be listed in `section_scorer.DETECTORS`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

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
    """One detector's result for one train, as plain data that is never altered in place."""

    def add_to_evidence(self, evidence: TrainEvidence, point: int, band: int) -> TrainEvidence:
        """Add what this detector saw at one of the section's points to the evidence for a case there."""

    def add_to_scores(self, scores: Scores) -> Scores:
        """Fill in this detector's part of the scores that are stored with the scan."""


@dataclass(eq=False)
class ScoredTrain:
    """One train over one section, and each detector's output for it, by the detector's name."""

    scan: NormalisedScan
    outputs: dict[str, DetectorOutput] = field(default_factory=dict)
    has_model: bool = False


@dataclass(frozen=True)
class Step:
    """Holds all that a detector is given to score one train."""

    scan: NormalisedScan
    earlier: tuple[Sequence[ScoredTrain], Sequence[ScoredTrain]]
    """For each of the two tracks, the trains before this one, oldest first."""
    context: Context
    """What people know of the train's own track."""
    model: LiveModel | None
    repaired: Bools
    """The points of the train's track that are said to have been repaired since its last train."""


@dataclass(frozen=True)
class Readiness:
    """Says where one detector can raise a case in a section, from which the section's coverage follows."""

    warmed_up: Bools
    """An array by track and point: the places at which the detector has seen enough trains to raise a case.
    """
    is_unsettled: bool = False
    """Whether the detector is less sensitive than usual because the whole line has changed, as in rain."""


class Detector(Stateful, Protocol):
    """A detector looks for defects in one section, and touches no store, socket or clock."""

    def step(self, step: Step) -> tuple[DetectorOutput | None, list[Finding]]:
        """Score one train and learn from it. The output is None if the detector could not judge it."""

    def forget(self, points: Bools) -> None:
        """Forget all that was learned at these points, because the fibre or its channels have changed."""

    def readiness(self) -> Readiness | None:
        """Report where the detector can raise a case, or None if coverage does not depend on it."""


@runtime_checkable
class AnnotatesScans(Protocol):
    """A detector whose `step` adds something to the scan itself, which later trains' images need."""

    def annotate(self, step: Step) -> None:
        """Add to the scan and learn from it as `step` does, but leave out the output and the findings."""

    def recall(self, scan: NormalisedScan) -> None:
        """Add the same to a scan that was scored before a restart, and learn nothing from it."""


DetectorFactory = Callable[[int, int, DetectionParameters], Detector]
"""Makes a detector from the section's number, the number of bands and the parameters."""
