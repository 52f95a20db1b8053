"""Whether each fragment is monitored, and if not, why."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor, inf
from typing import Any

import numpy as np

from slabwatch.cases.system_faults import CUT, HOLDING, OFF_MAP, SILENCE
from slabwatch.errors import SlabwatchError
from slabwatch.observations.fragment_coverage import MISSED_TRAINS, REASONS, Cover
from slabwatch.observations.scan import filed_chainage
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M, format_position
from slabwatch.position.track_map import TrackMap
from slabwatch.site.knowledge import LISTED_M, PLANNED_WORK, Stretch, overlap
from slabwatch.store import scan_index
from slabwatch.store.cases import STANDING_STATES, system_cases
from slabwatch.store.database import Store
from slabwatch.store.detector_state import coverages
from slabwatch.store.facts import ACQUISITION, LEARNING_BASIS, RELEARNING
from slabwatch.store.locks import monitor_running
from slabwatch.store.maps import Maps, read_maps
from slabwatch.store.planned_work import works
from slabwatch.store.scans import time_of_recent
from slabwatch.times import rfc3339

MONITORED, WARMING_UP, NOT_MONITORED = STATES = "monitored", "warming up", "not monitored"
NO_SCAN = "no train has been scanned here yet"
PASSED_BY = f"the last {MISSED_TRAINS} or more trains were not scanned here"
MAP_CHANGED = "the track map has changed; `slabwatch run` or `replay` relearns the baselines"
BEING_RELEARNED = "the baselines are being relearned ({:.0%} done); new trains will be scored afterwards"
OFF_LINE = "beyond the end of the line"
NO_CHANNELS = "outside the channels that the interrogator sends"
BLINDING = HOLDING | {
    SILENCE: "the interrogator is silent",
    OFF_MAP: "the track map covers none of the fibre",
}


@dataclass(frozen=True)
class Extent:
    from_m: float
    to_m: float
    mapped: bool

    def require(self, from_m: float, to_m: float) -> None:
        """Refuse a stretch that lies wholly off the line."""
        if not overlap((from_m, to_m), (self.from_m, self.to_m), FRAGMENT_M):
            place, first, last = (format_position(m, self.mapped) for m in (from_m, self.from_m, self.to_m))
            raise SlabwatchError(f"{place} is not on this line, which runs from {first} to {last}")


@dataclass(frozen=True)
class Run:
    """Neighbouring fragments that are alike."""

    from_m: int
    to_m: int
    state: str
    reason: str | None


@dataclass(frozen=True)
class Coverage:
    stretches: list[Run]
    """In chainage order; none if nothing tells where the line is."""
    mapped: bool
    running: bool | None
    """Unless true, the stretches say only how things stood at the newest scan."""
    newest_scan: float | None
    unmapped_fibre: list[Stretch]
    """Fibre distances that the interrogator sends, beyond the map's outermost ties."""

    def at(self, chainage_m: float) -> tuple[str, str | None]:
        """The state of one place, and why."""
        index = bisect_right(self.stretches, chainage_m, key=lambda run: run.to_m)
        if index < len(self.stretches) and (run := self.stretches[index]).from_m <= chainage_m:
            return run.state, run.reason
        return NOT_MONITORED, OFF_LINE if self.stretches else NO_SCAN

    def total_m(self, state: str) -> int:
        return sum(run.to_m - run.from_m for run in self.stretches if run.state == state)

    def as_json(self) -> dict[str, Any]:
        return {
            "running": self.running,
            "newest_scan": None if self.newest_scan is None else rfc3339(self.newest_scan),
            "mapped": self.mapped,
            **{f"{state.replace(' ', '_')}_m": self.total_m(state) for state in STATES},
            "stretches": [vars(run) for run in self.stretches],
            "unmapped_fibre_m": self.unmapped_fibre,
        }


