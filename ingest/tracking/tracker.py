"""Frames to passages and scans."""

from dataclasses import dataclass

import numpy as np

from ingest.envelope.frames import Frame, frame_rows
from ingest.rows import Layout
from ingest.tracking.association import Vehicle, link
from ingest.tracking.cut_detector import Cut, CutWatch
from ingest.tracking.scan_extraction import Scanner
from ingest.tracking.train_filter import MIN_TRAVEL_M, is_train
from ingest.tracking.trajectory import COLLIDES, MAX_BRIDGE_M, MAX_SLACK_M, MAX_UNSEEN_M, Trajectory
from ingest.tracking.waterfall import Waterfall
from ingest.tracking.windows import WINDOW_M, cover
from slabwatch.observations.passage import Passage, passage_id
from slabwatch.observations.scan import Scan, section_channels, track_chainage
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Trains

MAX_HOLE_S = 5.0
"""After a longer hole in the stream, trains are found afresh."""
STEP_S = 0.5
INNER_STEPS = 6
"""Windows are searched once in this many steps, but every step where a train is about to leave."""
OVERDUE_S = 0.5
REMEMBERED_S = 120.0
MOST_OF_FIBRE = 0.65
UNMISTAKABLE_M = 180.0
"""With both ends crisp, as on a short fibre where a crossing hides the rest."""
ALIKE_DB = 8.0


@dataclass(frozen=True)
class StreamStarted:
    """Frames of a layout have begun."""

    time: float
    layout: Layout
    off_map: str | None
    """Why no train can be followed on it, until the layout or the map changes."""


Observation = StreamStarted | Scan | Passage | Cut


@dataclass(frozen=True)
class TrackerSnapshot:
    """What the tracker sees. The waterfall is its own, and goes on being written."""

    waterfall: Waterfall
    frames: int
    time: float
    """Of the last of those frames."""
    trains: list[tuple[Trajectory, float]]
    """Each with its speed in km/h."""


def off_map(layout: Layout, track_map: TrackMap) -> str | None:
    """What is wrong, if no channel lies beside the track."""
    if track_map.on_track(layout.fibre_m).any():
        return None
    return (
        f"the track map covers none of the fibre from {layout.fibre_m.min():.0f} to"
        f" {layout.fibre_m.max():.0f} m; check the ties and the channel spacing"
    )


