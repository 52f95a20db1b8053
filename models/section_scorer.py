"""Turns each scan into an assessment, by the one scoring step that the daemon, replay and training share."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.change.detector import ChangeDetector
from models.classifier.detector import NetworkDetector
from models.coverage_counter import CoverageCounter
from models.detector import AnnotatesScans, DetectorFactory, LiveModel, Readiness, ScoredTrain, Step
from models.parameters import DEFAULTS, DetectionParameters
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, POINTS, newly_marked, origin_m, points_in
from models.preprocessing.normalise import NormalisedScan, Normaliser
from models.preprocessing.splice_finder import ConfirmedShift, ShiftAgreement
from models.saved_state import Arrays, Stateful
from slabwatch.arrays import Bools
from slabwatch.cases.defect_rules import Finding, belongs_to_case
from slabwatch.cases.tally import NETWORK, TrainEvidence, track_index
from slabwatch.observations.scan import Scan
from slabwatch.observations.scores import Scores
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.knowledge import Context
from slabwatch.times import DAY_S

DETECTORS: tuple[DetectorFactory, ...] = (ChangeDetector, NetworkDetector)
LATE_ENTRY_S = 7 * DAY_S
"""A repair that is entered later than this is not measured afresh, as the tests have followed it by then."""


@dataclass(frozen=True)
class Assessment:
    """Holds the findings and scores of one scan, which is all that the rules for cases need of it."""

    section: int
    train: ScoredTrain
    findings: list[Finding]
    scores: Scores
    blind: Bools
    """An array by fragment: the places that were monitored, but that one track's trains have long stopped
    showing.
    """
    shift: ConfirmedShift | None
    """The shift of the fibre that the last few trains agree on, as after a splice."""

    def evidence_at(self, chainage_m: float, band: int) -> TrainEvidence:
        """Return this train's evidence for or against a case at the given chainage."""
        return _evidence(self.section, self.train, chainage_m, band)


