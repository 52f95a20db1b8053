"""The tracker's entry point, which runs its stages on each frame and reports scans, passages and cuts."""

from dataclasses import dataclass

import numpy as np

from ingest.envelope.frames import Frame, frame_rows
from ingest.rows import Layout
from ingest.tracking.association import Vehicle, link
from ingest.tracking.cut_detector import Cut, CutDetector
from ingest.tracking.fold_finder import Fold, FoldFinder
from ingest.tracking.loop_finder import find_loops
from ingest.tracking.mean_speed import mean_pace
from ingest.tracking.parameters import DEFAULT_PARAMETERS, TrackerParameters
from ingest.tracking.scan_extraction import ScanExtractor
from ingest.tracking.train_filter import is_train
from ingest.tracking.trajectory import MISMATCH_LIMIT, Trajectory
from ingest.tracking.waterfall import Waterfall
from ingest.tracking.windows import overlapping_windows
from slabwatch.observations.passage import Passage, passage_id
from slabwatch.observations.scan import Scan, section_channels, track_chainage
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Trains

MAX_GAP_S = DEFAULT_PARAMETERS.timing.max_gap_s
"""With the default parameters, a gap in the stream longer than this many seconds ends every passage."""


@dataclass(frozen=True)
class StreamStarted:
    """Reports that frames have begun to arrive, or that their layout or the track map has changed."""

    time: float
    layout: Layout
    off_map: str | None
    """If no channel lies beside the track, a message that says so. With no channel beside the track, no train
    is followed until the layout or the track map changes.
    """


Observation = StreamStarted | Scan | Passage | Cut | Fold
"""Anything that the tracker reports."""


@dataclass(frozen=True)
class TrackerSnapshot:
    """What the tracker sees now, for the status page. The snapshot holds the tracker's own waterfall and not
    a copy, so that waterfall keeps changing.
    """

    waterfall: Waterfall
    frames: int
    """The waterfall's frame count when the snapshot was taken."""
    time: float
    """The Unix time of the newest frame."""
    trains: list[tuple[Trajectory, float]]
    """Each recent train's trajectory, with its speed in km/h."""


def off_map(layout: Layout, track_map: TrackMap) -> str | None:
    """Return a message for the user if the track map puts no channel beside the track, and else None."""
    if track_map.on_track(layout.fibre_m).any():
        return None
    return (
        f"the track map covers none of the fibre from {layout.fibre_m.min():.0f} to"
        f" {layout.fibre_m.max():.0f} m; check the ties and the channel spacing"
    )


