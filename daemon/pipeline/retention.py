"""Keeps the store within `retention.max_gb` by pruning the scans that came first and that nothing needs.

No clock is read, so data is never pruned for its date. Cases, their record and the outbox are never touched.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from math import inf

import structlog

from models.parameters import DEFAULTS
from slabwatch.site.config import Site
from slabwatch.site.knowledge import GUARD_M, Knowledge, Stretch, overlap
from slabwatch.store import pruning
from slabwatch.store.database import Store

log = structlog.get_logger()

BATCH_SCANS = 100
BASELINE_TRAINS = 2 * DEFAULTS.baseline.commissioning_trains
"""Per direction. Twice what a baseline takes, since a place misses the trains that are masked there."""
LEAD_TRAINS = 120
"""Per direction, before a place became known: an image reaches back 111 trains at most."""
LASTING_TRAINS = 500
"""Per direction, of an asset or an undated defect. It labels every scan there, so only a sample stays."""
NEWEST_TRAINS = 400
"""More than a restart reads back."""

Span = tuple[float, float]


def prune(site: Site, store: Store, knowledge: Knowledge, stop: threading.Event | None = None) -> int:
    """Say how many scans went. Each transaction is short, so that nothing waits long for the store."""
    limit, pruned, after = site.retention.max_bytes, 0, 0
    if pruning.used_bytes(store) <= limit:
        return 0
    kept: dict[int, list[Span]] = defaultdict(list)
    for section, span in _needed(store, knowledge):
        kept[section].append(span)
    while pruning.used_bytes(store) > limit and not (stop and stop.is_set()):
        batch = pruning.by_arrival(store, after, BATCH_SCANS, NEWEST_TRAINS)
        if not batch:
            log.warning("the store is over retention.max_gb, and all that is left must be kept; raise it")
            break
        after = batch[-1][0]
        if spare := [
            scan_id
            for scan_id, section, time in batch
            if not any(start <= time <= end for start, end in kept[section])
        ]:
            pruning.remove_scans(store, spare)
            pruned += len(spare)
    if pruned:
        log.info("pruned", scans=pruned, store_bytes=pruning.used_bytes(store))
    return pruned


def _needed(store: Store, knowledge: Knowledge) -> Iterator[tuple[int, Span]]:
    """Sections, each with a span of time whose scans baselines, labels or open cases rest on."""
    firsts: dict[int, list[float]] = defaultdict(list)
    for section, time in pruning.beginnings(store):
        firsts[section].append(time)
    anchors = {
        section: {(time, BASELINE_TRAINS, time) for time in times} for section, times in firsts.items()
    }
    for section, (from_m, to_m) in pruning.reaches(store):
        if section in anchors:  # or its first scan has come just now
            anchors[section].update(_anchors(knowledge, (from_m - GUARD_M, to_m + GUARD_M), firsts[section]))
    for section, own in anchors.items():
        for time, trains, until in own:
            far = pruning.trains_away(store, section, time, trains)
            yield section, (min(time, far), max(far, until))


def _anchors(knowledge: Knowledge, reach: Stretch, firsts: list[float]) -> Iterator[tuple[float, int, float]]:
    """A time, the trains to keep after it (or if negative, before), and a time up to which all are kept."""
    context = knowledge.context(inf, reach)
    for _, time in context.repairs:
        yield time, BASELINE_TRAINS, time
    for _, time in context.accepted:
        yield time, -LEAD_TRAINS, time
    for label in knowledge.labels():
        if not overlap((label.chainage_m, label.chainage_m), reach):
            continue
        if label.found is not None and label.kind in knowledge.defect_kinds:
            yield label.found, -LEAD_TRAINS, inf if label.repaired is None else label.repaired
        else:
            starts = firsts if label.found is None else [label.found]
            yield from ((start, LASTING_TRAINS, start) for start in starts)
            # It may have come long after the first trains, and the newest no longer show it.
            if label.repaired is not None:
                yield label.repaired, -LASTING_TRAINS, label.repaired
    for case in knowledge.cases:
        if case.origin == "das" and case.is_open and overlap(case.stretch, reach):
            yield case.raised_at, -LEAD_TRAINS, inf