class SectionScorer:
    """Scores the scans of one section in time order and learns from them, using no store or clock."""

    name, state_version = "scorer", 2

    def __init__(
        self,
        section: int,
        bands: int,
        *,
        detectors: Sequence[DetectorFactory] = DETECTORS,
        parameters: DetectionParameters = DEFAULTS,
        image_trains: int = 0,
    ) -> None:
        """`image_trains` is how many trains of one track must be remembered to build the network's images."""
        self.section, self._parameters = section, parameters
        self._normaliser = Normaliser(section, bands, parameters)
        self._detectors = [make(section, bands, parameters) for make in detectors]
        self._annotators = [each for each in self._detectors if isinstance(each, AnnotatesScans)]
        self._coverage = CoverageCounter(parameters.blind_trains)
        self._shifts = ShiftAgreement(parameters.splice)
        self._newest_time = np.full(2, -np.inf)
        self._fibre_changed_at, self._claimed_at = np.full(POINTS, -np.inf), np.full((2, POINTS), -np.inf)
        remembered = max(parameters.remembered_trains, image_trains) if detectors else 0
        self._recent: tuple[deque[ScoredTrain], deque[ScoredTrain]] = (
            deque(maxlen=remembered),
            deque(maxlen=remembered),
        )

    @property
    def parts(self) -> list[Stateful]:
        """Everything whose state must be stored: the scorer itself, and each of its detectors."""
        return [self, *self._detectors]

    def state(self) -> Arrays:
        own: Arrays = {
            "newest_time": self._newest_time,
            "fibre_changed_at": self._fibre_changed_at,
            "claimed_at": self._claimed_at,
        }
        return own | self._normaliser.state() | self._coverage.state()

    @property
    def newest_time(self) -> float:
        """The time of the last scan that was scored."""
        return float(self._newest_time.max())

    def is_new(self, scan: Scan) -> bool:
        """Whether the scan is later than the last one of its direction."""
        return bool(scan.time > self._newest_time[track_index(scan.direction)])

    def coverage(self) -> bytes:
        """Return one `FragmentState` byte for each (track, fragment), which says whether it is monitored."""
        readiness = self._readiness()
        return self._coverage.coverage(readiness.warmed_up, readiness.is_unsettled).tobytes()

    def recall(self, scan: Scan, context: Context) -> None:
        """Reload a train that was scored before a restart, because the network's next images include it."""
        normalised = self._normaliser.normalise(scan, context)
        for detector in self._annotators:
            detector.recall(normalised)
        self._recent[track_index(normalised.track)].append(ScoredTrain(normalised))

    def _follow_repairs(self, context: Context) -> None:
        """Learn afresh where track or fibre has changed since the last scan."""
        if (changed := newly_marked(self.section, self._fibre_changed_at, context.fibre_changes)).any():
            # Work on the fibre nearby must not take away the level against which an open case is judged.
            changed &= ~points_in(self.section, context.under_cases)
            for detector in self._detectors:
                detector.forget(changed)
        repaired = self._normaliser.forget_repaired(context)
        self._blank((*self._recent[0], *self._recent[1]), repaired)

    def _newly_repaired(self, track: int, context: Context) -> Bools:
        """Return a track's points that are newly said to be repaired, and let no image span the repair."""
        earliest = self.newest_time - LATE_ENTRY_S
        claims = [(stretch, time) for stretch, time in context.claimed_repairs if time > earliest]
        repaired = newly_marked(self.section, self._claimed_at[track_index(track)], claims)
        if repaired.any():
            repaired &= ~points_in(self.section, context.under_cases)
            self._blank(self._recent[track_index(track)], repaired)
        return repaired

    @staticmethod
    def _blank(trains: Sequence[ScoredTrain], points: Bools) -> None:
        for train in trains if points.any() else ():
            train.scan.blank(points)

    def step(self, scan: Scan, context: Context, model: LiveModel | None = None) -> Assessment:
        """Score the next scan with every detector, and learn from it."""
        step = self._begin(scan, context, model)
        train, context = ScoredTrain(step.scan, has_model=model is not None), step.context
        findings: list[Finding] = []
        for detector in self._detectors:
            output, found = detector.step(step)
            findings += map(self._kept_inside, filter(self._is_in_section, found))
            if output is not None:
                train.outputs[detector.name] = output
        self._learn(step)
        self._coverage.add(scan, train.scan)
        self._recent[track_index(train.scan.track)].append(train)
        return Assessment(
            section=self.section,
            train=train,
            findings=[self._with_earlier_trains(finding, train, context) for finding in findings],
            scores=_scores(train, self._coverage.is_sparse.copy()),
            blind=self._coverage.blind(self._readiness().warmed_up),
            shift=self._shifts.add(train.scan.time, train.scan.shift, train.scan.heard, train.scan.unlike),
        )

    def normalise(self, scan: Scan, context: Context) -> NormalisedScan:
        """Return the next scan as `step` would give it to the network, and learn what later scans need.

        This takes the place of `step` in a scorer from which no findings, scores or coverage are wanted.
        """
        step = self._begin(scan, context, None)
        for detector in self._annotators:
            detector.annotate(step)
        self._learn(step)
        return step.scan

    def _begin(self, scan: Scan, context: Context, model: LiveModel | None) -> Step:
        self._follow_repairs(context)
        normalised = self._normaliser.normalise(scan, context)
        context = context.on(normalised.track)
        return Step(normalised, self._recent, context, model, self._newly_repaired(normalised.track, context))

    def _learn(self, step: Step) -> None:
        self._normaliser.learn(step.scan, step.context)
        self._newest_time[track_index(step.scan.direction)] = step.scan.time

    def _readiness(self) -> Readiness:
        warmed_up, is_unsettled = np.ones((2, POINTS), bool), False
        for detector in self._detectors:
            if own := detector.readiness():
                warmed_up, is_unsettled = warmed_up & own.warmed_up, is_unsettled or own.is_unsettled
        return Readiness(warmed_up, is_unsettled)

    def _is_in_section(self, finding: Finding) -> bool:
        """Whether a finding lies in this section or just outside, as either section may raise a boundary
        defect.
        """
        first_m = self.section * SECTION_M
        return first_m - FRAGMENT_M <= finding.chainage_m <= first_m + SECTION_M + FRAGMENT_M

    def _kept_inside(self, finding: Finding) -> Finding:
        """Move a finding from just outside this section onto its edge, so that this section judges its case.

        The next section may not know the change, and would clear the case as often as this one raised it.
        """
        first_m = self.section * SECTION_M
        return replace(finding, chainage_m=min(max(finding.chainage_m, first_m), first_m + SECTION_M - 0.1))

    def _with_earlier_trains(self, finding: Finding, newest: ScoredTrain, context: Context) -> Finding:
        """Give a finding that will raise a new case the evidence of every train since it began to show."""
        if any(belongs_to_case(finding, stretch) for stretch in context.open_cases):
            return finding
        trains = sorted((*self._recent[0], *self._recent[1]), key=lambda t: (t is newest, t.scan.time))
        evidence = [_evidence(self.section, train, finding.chainage_m, finding.band) for train in trains]
        support = np.array([each.support.get(finding.detector, 0.0) for each in evidence])
        weighted = np.where(support > 0, support, self._parameters.onset_against_weight * support)[::-1]
        # An older defect of the other track supports the finding all along, so this track bounds the onset.
        own = np.flatnonzero([each.direction == newest.scan.track for each in evidence[::-1]])
        own_weights = weighted[own]
        if finding.detector != NETWORK:  # trains that supported it by chance would make the case too small
            own_db = np.array([evidence[-1 - index].change_db for index in own], float)
            size_db = np.nan_to_num(own_db[:2]).mean()
            own_weights = np.nan_to_num(own_db - size_db / 2) * np.sign(size_db)
        before_onset = own[1 + int(np.cumsum(own_weights).argmax()) :]
        since_onset = 1 + int(np.cumsum(weighted[: before_onset[0] if len(before_onset) else None]).argmax())
        return replace(finding, trains=tuple(evidence[-since_onset:]))


def _evidence(section: int, train: ScoredTrain, chainage_m: float, band: int) -> TrainEvidence:
    point = min(max(round(chainage_m) - origin_m(section), 0), POINTS - 1)
    evidence = TrainEvidence(train.scan.time, train.scan.track, {}, None, {}, train.has_model)
    for output in train.outputs.values():
        evidence = output.add_to_evidence(evidence, point, band)
    return evidence


def _scores(train: ScoredTrain, is_sparse: Bools) -> Scores:
    unknown = np.full(FRAGMENTS, np.nan, np.float32)
    scores = Scores(~np.isnan(train.scan.track_db[0, FRAGMENT_POINTS]), unknown, unknown, is_sparse)
    for output in train.outputs.values():
        scores = output.add_to_scores(scores)
    return scores
