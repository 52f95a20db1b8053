"""Frames to passages and scans: links the windows' pieces, and judges which of them are trains."""

import math
from dataclasses import dataclass, field

import numpy as np

from ingest import scanning
from ingest.envelope import Frame, frame_rows
from ingest.trace import MAX_BRIDGE_M, MAX_SLACK_M, MAX_UNSEEN_M, Trace, distance_to
from ingest.waterfall import Waterfall
from ingest.windows import WINDOW_M, cover
from slabwatch.arrays import F32, Bools
from slabwatch.config import Trains
from slabwatch.passage import Passage, passage_id
from slabwatch.scan import Scan, section_channels, track_chainage
from slabwatch.track_map import TrackMap

MAX_HOLE_S = 5.0
"""After a longer hole in the stream, trains are found afresh."""
STEP_S = 0.5
INNER_STEPS = 4
"""The end windows, on which a passage's event waits, are searched every step; the rest this seldom."""
OVERDUE_S = 0.5
REMEMBERED_S = 120.0
MIN_TRAVEL_M = 400.0
SHORTEST_EXTRA_DB = 15.0
ROAD_KMH, ROAD_EXTRA_DB = 110.0, 8.0
AS_LOUD_DB = 6.0
"""A vehicle that is no train still spoils the scan of one that is less than this much louder."""

Finding = Scan | Passage


@dataclass(eq=False)
class _Vehicle:
    trace: Trace
    id: str | None = None
    """Given once it has been judged a train, which then stands."""
    level_db: F32 | None = None
    """(band, channel): its scan so far."""
    cut: Bools | None = None
    sent: set[int] = field(default_factory=set)


