"""Recordings through the live monitor's stages, into the site's store."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from daemon.keeper import Keeper
from daemon.retention import prune
from ingest.envelope import Envelope
from ingest.files.recordings import open_recordings
from ingest.files.scans import ScansFile, concurrent, open_scans_file
from ingest.rows import Recording
from ingest.seams import StreamCounts
from ingest.tracker import Sighting, Started, Tracker
from slabwatch.config import Site
from slabwatch.errors import SlabwatchError
from slabwatch.store.database import Store
from slabwatch.store.maps import orient_by_file

BATCH_SCANS, SCORED_BATCH_SCANS = 64, 8
"""To a transaction, which is kept short so that verdicts can be given meanwhile."""

Advance = Callable[[float], None]


def replay(
    site: Site,
    store: Store,
    paths: Sequence[Path],
    *,
    rate_hz: float | None = None,
    spacing_m: float | None = None,
    start: float | None = None,
    publish: bool = False,
    advance: Advance = lambda share: None,
) -> dict[str, Any]:
    """Check the files, replay them in time order, and sum up. `advance` gets shares of the job."""
    is_scans = [path.suffix.lower() == ".npz" for path in paths]
    scans_files = [open_scans_file(path) for path, scans in zip(paths, is_scans, strict=True) if scans]
    rows_paths = [path for path, scans in zip(paths, is_scans, strict=True) if not scans]
    rate_hz, spacing_m = rate_hz or site.source.known_rate_hz, spacing_m or site.source.spacing_m
    recordings = open_recordings(rows_paths, rate_hz, spacing_m, start)
    groups = concurrent(scans_files)
    orient_by_file(store, None if recordings else scans_files[0].chainage_m)
    keeper = Keeper(site, store, live=False, publish=publish)
    envelope, tracker = Envelope(), Tracker(site.trains)
    jobs: list[tuple[float, Recording | list[ScansFile]]] = [
        (each.start_ns / 1e9, each) for each in recordings
    ]
    jobs += [(group[0].time.min(), group) for group in groups]
    for _, job in sorted(jobs, key=lambda job: job[0]):
        if isinstance(job, list):
            _keep(keeper, tracker.finish())
            _replay_scans(keeper, job, site.state_dir, lambda share: advance(share / len(jobs)))
            continue
        for rows in job.pieces():
            for frame in envelope.push(rows):
                _keep(keeper, tracker.push(frame, keeper.state.maps.at(frame.time)))
            advance(len(rows.samples) / job.rows / len(jobs))
    _keep(keeper, tracker.finish())
    prune(site, store, keeper.state.knowledge)
    return _summary(len(paths), recordings, scans_files, envelope.counts, keeper)


def _keep(keeper: Keeper, sightings: list[Sighting]) -> None:
    for sighting in sightings:
        if isinstance(sighting, Started) and sighting.off_map:
            raise SlabwatchError(sighting.off_map)
    if sightings:
        keeper.keep(sightings)


def _replay_scans(keeper: Keeper, files: list[ScansFile], scratch: Path, advance: Advance) -> None:
    readers = (file.trains(keeper.state.maps, scratch) for file in files)
    trains, count = heapq.merge(*readers, key=lambda train: train[1].start), 1
    while batch := list(islice(trains, count)):
        sightings: list[Sighting] = []
        for scans, passage in batch:
            sightings += [*scans, passage]
        keeper.keep(sightings)
        advance(len(batch) / sum(len(file.time) for file in files))
        most = SCORED_BATCH_SCANS if keeper.lookout.classifier else BATCH_SCANS
        count = max(1, most // max(1, len(batch[0][0])))


def _summary(
    files: int,
    recordings: list[Recording],
    scans_files: list[ScansFile],
    stream: StreamCounts,
    keeper: Keeper,
) -> dict[str, Any]:
    channels = [each.layout.channels for each in recordings] + [len(each.chainage_m) for each in scans_files]
    return (
        {"files": files, "channels": max(channels)}
        | asdict(stream)
        | {
            "rows": stream.rows + sum(len(each.time) for each in scans_files),
            "passages": keeper.counts["passages"],
            "passages_skipped": keeper.counts["skipped"],
            "scans": keeper.counts["scans"],
            "cases_raised": keeper.casebook.changes["raised"],
        }
    )
