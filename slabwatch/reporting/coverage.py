"""Works out whether each fragment of the line is monitored and, if it is not, why."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from math import ceil, floor, inf
from typing import Any

import numpy as np

from slabwatch.cases.system_faults import CUT, HOLD_REASONS, OFF_MAP, SILENCE
from slabwatch.errors import SlabwatchError
from slabwatch.observations.fragment_coverage import MISSED_TRAINS, REASONS, FragmentState
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.observations.scan import scans_file_chainage
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M, Posts, format_position
from slabwatch.position.slack_loops import todays_ties
from slabwatch.position.track_map import TrackMap
from slabwatch.site.knowledge import LISTED_M, PLANNED_WORK, Stretch, overlap
from slabwatch.site.tracks import BOTH, Tracks, share_a_track
from slabwatch.store import scan_index
from slabwatch.store.cases import UNCLEARED_STATES, system_cases
from slabwatch.store.database import Store
from slabwatch.store.detector_state import coverages
from slabwatch.store.facts import ACQUISITION, LEARNING_BASIS, RELEARNING, TRAFFIC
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
OVERDUE = "too few of the trains that are usual at these hours have been scanned here"
DIVERTED = "this track's trains are using the other track"
DROWNED = "the noise has risen so near the trains' level that they cannot be followed"
OFF_LINE = "beyond the end of the line"
NO_CHANNELS = "outside the channels that the interrogator sends"
UNMONITORED_REASONS = HOLD_REASONS | {
    SILENCE: "the interrogator is silent",
    OFF_MAP: "the track map covers none of the fibre",
}
"""The kinds of system case that stop a stretch from being monitored, each with the reason to show."""

_LABELS = REASONS | {
    FragmentState.MONITORED: MONITORED,
    FragmentState.WARMING_UP: WARMING_UP,
    FragmentState.LESS_SENSITIVE: LESS_SENSITIVE,
}
_BEST_FIRST = MONITORED, LESS_SENSITIVE, WARMING_UP
"""The labels of track that is in use, best first. Every other label is a reason for not being monitored."""


@dataclass(frozen=True)
class Extent:
    """The first and last position of the line, and whether they are true chainages."""

    from_m: float
    to_m: float
    mapped: bool
    posts: Posts

    @property
    def end_fragments(self) -> tuple[int, int]:
        """The numbers of the first and the last fragment whose middle is on the line."""
        return ceil(self.from_m / FRAGMENT_M - 0.5), floor(self.to_m / FRAGMENT_M - 0.5)

    def require(self, from_m: float, to_m: float) -> None:
        """Refuse a stretch that lies wholly off the line."""
        if not overlap((from_m, to_m), (self.from_m, self.to_m), FRAGMENT_M):
            place, first, last = (
                format_position(m, self.mapped, self.posts) for m in (from_m, self.from_m, self.to_m)
            )
            raise SlabwatchError(f"{place} is not on this line, which runs from {first} to {last}")


@dataclass(frozen=True)
class CoverageStretch:
    """Neighbouring fragments that have the same state of coverage for the same reason."""

    from_m: int
    to_m: int
    state: str
    reason: str | None
    track: str
    """The name of the track that is in this state, or `both`. Any other track is in a better one."""


@dataclass(frozen=True)
class Coverage:
    """The coverage of the whole line, where each place is in the state of its worst track."""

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
    tracks: dict[str, "Coverage"] = field(default_factory=dict)
    """The coverage of each track by itself, by the track's name."""
    relearning: str | None = None
    """The reason that the stretches give while the baselines have yet to be relearned."""

    @property
    def notice(self) -> str | None:
        """A sentence that tells the user how much of the line is monitored less sensitively than usual, or
        None if no part is.
        """
        return f"On {self.less_sensitive_m:,} m, {LESS_SENSITIVE}." if self.less_sensitive_m else None

    def of(self, tracks: Tracks, track: int | None) -> "Coverage":
        """Return the coverage of one track, or of every track for None."""
        if track is None:
            return self
        return self.tracks.get(tracks.name(track)) or replace(self, stretches=[], tracks={})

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
            "reduced_sensitivity_m": self.less_sensitive_m,
            "notice": self.notice,
            **self._lengths_as_json(),
            "unmapped_fibre_m": self.unmapped_fibre,
            "tracks": {name: each._lengths_as_json() for name, each in self.tracks.items()},
        }

    def _lengths_as_json(self) -> dict[str, Any]:
        totals = {f"{state.replace(' ', '_')}_m": self.total_m(state) for state in STATES}
        return totals | {"stretches": [vars(part) for part in self.stretches]}