def coverage(store: Store, now: float, first_map: TrackMap | None = None) -> Coverage:
    """The state of every fragment of the line. It only reads, and costs the same however long the history.

    `first_map` stands in for the stored maps, on a site that has yet to take in its first tie table.
    """
    maps = Maps((-inf,), (first_map,)) if first_map else read_maps(store)
    running = monitor_running(store.folder)
    newest, by_fibre = scan_index.newest_scan(store) or (None, True)
    track_map, fibre = maps.current, _acquired_fibre(store) if by_fibre else None
    extent = line_extent(store, track_map)
    if extent is None:
        return Coverage([], track_map.mapped, running, newest, [])
    first, last = ceil(extent.from_m / FRAGMENT_M - 0.5), floor(extent.to_m / FRAGMENT_M - 0.5)
    fragments = np.arange(first, last + 1)
    middle_m = (fragments + 0.5) * FRAGMENT_M
    labels = np.full(len(fragments), NO_SCAN, object)

    basis, stale_before = LEARNING_BASIS.read(store), time_of_recent(store, MISSED_TRAINS - 1)
    names = {Cover.MONITORED: MONITORED, Cover.WARMING_UP: WARMING_UP} | REASONS
    if relearning := RELEARNING.read(store):
        labels[:] = BEING_RELEARNED.format(relearning.share_done)
    elif basis and basis.maps_version != maps.version:
        labels[:] = MAP_CHANGED
    else:
        section_of, within = np.divmod(fragments, SECTION_M // FRAGMENT_M)
        for section, time, covers in coverages(store):
            here = section_of == section
            labels[here] = (
                PASSED_BY if time < stale_before else [names[Cover(covers[i])] for i in within[here]]
            )
    unmapped = []
    if fibre:
        beside_m = track_map.fibre(middle_m)
        labels[(beside_m < fibre[0] - FRAGMENT_M) | (beside_m > fibre[1] + FRAGMENT_M)] = NO_CHANNELS
        unmapped = unmapped_fibre(track_map, fibre)
    moments = [now] if running or newest is None else [now, newest]
    for (from_m, to_m), reason in _held(store, moments, newest):
        labels[(middle_m + FRAGMENT_M / 2 > from_m) & (middle_m - FRAGMENT_M / 2 < to_m)] = reason

    stretches, from_m = [], first * FRAGMENT_M
    for label, alike in groupby(labels):
        to_m = from_m + FRAGMENT_M * len(list(alike))
        state, why = (label, None) if label in STATES else (NOT_MONITORED, label)
        stretches.append(Run(int(from_m), int(to_m), state, why))
        from_m = to_m
    return Coverage(stretches, track_map.mapped, running, newest, unmapped)


def line_extent(store: Store, track_map: TrackMap) -> Extent | None:
    """The track between the map's ties or, with no map, along the fibre; and what scans files cover."""
    if track_map.mapped:
        ends = [np.array(track_map.ties)[:, 1]]
        ends += [filed_chainage(track_map, axis) for axis in scan_index.axes(store, filed_lately=True)]
    else:
        ends = [filed_chainage(track_map, axis) for axis in scan_index.axes(store)]
        ends.append(track_map.chainage(np.array(_acquired_fibre(store) or ())))
    known = np.concatenate(ends)
    known = known[np.isfinite(known)]
    return Extent(float(known.min()), float(known.max()), track_map.mapped) if len(known) else None


def unmapped_fibre(track_map: TrackMap, fibre: Stretch) -> list[Stretch]:
    """The ends of this stretch of fibre that lie beyond the outermost ties, and so have no chainage."""
    if not track_map.mapped:
        return []
    near_m, far_m = sorted(track_map.fibre(np.array([-inf, inf])).round().tolist())
    ends = (fibre[0], min(near_m, fibre[1])), (max(far_m, fibre[0]), fibre[1])
    return [(from_m, to_m) for from_m, to_m in ends if to_m - from_m > FRAGMENT_M]


def _acquired_fibre(store: Store) -> Stretch | None:
    layout = ACQUISITION.read(store)
    return (float(layout.from_fibre_m), float(layout.to_fibre_m)) if layout else None


def _held(store: Store, moments: list[float], newest: float | None) -> list[tuple[Stretch, str]]:
    """The stretches that planned work and system cases blind, the weightiest reason last."""
    held = [
        ((work.from_m, work.to_m), PLANNED_WORK)
        for work in works(store)
        if any(work.start <= moment < work.end for moment in moments)
    ]
    system = system_cases(store, STANDING_STATES)
    for case in sorted(system, key=lambda case: (case.kind == SILENCE, case.kind == CUT)):
        stretch = (case.stretch[0] - LISTED_M, case.stretch[1] + LISTED_M)
        if case.kind in BLINDING and case.is_open:
            held.append((stretch, BLINDING[case.kind]))
        # Closing a case does not bring the rows back; a train shows that they are.
        elif case.kind in (SILENCE, CUT, OFF_MAP) and (newest is None or newest <= case.updated_at):
            held.append((stretch, f"no train has been scanned since case {case.id} was {case.state}"))
    return held
