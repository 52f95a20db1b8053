"""The commands that compare an inspection with its reference."""

from collections.abc import Sequence
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING

from geometry_batch.commands.options import (
    DEFAULT_READ_OPTIONS,
    Date,
    Method,
    OptionalConfig,
    ReadOptions,
    Reference,
    TrackName,
    Unassessed,
    check_outputs,
    chosen_model,
    ledger_of,
    listed_switches_m,
    open_archive,
    print_note,
    warn_if_undated,
)
from slabwatch.commands.options import Flag, Json, echo_time
from slabwatch.commands.output import print_json, print_table
from slabwatch.site.config import load_site
from slabwatch.store.arches import arches as known_arches
from slabwatch.store.inspections import inspections
from slabwatch.times import parse_time, to_the_day
from slabwatch.wording import counted

if TYPE_CHECKING:
    from geometry_batch.alignment.align import Alignment
    from geometry_batch.detection.unassessed import UnassessedStretch

ARCH_KEYS = (
    "position",
    "chainage_m",
    "amplitude_mm",
    "growth_mm",
    "wavelength_m",
    "score",
    "confidence",
    "rail",
)
STRETCH_KEYS = ("from_m", "to_m", "from", "to", "rail", "reason")
GROSS_OFFSET_M = 300.0
"""The user is told when the two runs' mileages differ by more than this, as after a typing mistake."""