class _LayoutTracker:
    """Tracks trains for as long as the layout and the track map stay the same."""

    def __init__(
        self, frame: Frame, track_map: TrackMap, trains: Trains, parameters: TrackerParameters
    ) -> None:
        self.layout = frame.layout
        self.track_map = track_map
        self._trains = trains
        self._parameters = parameters
        chainage_m = track_chainage(track_map, frame.layout.fibre_m)
        self._sections = {
            section: (channels, np.nanmin(chainage_m[channels]), np.nanmax(chainage_m[channels]))
            for section, channels in section_channels(chainage_m).items()
        }
        self._frame_s = frame_rows(frame.layout.rate_hz) / frame.layout.rate_hz
        self._waterfall = Waterfall(chainage_m, len(frame.energy), self._frame_s, parameters)
        self._step_frames = max(1, round(parameters.timing.step_s / self._frame_s))
        self._overdue_frames = parameters.timing.overdue_s / self._frame_s
        self._fold_finder = FoldFinder(self._waterfall.cell_m, parameters.fold)
        self._restart(frame.time)

    def _restart(self, time: float) -> None:
        """Forget all vehicles, but keep the noise floors."""
        self._windows = overlapping_windows(self._waterfall, self._parameters)
        self._cut_detector = CutDetector(self._waterfall, self.track_map.orientation, self._parameters.cut)
        self._vehicles: list[Vehicle] = []
        self._first_frame = self._waterfall.frames
        self._time = time - self._frame_s
        self._missing_frames = 0.0
        """The time lost in gaps, in frames, that does not yet add up to a whole frame."""

    def push(self, frame: Frame) -> list[Observation]:
        found: list[Observation] = []
        waterfall, timing = self._waterfall, self._parameters.timing
        late_s = frame.time - self._time - self._frame_s
        if -self._frame_s < late_s <= timing.max_gap_s:
            self._missing_frames += late_s / self._frame_s
            if self._missing_frames > 0.5:
                waterfall.add_gap(round(self._missing_frames))
                self._missing_frames -= round(self._missing_frames)
        else:
            found = self.finish()
            waterfall.add_gap(waterfall.depth)
            self._restart(frame.time)
        self._time = frame.time
        waterfall.add(frame.energy, frame.overloaded)
        if cut := self._cut_detector.check(frame.time):
            found.append(cut)
        step, within_step = divmod(waterfall.frames - self._first_frame, self._step_frames)
        if not within_step and (step % timing.idle_steps == 0 or self._train_is_leaving()):
            found += self._search(final=False)
        return found

    def finish(self) -> list[Observation]:
        return self._search(final=True)

    def snapshot(self) -> TrackerSnapshot:
        trains = [
            (vehicle.trajectory, self._speed_kmh(vehicle.trajectory.pace))
            for vehicle in list(self._vehicles)
            if vehicle.id or (not vehicle.gone and self._looks_like_train(vehicle.trajectory))
        ]
        return TrackerSnapshot(self._waterfall, self._waterfall.frames, self._time, trains)

    def _train_is_leaving(self) -> bool:
        candidates = [vehicle.trajectory for vehicle in self._vehicles if not vehicle.gone]
        # On a fibre of one window, a train leaves before any of its segments has been linked.
        end_windows = self._windows[:1] + self._windows[1:][-1:]
        candidates += [segment for window in end_windows for segment in window.unfinished]
        now = self._waterfall.frames
        return any(self._looks_like_train(each) and self._exit_frame(each) <= now for each in candidates)

    def _search(self, final: bool) -> list[Observation]:
        """Search every window for vehicles, link the new pieces of path, and report the scans and passages
        that they complete.
        """
        segments = [segment for window in self._windows for segment in window.search(final)]
        segments.sort(key=lambda segment: segment.head.min())
        moved = [link(self._vehicles, segment) for segment in segments]
        unfinished = [segment for window in self._windows for segment in window.unfinished]
        found: list[Observation] = []
        for vehicle in self._vehicles:
            if not vehicle.gone:
                vehicle.gone = final or self._has_left(vehicle, unfinished)
                if vehicle.gone or vehicle in moved:
                    found += self._completed_scans(vehicle, unfinished, final)
                if vehicle.gone and vehicle.id:
                    others = self._other_traffic(vehicle, unfinished)
                    found.append(self._passage(vehicle.id, vehicle.trajectory, others))
                    left = [other.trajectory for other in self._vehicles if other.id and other.gone]
                    found += self._fold_finder.check(vehicle.trajectory, left, self._time)
        oldest = self._waterfall.frames - self._parameters.timing.remembered_s / self._frame_s
        self._vehicles = [
            vehicle
            for vehicle in self._vehicles
            if not vehicle.gone or vehicle.trajectory.tail[vehicle.trajectory.last_cell] > oldest
        ]
        return found

    def _short_of_end_m(self, trajectory: Trajectory, end: int) -> float:
        """Return how far the trajectory stops short of the fibre's lowest (0) or highest (-1) chainage."""
        return float(abs(self._waterfall.cell_m[end] - trajectory.cell_m[end]))

    def _exit_frame(self, trajectory: Trajectory) -> float:
        """Return the frame by which the vehicle should have left the fibre, or have been seen again."""
        max_ahead_m = self._parameters.linking.max_unseen_m + self._parameters.search.window_m
        ahead_m = min(self._short_of_end_m(trajectory, trajectory.last_cell), max_ahead_m)
        return float(trajectory.tail[trajectory.last_cell] + ahead_m * trajectory.pace)

    def _has_left(self, vehicle: Vehicle, unfinished: list[Trajectory]) -> bool:
        """Return whether the vehicle is due to have left, and no unfinished segment ahead may be its own.

        An unfinished piece of path ahead of a precisely timed vehicle is joined to it as soon as the tail has
        passed, so that the train is reported sooner.
        """
        now, trajectory = self._waterfall.frames, vehicle.trajectory
        reach_m = self._parameters.linking.max_pick_distance_m
        max_difference_db = self._parameters.timing.max_awaited_difference_db
        lost_early = self._short_of_end_m(trajectory, trajectory.last_cell) > reach_m
        if now < self._exit_frame(trajectory) + (self._overdue_frames if lost_early else 0):
            return False
        ahead = [
            segment
            for segment in unfinished
            if segment.lead_m(trajectory) > reach_m
            and trajectory.mismatch(segment) < MISMATCH_LIMIT
            and (segment.precise or abs(segment.level_db - trajectory.level_db) < max_difference_db)
        ]
        for segment in ahead:
            if segment.tail[segment.last_cell] < now and trajectory.precise:
                vehicle.trajectory = vehicle.trajectory.joined(segment)
        return not ahead

    def _looks_like_train(self, trajectory: Trajectory) -> bool:
        speed_kmh = self._speed_kmh(trajectory.pace)
        return is_train(trajectory, speed_kmh, self._trains, self._parameters.train_filter)

    def _travelled_far_enough(self, vehicle: Vehicle, final: bool) -> bool:
        """Return whether a vehicle travelled far enough to be a train: further than a stationary source
        shakes, or as far as the fibre could show.
        """
        trajectory, limits = vehicle.trajectory, self._parameters.train_filter
        if trajectory.followed_m >= limits.min_travel_m:
            return True
        if not vehicle.gone:
            return False
        if trajectory.followed_m * trajectory.is_precise.all(axis=0).mean() >= limits.min_precise_travel_m:
            return True
        min_cells = limits.min_fibre_share * len(self._waterfall.cell_m)
        if trajectory.both_ends_seen and len(trajectory.cell_m) >= min_cells:
            return True
        # The start or the end of the data may have cut the trajectory short.
        near_m = self._parameters.search.window_m / 2
        near_frames = near_m * trajectory.pace
        first, last = trajectory.first_cell, trajectory.last_cell
        from_fibre_end = self._short_of_end_m(trajectory, first) < near_m
        to_fibre_end = self._short_of_end_m(trajectory, last) < near_m
        from_data_start = trajectory.head[first] - near_frames < self._first_frame
        to_data_end = final and trajectory.tail[last] + near_frames > self._waterfall.frames
        return trajectory.precise and bool(
            (from_fibre_end and to_data_end)
            or (from_data_start and to_fibre_end)
            or (from_data_start and to_data_end and trajectory.followed_m > near_m)
        )

    def _completed_scans(self, vehicle: Vehicle, unfinished: list[Trajectory], final: bool) -> list[Scan]:
        """Measure the scan as far as the train has gone, and return the sections that this completes."""
        trajectory = vehicle.trajectory
        if not (vehicle.id or self._looks_like_train(trajectory)):
            return []
        if vehicle.extractor is None:
            vehicle.extractor = ScanExtractor(self._waterfall, self._parameters.scan)
        extractor = vehicle.extractor
        beyond_m = self._parameters.linking.max_pick_distance_m if vehicle.gone else 0.0
        extractor.measure_passed_channels(trajectory, beyond_m)
        lowest_m, highest_m = trajectory.cell_m[0], trajectory.cell_m[-1]
        passed = [
            section
            for section, (_, low_m, high_m) in self._sections.items()
            if section not in extractor.reported_sections
            and (lowest_m <= high_m and low_m <= highest_m)
            and (vehicle.gone or (high_m < highest_m if trajectory.direction > 0 else lowest_m < low_m))
        ]
        if not passed or not (vehicle.id or self._travelled_far_enough(vehicle, final)):
            return []
        if not vehicle.id:
            from_m = trajectory.cell_m[trajectory.first_cell]
            vehicle.id = passage_id(self._start_time(trajectory), trajectory.direction, from_m)
        extractor.reported_sections.update(passed)
        others = self._other_traffic(vehicle, unfinished)
        oncoming = self._oncoming_trains(trajectory, others)
        scans = []
        for section in passed[:: trajectory.direction]:
            channels, low_m, high_m = self._sections[section]
            level_db = extractor.masked_levels(channels, trajectory, oncoming, others)
            # A section that is overloaded throughout is still reported, so that coverage counts the miss.
            if np.isfinite(level_db).any() or extractor.is_spoilt[channels].any():
                middle_frame = float(np.mean(trajectory.edges_at(np.array([(low_m + high_m) / 2]))))
                scan = Scan(
                    passage_id=vehicle.id,
                    section=section,
                    time=self._unix_time(middle_frame),
                    direction=trajectory.direction,
                    level_db=level_db,
                    axis_m=self.layout.fibre_m[channels],
                    by_fibre=True,
                    track_map=self.track_map,
                    simulated=self.layout.simulated,
                    speed_kmh=round(self._speed_kmh(trajectory.pace_between(low_m, high_m)), 1),
                )
                scans.append(scan)
        return scans

    def _other_traffic(self, vehicle: Vehicle, unfinished: list[Trajectory]) -> list[Trajectory]:
        """Return the recent paths, finished or not, of all vehicles other than this one."""
        others = [other.trajectory for other in self._vehicles if other is not vehicle] + unfinished
        return [other for other in others if vehicle.trajectory.mismatch(other) > MISMATCH_LIMIT]

    def _oncoming_trains(self, trajectory: Trajectory, others: list[Trajectory]) -> list[Trajectory]:
        oncoming = (other for other in others if other.direction != trajectory.direction)
        return [other for other in oncoming if self._looks_like_train(other)]

    def _passage(self, train_id: str, trajectory: Trajectory, others: list[Trajectory]) -> Passage:
        now = self._waterfall.frames
        first, last = trajectory.first_cell, trajectory.last_cell
        heads, tails = trajectory.edges_at(self._waterfall.cell_m[[first, last]])
        outlasted_data = heads[0] < self._first_frame or tails[1] > now + self._overdue_frames
        unfollowed_m = max(self._short_of_end_m(trajectory, end) for end in (first, last))
        pace = mean_pace(trajectory, self._oncoming_trains(trajectory, others))
        return Passage(
            id=train_id,
            start=self._start_time(trajectory),
            end=self._unix_time(min(trajectory.tail[last], now - 1)),
            direction=trajectory.direction,
            speed_kmh=round(self._speed_kmh(pace), 1),
            length_m=round(trajectory.length_m, 1),
            from_m=round(float(trajectory.cell_m[first]), 1),
            to_m=round(float(trajectory.cell_m[last]), 1),
            partial=bool(outlasted_data or unfollowed_m > self._parameters.linking.max_slack_m),
            mapped=self.track_map.mapped,
            map_version=self.track_map.version,
            loops=tuple(
                (round(float(self.track_map.fibre(np.array(middle_m))), 1), round(length_m, 1))
                for middle_m, length_m in find_loops(trajectory)
            ),
        )

    def _speed_kmh(self, pace: float) -> float:
        return 3.6 / (pace * self._frame_s)

    def _start_time(self, trajectory: Trajectory) -> float:
        return self._unix_time(max(trajectory.head[trajectory.first_cell], self._first_frame))

    def _unix_time(self, frame: float) -> float:
        return round(float(self._time + (frame - self._waterfall.frames + 1) * self._frame_s), 3)


