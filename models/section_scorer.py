"""The one scoring step: a section's scan in, its scores and findings out."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from models.baseline import Baseline, side
from models.change.detector import ChangeDetector, Measure, features
from models.classifier import detector, images
from models.classifier.detector import Predictions
from models.coverage_counter import CoverageCounter
from models.cusum import Cusum
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, POINTS, newly_marked, origin_m
from models.preprocessing.normalise import NormalisedScan, Normaliser
from models.preprocessing.splice_finder import Shift
from slabwatch.arrays import F64, Bools
from slabwatch.cases.defect_rules import NETWORK, Finding
from slabwatch.cases.tally import TrainEvidence
from slabwatch.observations.scan import MARGIN_M, Scan
from slabwatch.observations.scores import Scores
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.knowledge import Context

if TYPE_CHECKING:
    from models.classifier.predictor import Classifier

LEAST_RECENT = 60
"""Trains kept per direction, from which a new case's record is begun."""
AGAINST_WEIGHT = 0.35
SHIFT_VOTES, SHIFT_TOLERANCE_M = 3, 2


@dataclass(eq=False)
class Look:
    """One train over the section."""

    view: NormalisedScan
    measure: Measure | None = None
    verdicts: Predictions | None = None


@dataclass
class Learned:
    """All that a section has learned, and that the store keeps."""

    normaliser: Normaliser
    change: ChangeDetector
    network: Cusum
    hearing: CoverageCounter
    newest: F64
    """(direction): the time of the last train."""


@dataclass(frozen=True)
class Assessment:
    context: Context
    findings: list[Finding]
    scores: Scores
    view: NormalisedScan
    shift: tuple[float, Shift] | None
    """Since when the last few trains have all shown this shift."""


