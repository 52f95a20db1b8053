"""Raises, revises and clears an arch's case from its measurements. Call these functions inside a transaction
of the site's store.
"""

import time
from collections.abc import Iterable
from math import inf

from slabwatch.cases.case import ARCHING, Case, case_id
from slabwatch.cases.lifecycle import Trigger, is_shelved_at, transition
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.store.arches import ArchMeasurement, KnownArch, add_measurement, arches, save_arch
from slabwatch.store.cases import Change, announce, find_case, has_case, save_case
from slabwatch.store.database import Store
from slabwatch.store.inspections import Inspection, Track, inspections

WORSE_MM = 0.5
"""An arch has worsened when it has grown this much since its case was raised or last worsened."""
SHOWED_ONCE = "The next inspection does not show this crest, so it is taken for no arch."
UNCERTAINTY_M = 1.0
"""The uncertainty of an arch's position on the reference run, whose own chainage may be further out."""


def follow(site: Site, store: Store, arch: KnownArch, model_version: str, knowledge: Knowledge) -> None:
    """Update the arch's case to match its measurements, whatever order the inspections arrived in."""
    measurement = arch.measurements[-1]
    gone_at = max((each.time for each in arch.measurements if each.is_gone), default=-inf)
    since_gone = [each for each in arch.detections if each.time >= gone_at]
    case = find_case(store, arch.case_id) if arch.case_id else None
    before = case.as_json(site.terms) if case else None
    if case is None or not case.is_open:
        fresh = [each for each in since_gone if _justifies_new_case(each, case)]
        if not fresh:
            return
        case, change = _new_case(site, store, arch, fresh[0]), "raised"
        if arch.repaired_at(case, knowledge, max(time.time(), measurement.time)) is not None:
            return
    else:
        change = _change(case, measurement, is_gone=gone_at > -inf and not since_gone)
    if change in ("raised", "worsened"):
        case.detail = case.detail | {"announced_mm": measurement.growth_mm}
    case.updated_at, case.model_version = max(case.updated_at, measurement.time), model_version
    _describe(case, arch)
    put_on_track(site, case, arch.track)
    case.structure = knowledge.structure_of(case)
    if case.state == "shelved":
        save_case(store, case)
    elif case.as_json(site.terms) != before:
        note = SHOWED_ONCE if change == "cleared" and arch.showed_once else ""
        announce(
            store,
            case,
            Change(case.id, case.updated_at, change, None, note, found_at=time.time()),
            site.redis is not None,
            site.terms,
        )
    arch.case_id = case.id
    save_arch(store, arch)


def add_later_measurements(store: Store, arch: KnownArch, track: Track, kept: Iterable[Inspection]) -> None:
    """Measure the arch in inspections that are dated later but were stored before it was found.

    Those inspections kept no rise that is small enough for an arch to have gone, so such a rise counts as 0.
    """
    times = {measurement.time for measurement in arch.measurements}
    for each in kept:
        unread = each.time > arch.measurements[0].time and each.time not in times
        comparable = each.result.reference_digest == track.reference
        if unread and comparable and each.result.risen_mm is not None and each.assessed(arch.chainage_m):
            near_m = (round(arch.chainage_m) + step_m for step_m in (-1, 0, 1))
            growth_mm = max(each.result.risen_mm.get(str(at_m), 0) for at_m in near_m)
            add_measurement(
                store, arch, each.id, ArchMeasurement(each.time, round(arch.carried_mm + growth_mm, 2))
            )


def has_open_case(store: Store, arch: KnownArch) -> bool:
    """Whether the arch has a case that has not been closed."""
    return arch.case_id is not None and find_case(store, arch.case_id).is_open


def raise_held(site: Site, store: Store, knowledge: Knowledge) -> None:
    """Raise the cases that were held back while several inspections were stored.

    Only the measurements since a crest last went are followed, so a crest that has gone again sends no alert.
    """
    versions = {(each.track, each.time): each.result.model_version for each in inspections(store)}
    for arch in arches(store):
        if has_open_case(store, arch):
            continue
        measurements = arch.measurements
        gone = max((index for index, each in enumerate(measurements) if each.is_gone), default=-1)
        for index in range(gone + 1, len(measurements)):
            arch.measurements = measurements[: index + 1]
            follow(site, store, arch, versions[arch.track, measurements[index].time], knowledge)


def move(site: Site, store: Store, arch: KnownArch, to_m: float) -> None:
    """Move the arch and its case to their chainage on the track's new reference run."""
    if arch.case_id:
        case = find_case(store, arch.case_id)
        was, (from_m, end_m), shift_m = site.terms.position(case), case.stretch, to_m - (case.chainage_m or 0)
        case.chainage_m, case.from_m, case.to_m = to_m, from_m + shift_m, end_m + shift_m
        if case.is_open and abs(shift_m) > UNCERTAINTY_M:
            change = Change(case.id, case.updated_at, "revised", None, f"{was} by the last reference")
            announce(store, case, change, site.redis is not None, site.terms)
        else:
            save_case(store, case)
    arch.chainage_m = to_m
    save_arch(store, arch)


def put_on_track(site: Site, case: Case, name: str) -> None:
    """Record which track an arch's case is on."""
    case.detail, case.summary = case.detail | {"track": name}, ""
    case.track = site.tracks.number_if_known(name)


def _justifies_new_case(measurement: ArchMeasurement, closed: Case | None) -> bool:
    if closed is None:
        return True
    worse: bool = measurement.growth_mm >= closed.detail["growth_mm"] + WORSE_MM
    return measurement.time > closed.updated_at and (worse or closed.state != "dismissed")


def _change(case: Case, measurement: ArchMeasurement, *, is_gone: bool) -> str:
    if is_gone and not case.confirmed:
        transition(case, "cleared", measurement.time)
        return "cleared"
    if is_shelved_at(case, measurement.time):
        return "revised"
    worse = measurement.growth_mm >= case.detail["announced_mm"] + WORSE_MM
    if not (worse or case.state == "shelved"):
        return "revised"
    trigger: Trigger = "worsened" if worse else "unshelved"
    transition(case, trigger, measurement.time)
    return trigger


def _new_case(site: Site, store: Store, arch: KnownArch, measurement: ArchMeasurement) -> Case:
    name = case_id(site.name, "geometry", arch.track, round(measurement.time), round(arch.chainage_m))
    while has_case(store, name):
        name = case_id(site.name, name)
    half_m = (measurement.wavelength_m or 0) / 2
    return Case(
        id=name,
        site=site.name,
        origin="geometry",
        kind=ARCHING,
        raised_at=measurement.time,
        updated_at=measurement.time,
        chainage_m=arch.chainage_m,
        from_m=arch.chainage_m - half_m,
        to_m=arch.chainage_m + half_m,
        uncertainty_m=UNCERTAINTY_M,
        mapped=True,
        map_version="geometry",
    )


def _describe(case: Case, arch: KnownArch) -> None:
    measurement, rate = arch.measurements[-1], arch.mm_per_month
    case.detail = case.detail | {
        "growth_mm": measurement.growth_mm,
        "amplitude_mm": measurement.amplitude_mm,
        "wavelength_m": measurement.wavelength_m,
        "growth_mm_per_month": rate,
        "inspections": len(arch.measurements),
    }
