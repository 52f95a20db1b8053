"""The command `slabwatch geometry season`, which weighs all the inspections of a track together."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from geometry_batch.commands.options import (
    DEFAULT_READ_OPTIONS,
    OptionalConfig,
    ReadOptions,
    check_outputs,
    chosen_model,
    ledger_of,
    open_archive,
    print_note,
)
from geometry_batch.commands.site import print_arches
from slabwatch.commands.options import DEFAULT_CONFIG, Json
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.store.arches import arches
from slabwatch.store.inspections import inspections
from slabwatch.store.site_store import site_store


def season(
    *runs: Path,
    config: OptionalConfig = None,
    track: str | None = None,
    report: Path | None = None,
    model: Path | None = None,
    json: Json = False,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """List the arches that several inspections show, leaving out crests that the next inspection lacks.

    Args:
        runs: The reference, and then each dated inspection. With none, the site's inspections are used.
        track: Only this track of the site.
        report: Write an HTML page that draws the line by chainage against date, and each arch's growth.
        model: A model file from `geometry train`, for the runs that are given.
    """
    check_outputs([*runs, reading.ties, config, model], report)
    if not runs:
        return _show(load_site(config or DEFAULT_CONFIG), track, report, json)
    if config or track:
        raise SlabwatchError("give either runs or -c; `geometry detect` and the inbox add runs to a site")
    with TemporaryDirectory() as folder:
        site = Site.model_validate({"name": "season", "state_dir": folder}, context={"folder": Path(folder)})
        _store_runs(site, runs, reading, model)
        return _show(site, None, report, json, with_cases=False)


def _store_runs(site: Site, paths: tuple[Path, ...], reading: ReadOptions, model: Path | None) -> None:
    """Store a reference and its inspections in an empty site, one at a time so that few are in memory."""
    from geometry_batch.detection.detect import detect

    if len(paths) < 2:
        raise SlabwatchError("give the reference and then the inspections")
    network = chosen_model(model, None)
    with open_archive(site) as (_, archive):
        archive.set_reference(reading.runs(paths[:1])[0], None)
        for path in paths[1:]:
            run = replace(reading, ties=None).inspection(path)
            if not (date := archive.date_of(run, [path])).known:
                raise SlabwatchError(f"{run.name} has no date above its header; put 2026-03-25 in its name")
            track, alignment = archive.compare(run, None)
            archive.keep(track, detect(alignment, network), date, ledger_of(site))


def _show(site: Site, track: str | None, report: Path | None, json: bool, *, with_cases: bool = True) -> None:
    from geometry_batch.site.track_names import track_names

    with site_store(site, read_only=True) as store:
        name = track and track_names(site, store).existing(track)
        kept, known = inspections(store, name), arches(store, name)
        if not kept:
            raise SlabwatchError("there are no inspections; add one with `slabwatch geometry detect`")
        lasting = [arch for arch in known if arch.detections and not arch.showed_once]
        print_arches(
            site, store, lasting if with_cases else [replace(arch, case_id=None) for arch in lasting], json
        )
    passing = sum(arch.showed_once for arch in known)
    for each in kept:
        print_note(
            f"{each.source}: {each.result.compared_m / 1000:.2f} km of track {each.track} was compared."
        )
    print_note(f"Arches: {len(lasting)}. Crests that the next inspection lacked: {passing}.")
    if report:
        from geometry_batch.output.season import write_season

        write_season(report, kept, known, site.posts)