class SectionScorer:
    """One section. It touches no store, socket or clock."""

    def __init__(self, section: int, bands: int) -> None:
        self.section = section
        normaliser, change = Normaliser(section, Baseline.empty(bands)), ChangeDetector.empty(bands)
        self.learned = Learned(
            normaliser, change, Cusum.empty(1, FRAGMENTS), CoverageCounter.empty(), np.full(2, -np.inf)
        )
        self._recent: tuple[deque[Look], deque[Look]] = (deque(), deque())
        self._shifts: deque[tuple[float, Shift]] = deque(maxlen=SHIFT_VOTES)

    def is_news(self, scan: Scan) -> bool:
        return bool(scan.time > self.learned.newest[side(scan.direction)])

    def recall(self, scan: Scan, context: Context, interval: int) -> None:
        """Bring back a train that was learned from before a restart, for the images to come."""
        self._remember(Look(self.learned.normaliser.view(scan, context)), interval)

    def step(
        self,
        scan: Scan,
        context: Context,
        classifier: "Classifier | None",
        defect_kinds: Collection[str],
        interval: int,
    ) -> Assessment:
        learned, at = self.learned, side(scan.direction)
        self._follow(context)
        view = learned.normaliser.view(scan, context)
        values = features(view, learned.normaliser.baseline.frozen[at])
        measure, findings = learned.change.step(self.section, view, values, context)
        learned.normaliser.learn(view, context)
        learned.hearing.add(view)
        learned.newest[at] = scan.time
        look = self._remember(Look(view, measure), interval)
        if classifier is not None:
            look.verdicts = detector.classify(
                classifier, [old.view for old in self._recent[at]], defect_kinds
            )
            if look.verdicts:
                findings += detector.gather(learned.network, self.section, view, look.verdicts, context)
        self._last = look
        # A finding on the boundary is seen from both sections; either may be the first to pass the threshold.
        first_m = self.section * SECTION_M
        findings = [
            f for f in findings if first_m - FRAGMENT_M <= f.chainage_m <= first_m + SECTION_M + FRAGMENT_M
        ]
        return Assessment(context, findings, self._scores(look, measure), view, self._vote(view))

    def _follow(self, context: Context) -> None:
        """Take in the repairs, and the rises that people have accepted, since the last scan."""
        learned, looks = self.learned, (*self._recent[0], *self._recent[1])
        if (repaired := learned.normaliser.restart(context)).any():
            learned.change.forget(repaired)
            learned.network.sums[..., repaired[FRAGMENT_POINTS]] = 0
            for look in looks:
                look.view.blank(repaired)
                look.measure = None
        if (accepted := newly_marked(self.section, learned.change.accepted.since, context.accepted)).any():
            rises = ((look.view.time, look.view.direction, self._measure(look).decay_db) for look in looks)
            learned.change.accept(accepted, rises)

    def _measure(self, look: Look) -> Measure:
        if look.measure is None:
            frozen = self.learned.normaliser.baseline.frozen[side(look.view.direction)]
            look.measure = self.learned.change.measure(look.view, features(look.view, frozen))
        return look.measure

    def reading(self, chainage_m: float, band: int) -> TrainEvidence:
        """What the last train said of this place."""
        return self._reading(self._last, chainage_m, band)

    def readings(self, finding: Finding) -> list[TrainEvidence]:
        """What the trains have said of a new finding's place, since it began to show."""
        looks = sorted(
            (*self._recent[0], *self._recent[1]), key=lambda look: (look is self._last, look.view.time)
        )
        readings = [self._reading(look, finding.chainage_m, finding.band) for look in looks]
        support = np.array([reading.support.get(finding.detector, 0.0) for reading in readings])
        # Trains that miss a defect of one track, or of the afternoon, say little about when it began.
        gathered = np.cumsum(np.where(support > 0, support, AGAINST_WEIGHT * support)[::-1])
        return readings[-1 - int(gathered.argmax()) :]

    def coverage(self) -> bytes:
        return self.learned.hearing.coverage(self.learned.change.armed()).tobytes()

    def lost(self) -> Bools:
        return self.learned.hearing.lost(self.learned.change.armed())

    def _remember(self, look: Look, interval: int) -> Look:
        recent = self._recent[side(look.view.direction)]
        recent.append(look)
        while len(recent) > max(LEAST_RECENT, images.trains_needed(interval)):
            recent.popleft()
        return look

    def _reading(self, look: Look, chainage_m: float, band: int) -> TrainEvidence:
        view, point = look.view, min(max(round(chainage_m) - origin_m(self.section), 0), POINTS - 1)
        measure = self._measure(look)
        band = min(band, len(measure.decay_db) - 1)
        support, change_db = measure.support(band, point), float(measure.decay_db[band, point])
        fragment, votes = min(max((point - MARGIN_M) // FRAGMENT_M, 0), FRAGMENTS - 1), {}
        if look.verdicts and not np.isnan(look.verdicts.defect[fragment]):
            support[NETWORK] = look.verdicts.support(fragment)
            votes = look.verdicts.votes(fragment)
        return TrainEvidence(
            view.time, view.direction, support, None if np.isnan(change_db) else change_db, votes
        )

    def _scores(self, look: Look, measure: Measure) -> Scores:
        own = slice(MARGIN_M, MARGIN_M + SECTION_M)
        change_db = np.fmax.reduce(measure.decay_db[-1, own].reshape(FRAGMENTS, FRAGMENT_M), axis=1)
        defect = look.verdicts.defect if look.verdicts else np.full(FRAGMENTS, np.nan, np.float32)
        return Scores(~np.isnan(look.view.aligned[0, FRAGMENT_POINTS]), change_db, defect)

    def _vote(self, view: NormalisedScan) -> tuple[float, Shift] | None:
        if view.shift is None:
            if not view.unlike.any() and view.heard.mean() > 0.3:
                self._shifts.clear()
            return None
        self._shifts.append((view.time, view.shift))
        added_m = sorted(shift.added_m for _, shift in self._shifts)
        if len(added_m) < SHIFT_VOTES or added_m[-1] - added_m[0] > SHIFT_TOLERANCE_M:
            return None
        surest = min((shift for _, shift in self._shifts), key=lambda shift: shift.uncertainty_m)
        return self._shifts[0][0], replace(surest, added_m=sum(added_m) / SHIFT_VOTES)
