"""The rules by which the evidence of trains raises, revises, worsens and clears a defect's case."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from slabwatch.cases.case import UNKNOWN, Case, case_id
from slabwatch.cases.lifecycle import is_shelved_at, transition
from slabwatch.cases.tally import MEMORY_TRAINS, TIME_OF_DAY_BINS, Tally, TrainEvidence
from slabwatch.site.knowledge import Stretch, overlap

NETWORK = "network"
"""The name of the detector that uses the trained model."""
NEIGHBOUR_M = 10.0
"""Evidence within this many metres of a case is taken to be of the same defect."""
LOCAL_M, LONG_M = 30.0, 150.0
"""A change up to `LOCAL_M` long is a local defect, and one of `LONG_M` or more is a long rise."""
WORSE_DB = 3.0
"""A case has worsened when its rise or drop has grown by this many dB since it was raised
or last worsened.
"""
WIDER_M = 15.0
"""A case counts as having worsened when its stretch has grown by this many metres."""
MIN_KIND_PROBABILITY = 0.5
"""A case takes a kind only if the model gives that kind at least this share of the defect probability."""
MIN_KIND_LEAD = 0.1
"""A new kind's share must exceed the present kind's by this amount, so that the name does not flicker."""
MIN_DEFECT_PROBABILITY = 0.01
"""If even the likeliest kind has a lower probability than this, the model sees no defect to name."""
MIN_PREDICTIONS = 3
"""The model must have made this many predictions at a case before it may name the kind."""


@dataclass(frozen=True)
class Finding:
    """A stretch on which a detector's evidence has passed its threshold."""

    detector: str
    chainage_m: float
    from_m: float
    to_m: float
    uncertainty_m: float
    band: int
    """The index of the band that shows the change: −1 or the band count for their mean,
    −2 for a long rise.
    """
    trains: tuple[TrainEvidence, ...] = ()
    """The evidence of each train since the change began, or nothing if the change has an open case."""


def belongs_to_case(finding: Finding, stretch: Stretch) -> bool:
    """Whether a finding is near enough to the stretch of a case to be more evidence for that case.

    A local defect that lies within a long rise, such as corrugation, needs a case of its own.
    """
    shorter_m, longer_m = sorted((finding.to_m - finding.from_m, stretch[1] - stretch[0]))
    if shorter_m <= LOCAL_M and longer_m >= LONG_M:
        return False
    return overlap((finding.from_m, finding.to_m), stretch, NEIGHBOUR_M)


def raise_case(
    site: str, finding: Finding, trains: Sequence[TrainEvidence], kind: str, mapped: bool, map_version: str
) -> Case:
    """Make a new case from a finding, with the evidence of the trains that raised it already counted."""
    time = trains[-1].time
    tally = Tally([finding.detector], finding.band, announced_width_m=finding.to_m - finding.from_m)
    for evidence in trains:
        tally.add(evidence)
    tally.announced_db = tally.change_db
    return Case(
        id=case_id(site, "das", round(time), round(finding.chainage_m)),
        site=site,
        origin="das",
        kind=kind,
        raised_at=time,
        updated_at=time,
        chainage_m=finding.chainage_m,
        from_m=finding.from_m,
        to_m=finding.to_m,
        uncertainty_m=finding.uncertainty_m,
        mapped=mapped,
        map_version=map_version,
        tally=tally,
    )


def merge_finding(case: Case, finding: Finding) -> None:
    """Merge a finding at or beside a case into that case, which may widen it and refine its position."""
    assert case.tally and case.chainage_m is not None
    from_m, to_m = case.stretch
    # Clean trains are counted afresh, or the case could clear at its centre and be raised again beside it.
    case.tally.clean_trains = [0.0] * TIME_OF_DAY_BINS
    # The change detector places a defect to a metre or two, the network only to a fragment.
    network_only = case.tally.detectors == [NETWORK]
    refines = finding.detector != NETWORK and finding.from_m <= case.chainage_m <= finding.to_m
    if network_only or refines:
        weight = 1.0 if network_only else 1 / min(2 + case.tally.trains_for / 4, MEMORY_TRAINS)
        case.chainage_m += weight * (finding.chainage_m - case.chainage_m)
        case.uncertainty_m = finding.uncertainty_m
    if network_only or finding.detector != NETWORK:
        case.from_m, case.to_m = min(from_m, finding.from_m), max(to_m, finding.to_m)
    if finding.detector not in case.tally.detectors:
        case.tally.detectors.append(finding.detector)


def revise_kind(case: Case, defect_kinds: Collection[str]) -> bool:
    """Give the case the kind that the model's mean prediction favours, and return whether it changed."""
    tally = case.tally
    if not tally or case.confirmed or tally.prediction_count < MIN_PREDICTIONS:
        return False
    kind = max(tally.mean_probabilities, key=tally.mean_probabilities.__getitem__)
    needed = max(MIN_KIND_PROBABILITY, (tally.share(case.kind) or 0) + MIN_KIND_LEAD)
    sure = tally.mean_probabilities[kind] >= MIN_DEFECT_PROBABILITY and (tally.share(kind) or 0) >= needed
    renamed = sure and (tally.named_by_model if kind == UNKNOWN else kind in defect_kinds)
    if renamed:
        case.kind, tally.named_by_model = kind, True
    return renamed


def count_train(case: Case, evidence: TrainEvidence, defect_kinds: Collection[str]) -> str | None:
    """Add one train's evidence to a case, and return the change to announce, if there is one."""
    tally = case.tally
    assert tally
    tally.add(evidence)
    case.updated_at = evidence.time
    if not case.confirmed and tally.is_clean():
        transition(case, "cleared", evidence.time)
        return "cleared"
    change = None
    if is_shelved_at(case, evidence.time):
        return None
    if case.state == "shelved":
        transition(case, "unshelved", evidence.time)
        change = "unshelved"
    if revise_kind(case, defect_kinds):
        change = change or "revised"
    if tally.announced_db is None:
        tally.announced_db = tally.change_db
    from_m, to_m = case.stretch
    larger = abs(tally.change_db or 0.0) >= abs(tally.announced_db or 0.0) + WORSE_DB
    if larger or to_m - from_m >= tally.announced_width_m + WIDER_M:
        tally.announced_db, tally.announced_width_m = tally.change_db, to_m - from_m
        transition(case, "worsened", evidence.time)
        change = "worsened"
    return change


def listed_kind(chainage_m: float, listed: Sequence[tuple[float, str]]) -> str:
    """Return the kind of the nearest listed defect, or `unknown` if there is none nearby.

    A change at a listed defect is taken to be that defect getting worse.
    """
    near = [(abs(at_m - chainage_m), kind) for at_m, kind in listed if abs(at_m - chainage_m) <= NEIGHBOUR_M]
    return min(near)[1] if near else UNKNOWN