class Tracker:
    """Takes frames, and reports a scan when a train clears a section and a passage when it leaves."""

    def __init__(self, trains: Trains, parameters: TrackerParameters = DEFAULT_PARAMETERS) -> None:
        self._trains = trains
        self.parameters = parameters
        self._started_with: tuple[Layout, TrackMap] | None = None
        self._current: _LayoutTracker | None = None

    def push(self, frame: Frame, track_map: TrackMap) -> list[Observation]:
        """Take the next frame, and return the scans, passages and other reports that it completes. A new
        layout or map ends every passage.
        """
        found: list[Observation] = []
        known = self._started_with
        if known is None or not known[0].matches(frame.layout) or known[1] != track_map:
            started = StreamStarted(frame.time, frame.layout, off_map(frame.layout, track_map))
            found = [*self.finish(), started]
            self._started_with = frame.layout, track_map
            if not started.off_map:
                self._current = _LayoutTracker(frame, track_map, self._trains, self.parameters)
        return found + self._current.push(frame) if self._current else found

    def finish(self) -> list[Observation]:
        """Return the scans and passages of the trains still on the fibre. Call `finish` when the data
        ends.
        """
        current = self._current
        self._current = self._started_with = None
        return current.finish() if current else []

    def snapshot(self) -> TrackerSnapshot | None:
        """Return the last minutes of the fibre, or None if no frames are arriving. Any thread may safely call
        `snapshot`.
        """
        current = self._current
        return current.snapshot() if current else None
