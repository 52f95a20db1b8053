"""Says in plain sentences what a case's figures mean, for its page and its work order."""

from datetime import tzinfo
from math import ceil

from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import LEAST_TREND_DB_PER_DAY
from slabwatch.cases.tally import DECAY, LONG_RISE, NETWORK
from slabwatch.position.track_map import TIE_TOLERANCE_M
from slabwatch.reporting.case_evidence import Onset, case_size_db
from slabwatch.store.cases import Change
from slabwatch.times import DAY_S, to_the_day, to_the_minute

LEAST_WORDED_DB = 1.0
"""A smaller change than this is within what healthy track shows."""
ROUND_REACH_M = 5
CLEARING = "The case clears by itself once enough trains agree, at each time of day at which it showed."


def reach_m(case: Case) -> int | None:
    """Return how far either side of a case's position a crew should look, or None if it has no position.

    The reach covers the case's stretch and its uncertainty, and allows for the error of the chainage itself.
    """
    if case.chainage_m is None:
        return None
    ends_m = [abs(end - case.chainage_m) for end in (case.from_m, case.to_m) if end is not None]
    return ROUND_REACH_M * ceil((max([case.uncertainty_m or 0, *ends_m]) + TIE_TOLERANCE_M) / ROUND_REACH_M)


def meaning(case: Case) -> str:
    """Say what the size of a case's change means on the track. A system case's summary needs no more."""
    if case.origin == "geometry" and case.state == "cleared":
        return "A later run of the geometry car found the rail back at its level in the reference run."
    if case.origin == "geometry":
        length = f", over about {length_m:.0f} m," if (length_m := case.detail.get("wavelength_m")) else ""
        return (
            f"The geometry car found the rail {case.detail.get('growth_mm', 0):.1f} mm higher here{length}"
            " than at its reference run."
            " A slab that arches, as it can in the heat, lifts the rail like this."
        )
    if case.tally is None:
        return ""
    tally, size_db = case.tally, case_size_db(case) or 0.0
    counted = f"Of {tally.trains_for + tally.trains_against:,} trains, {tally.trains_for:,} showed it."
    if abs(size_db) < LEAST_WORDED_DB:
        if NETWORK in tally.detectors:
            return f"The vibration here is steady, but is like that of the site's known defects. {counted}"
        clearing = f" {CLEARING}" if case.is_open and not case.confirmed else ""
        return f"The vibration here is back near its normal level. {counted}{clearing}"
    place = "stretch" if LONG_RISE in tally.detectors else "place"
    ratio = 10 ** (size_db / 20)
    strength = f"{ratio:.1f} times" if size_db > 0 else f"only {ratio:.0%}"
    return (
        f"Under trains, this {place} {'vibrates' if case.is_open else 'vibrated'} {strength} as strongly as"
        f" it normally does ({size_db:+.1f} dB). {counted} The fibre shows that something has changed,"
        " and not how serious it is."
    )


def beginning(case: Case, onset: Onset | None, zone: tzinfo) -> str:
    """Say when a case's change began, as exactly as the stored scores show."""
    if case.tally is None:
        return ""
    if onset is None:
        older = ", and it may be older than the monitoring" if case.tally.detectors == [NETWORK] else ""
        return f"The stored measurements do not show when the change began{older}."
    if not onset.is_day:
        normal, changed = (to_the_minute(each or 0, zone) for each in (onset.normal_at, onset.time))
        return f"The change began between the trains of {normal} and {changed.removeprefix(normal[:11])}."
    day = to_the_day(onset.time + DAY_S / 2, zone)
    if onset.normal_at is None:
        return f"The change began on or before {day}."
    if case.tally.detectors[0] == DECAY:
        return f"The change grew slowly, and first stood out on {day}. {_start_of_growth(case, onset, zone)}"
    if onset.time - onset.normal_at > 1.5 * DAY_S:
        normal = to_the_day(onset.normal_at + DAY_S / 2, zone)
        return f"The change began between {normal} and {day}. No train was measured here on the days between."
    return f"The change began on {day}, or late on the day before."


def _start_of_growth(case: Case, onset: Onset, zone: tzinfo) -> str:
    """Trace a slow rise back to nothing, since the stored scores hide it until the detector has found it."""
    assert case.tally
    growth = case.tally.growth_db_per_day() or 0.0
    if case.is_open and growth >= LEAST_TREND_DB_PER_DAY:
        start = case.updated_at - DAY_S * abs(case.tally.change_db or 0.0) / growth
        if start < onset.time:
            return f"At its present rate of growth, it would have begun around {to_the_day(start, zone)}."
    return "It probably began days or weeks before that."


def repair_result(case: Case, record: list[Change], zone: tzinfo) -> tuple[str, str] | None:
    """Return a heading and a sentence for the result of a case's last repair, or None if it has had none."""
    if (repair := case.repair) is None:
        return None
    # `claimed_at` is the time of the last train before the repair, which may be hours older.
    at = next((each.time for each in reversed(record) if each.change == "repaired"), repair.claimed_at)
    recorded = f"The repair was recorded on {to_the_minute(at, zone)}"
    levels = f" The change was {repair.levels}." if repair.levels else ""
    judged = to_the_minute(repair.judged_at or 0, zone)
    if repair.outcome == "borne_out":
        return "The repair held", f"{recorded}, and by {judged} the trains had borne it out.{levels}"
    if repair.outcome == "failed":
        return "The repair failed", f"{recorded}, but by {judged} the trains still showed the defect.{levels}"
    if repair.outcome == "taken_back":
        return "The repair was taken back", f"{recorded}, and a person then reopened the case."
    if not case.is_being_checked:
        return "Repaired", f"{recorded}. If a later inspection finds the arch again, it raises a new case."
    trains = sum(repair.trains_by_hours)
    return (
        "The repair is being checked",
        f"{recorded}. It is not yet borne out; trains measured since: {trains}.",
    )
