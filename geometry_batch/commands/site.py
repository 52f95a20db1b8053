"""The commands that keep a site's references, inspections and arches."""

import time
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from geometry_batch.commands.options import (
    DEFAULT_READ_OPTIONS,
    ReadOptions,
    chosen_model,
    ledger_of,
    listed_switches_m,
    open_archive,
    print_note,
    warn_if_undated,
)
from geometry_batch.site.arch_cases import raise_held
from geometry_batch.site.inbox import arrivals, fingerprint, label
from slabwatch.cases.case import Case
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json
from slabwatch.commands.output import plain, print_json, print_table, send_queued
from slabwatch.errors import SlabwatchError, describe
from slabwatch.position.chainage import format_position, parse_chainage
from slabwatch.site.config import Site, load_site
from slabwatch.site.knowledge import Knowledge
from slabwatch.store.arches import KnownArch, close_repaired
from slabwatch.store.arches import arches as known_arches
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_GEOMETRY_JOB, LastGeometryJob
from slabwatch.store.inspections import RESULT_FORM, inbox_entries, note_inbox_entry, tracks
from slabwatch.store.inspections import inspections as kept_inspections
from slabwatch.store.locks import folder_lock
from slabwatch.store.site_store import site_store
from slabwatch.times import rfc3339

NEAR_M = 50.0
"""`geometry arches PLACE` lists the arches within this distance of the place."""


