"""Takes back what was stored by mistake: withdraws an inspection, and removes or renames a track.

Hold the state folder's `geometry` lock while calling these functions. Each is one transaction.
"""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from geometry_batch.site import arch_cases
from geometry_batch.site.references import delete_unused
from slabwatch.cases.case import Case
from slabwatch.cases.lifecycle import transition
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.store import inspections as stored
from slabwatch.store.arches import KnownArch, arches, delete_arch, save_arch
from slabwatch.store.cases import Change, announce, cases, find_case, save_case
from slabwatch.store.database import Store
from slabwatch.store.inspections import Inspection


def report_path(site: Site, source: str, day: str) -> Path:
    """Return where the inbox writes the report of an inspection."""
    name = re.sub(r"[^\w.-]+", "_", source)[:70]
    return site.state_dir / "geometry" / "reports" / f"{day}_{name}.html"


def find_inspection(kept: Sequence[Inspection], text: str) -> Inspection:
    """Return the one inspection that has this id, date or file name."""
    found = [
        each for each in kept if text in (str(each.id), each.result.day) or Path(text).name == each.source
    ]
    if not found:
        raise SlabwatchError(f"no inspection {text!r}; `slabwatch geometry inspections` lists them")
    if len(found) > 1:
        choices = ", ".join(f"{each.id} ({each.source}, track {each.track})" for each in found)
        raise SlabwatchError(f"{len(found)} inspections are {text!r}; give one id of {choices}")
    return found[0]


def withdraw(site: Site, store: Store, inspection: Inspection, knowledge: Knowledge, by: str) -> list[Case]:
    """Delete an inspection, and bring each arch's case into line with the inspections that remain.

    Return the open cases that no other inspection supports, after `_abandon` has dealt with them.
    """
    note = f"The inspection {inspection.source} of {inspection.result.day} was withdrawn."
    abandoned = []
    with store.transaction():
        stored.delete_inspection(store, inspection.id)
        (track,) = (each for each in stored.tracks(store) if each.name == inspection.track)
        remaining = stored.inspections(store, track.name)
        for arch in arches(store, track.name):
            if not arch.detections:
                abandoned += _abandon(site, store, arch, by, note)
            elif inspection.assessed(arch.chainage_m):
                _forget(store, arch, inspection)
                arch_cases.add_later_measurements(store, arch, track, remaining)
                arch_cases.follow(site, store, arch, remaining[-1].result.model_version, knowledge)
    report_path(site, inspection.source, inspection.result.day).unlink(missing_ok=True)
    return abandoned


def remove_track(site: Site, store: Store, name: str, by: str) -> list[Case]:
    """Delete a track with its reference, inspections and arches, and return the cases that were open."""
    with store.transaction():
        note = f"Track {name} was removed."
        abandoned = [case for arch in arches(store, name) for case in _abandon(site, store, arch, by, note)]
        removed = stored.inspections(store, name)
        stored.delete_track(store, name)
    for inspection in removed:
        report_path(site, inspection.source, inspection.result.day).unlink(missing_ok=True)
    delete_unused(site.state_dir / "geometry", stored.tracks(store))
    return abandoned


def rename_track(site: Site, store: Store, old: str, new: str, by: str) -> None:
    """Give a track another name, in its inspections, arches and cases too."""
    with store.transaction():
        stored.rename_track(store, old, new)
        for name in [
            case.id for case in cases(store) if case.origin == "geometry" and case.detail["track"] == old
        ]:
            case = find_case(store, name)  # an earlier alert of this loop may have linked it
            arch_cases.put_on_track(site, case, new)
            if case.is_open:
                change = Change(case.id, time.time(), "revised", by, f"Track {old} is now called {new}.")
                announce(store, case, change, site.redis is not None, site.terms)
            else:
                save_case(store, case)


def _abandon(site: Site, store: Store, arch: KnownArch, by: str, note: str) -> list[Case]:
    """Delete an arch and dismiss its open case, which is returned.

    A case that a person has confirmed stays open, because it no longer rests on the inspection.
    """
    case = find_case(store, arch.case_id) if arch.case_id else None
    if not (case and case.is_open and case.confirmed):
        delete_arch(store, arch)
    if not (case and case.is_open):
        return []
    if not case.confirmed:
        transition(case, "dismissed", case.updated_at)
        announce(
            store,
            case,
            Change(case.id, time.time(), "dismissed", by, note, without_visit=True),
            site.redis is not None,
            site.terms,
        )
    return [case]


def _forget(store: Store, arch: KnownArch, withdrawn: Inspection) -> None:
    """Undo what a withdrawn inspection did to an arch's case: its clearing, or the size last announced."""
    if arch.case_id is None:
        return
    case = find_case(store, arch.case_id)
    if case.state == "cleared" and case.closed_at == withdrawn.time:
        arch.case_id = None
        save_arch(store, arch)
    elif case.is_open:
        largest_mm = max(each.growth_mm for each in arch.measurements)
        case.detail = case.detail | {"announced_mm": min(case.detail["announced_mm"], largest_mm)}
        if case.updated_at == withdrawn.time:  # a wrong date must not keep later inspections from counting
            case.updated_at = max(case.raised_at, arch.measurements[-1].time)
        save_case(store, case)
