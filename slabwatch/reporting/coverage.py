"""Works out whether each fragment of the line is monitored and, if it is not, why."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor, inf
from typing import Any

import numpy as np

from slabwatch.cases.system_faults import CUT, HOLD_REASONS, OFF_MAP, SILENCE
from slabwatch.errors import SlabwatchError
from slabwatch.observations.fragment_coverage import MISSED_TRAINS, REASONS, FragmentState
from slabwatch.observations.scan import scans_file_chainage
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M, format_position
from slabwatch.position.track_map import TrackMap
from slabwatch.site.knowledge import LISTED_M, PLANNED_WORK, Stretch, overlap
from slabwatch.store import scan_index
from slabwatch.store.cases import UNCLEARED_STATES, system_cases
from slabwatch.store.database import Store
from slabwatch.store.detector_state import coverages
from slabwatch.store.facts import ACQUISITION, LEARNING_BASIS, RELEARNING
from slabwatch.store.locks import monitor_running
from slabwatch.store.maps import Maps, read_maps
from slabwatch.store.planned_work import works
from slabwatch.store.scans import start_of_recent_passage
from slabwatch.times import rfc3339

MONITORED, WARMING_UP, NOT_MONITORED = STATES = "monitored", "warming up", "not monitored"
NO_SCAN = "no train has been scanned here yet"
PASSED_BY = f"the last {MISSED_TRAINS} or more trains were not scanned here"
MAP_CHANGED = "the track map has changed; `slabwatch run` or `replay` relearns the baselines"
BEING_RELEARNED = "the baselines are being relearned ({:.0%} done); new trains will be scored afterwards"
LESS_SENSITIVE = (
    "sensitivity is reduced for a few trains, while a new state of the line is learned, as after rain or a"
    " restart of the interrogator"
)
OFF_LINE = "beyond the end of the line"
NO_CHANNELS = "outside the channels that the interrogator sends"
UNMONITORED_REASONS = HOLD_REASONS | {
    SILENCE: "the interrogator is silent",
    OFF_MAP: "the track map covers none of the fibre",
}
"""The kinds of system case that stop a stretch from being monitored, each with the reason to show."""


@dataclass(frozen=True)
class Extent:
    """The first and last position of the line, and whether they are true chainages."""

    from_m: float
    to_m: float
    mapped: bool

    def require(self, from_m: float, to_m: float) -> None:
        """Refuse a stretch that lies wholly off the line."""
        if not overlap((from_m, to_m), (self.from_m, self.to_m), FRAGMENT_M):
            place, first, last = (format_position(m, self.mapped) for m in (from_m, self.from_m, self.to_m))
            raise SlabwatchError(f"{place} is not on this line, which runs from {first} to {last}")


@dataclass(frozen=True)
class CoverageStretch:
    """Neighbouring fragments that have the same state of coverage for the same reason."""

    from_m: int
    to_m: int
    state: str
    reason: str | None


@dataclass(frozen=True)
class Coverage:
    """The coverage of the whole line, as `slabwatch coverage` and the status page show it."""

    stretches: list[CoverageStretch]
    """The stretches in chainage order.

    There are no stretches until rows, scans or a map show where the line is.
    """
    mapped: bool
    running: bool | None
    """Whether the daemon or a replay is running.

    When neither a daemon nor a replay is running, the coverage is as it was at the newest scan.
    """
    newest_scan: float | None
    unmapped_fibre: list[Stretch]
    """Fibre distances that the interrogator sends, beyond the map's outermost ties."""
    less_sensitive_m: int = 0
    """How many monitored metres are less sensitive for a few trains, while the detector learns a change of
    the whole line, as after rain.
    """

    @property
    def notice(self) -> str | None:
        """A sentence that tells the user how much of the line is monitored less sensitively than usual, or
        None if no part is.
        """
        return f"On {self.less_sensitive_m:,} m, {LESS_SENSITIVE}." if self.less_sensitive_m else None

    def at(self, chainage_m: float) -> tuple[str, str | None]:
        """Return the state of one place and, if it is not monitored, the reason."""
        index = bisect_right(self.stretches, chainage_m, key=lambda part: part.to_m)
        if index < len(self.stretches) and (part := self.stretches[index]).from_m <= chainage_m:
            return part.state, part.reason
        return NOT_MONITORED, OFF_LINE if self.stretches else NO_SCAN

    def total_m(self, state: str) -> int:
        """Return the length of track that is in this state."""
        return sum(part.to_m - part.from_m for part in self.stretches if part.state == state)

    def as_json(self) -> dict[str, Any]:
        """Return the coverage as `coverage --json` prints it."""
        return {
            "running": self.running,
            "newest_scan": None if self.newest_scan is None else rfc3339(self.newest_scan),
            "mapped": self.mapped,
            **{f"{state.replace(' ', '_')}_m": self.total_m(state) for state in STATES},
            "reduced_sensitivity_m": self.less_sensitive_m,
            "notice": self.notice,
            "stretches": [
                {"from_m": part.from_m, "to_m": part.to_m, "state": part.state, "reason": part.reason}
                for part in self.stretches
            ],
            "unmapped_fibre_m": self.unmapped_fibre,
        }


