"""The rules by which the evidence of trains raises, revises, worsens and clears a defect's case."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from statistics import fmean

from slabwatch.cases.case import UNKNOWN, Case, case_id
from slabwatch.cases.lifecycle import is_shelved_at, transition
from slabwatch.cases.naming import NAMING_PROBABILITY
from slabwatch.cases.tally import MEMORY_TRAINS, NETWORK, TIME_OF_DAY_BINS, Tally, TrainEvidence
from slabwatch.site.knowledge import Stretch, overlap
from slabwatch.site.tracks import share_a_track
from slabwatch.times import DAY_S

LEAST_TRAINS = 4
"""A case beside another track's case needs this many trains of its own track that show the defect."""
LEAST_DB = 2.2
"""Such a case also needs those trains to show this mean change, unless the network has found it."""
YOUNG_S = 2 * DAY_S
"""Whatever the other track shows at a case that is younger than this is taken to be the same defect."""
OWN_CASE_DB = 5.0
"""At an older case, the other track's change is a new defect only if it is at least this large when found.

A smaller one may have been there all along, since a weak or slow change is not found on both tracks at once.
"""
NEIGHBOUR_M = 10.0
"""Evidence within this many metres of a case is taken to be of the same defect."""
LOCAL_M, LONG_M = 30.0, 150.0
"""A change up to `LOCAL_M` long is a local defect, and one of `LONG_M` or more is a long rise."""
WORSE_DB = 3.0
"""A case has worsened when its rise or drop has grown by this many dB since it was raised
or last worsened.
"""
SIZING_TRAINS = 10
"""Until this many trains have shown a defect, a change in its size is a better measure, and no worsening."""
WIDER_M = 15.0
"""A case counts as having worsened when its stretch has grown by this many metres."""
KEEPING_PROBABILITY = 0.5
"""A case that the model named goes back to `unknown` if the probability of its kind falls below this."""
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
    return _is_same_place((finding.from_m, finding.to_m), stretch)


def is_same_problem(one: Case, other: Case) -> bool:
    """Whether two cases are of the same defect, or the same fault, so that only one of them may be open."""
    if one.origin != other.origin or (one.origin == "system" and one.kind != other.kind):
        return False
    return share_a_track(one.track, other.track) and _is_same_place(one.stretch, other.stretch)


def _is_same_place(one: Stretch, other: Stretch) -> bool:
    shorter_m, longer_m = sorted((one[1] - one[0], other[1] - other[0]))
    return not (shorter_m <= LOCAL_M and longer_m >= LONG_M) and overlap(one, other, NEIGHBOUR_M)


def raise_case(
    site: str,
    finding: Finding,
    trains: Sequence[TrainEvidence],
    kind: str,
    mapped: bool,
    map_version: str,
    zone: tzinfo = UTC,
) -> Case:
    """Make a new case from a finding, with the evidence of the trains that raised it already counted."""
    time = trains[-1].time
    tally = Tally(
        [finding.detector], finding.band, announced_width_m=finding.to_m - finding.from_m, zone=zone
    )
    for evidence in trains:
        tally.add(evidence)
    tally.announced_db = tally.rated_db = tally.change_db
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
        track=tracks[0] if len(tracks := tally.directions()) == 1 else None,
    )


def own_track_trains(finding: Finding, track: int) -> tuple[TrainEvidence, ...]:
    """Return one track's trains of a finding, or none if they do not show a defect by themselves."""
    trains = tuple(each for each in finding.trains if each.direction == track)
    supporting = sum(each.support.get(finding.detector, 0.0) > 0 for each in trains)
    if supporting < LEAST_TRAINS:
        return ()
    return trains if finding.detector == NETWORK or _mean_size_db(trains) >= LEAST_DB else ()


def _mean_size_db(trains: Sequence[TrainEvidence]) -> float:
    return abs(fmean(each.change_db or 0.0 for each in trains))


def is_same_defect(case: Case, trains: Sequence[TrainEvidence]) -> bool:
    """Whether these trains of the other track, at a case of one track, show that case's own defect."""
    if not case.is_open or case.is_track_settled:
        return False
    return abs(trains[-1].time - case.raised_at) < YOUNG_S or _mean_size_db(trains) < OWN_CASE_DB


def widen_to_both_tracks(case: Case, trains: Sequence[TrainEvidence]) -> str:
    """Count the other track's trains for a case from now on, and return the change to announce."""
    assert case.tally
    case.track, case.is_other_track_healthy, case.is_track_settled = None, False, True
    case.tally.restore_track(trains)
    case.updated_at = time = trains[-1].time
    if is_shelved_at(case, time):
        return "revised"
    _note_announced_size(case)
    transition(case, "worsened", time)
    return "worsened"


