"""How trains raise, revise, worsen and clear a defect's case. Each rule returns the change to announce."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from slabwatch.cases.case import UNKNOWN, Case, case_id
from slabwatch.cases.lifecycle import is_shelved_at, transition
from slabwatch.cases.tally import MEMORY_TRAINS, TIME_OF_DAY_BINS, Tally, TrainEvidence
from slabwatch.site.knowledge import Stretch, overlap

NETWORK = "network"
NEIGHBOUR_M = 10.0
"""Evidence this near a case belongs to it."""
WORSE_DB = 3.0
WIDER_M = 15.0
NAMED_PROBABILITY, LEAD = 0.5, 0.1
"""A kind needs this share of the votes, and this much more than the kind that it would replace."""
LEAST_VOTE = 0.01
"""With less than this, the network sees no defect to name."""
MIN_BALLOTS = 3


@dataclass(frozen=True)
class Finding:
    """A stretch on which a detector's evidence has passed its threshold."""

    detector: str
    chainage_m: float
    from_m: float
    to_m: float
    uncertainty_m: float
    band: int
    trains: tuple[TrainEvidence, ...] = ()
    """The evidence of each train since the change began to show. It is empty beside an open case."""


def belongs(finding: Finding, stretch: Stretch) -> bool:
    """Whether a finding is near enough to the stretch of a case to be more evidence for that case."""
    return overlap((finding.from_m, finding.to_m), stretch, NEIGHBOUR_M)


def raise_case(
    site: str, finding: Finding, readings: Sequence[TrainEvidence], kind: str, mapped: bool, map_version: str
) -> Case:
    """A case with the trains that raised it already counted."""
    time = readings[-1].time
    tally = Tally([finding.detector], finding.band, announced_width_m=finding.to_m - finding.from_m)
    for reading in readings:
        tally.add(reading)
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


def absorb(case: Case, finding: Finding) -> None:
    """Take in more evidence at or beside the case."""
    assert case.tally and case.chainage_m is not None
    from_m, to_m = case.stretch
    case.tally.clean = [
        0.0
    ] * TIME_OF_DAY_BINS  # or it could clear at its centre, and be raised again beside it
    # The change detector places a defect to a metre or two, the network only to a fragment.
    first_measure = case.tally.detectors == [NETWORK]
    refines = finding.detector != NETWORK and finding.from_m <= case.chainage_m <= finding.to_m
    if first_measure or refines:
        weight = 1.0 if first_measure else 1 / min(2 + case.tally.trains_for / 4, MEMORY_TRAINS)
        case.chainage_m += weight * (finding.chainage_m - case.chainage_m)
        case.uncertainty_m = finding.uncertainty_m
    if first_measure or finding.detector != NETWORK:
        case.from_m, case.to_m = min(from_m, finding.from_m), max(to_m, finding.to_m)
    if finding.detector not in case.tally.detectors:
        case.tally.detectors.append(finding.detector)


def rename(case: Case, defect_kinds: Collection[str]) -> bool:
    """Name the case by the network's votes at its centre; say whether that changed its kind."""
    tally = case.tally
    if not tally or case.confirmed or tally.ballots < MIN_BALLOTS:
        return False
    kind = max(tally.votes, key=tally.votes.__getitem__)
    needed = max(NAMED_PROBABILITY, (tally.share(case.kind) or 0) + LEAD)
    sure = tally.votes[kind] >= LEAST_VOTE and (tally.share(kind) or 0) >= needed
    renamed = sure and (tally.voted if kind == UNKNOWN else kind in defect_kinds)
    if renamed:
        case.kind, tally.voted = kind, True
    return renamed


def advance(case: Case, reading: TrainEvidence, defect_kinds: Collection[str]) -> str | None:
    """Count one more train."""
    tally = case.tally
    assert tally
    tally.add(reading)
    case.updated_at = reading.time
    if not case.confirmed and tally.is_clean():
        transition(case, "cleared", reading.time)
        return "cleared"
    change = None
    if is_shelved_at(case, reading.time):
        return None
    if case.state == "shelved":
        transition(case, "unshelved", reading.time)
        change = "unshelved"
    if rename(case, defect_kinds):
        change = change or "revised"
    if tally.announced_db is None:
        tally.announced_db = tally.change_db
    from_m, to_m = case.stretch
    louder = (tally.change_db or 0.0) >= (tally.announced_db or 0.0) + WORSE_DB
    if louder or to_m - from_m >= tally.announced_width_m + WIDER_M:
        tally.announced_db, tally.announced_width_m = tally.change_db, to_m - from_m
        transition(case, "worsened", reading.time)
        change = "worsened"
    return change


def listed_kind(chainage_m: float, listed: Sequence[tuple[float, str]]) -> str:
    """A change at a listed defect is that defect getting worse; elsewhere it has no name yet."""
    near = [(abs(at_m - chainage_m), kind) for at_m, kind in listed if abs(at_m - chainage_m) <= NEIGHBOUR_M]
    return min(near)[1] if near else UNKNOWN