def reference(
    *file: Path,
    config: Config = DEFAULT_CONFIG,
    track: str | None = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Make a winter run a track's reference, in place of the last. With no file, list the references.

    Args:
        file: The run: a file, a folder, or its parts.
        track: A name, such as up or down. None is needed if the site has one track, or the run's header
            names one that site.yaml has.
    """
    site = load_site(config)
    if file:
        (run,) = reading.at(site).runs(file)
        with open_archive(site) as (_, archive):
            archive.set_reference(run, track)
    with Store(site.state_dir, read_only=True) as store:
        print_table(("track", "reference"), ((t.name, t.source) for t in tracks(store)), "No references.")


def inbox(
    folder: Path | None = None,
    /,
    *,
    config: Config = DEFAULT_CONFIG,
    wait_s: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=86_400))] = 60.0,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Detect arches in whatever is new in the inbox, and write a report of each. No file is moved from the
    inbox.

    Args:
        folder: By default, the site's geometry.inbox. A folder inside it is one run in several files.
        wait_s: How long to wait for files that are still being copied, before leaving them for next time.
    """
    site, refused = load_site(config), []
    reading = reading.at(site)
    if (folder := folder or site.geometry.inbox) is None:
        raise SlabwatchError(f"{config} names no inbox; add `geometry: {{inbox: FOLDER}}`")
    with Store(site.state_dir) as store, folder_lock(site.state_dir, "inbox", wait=True):
        # What was refused is tried again when the user says how to read it.
        entries = inbox_entries(store).items()
        taken = {
            name: seen for name, (seen, refusal) in entries if not refusal or reading == DEFAULT_READ_OPTIONS
        }
        arrived, knowledge = list(arrivals(folder, taken, wait_s)), ledger_of(site)
        if site.kilometres:
            with open_archive(site):  # opening it renumbers the arches, as the ledger's places already are
                pass
        with store.transaction():
            close_repaired(store, knowledge, time.time(), site)
        if len(arrived) > 1:
            arrived.sort(key=lambda arrival: _day(arrival[0], reading) if arrival[1] else inf)
        for path, seen in arrived:
            try:
                is_last = path == arrived[-1][0]
                outcome = seen and _process_arrival(site, path, seen, reading, knowledge, is_last=is_last)
                refusal = None
            except SlabwatchError as error:
                outcome = refusal = describe(error).encode(errors="backslashreplace").decode()
                refused.append(label(path))
            if seen and outcome:
                note_inbox_entry(store, label(path), seen, refusal)
            (print_note if refusal else print)(
                plain(outcome or f"{label(path)}: still being copied; left for next time.")
            )
        with store.transaction():  # the last arrival was refused, or an earlier command was interrupted
            raise_held(site, store, knowledge)
        send_queued(site, store)
        if refused:
            raise SlabwatchError(f"not taken in: {', '.join(refused)}; each is tried again when it changes")
        LAST_GEOMETRY_JOB.write(store, LastGeometryJob(time.time()))


def _day(path: Path, reading: ReadOptions) -> float:
    """Return a run's date, for sorting.

    Only the date is kept, so that many waiting runs need not fit in memory at once.
    """
    with suppress(SlabwatchError, FileNotFoundError):
        return min(reading.inspection(path).days, default=inf)
    return inf


def _process_arrival(
    site: Site, path: Path, seen: str, reading: ReadOptions, knowledge: Knowledge, *, is_last: bool
) -> str | None:
    """Detect and store a run's arches, and return a summary. Return None if the run's file changed while it
    was being processed.

    New cases wait for the last arrival, since a later run may show that a crest is no arch.
    """
    from geometry_batch.detection.detect import detect
    from geometry_batch.output.report import write_report
    from geometry_batch.site.corrections import report_path

    run = reading.inspection(path)
    if fingerprint(path) != seen:
        return None
    with open_archive(site) as (store, archive):
        date = archive.date_of(run, [path])
        track, alignment = archive.compare(run, None)
        findings = detect(alignment, chosen_model(None, site), listed_switches_m(site, knowledge, track.name))
        archive.keep(track, findings, date, knowledge, hold_new_cases=True)
        if is_last:
            with store.transaction():
                raise_held(site, store, knowledge)
        known, earlier = known_arches(store, track.name), kept_inspections(store, track.name)
    warn_if_undated(run.name, date)
    report = report_path(site, run.name, date.day)
    report.parent.mkdir(exist_ok=True)
    write_report(report, findings, date.day, known, earlier)
    counts = f"arches: {len(findings.arches)}; unassessed stretches: {len(findings.unassessed)}"
    return f"{run.name}: {findings.compared_m / 1000:.2f} km of track {track.name}; {counts}; see {report}"


def arches(place: str | None = None, *, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """List every arch that has been found, with its growth at each inspection and its rate.

    Args:
        place: Only those near this, in metres or as K123+456.
    """
    site = load_site(config)
    at_m = parse_chainage(place, site.posts) if place else None
    with site_store(site, read_only=True) as store:
        near = [arch for arch in known_arches(store) if at_m is None or abs(arch.chainage_m - at_m) <= NEAR_M]
        print_arches(site, store, [arch for arch in near if arch.measurements], json)


def print_arches(site: Site, store: Store, known: list[KnownArch], json: bool) -> None:
    """Print arches with their histories and the states of their cases."""
    by_id = {case.id: case for case in cases(store)}
    found = [_as_json(arch, by_id.get(arch.case_id or ""), site) for arch in known]
    if json:
        return print_json(found)
    keys = ("track", "position", "growth_mm", "growth_mm_per_month", "standing", "case", "state")
    days = {each.time: each.result.day for each in kept_inspections(store)}
    histories = (
        ", ".join(f"{days[each.time]} {each.growth_mm:.1f}" for each in arch.measurements[-6:])
        for arch in known
    )
    rows = ([*(arch[key] for key in keys), history] for arch, history in zip(found, histories, strict=True))
    return print_table(
        (*keys, "history"), rows, "No arches. `slabwatch geometry inspections` says what was compared."
    )


def _as_json(arch: KnownArch, case: Case | None, site: Site) -> dict[str, Any]:
    return {
        "track": arch.track,
        "position": site.terms.position(case) if case else format_position(arch.chainage_m, True, site.posts),
        "chainage_m": round(arch.chainage_m, 2),
        "growth_mm": arch.measurements[-1].growth_mm,
        "growth_mm_per_month": arch.mm_per_month,
        "standing": arch.standing,
        "case": arch.case_id,
        "history": [
            {key: value for key, value in vars(measurement).items() if key != "gone_mm"}
            | {"time": rfc3339(measurement.time)}
            for measurement in arch.measurements
        ],
        "state": case and case.state,
    }


def inspections(*, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """List the inspections that have been kept, oldest first, and what the inbox refused."""
    site = load_site(config)
    with Store(site.state_dir, read_only=True) as store:
        kept, entries = kept_inspections(store), inbox_entries(store)
    for name, (_, refusal) in entries.items():
        if refusal:
            print_note(f"The inbox refused {name}: {refusal}")
    if json:
        return print_json(
            {"id": each.id, "time": rfc3339(each.time), "track": each.track, "source": each.source}
            | {
                key: value
                for key, value in RESULT_FORM.to_object(each.result).items()
                if key != "risen_mm" and value is not None
            }
            for each in kept
        )
    rows = (
        (
            each.result.day,
            each.track,
            each.source,
            f"{each.result.compared_m / 1000:.2f}",
            len(each.result.unassessed),
            each.result.arches,
            each.id,
        )
        for each in kept
    )
    return print_table(
        ("date", "track", "source", "compared km", "unassessed", "arches", "id"), rows, "No inspections."
    )