def keep_to_track(case: Case, track: int, *, for_good: bool = True) -> None:
    """Make the case that of one track, so that the other track's trains no longer count."""
    assert case.tally
    case.track, case.is_other_track_healthy, case.is_track_settled = track, True, for_good
    case.tally.forget_track(-track)


def revise_track(case: Case) -> bool:
    """Give the case the track, or both tracks, whose trains show it, and return whether that has changed."""
    assert case.tally
    before = case.track
    if case.is_other_track_healthy or case.is_track_settled:
        return False
    if healthy := next(filter(case.tally.is_healthy_track, (1, -1)), None):
        keep_to_track(case, -healthy, for_good=False)
    elif case.track is not None and case.tally.shows_on(-case.track):
        case.track = None
    return case.track != before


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
    """Give the case a kind that the model is sure of, or take back one that it now doubts.

    Returns whether the kind has changed.
    """
    tally = case.tally
    if not tally or case.confirmed or tally.prediction_count < MIN_PREDICTIONS:
        return False
    before, probabilities = case.kind, tally.kind_probabilities()
    if sure := [kind for kind in defect_kinds if probabilities.get(kind, 0) >= NAMING_PROBABILITY]:
        tally.named_by_model |= sure[0] != before
        case.kind = sure[0]
    elif tally.named_by_model and probabilities.get(before, 1) < KEEPING_PROBABILITY:
        case.kind = UNKNOWN
    return case.kind != before


def count_train(
    case: Case, evidence: TrainEvidence, defect_kinds: Collection[str], *, is_single_track: bool = False
) -> str | None:
    """Add one train's evidence to an open case, and return the change to announce, if there is one."""
    tally = case.tally
    assert tally
    tally.add(evidence)
    case.updated_at = evidence.time
    if not case.confirmed and tally.is_clean(evidence.time):
        transition(case, "cleared", evidence.time)
        return "cleared"
    has_new_track = not is_single_track and revise_track(case)
    if is_shelved_at(case, evidence.time):
        # A shelved case must not swallow a defect of the other track, so a change of track is still sent.
        return "revised" if has_new_track else None
    has_new_kind = revise_kind(case, defect_kinds)
    return (
        _worsen(case, evidence.time)
        or wake(case, evidence.time)
        or ("revised" if has_new_track or has_new_kind else None)
    )


def wake(case: Case, time: float) -> str | None:
    """Bring back a case of any origin whose shelving has run out, and return the change to announce."""
    if case.state != "shelved" or is_shelved_at(case, time):
        return None
    if change := _worsen(case, time):
        return change
    transition(case, "unshelved", time)
    return "unshelved"


def _worsen(case: Case, time: float) -> str | None:
    if not (tally := case.tally):
        return None
    if tally.announced_db is None or tally.trains_for <= SIZING_TRAINS:
        tally.announced_db = tally.change_db
    if tally.announced_lesser_db is None or tally.trains_for <= SIZING_TRAINS:
        tally.announced_lesser_db = tally.lesser_db
    from_m, to_m = case.stretch
    larger = abs(tally.change_db or 0.0) >= abs(tally.announced_db or 0.0) + WORSE_DB
    larger |= (tally.lesser_db or 0.0) >= (tally.announced_lesser_db or 0.0) + WORSE_DB
    if not (larger or to_m - from_m >= tally.announced_width_m + WIDER_M):
        return None
    _note_announced_size(case)
    transition(case, "worsened", time)
    return "worsened"


def _note_announced_size(case: Case) -> None:
    tally = case.tally
    assert tally
    tally.announced_db, tally.announced_lesser_db = tally.change_db, tally.lesser_db
    tally.announced_width_m = case.stretch[1] - case.stretch[0]


def check_repair(case: Case, evidence: TrainEvidence) -> str | None:
    """Count one train for or against a case's repair, and return the change to announce, if there is one."""
    assert case.repair and case.tally
    outcome = case.repair.judge(case.tally, evidence)
    if outcome == "failed":
        transition(case, "repair_failed", evidence.time)
        return "reopened"
    if outcome == "borne_out":
        case.updated_at = evidence.time
        return "borne_out"
    return None


def listed_kind(chainage_m: float, listed: Sequence[tuple[Stretch, str]]) -> str:
    """Return the kind of the nearest listed defect, or `unknown` if there is none nearby.

    A change at a listed defect is taken to be that defect getting worse.
    """
    near = [
        (abs(sum(stretch) / 2 - chainage_m), kind)
        for stretch, kind in listed
        if overlap(stretch, (chainage_m, chainage_m), NEIGHBOUR_M)
    ]
    return min(near)[1] if near else UNKNOWN
