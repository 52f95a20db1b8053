"""Replays recordings and scans files through the same stages as live data, into the site's store."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from daemon.pipeline.processor import Processor, Report
from daemon.pipeline.retention import prune
from daemon.pipeline.stream_clock import StreamClock
from ingest.envelope.frames import Envelope
from ingest.files.recordings import open_recordings
from ingest.files.scans import ScansFile, concurrent, open_scans_file
from ingest.rows import Recording
from ingest.stream.continuity import StreamCounts
from ingest.tracking.tracker import Observation, StreamStarted, Tracker
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.maps import orient_by_file

BATCH_SCANS = 64
"""How many scans a replay stores in one transaction, which is kept short so that people can give verdicts
meanwhile.
"""
SCORED_BATCH_SCANS = 8
"""How many scans a replay stores in one transaction when a model is in use.

The batch is smaller than without a model, since each scan takes longer to score.
"""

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
    """Check the files, replay them in time order, and return a summary of what they held.

    `advance` is called with each further share of the work that is done, for a progress bar.
    """
    is_scans = [path.suffix.lower() == ".npz" for path in paths]
    scans_files = [
        open_scans_file(path, site.posts) for path, scans in zip(paths, is_scans, strict=True) if scans
    ]
    rows_paths = [path for path, scans in zip(paths, is_scans, strict=True) if not scans]
    rate_hz, spacing_m = rate_hz or site.source.known_rate_hz, spacing_m or site.source.spacing_m
    recordings = open_recordings(rows_paths, rate_hz, spacing_m, start)
    groups = concurrent(scans_files)
    orient_by_file(store, site, None if recordings else scans_files[0].chainage_m)
    processor = Processor(site, store, live=False, publish=publish)
    envelope, tracker = Envelope(), Tracker(site.trains)
    clock = StreamClock(tracker)
    jobs: list[tuple[float, Recording | list[ScansFile]]] = [
        (each.start_ns / 1e9, each) for each in recordings
    ]
    jobs += [(group[0].time.min(), group) for group in groups]
    for _, job in sorted(jobs, key=lambda job: job[0]):
        if isinstance(job, list):
            _process(processor, tracker.finish())
            _replay_scans(processor, job, site.state_dir, lambda share: advance(share / len(jobs)))
            continue
        for rows in job.pieces():
            for frame in envelope.push(rows):
                found = tracker.push(frame, processor.state.maps.at(frame.time))
                _process(processor, [*found, *clock.ticks(frame.time)])
            advance(len(rows.samples) / job.rows / len(jobs))
    _process(processor, tracker.finish())
    processor.finish()
    prune(site, store, processor.state.knowledge)
    return _summary(len(paths), recordings, scans_files, envelope.counts, processor)


def _process(processor: Processor, observations: Sequence[Report]) -> None:
    for observation in observations:
        if isinstance(observation, StreamStarted) and observation.off_map:
            raise SlabwatchError(observation.off_map)
    if observations:
        processor.process(observations)


def _replay_scans(processor: Processor, files: list[ScansFile], scratch: Path, advance: Advance) -> None:
    readers = (file.trains(processor.state.maps, scratch) for file in files)
    trains, count = heapq.merge(*readers, key=lambda train: train[1].start), 1
    while batch := list(islice(trains, count)):
        observations: list[Observation] = []
        for scans, passage in batch:
            observations += [*scans, passage]
        processor.process(observations)
        advance(len(batch) / sum(len(file.time) for file in files))
        most = SCORED_BATCH_SCANS if processor.scorer.classifier else BATCH_SCANS
        count = max(1, most // max(1, len(batch[0][0])))


def _summary(
    files: int,
    recordings: list[Recording],
    scans_files: list[ScansFile],
    stream: StreamCounts,
    processor: Processor,
) -> dict[str, Any]:
    channels = [each.layout.channels for each in recordings] + [len(each.chainage_m) for each in scans_files]
    return (
        {"files": files, "channels": max(channels)}
        | asdict(stream)
        | {
            "rows": stream.rows + sum(len(each.time) for each in scans_files),
            "passages": processor.counts["passages"],
            "passages_skipped": processor.counts["skipped"],
            "scans": processor.counts["scans"],
            "cases_raised": processor.case_updater.changes["raised"],
        }
    )
