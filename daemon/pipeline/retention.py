"""Keeps the store within `retention.max_gb` by deleting the earliest stored scans that nothing needs.

Scans are deleted in order of arrival and never by their date, so a wrong clock cannot delete data. Cases,
their histories and the outbox are never deleted.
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
"""The most scans that one transaction deletes, so that other writers never wait long."""
BASELINE_TRAINS = 2 * DEFAULTS.baseline.commissioning_trains
"""The trains per direction that are kept for relearning a baseline.

Twice as many trains are kept as a baseline needs, because some trains are masked at any one place.
"""
LEAD_TRAINS = 120
"""The trains per direction that are kept from before a defect was found.

The trains kept are enough for the network's images, which reach back 111 trains at most.
"""
SAMPLE_TRAINS = 500
"""The trains per direction that are kept as training examples of an asset or an undated defect.

An asset or an undated defect labels every scan of its place, so without a limit none could be deleted.
"""
NEWEST_TRAINS = 450
"""This many of the newest trains are always kept, because the daemon rereads recent trains at a restart."""

Span = tuple[float, float]


def prune(site: Site, store: Store, knowledge: Knowledge, stop: threading.Event | None = None) -> int:
    """Delete unneeded scans until the store is within its limit, and return how many were deleted."""
    limit, pruned, after = site.retention.max_bytes, 0, 0
    if pruning.used_bytes(store) <= limit:
        return 0
    kept: dict[int, list[Span]] = defaultdict(list)
    for section, span in _spans_to_keep(store, knowledge):
        kept[section].append(span)
    while pruning.used_bytes(store) > limit and not (stop and stop.is_set()):
        batch = pruning.scans_in_stored_order(store, after, BATCH_SCANS, NEWEST_TRAINS)
        if not batch:
            log.warning("the store is over retention.max_gb, and all that is left must be kept; raise it")
            break
        after = batch[-1][0]
        if unneeded := [
            scan_id
            for scan_id, section, time in batch
            if not any(start <= time <= end for start, end in kept[section])
        ]:
            pruning.remove_scans(store, unneeded, site.timezone)
            pruned += len(unneeded)
    if pruned:
        log.info("pruned", scans=pruned, store_bytes=pruning.used_bytes(store))
    return pruned


def _spans_to_keep(store: Store, knowledge: Knowledge) -> Iterator[tuple[int, Span]]:
    """Yield (section, span of time) for the scans that baselines, labels or open cases depend on."""
    first_times: dict[int, list[float]] = defaultdict(list)
    for section, time in pruning.first_scans(store):
        first_times[section].append(time)
    rules = {
        section: {(time, BASELINE_TRAINS, time) for time in times} for section, times in first_times.items()
    }
    for section, (from_m, to_m) in pruning.section_stretches(store):
        if section in rules:  # absent only if the section's first scan arrived a moment ago
            rules[section].update(
                _keep_rules(knowledge, (from_m - GUARD_M, to_m + GUARD_M), first_times[section])
            )
    for section, own in rules.items():
        for time, trains, until in own:
            far = pruning.time_after_trains(store, section, time, trains)
            yield section, (min(time, far), max(far, until))


def _keep_rules(
    knowledge: Knowledge, reach: Stretch, first_times: list[float]
) -> Iterator[tuple[float, int, float]]:
    """Yield (time, trains, until) for each event on the stretch `reach` whose scans must be kept.

    `trains` trains per direction are kept after `time`, or before it if the number is negative. All the
    trains between `time` and `until` are kept too.
    """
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
            starts = first_times if label.found is None else [label.found]
            yield from ((start, SAMPLE_TRAINS, start) for start in starts)
            # An undated defect may have appeared late, so the trains just before its repair are kept.
            if label.repaired is not None:
                yield label.repaired, -SAMPLE_TRAINS, label.repaired
    for case in knowledge.cases:
        if case.origin == "das" and case.is_open and overlap(case.stretch, reach):
            yield case.raised_at, -LEAD_TRAINS, inf
