"""What a case's page and its work order show: the evidence, what it means, and what lies around."""

from typing import Any

from daemon.service.site_status import SiteStatus
from daemon.web.case_list import ORIGINS
from daemon.web.charts import ArchCharts, Trend, arch_charts, trend
from daemon.web.surroundings import surroundings
from slabwatch.cases.case import ARCHING, Case
from slabwatch.reporting import case_wording
from slabwatch.reporting.case_evidence import Onset, case_size_db, onset
from slabwatch.site.config import Site
from slabwatch.site.knowledge import GUARD_M, Knowledge, overlap
from slabwatch.site.tracks import share_a_track
from slabwatch.store.arches import arches
from slabwatch.store.cases import changes, find_case
from slabwatch.store.maps import read_maps
from slabwatch.store.passages import data_time
from slabwatch.times import DAY_S

AFTER_CLOSING_S = 7 * DAY_S
LONGEST_TREND_S = 366 * DAY_S
LEAST_BEFORE_S = 0.5 * DAY_S
"""A case's chart begins at least this long before its change, to show the place's normal level."""
BEFORE_SHARE = 0.4
"""The chart gives the time before the change at least this share of what it gives the time since."""


def case_page(status: SiteStatus, knowledge: Knowledge, case: Case) -> dict[str, Any]:
    """Return the values that the templates `case.html` and `order.html` show."""
    site, store = status.site, status.store
    track = site.terms.track(case)
    record = changes(store, case.id)
    linked = [find_case(store, name) for name in case.linked]
    ledger = [
        entry
        for entry in knowledge.ledger
        if case.origin != "system" and overlap(entry.stretch, case.stretch, GUARD_M)
    ]
    # A case beyond the track map's ties has only a fibre distance, at which nothing is scored.
    is_on_line = case.chainage_m is not None and case.mapped == read_maps(store).current.mapped
    is_from_fibre = case.tally is not None and is_on_line
    began = onset(store, case) if is_from_fibre else None
    return {
        "case": case,
        "facts": case.as_json(site.terms),
        "track": track,
        "raised_by": ORIGINS[case.origin],
        "is_on_line": is_on_line,
        "size_db": case_size_db(case),
        "onset": began,
        "meaning": case_wording.meaning(case),
        "beginning": case_wording.beginning(case, began, site.timezone),
        "repair": case_wording.repair_result(case, record, site.timezone),
        "reach_m": case_wording.reach_m(case),
        "choices": _choices(case, site),
        "record": record,
        "repairs": [(each.time, "repaired") for each in record if each.change == "repaired"],
        "linked": linked,
        "ledger": ledger,
        "slabs": [entry for entry in ledger if entry.slab and share_a_track(entry.track, track)],
        "trend": _trend(status, case, began) if is_from_fibre else None,
        "around": surroundings(status, knowledge, case, began.time if began else case.raised_at)
        if is_from_fibre
        else None,
        "arches": _arches(status, [case, *linked]),
    }


def _trend(status: SiteStatus, case: Case, began: Onset | None) -> Trend:
    """Return the chart of a case's place, from before its change until now or until after it was closed."""
    newest = max(min(data_time(status.store), case.updated_at + AFTER_CLOSING_S), case.updated_at) + 1
    start = (began.normal_at or began.time) if began else case.raised_at
    since = start - max(LEAST_BEFORE_S, BEFORE_SHARE * (newest - start))
    return trend(status, case.chainage_m or 0, case.track, max(since, newest - LONGEST_TREND_S), newest)


def _arches(status: SiteStatus, cases: list[Case]) -> list[ArchCharts]:
    names = {case.id for case in cases if case.origin == "geometry"}
    known = arches(status.store) if names else []
    return [arch_charts(status, arch) for arch in known if arch.case_id in names and arch.measurements]


def _choices(case: Case, site: Site) -> list[str]:
    """Return what a crew can tick on the work order, in the words that a verdict takes."""
    kinds = [kind for kind, role in site.kinds.items() if role == "defect" and case.origin != "system"]
    return ["nothing", *([ARCHING] if case.origin == "geometry" or case.linked else []), *kinds]