def detect(
    reference: Reference,
    /,
    *inspection: Path,
    config: OptionalConfig = None,
    json: Json = False,
    out: Path | None = None,
    report: Path | None = None,
    unassessed: Unassessed = None,
    model: Path | None = None,
    method: Method = "continuous",
    date: Date = None,
    track: TrackName = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """List the arches in an inspection, worst first. With -c, also store it and raise cases.

    If the site already has a reference for the track, give only the inspection.

    Args:
        inspection: The summer run: one file, several files, or a folder of them.
        out: Write the arches as CSV too.
        report: Write an HTML page with the line's overview and a plot of each arch.
        model: A model file from `geometry train`. The default is the site's own, or else the built-in one.
    """
    from geometry_batch.alignment.align import align
    from geometry_batch.detection.detect import detect
    from geometry_batch.output.exports import write_records

    site = load_site(config) if config else None
    check_outputs([reference, *inspection, reading.ties, config, model], out, report, unassessed)
    reading, zone = reading.at(site), site.timezone if site else UTC
    time = parse_time(date, zone) if date else None
    day = None if time is None else to_the_day(time, zone)
    network = chosen_model(model, site)
    known, earlier = [], []
    if site is None:
        findings = detect(align(*reading.pair(reference, inspection), method), network)
        days = findings.alignment.inspection.days
        day = day or (to_the_day(min(days), zone) if len(days) == 1 else None)
    else:
        from geometry_batch.site.archive import Dating

        given, run = (
            reading.pair(reference, inspection) if inspection else (None, reading.inspection(reference))
        )
        with open_archive(site) as (store, archive):
            dating = (
                Dating(time, day)
                if day and time is not None
                else archive.date_of(run, inspection or [reference])
            )
            if given:
                alignment = align(given, run, method)
                if track:  # refuse a run of another track before its reference is stored
                    archive.names.candidates(run, archive.names.typed(track))
                kept, via = archive.track_of(given, track)
            else:
                (kept, alignment), via = archive.compare(run, track, method), None
            knowledge = ledger_of(site)
            findings = detect(alignment, network, listed_switches_m(site, knowledge, kept.name))
            archive.keep(kept, findings, dating, knowledge, via)
            if not via:
                known, earlier = known_arches(store, kept.name), inspections(store, kept.name)
        day = dating.day
        warn_if_undated(run.name, dating)
        elsewhere = f" Its cases have the chainage of that track's reference, {kept.source}." if via else ""
        print_note(f"Kept as the inspection of track {kept.name} on {day}.{elsewhere}")
    echo_time("--date", time, zone)
    arches = [arch.as_json(findings.alignment.reference.posts) for arch in findings.arches]
    _report_alignment(findings.alignment, findings.unassessed, unassessed)
    print_note(f"Arches: {len(arches)}, in the {findings.compared_m / 1000:.2f} km that were compared.")
    print_note(
        f"Expected false: {findings.expected_false:.1f}. With the runs exchanged: {findings.exchanged}."
    )
    if out:
        write_records(out, ARCH_KEYS, arches)
    if report:
        from geometry_batch.output.report import write_report

        write_report(report, findings, day, known, earlier)
    if json:
        return print_json(arches)
    rows = ([rank, *(arch[key] for key in ARCH_KEYS)] for rank, arch in enumerate(arches, 1))
    return print_table(("rank", *ARCH_KEYS), rows, "No arch was found where the runs were compared.")


def align(
    reference: Reference,
    /,
    *inspection: Path,
    out: Path | None = None,
    json: Json = False,
    unassessed: Unassessed = None,
    method: Method = "continuous",
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Correct an inspection's mileage to match its reference, and show how well the two agree.

    Args:
        inspection: The later run: one file, several files, or a folder of them.
        out: Write the inspection on the reference's grid as CSV, with empty cells where it has no match.
    """
    from geometry_batch.alignment.agreement import agreement
    from geometry_batch.alignment.align import align
    from geometry_batch.detection.unassessed import unassessed as left_out
    from geometry_batch.output.exports import write_aligned

    check_outputs([reference, *inspection, reading.ties], out, unassessed)
    alignment = align(*reading.pair(reference, inspection, others=out is not None), method)
    if out:
        write_aligned(out, alignment)
    _report_alignment(alignment, left_out(alignment), unassessed)
    rails = [vars(rail) for rail in agreement(alignment)]
    return (
        print_json(rails) if json else print_table(list(rails[0]), ([*rail.values()] for rail in rails), "")
    )


def images(
    reference: Reference,
    /,
    *inspection: Path,
    out: Path,
    arches_only: Flag = False,
    date: Date = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Save a 250 × 100 image of both runs' levels for each 20 m, named by date, mileage and rail.

    Args:
        inspection: The summer run: one file, several files, or a folder of them.
        out: The folder to save the images in. Each kilometre gives 200 images.
        arches_only: Save only the images in which an arch is found.
    """
    import numpy as np

    from geometry_batch.alignment.align import align
    from geometry_batch.detection.detect import detect
    from geometry_batch.detection.unassessed import unassessed
    from geometry_batch.detection.windows import window_count, window_of
    from geometry_batch.output.exports import write_images

    days = {parse_time(date, UTC)} if date else None
    alignment = align(*reading.pair(reference, inspection))
    days = days or set(alignment.inspection.days)
    count = len(alignment.place)
    windows = np.arange(window_count(count))
    if arches_only:
        crests = [arch.sample for arch in detect(alignment, chosen_model(None, None)).arches]
        windows = np.unique(window_of(np.array(crests, np.int64), count))
    written = write_images(
        out, alignment, windows, to_the_day(min(days), UTC) if len(days) == 1 else "undated"
    )
    _report_alignment(alignment, unassessed(alignment), None)
    print(f"Wrote {counted(written, 'image')} to {out}")


def _report_alignment(
    alignment: "Alignment", stretches: Sequence["UnassessedStretch"], path: Path | None
) -> None:
    """Tell the user, on standard error, of exchanged rails, a large mileage error and the stretches not
    compared.

    With `path`, the stretches that were not compared are also written to that file as CSV.
    """
    import numpy as np

    from geometry_batch.output.exports import write_records

    for run in (alignment.reference, alignment.inspection):
        if run.passed_over:
            print_note(f"{run.name}: passed over {', '.join(run.passed_over)}, as no part of the run.")
    if alignment.swapped:
        print_note("The car faced the other way, so the inspection's rails were exchanged.")
    if abs(offset_m := np.nanmedian((alignment.recorded_m - alignment.chainage_m)[::16])) > GROSS_OFFSET_M:
        print_note(
            f"The inspection's mileage is {offset_m:+,.0f} m from the reference's, but the track is the same."
        )
    records = [stretch.as_json(alignment.reference.posts) for stretch in stretches]
    for each in records:
        rail = "" if each["rail"] == "both" else f", {each['rail']} rail"
        length_m = each["to_m"] - each["from_m"]
        print_note(f"Unassessed: {each['from']} to {each['to']} ({length_m:,.0f} m{rail}): {each['reason']}.")
    if path:
        write_records(path, STRETCH_KEYS, records)