class _LayoutTracker:
    """The tracking of frames in one layout."""

    def __init__(self, frame: Frame, track_map: TrackMap, trains: Trains) -> None:
        self.layout, self.track_map, self._trains = frame.layout, track_map, trains
        chainage_m = track_chainage(track_map, frame.layout.fibre_m)
        self._sections = {
            section: (channels, np.nanmin(chainage_m[channels]), np.nanmax(chainage_m[channels]))
            for section, channels in section_channels(chainage_m).items()
        }
        self._frame_s = frame_rows(frame.layout.rate_hz) / frame.layout.rate_hz
        self._waterfall = Waterfall(chainage_m, len(frame.energy), self._frame_s)
        self._step_frames = max(1, round(STEP_S / self._frame_s))
        self._begin(frame.time)

    def _begin(self, time: float) -> None:
        self._windows = cover(self._waterfall)
        self._cuts = CutWatch(self._waterfall, self.track_map.orientation)
        self._vehicles: list[Vehicle] = []
        self._origin = self._waterfall.frames
        self._time = time - self._frame_s
        self._slip = 0.0

    def push(self, frame: Frame) -> list[Observation]:
        found, waterfall = [], self._waterfall
        late_s = frame.time - self._time - self._frame_s
        if -self._frame_s < late_s <= MAX_HOLE_S:
            self._slip += late_s / self._frame_s
            if self._slip > 0.5:
                waterfall.add_holes(round(self._slip))
                self._slip -= round(self._slip)
        else:
            found = self.finish()
            waterfall.add_holes(waterfall.depth)
            self._begin(frame.time)
        self._time = frame.time
        waterfall.add(frame.energy)
        if cut := self._cuts.check(frame.time):
            found.append(cut)
        step, within = divmod(waterfall.frames - self._origin, self._step_frames)
        if not within:
            found += self._step(everywhere=step % INNER_STEPS == 0, final=False)
        return found

    def finish(self) -> list[Observation]:
        return self._step(everywhere=True, final=True)

    def snapshot(self) -> TrackerSnapshot:
        trains = [
            (vehicle.trace, self._speed_kmh(abs(vehicle.trace.slowness)))
            for vehicle in list(self._vehicles)
            if vehicle.id or (not vehicle.gone and self._seems_train(vehicle.trace))
        ]
        return TrackerSnapshot(self._waterfall, self._waterfall.frames, self._time, trains)

    def _step(self, everywhere: bool, final: bool) -> list[Observation]:
        now, windows = self._waterfall.frames, self._windows
        # On a fibre of one window, a train's first piece is also its last.
        leaving = [vehicle.trace for vehicle in self._vehicles if not vehicle.gone]
        leaving += [piece for window in windows[:1] + windows[1:][-1:] for piece in window.crossing]
        if not everywhere and not any(
            self._seems_train(trace) and self._exit(trace) <= now for trace in leaving
        ):
            return []
        pieces = [piece for window in windows for piece in window.search(final)]
        moved = [link(self._vehicles, piece) for piece in sorted(pieces, key=lambda piece: piece.head.min())]
        crossing = [piece for window in windows for piece in window.crossing]
        found: list[Observation] = []
        for vehicle in self._vehicles:
            if not vehicle.gone:
                vehicle.gone = final or self._has_left(vehicle, crossing)
                if vehicle.gone or vehicle in moved:
                    found += self._scans(vehicle, crossing, final)
                if vehicle.gone and vehicle.id:
                    found.append(self._passage(vehicle.id, vehicle.trace, self._company(vehicle, crossing)))
        oldest = now - REMEMBERED_S / self._frame_s
        self._vehicles = [v for v in self._vehicles if not v.gone or v.trace.tail[v.trace.front] > oldest]
        return found

    def _left_m(self, trace: Trajectory, end: int) -> float:
        """How far the trace stops short of that end of the fibre."""
        return float(abs(self._waterfall.cell_m[end] - trace.x[end]))

    def _exit(self, trace: Trajectory) -> float:
        """The frame by which the vehicle should have left the fibre, or have shown again."""
        ahead_m = min(self._left_m(trace, trace.front), MAX_UNSEEN_M + WINDOW_M)
        return float(trace.tail[trace.front] + ahead_m * abs(trace.slowness))

    def _has_left(self, vehicle: Vehicle, crossing: list[Trajectory]) -> bool:
        """Once it is due at the end, a doubtful piece ahead is waited for only until it is through."""
        now, trace = self._waterfall.frames, vehicle.trace
        if now < self._exit(trace) + (OVERDUE_S / self._frame_s) * (
            self._left_m(trace, trace.front) > MAX_BRIDGE_M
        ):
            return False
        ahead = [p for p in crossing if p.lead_m(trace) > MAX_BRIDGE_M and trace.mismatch(p) < COLLIDES]
        ahead = [p for p in ahead if p.crisp or abs(p.level_db - trace.level_db) < ALIKE_DB]
        for piece in ahead:
            if piece.tail[piece.front] < now and trace.crisp:
                vehicle.trace = vehicle.trace.joined(piece)
        return not ahead

    def _seems_train(self, trace: Trajectory) -> bool:
        return is_train(trace, self._speed_kmh(abs(trace.slowness)), self._trains)

    def _travelled(self, vehicle: Vehicle, final: bool) -> bool:
        """Whether it went far enough to be no local disturbance, or as far as fibre and data let it."""
        trace = vehicle.trace
        if trace.followed_m >= MIN_TRAVEL_M:
            return True
        if not vehicle.gone:
            return False
        unmistakable = trace.followed_m * trace.seen.all(axis=0).mean() >= UNMISTAKABLE_M
        if unmistakable or (trace.whole and len(trace.x) >= MOST_OF_FIBRE * len(self._waterfall.cell_m)):
            return True
        entered, left = (self._left_m(trace, end) < WINDOW_M / 2 for end in (trace.back, trace.front))
        reach = WINDOW_M / 2 * abs(trace.slowness)
        began = trace.head[trace.back] - reach < self._origin
        ended = final and trace.tail[trace.front] + reach > self._waterfall.frames
        return trace.crisp and bool(
            (entered and ended) or (began and left) or (began and ended and trace.followed_m > WINDOW_M / 2)
        )

    def _scans(self, vehicle: Vehicle, crossing: list[Trajectory], final: bool) -> list[Scan]:
        """Cut the scan as far as the train has gone, and give the sections that this completes."""
        trace = vehicle.trace
        if not (vehicle.id or self._seems_train(trace)):
            return []
        scanner = vehicle.scanner = vehicle.scanner or Scanner(self._waterfall)
        scanner.advance(trace, MAX_BRIDGE_M if vehicle.gone else 0.0)
        passed = [
            section
            for section, (_, low_m, high_m) in self._sections.items()
            if section not in scanner.taken
            and (trace.x[0] <= high_m and low_m <= trace.x[-1])
            and (vehicle.gone or (high_m < trace.x[-1] if trace.direction > 0 else trace.x[0] < low_m))
        ]
        if not passed or not (vehicle.id or self._travelled(vehicle, final)):
            return []
        name = vehicle.id or passage_id(self._start(trace), trace.direction, trace.x[trace.back])
        vehicle.id = name
        scanner.taken.update(passed)
        company = self._company(vehicle, crossing)
        trains = self._oncoming(trace, company)
        scans = []
        for section in passed[:: trace.direction]:
            channels, low_m, high_m = self._sections[section]
            level_db = scanner.take(channels, trace, trains, company)
            if np.isfinite(level_db).any():
                time = self._unix(float(np.mean(trace.edges_at(np.array([(low_m + high_m) / 2])))))
                fibre_m, simulated = self.layout.fibre_m[channels], self.layout.simulated
                scans.append(
                    Scan(
                        name,
                        section,
                        time,
                        trace.direction,
                        level_db,
                        fibre_m,
                        True,
                        self.track_map,
                        simulated,
                    )
                )
        return scans

    def _company(self, vehicle: Vehicle, crossing: list[Trajectory]) -> list[Trajectory]:
        """All else that is known to have been on the fibre lately."""
        others = [other.trace for other in self._vehicles if other is not vehicle] + crossing
        return [other for other in others if vehicle.trace.mismatch(other) > 1]

    def _oncoming(self, trace: Trajectory, company: list[Trajectory]) -> list[Trajectory]:
        return [other for other in company if other.direction != trace.direction and self._seems_train(other)]

    def _passage(self, name: str, trace: Trajectory, company: list[Trajectory]) -> Passage:
        trains = self._oncoming(trace, company)
        ends, now = [trace.back, trace.front], self._waterfall.frames
        heads, tails = trace.edges_at(self._waterfall.cell_m[ends])
        under_way = heads[0] < self._origin or tails[1] > now + OVERDUE_S / self._frame_s
        lost = max(self._left_m(trace, end) for end in ends) > MAX_SLACK_M
        return Passage(
            id=name,
            start=self._start(trace),
            end=self._unix(min(trace.tail[trace.front], now - 1)),
            direction=trace.direction,
            speed_kmh=round(self._speed_kmh(trace.mean_pace(trains)), 1),
            length_m=round(trace.length_m, 1),
            from_m=round(float(trace.x[trace.back]), 1),
            to_m=round(float(trace.x[trace.front]), 1),
            partial=bool(under_way or lost),
            mapped=self.track_map.mapped,
            map_version=self.track_map.version,
            loops=tuple(
                (round(float(self.track_map.fibre(np.array(at_m))), 1), round(length_m, 1))
                for at_m, length_m in trace.loops()
            ),
        )

    def _speed_kmh(self, pace: float) -> float:
        return 3.6 / (pace * self._frame_s)

    def _start(self, trace: Trajectory) -> float:
        return self._unix(max(trace.head[trace.back], self._origin))

    def _unix(self, frame: float) -> float:
        return round(float(self._time + (frame - self._waterfall.frames + 1) * self._frame_s), 3)


class Tracker:
    """Frames in; scans as trains clear each section, and a passage as each train leaves."""

    def __init__(self, trains: Trains) -> None:
        self._trains = trains
        self._begun: tuple[Layout, TrackMap] | None = None
        self._current: _LayoutTracker | None = None

    def push(self, frame: Frame, track_map: TrackMap) -> list[Observation]:
        found: list[Observation] = []
        if self._begun is None or not self._begun[0].matches(frame.layout) or self._begun[1] != track_map:
            started = StreamStarted(frame.time, frame.layout, off_map(frame.layout, track_map))
            found = [*self.finish(), started]
            self._begun = frame.layout, track_map
            self._current = None if started.off_map else _LayoutTracker(frame, track_map, self._trains)
        return found + self._current.push(frame) if self._current else found

    def finish(self) -> list[Observation]:
        """The data has ended: give the trains that were still on the fibre."""
        current, self._current, self._begun = self._current, None, None
        return current.finish() if current else []

    def snapshot(self) -> TrackerSnapshot | None:
        """The last minutes of the fibre, if frames are coming. Any thread may ask."""
        current = self._current
        return current.snapshot() if current else None