class _Stretch:
    """The tracking of one unbroken run of frames."""

    def __init__(self, frame: Frame, track_map: TrackMap, trains: Trains) -> None:
        self.layout, self._map, self._trains = frame.layout, track_map, trains
        self._chainage_m = track_chainage(track_map, frame.layout.fibre_m)
        self._sections = {
            section: (channels, np.nanmin(self._chainage_m[channels]), np.nanmax(self._chainage_m[channels]))
            for section, channels in section_channels(self._chainage_m).items()
        }
        self._frame_s = frame_rows(frame.layout.rate_hz) / frame.layout.rate_hz
        self._waterfall = Waterfall(self._chainage_m, len(frame.energy), self._frame_s)
        self._step_frames = max(1, round(STEP_S / self._frame_s))
        self._running: list[_Vehicle] = []
        self._gone: list[_Vehicle] = []
        self._begin(frame.time)

    def _begin(self, time: float) -> None:
        self._windows = cover(self._waterfall)
        self._origin = self._waterfall.frames
        self._time = time - self._frame_s
        self._slip = 0.0
        self._gone.clear()

    def push(self, frame: Frame) -> list[Finding]:
        found = []
        late_s = frame.time - self._time - self._frame_s
        if not -self._frame_s < late_s <= MAX_HOLE_S:
            found = self.finish()
            self._waterfall.add_holes(self._waterfall.depth)
            self._begin(frame.time)
        else:
            self._slip += late_s / self._frame_s
            if self._slip > 0.5:
                self._waterfall.add_holes(round(self._slip))
                self._slip -= round(self._slip)
        self._time = frame.time
        self._waterfall.add(frame.energy)
        step, within = divmod(self._waterfall.frames - self._origin, self._step_frames)
        if not within:
            found += self._step(everywhere=step % INNER_STEPS == 0, final=False)
        return found

    def finish(self) -> list[Finding]:
        return self._step(everywhere=True, final=True)

    def _step(self, everywhere: bool, final: bool) -> list[Finding]:
        windows, self._final = self._windows, final
        pieces = [piece for window in windows[:1] + windows[1:][-1:] for piece in window.search(final)]
        if everywhere or pieces or any(self._overdue(vehicle.trace) for vehicle in self._running):
            pieces += [piece for window in windows[1:-1] for piece in window.search(final)]
        moved = [self._link(piece) for piece in sorted(pieces, key=lambda piece: piece.head.min())]
        crossing = [piece for window in windows for piece in window.crossing]
        found: list[Finding] = []
        for vehicle in list(self._running):
            trace = vehicle.trace
            over = final or (self._overdue(trace) and all(trace.mismatch(p) > 1 for p in crossing))
            if vehicle in moved or over:
                found += self._scans(vehicle, crossing, over)
            if over:
                self._running.remove(vehicle)
                self._gone.append(vehicle)
                if vehicle.id is not None:
                    found.append(self._passage(vehicle.id, trace))
        oldest = self._waterfall.frames - REMEMBERED_S / self._frame_s
        self._gone = [vehicle for vehicle in self._gone if vehicle.trace.tail[vehicle.trace.front] > oldest]
        return found

    def _link(self, piece: Trace) -> _Vehicle:
        """Give the piece to the vehicle that it fits best. A late piece of one that is gone is dropped."""
        fits = [(vehicle.trace.mismatch(piece), vehicle) for vehicle in self._running + self._gone]
        fits = [(mismatch, vehicle) for mismatch, vehicle in fits if mismatch <= 1]
        if not fits:
            self._running.append(_Vehicle(piece))
            return self._running[-1]
        # Among equal fits, as across slack, a train is nearer in level to itself than to a car.
        _, best = min(fits, key=lambda fit: fit[0] + abs(fit[1].trace.sustained_db - piece.sustained_db) / 10)
        best.trace = best.trace.joined(piece)
        if best in self._gone and best.id is None:
            self._gone.remove(best)
            self._running.append(best)
        for _, other in fits:
            if other is not best and other in self._running and None in (best.id, other.id):
                best = self._merged(best, other)
        return best

    def _merged(self, one: _Vehicle, other: _Vehicle) -> _Vehicle:
        """One vehicle in place of two, if a piece has shown them to be the same."""
        if one in self._gone or one.trace.mismatch(other.trace) > 1:
            return one
        keep, drop = (one, other) if other.id is None else (other, one)
        keep.trace = keep.trace.joined(drop.trace)
        self._running.remove(drop)
        return keep

    def _overdue(self, trace: Trace) -> bool:
        """Whether the vehicle should have left the fibre by now, or have shown again."""
        cell_m, front = self._waterfall.cell_m, trace.front
        left_m = abs(cell_m[front] - trace.x[front])
        grace = OVERDUE_S / self._frame_s if left_m > MAX_BRIDGE_M else 0.0
        due = trace.tail[front] + min(left_m, MAX_UNSEEN_M + WINDOW_M) * abs(trace.slowness) + grace
        return bool(self._waterfall.frames >= due)

    def _is_train(self, trace: Trace) -> bool:
        """Whether it is long and loud enough. The more it could be road traffic, the louder it must be."""
        lengths = trace.length_m / self._trains.min_length_m
        if lengths < 1:
            return False
        extra_db = SHORTEST_EXTRA_DB - 30 * math.log10(lengths)
        if np.ptp(trace.x) < 2 * WINDOW_M and self._speed_kmh(abs(trace.slowness)) < ROAD_KMH:
            extra_db = max(extra_db, ROAD_EXTRA_DB)
        return trace.sustained_db >= self._trains.min_level_db + max(0.0, extra_db)

    def _travelled(self, trace: Trace) -> bool:
        """Whether it went far enough to be no local disturbance, or as far as the data let it."""
        cell_m, span_m = self._waterfall.cell_m, np.ptp(trace.x)
        if span_m >= min(MIN_TRAVEL_M, 0.6 * np.ptp(cell_m)):
            return True
        entered, left = (abs(cell_m[end] - trace.x[end]) < WINDOW_M / 2 for end in (trace.back, trace.front))
        reach = WINDOW_M / 2 * abs(trace.slowness)
        began = trace.head[trace.back] - reach < self._origin
        ended = trace.tail[trace.front] + reach > self._waterfall.frames and self._final
        return bool((entered and ended) or (began and left) or (began and ended and span_m > WINDOW_M / 2))

    def _speed_kmh(self, pace: float) -> float:
        return 3.6 / (pace * self._frame_s)

    def _scans(self, vehicle: _Vehicle, crossing: list[Trace], over: bool) -> list[Scan]:
        """Cut the scan as far as the train has gone, and give the sections that this completes."""
        trace, chainage_m = vehicle.trace, self._chainage_m
        if not (vehicle.id or (self._is_train(trace) and (not over or self._travelled(trace)))):
            return []
        if vehicle.level_db is None or vehicle.cut is None:
            vehicle.level_db = np.full(self._waterfall.energy.shape[1:], np.nan, np.float32)
            vehicle.cut = ~np.isfinite(chainage_m)
        reach_m = MAX_BRIDGE_M if over else 0.0
        fresh = np.flatnonzero(
            ~vehicle.cut & (chainage_m >= trace.x[0] - reach_m) & (chainage_m <= trace.x[-1] + reach_m)
        )
        vehicle.level_db[:, fresh] = scanning.levels_under(self._waterfall, trace, fresh, chainage_m[fresh])
        vehicle.cut[fresh] = True

        passed = [
            section
            for section, (_, low_m, high_m) in self._sections.items()
            if section not in vehicle.sent
            and (trace.x[0] <= high_m and low_m <= trace.x[-1])
            and (over or (high_m < trace.x[-1] if trace.direction > 0 else trace.x[0] < low_m))
        ]
        if vehicle.id is None and (over or passed):
            if not over and np.ptp(trace.x) < 2 * WINDOW_M:
                return []
            back = trace.back
            vehicle.id = passage_id(self._unix(trace.head[back]), trace.direction, trace.x[back])
        others = [v.trace for v in self._running + self._gone if v is not vehicle]
        others += [piece for piece in crossing if trace.mismatch(piece) > 1]
        scans = []
        for section in passed[:: trace.direction]:
            vehicle.sent.add(section)
            scans.append(self._scan(vehicle, section, others))
        return [scan for scan in scans if np.isfinite(scan.level_db).any()]

    def _scan(self, vehicle: _Vehicle, section: int, others: list[Trace]) -> Scan:
        assert vehicle.id is not None and vehicle.level_db is not None
        trace, (channels, low_m, high_m) = vehicle.trace, self._sections[section]
        chainage_m = self._chainage_m[channels]
        places = np.nan_to_num(chainage_m, nan=low_m)
        clean = trace.followed(places)
        for other in others:
            if self._is_train(other):
                clean &= ~scanning.spoiled_by(other, trace, places) | (
                    distance_to(other.x, places) > MAX_UNSEEN_M
                )
            elif other.sustained_db > trace.sustained_db - AS_LOUD_DB:
                clean &= ~(scanning.spoiled_by(other, trace, places) & other.followed(places))
        return Scan(
            vehicle.id,
            section,
            self._unix(np.mean(trace.edges_at(np.array([(low_m + high_m) / 2])))),
            trace.direction,
            chainage_m,
            np.where(clean, vehicle.level_db[:, channels], np.float32(np.nan)),
            self.layout.fibre_m[channels],
            self.layout.simulated,
        )

    def _passage(self, name: str, trace: Trace) -> Passage:
        back, front = trace.back, trace.front
        ends_m = self._waterfall.cell_m[[back, front]]
        heads, tails = trace.edges_at(ends_m)
        under_way = heads[0] < self._origin or tails[1] > self._waterfall.frames
        lost = np.abs(ends_m - trace.x[[back, front]]).max() > MAX_SLACK_M
        return Passage(
            id=name,
            start=self._unix(max(trace.head[back], self._origin)),
            end=self._unix(min(trace.tail[front], self._waterfall.frames - 1)),
            direction=trace.direction,
            speed_kmh=round(self._speed_kmh(trace.mean_pace), 1),
            length_m=round(trace.length_m, 1),
            from_m=round(float(trace.x[back]), 1),
            to_m=round(float(trace.x[front]), 1),
            partial=bool(under_way or lost),
            mapped=self._map.mapped,
            map_version=self._map.version,
        )

    def _unix(self, frame: float | np.floating) -> float:
        return round(float(self._time + (frame - self._waterfall.frames + 1) * self._frame_s), 3)


class Tracker:
    """Frames in; scans as trains clear each section, and a passage as each train leaves."""

    def __init__(self, track_map: TrackMap, trains: Trains) -> None:
        self._map, self._trains = track_map, trains
        self._stretch: _Stretch | None = None

    def push(self, frame: Frame) -> list[Finding]:
        found = []
        if self._stretch is None or not self._stretch.layout.matches(frame.layout):
            found = self.finish()
            self._stretch = _Stretch(frame, self._map, self._trains)
        return found + self._stretch.push(frame)

    def finish(self) -> list[Finding]:
        """The data has ended: give the trains that were still on the fibre."""
        stretch, self._stretch = self._stretch, None
        return stretch.finish() if stretch else []