def coverage(store: Store, now: float, first_map: TrackMap | None = None) -> Coverage:
    """The state of every fragment of the line.

    Working out the coverage writes nothing, and takes the same time however long the site's history is.

    `first_map` is the track map to use if the site has a table of tie points but has not yet stored a map
    from it.
    """
    maps = Maps((-inf,), (first_map,)) if first_map else read_maps(store)
    running = monitor_running(store.folder)
    newest, by_fibre = scan_index.newest_scan(store) or (None, True)
    track_map = maps.current
    fibre = _acquired_fibre(store) if by_fibre else None
    extent = line_extent(store, track_map)
    if extent is None:
        return Coverage([], track_map.mapped, running, newest, [])
    first = ceil(extent.from_m / FRAGMENT_M - 0.5)
    last = floor(extent.to_m / FRAGMENT_M - 0.5)
    fragments = np.arange(first, last + 1)
    middle_m = (fragments + 0.5) * FRAGMENT_M
    labels = np.full(len(fragments), NO_SCAN, object)

    basis = LEARNING_BASIS.read(store)
    stale_before = start_of_recent_passage(store, MISSED_TRAINS - 1)
    names = {FragmentState.MONITORED: MONITORED, FragmentState.WARMING_UP: WARMING_UP} | REASONS
    names[FragmentState.LESS_SENSITIVE] = LESS_SENSITIVE
    if relearning := RELEARNING.read(store):
        labels[:] = BEING_RELEARNED.format(relearning.share_done)
    elif basis and basis.maps_version != maps.version:
        labels[:] = MAP_CHANGED
    else:
        section_of, within = np.divmod(fragments, SECTION_M // FRAGMENT_M)
        for section, time, states in coverages(store):
            here = section_of == section
            labels[here] = (
                PASSED_BY if time < stale_before else [names[FragmentState(states[i])] for i in within[here]]
            )
    unmapped = []
    if fibre:
        beside_m = track_map.fibre(middle_m)
        labels[(beside_m < fibre[0] - FRAGMENT_M) | (beside_m > fibre[1] + FRAGMENT_M)] = NO_CHANNELS
        unmapped = unmapped_fibre(track_map, fibre)
    moments = [now] if running or newest is None else [now, newest]
    for (from_m, to_m), reason in _interrupted_stretches(store, moments, newest):
        labels[(middle_m + FRAGMENT_M / 2 > from_m) & (middle_m - FRAGMENT_M / 2 < to_m)] = reason

    less_sensitive = labels == LESS_SENSITIVE
    labels[less_sensitive] = MONITORED
    stretches, from_m = [], first * FRAGMENT_M
    for label, alike in groupby(labels):
        to_m = from_m + FRAGMENT_M * len(list(alike))
        state, why = (label, None) if label in STATES else (NOT_MONITORED, label)
        stretches.append(CoverageStretch(int(from_m), int(to_m), state, why))
        from_m = to_m
    return Coverage(
        stretches, track_map.mapped, running, newest, unmapped, FRAGMENT_M * int(less_sensitive.sum())
    )


def line_extent(store: Store, track_map: TrackMap) -> Extent | None:
    """Return where the line begins and ends, or None if that is not known yet.

    The line covers the map's ties (or without a map, the fibre) and whatever scans files cover.
    """
    if track_map.mapped:
        ends = [np.array(track_map.ties)[:, 1]]
        ends += [
            scans_file_chainage(track_map, axis) for axis in scan_index.axes(store, recent_files_only=True)
        ]
    else:
        ends = [scans_file_chainage(track_map, axis) for axis in scan_index.axes(store)]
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


def _interrupted_stretches(
    store: Store, moments: list[float], newest: float | None
) -> list[tuple[Stretch, str]]:
    """Return the stretches that planned work or a system case leaves unmonitored, each with its reason.

    The most important reason comes last in the list, so that it is the one shown where stretches overlap.
    """
    interrupted = [
        ((work.from_m, work.to_m), PLANNED_WORK)
        for work in works(store)
        if any(work.is_under_way(moment) for moment in moments)
    ]
    system = system_cases(store, UNCLEARED_STATES)
    for case in sorted(system, key=lambda case: (case.kind == SILENCE, case.kind == CUT)):
        stretch = (case.stretch[0] - LISTED_M, case.stretch[1] + LISTED_M)
        if case.kind in UNMONITORED_REASONS and case.is_open:
            interrupted.append((stretch, UNMONITORED_REASONS[case.kind]))
        # Closing a case does not bring the rows back; only a new scan shows that they are back.
        elif case.kind in (SILENCE, CUT, OFF_MAP) and (newest is None or newest <= case.updated_at):
            interrupted.append((stretch, f"no train has been scanned since case {case.id} was {case.state}"))
    return interrupted
