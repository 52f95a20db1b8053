"""How an arch's readings raise, revise and clear its case. Every call belongs inside a transaction."""

import time
from math import inf

from slabwatch.cases.case import ARCHING, Case, case_id
from slabwatch.cases.lifecycle import Trigger, is_shelved_at, transition
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.store.arches import ArchMeasurement, KnownArch, save_arch
from slabwatch.store.cases import Change, announce, find_case, has_case, save_case
from slabwatch.store.database import Store

WORSE_MM = 0.5
GONE_MM = 0.4
UNCERTAINTY_M = 1.0
"""Against the reference, whose own mileage may be further out."""


def follow(
    site: Site, store: Store, arch: KnownArch, model_version: str, knowledge: Knowledge, absent_at: float
) -> None:
    """Bring the arch's case into line with its readings, in whatever order they came.

    An inspection at `absent_at` showed no rise there, but was kept before the arch was known.
    """
    reading = arch.readings[-1]
    gone = (each.time for each in arch.readings if each.amplitude_mm is None and each.growth_mm < GONE_MM)
    gone_at = max(gone, default=-inf)
    standing = [each for each in arch.sightings if each.time >= gone_at]
    case = find_case(store, arch.case_id) if arch.case_id else None
    before = case.as_json() if case else None
    if case is None or not case.is_open:
        news = [each for each in standing if each.time >= absent_at and _is_news(each, case)]
        if not news:
            return
        case, change = _new_case(site, store, arch, news[0]), "raised"
        if arch.repaired_at(case, knowledge, max(time.time(), reading.time)) is not None:
            return
    else:
        change = _change(case, reading, is_gone=gone_at > -inf and not standing)
    if change in ("raised", "worsened"):
        case.detail = case.detail | {"announced_mm": reading.growth_mm}
    case.updated_at, case.model_version = max(case.updated_at, reading.time), model_version
    _describe(case, arch)
    if case.state == "shelved":
        save_case(store, case)
    elif case.as_json() != before:
        announce(store, case, Change(case.id, case.updated_at, change, None, ""), site.redis is not None)
    arch.case_id = case.id
    save_arch(store, arch)


def move(site: Site, store: Store, arch: KnownArch, to_m: float) -> None:
    """Give the arch and its case the chainage of a new reference."""
    if arch.case_id:
        case = find_case(store, arch.case_id)
        was, (from_m, end_m), shift_m = case.position, case.stretch, to_m - arch.chainage_m
        case.chainage_m, case.from_m, case.to_m = to_m, from_m + shift_m, end_m + shift_m
        if case.is_open and abs(shift_m) > UNCERTAINTY_M:
            change = Change(case.id, case.updated_at, "revised", None, f"{was} by the last reference")
            announce(store, case, change, site.redis is not None)
        else:
            save_case(store, case)
    arch.chainage_m = to_m
    save_arch(store, arch)


def _is_news(reading: ArchMeasurement, closed: Case | None) -> bool:
    if closed is None:
        return True
    worse: bool = reading.growth_mm >= closed.detail["growth_mm"] + WORSE_MM
    return reading.time > closed.updated_at and (worse or closed.state != "dismissed")


def _change(case: Case, reading: ArchMeasurement, *, is_gone: bool) -> str:
    if is_gone and not case.confirmed:
        transition(case, "cleared", reading.time)
        return "cleared"
    if is_shelved_at(case, reading.time):
        return "revised"
    worse = reading.growth_mm >= case.detail["announced_mm"] + WORSE_MM
    if not (worse or case.state == "shelved"):
        return "revised"
    trigger: Trigger = "worsened" if worse else "unshelved"
    transition(case, trigger, reading.time)
    return trigger


def _new_case(site: Site, store: Store, arch: KnownArch, reading: ArchMeasurement) -> Case:
    name = case_id(site.name, "geometry", arch.track, round(reading.time), round(arch.chainage_m))
    while has_case(store, name):
        name = case_id(site.name, name)
    half_m = (reading.wavelength_m or 0) / 2
    return Case(
        id=name,
        site=site.name,
        origin="geometry",
        kind=ARCHING,
        raised_at=reading.time,
        updated_at=reading.time,
        chainage_m=arch.chainage_m,
        from_m=arch.chainage_m - half_m,
        to_m=arch.chainage_m + half_m,
        uncertainty_m=UNCERTAINTY_M,
        mapped=True,
        map_version="geometry",
    )


def _describe(case: Case, arch: KnownArch) -> None:
    reading, rate = arch.readings[-1], arch.mm_per_month
    trend = "" if rate is None else f", changing by {rate:+.1f} mm a month"
    case.summary = f"On track {arch.track}, the level is up by {reading.growth_mm:.1f} mm{trend}."
    case.detail = case.detail | {
        "track": arch.track,
        "growth_mm": reading.growth_mm,
        "amplitude_mm": reading.amplitude_mm,
        "wavelength_m": reading.wavelength_m,
        "growth_mm_per_month": rate,
        "inspections": len(arch.readings),
    }