def coverage(store: Store, now: float, tracks: Tracks, first_map: TrackMap | None = None) -> Coverage:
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
    first, last = extent.end_fragments
    fragments = np.arange(first, last + 1)
    middle_m = (fragments + 0.5) * FRAGMENT_M
    labels = np.full((len(DIRECTIONS), len(fragments)), NO_SCAN, object)
    has_had_trains = np.zeros(len(DIRECTIONS), bool)

    stale_before = start_of_recent_passage(store, MISSED_TRAINS - 1)
    names = np.array([_LABELS[state] for state in FragmentState], object)
    if relearning := _relearning(store, maps):
        labels[:] = relearning
    else:
        section_of, within = np.divmod(fragments, SECTION_M // FRAGMENT_M)
        for section, time, states in coverages(store):
            here = section_of == section
            by_track = np.frombuffer(states, np.uint8).reshape(len(DIRECTIONS), -1)
            has_had_trains |= by_track[:, 0] != FragmentState.NO_TRAIN_YET
            labels[:, here] = PASSED_BY if time < stale_before else names[by_track[:, within[here]]]
        for row, section, reason in _unearned(store):
            here = np.flatnonzero(section_of == section)
            labels[row, [at for at in here if labels[row, at] in _BEST_FIRST]] = reason
    unmapped = []
    if fibre:
        beside_m = track_map.fibre(middle_m)
        labels[:, (beside_m < fibre[0] - FRAGMENT_M) | (beside_m > fibre[1] + FRAGMENT_M)] = NO_CHANNELS
        unmapped = unmapped_fibre(track_map, fibre)
    moments = [now] if running or newest is None else [now, newest]
    for (from_m, to_m), track, reason in _interrupted_stretches(store, moments, newest):
        rows = np.array([share_a_track(track, each) for each in DIRECTIONS])
        labels[np.ix_(rows, (middle_m + FRAGMENT_M / 2 > from_m) & (middle_m - FRAGMENT_M / 2 < to_m))] = (
            reason
        )

    def line_of(marks: list[tuple[str, str]], by_name: dict[str, Coverage]) -> Coverage:
        less_sensitive_m = FRAGMENT_M * sum(label == LESS_SENSITIVE for label, _ in marks)
        stretches = _stretches(first * FRAGMENT_M, marks)
        return Coverage(
            stretches, track_map.mapped, running, newest, unmapped, less_sensitive_m, by_name, relearning
        )

    own = _labels_by_name(labels.tolist(), tracks, has_had_trains.tolist())
    by_name = {name: line_of([(label, name) for label in row], {}) for name, row in own.items()}
    worst = cache(lambda labels: _worst(dict(zip(own, labels, strict=True))))
    return line_of(list(map(worst, zip(*own.values(), strict=True))), by_name)


def _relearning(store: Store, maps: Maps) -> str | None:
    """Return the reason to show if the baselines are being relearned, or must be."""
    if progress := RELEARNING.read(store):
        return BEING_RELEARNED.format(progress.share_done)
    basis = LEARNING_BASIS.read(store)
    return MAP_CHANGED if basis and basis.maps_version != maps.version else None


def _unearned(store: Store) -> Iterator[tuple[int, int, str]]:
    """Yield the row in `DIRECTIONS`, the section and the reason wherever trains are being missed."""
    stored = TRAFFIC.read(store)
    for record in stored.records if stored else ():
        if record.is_drowned or record.is_overdue:
            reason = DROWNED if record.is_drowned else DIVERTED if record.is_diverted else OVERDUE
            yield [*DIRECTIONS].index(record.track), record.section, reason


def _labels_by_name(
    labels: list[list[str]], tracks: Tracks, has_had_trains: list[bool]
) -> dict[str, list[str]]:
    """Give each of the site's tracks its fragments' labels, from those of the two directions."""
    if tracks.is_single:  # the trains of either direction show a defect of a single track
        return {tracks.name(None): [min(pair, key=_rank) for pair in zip(*labels, strict=True)]}
    # Where site.yaml names no tracks, only its trains show that a second track exists.
    return {
        tracks.name(track): row
        for track, row, is_used in zip(DIRECTIONS, labels, has_had_trains, strict=True)
        if is_used or tracks.usual or not any(has_had_trains)
    }


def _rank(label: str) -> int:
    if label in _BEST_FIRST:
        return _BEST_FIRST.index(label)
    return len(_BEST_FIRST) + (label == REASONS[FragmentState.NO_TRAIN_YET])


def _worst(by_name: dict[str, str]) -> tuple[str, str]:
    """Return the worst of the tracks' labels at one place, and the name of the track in that state."""
    name = max(by_name, key=lambda name: _rank(by_name[name]))
    is_shared = len(by_name) > 1 and len({_state(label) for label in by_name.values()}) == 1
    return by_name[name], BOTH if is_shared else name


def _state(label: str) -> str:
    return MONITORED if label == LESS_SENSITIVE else label if label in STATES else NOT_MONITORED


def _stretches(from_m: int, marks: list[tuple[str, str]]) -> list[CoverageStretch]:
    """Join neighbouring fragments that have the same (label, track's name)."""
    stretches = []
    for (label, name), alike in groupby(
        (MONITORED if label == LESS_SENSITIVE else label, name) for label, name in marks
    ):
        to_m = from_m + FRAGMENT_M * len(list(alike))
        stretches.append(
            CoverageStretch(from_m, to_m, _state(label), None if label in STATES else label, name)
        )
        from_m = to_m
    return stretches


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
    return (
        Extent(float(known.min()), float(known.max()), track_map.mapped, track_map.posts)
        if len(known)
        else None
    )


def unmapped_fibre(track_map: TrackMap, fibre: Stretch) -> list[Stretch]:
    """The ends of this stretch of fibre that lie beyond the outermost ties, and so have no chainage."""
    if not track_map.mapped:
        return []
    ties = todays_ties(track_map)
    near_m, far_m = float(round(ties[0][0])), float(round(ties[-1][0]))
    ends = (fibre[0], min(near_m, fibre[1])), (max(far_m, fibre[0]), fibre[1])
    return [(from_m, to_m) for from_m, to_m in ends if to_m - from_m > FRAGMENT_M]


def _acquired_fibre(store: Store) -> Stretch | None:
    layout = ACQUISITION.read(store)
    return (float(layout.from_fibre_m), float(layout.to_fibre_m)) if layout else None


def _interrupted_stretches(
    store: Store, moments: list[float], newest: float | None
) -> list[tuple[Stretch, int | None, str]]:
    """Return the stretches that planned work or a system case leaves unmonitored, each with its track
    and its reason.

    The most important reason comes last in the list, so that it is the one shown where stretches overlap.
    """
    interrupted = [
        ((work.from_m, work.to_m), work.track, PLANNED_WORK)
        for work in works(store)
        if any(work.is_under_way(moment) for moment in moments)
    ]
    system = system_cases(store, UNCLEARED_STATES)
    for case in sorted(system, key=lambda case: (case.kind == SILENCE, case.kind == CUT)):
        stretch = (case.stretch[0] - LISTED_M, case.stretch[1] + LISTED_M)
        if case.kind in UNMONITORED_REASONS and case.is_open:
            interrupted.append((stretch, None, UNMONITORED_REASONS[case.kind]))
        # Closing a case does not bring the rows back; only a new scan shows that they are back.
        elif case.kind in (SILENCE, CUT, OFF_MAP) and (newest is None or newest <= case.updated_at):
            interrupted.append(
                (stretch, None, f"no train has been scanned since case {case.id} was {case.state}")
            )
    return interrupted
