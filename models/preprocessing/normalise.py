"""Turns a scan into what the detectors see: one point a metre, masked, and without the train's own level."""

from dataclasses import dataclass, field

import numpy as np

from models.baseline import Baseline
from models.change.cells import to_points
from models.parameters import DetectionParameters, TrainLevelParameters
from models.preprocessing.bad_channels import BadChannels
from models.preprocessing.drift import DriftTracker
from models.preprocessing.grid import POINTS, newly_marked, origin_m, points_in, resampled, runs, widened
from models.preprocessing.rolling import bridged, local_quantile, train_level
from models.preprocessing.splice_finder import Shift, SpliceFinder
from models.preprocessing.track_recognition import TrackRecogniser
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.cases.tally import track_index
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Context

BRIDGED_M = 3
"""A hole this short, as from a dead channel, is bridged in an image: its neighbours hear that track too."""


@dataclass(frozen=True)
class Departure:
    """One scan as the change detector explains it, in arrays by band and 2 m cell."""

    usual_db: F32
    """Each place's usual level on the train's track, which holds the assets and the oldest defects."""
    change_db: F32
    """The scan less its predicted healthy level, or NaN where the track was not judged."""


@dataclass(eq=False)
class NormalisedScan:
    """One train over one section. The arrays of levels are (band, point), and the masks are (point)."""

    time: float
    track: int
    """The track that the train was on, named by the direction that its trains usually take (1 or −1)."""
    direction: int
    likeness: float
    """How far the scan's pattern lay towards the other direction's track (see `TrackRecogniser`)."""
    speed_kmh: float | None
    drift_m: float
    """How far temperature had shifted the fibre at this train, or NaN if the scan could not show that."""
    track_db: F32
    """The scan's level less the train's own, which leaves that of track and fibre, or NaN where masked."""
    relative_db: F32
    """`track_db` less the frozen baseline, or NaN where masked or where the baseline has too few trains."""
    train_db: F32
    """The part of the scan's level that is due to the train, and that has been taken out of `track_db`."""
    heard: Bools
    always_faint: Bools
    """The points that are masked because they have heard trains too faintly ever since monitoring began."""
    unlike: Bools
    """The points at which the train was heard, but the fibre does not show its usual coupling pattern."""
    channel_faults: Bools
    """The points at which this scan showed a noisy channel or a slack loop's end, before undoing drift."""
    held: Bools
    """The points at which planned work, a cut or a splice keeps the scan from being used."""
    shift: Shift | None
    train_level_parameters: TrainLevelParameters
    departure: Departure | None = None
    """The change detector fills this in, for the network's images."""
    _planes: dict[tuple[bool, bool], F32] = field(default_factory=dict)

    def planes(self, raw: bool, frozen_baseline: bool = False) -> F32:
        """Return the two views of the scan from which the network's images are cut, as (view, band, point).

        The second view is the scan less its predicted healthy level. The first adds each place's usual level
        to that, so it shows old defects and the fibre's coupling, but no weather. With `raw` the first view
        is the scan as it was measured. `frozen_baseline` gives the views that models of bundle format 1 take.
        """
        if (raw, frozen_baseline) not in self._planes:
            coupled_db, relative_db = self._frozen_views_db() if frozen_baseline else self._views_db()
            views_db = self.track_db + self.train_db if raw else coupled_db, relative_db
            self._planes[raw, frozen_baseline] = np.array([bridged(each, BRIDGED_M) for each in views_db])
        return self._planes[raw, frozen_baseline]

    def _views_db(self) -> tuple[F32, F32]:
        masked = 0 * self.track_db
        if self.departure is None:
            return masked + np.nan, masked + np.nan
        change_db = to_points(self.departure.change_db) + masked
        usual_db = to_points(self.departure.usual_db) + 0 * change_db
        return usual_db - train_level(usual_db, self.train_level_parameters) + change_db, change_db

    def _frozen_views_db(self) -> tuple[F32, F32]:
        return self.track_db - train_level(self.track_db, self.train_level_parameters), self.relative_db

    def blank(self, points: Bools) -> None:
        """Mask these points, so that no image spans a repair."""
        self.track_db[:, points] = self.relative_db[:, points] = np.nan
        self._planes.clear()


class Normaliser:
    """Normalises the scans of one section, against a baseline that it learns from them."""

    def __init__(self, section: int, bands: int, parameters: DetectionParameters) -> None:
        self._section, self._parameters = section, parameters
        self._baseline = Baseline(bands, parameters.baseline)
        self._splice_finder = SpliceFinder(parameters.splice)
        self._bad_channels = BadChannels(section, parameters.bad_channel)
        self._drift = DriftTracker(parameters.drift)
        self._tracks = TrackRecogniser(parameters.track)
        self._repaired_at = np.full(POINTS, -np.inf)

    def state(self) -> Arrays:
        return (
            {"repaired_at": self._repaired_at}
            | self._baseline.state()
            | self._drift.state()
            | self._tracks.state()
            | self._bad_channels.state()
        )

    def forget_repaired(self, context: Context) -> Bools:
        """Forget the frozen baseline where track or fibre has changed for good, and return those points."""
        repaired = newly_marked(self._section, self._repaired_at, context.repairs)
        # A neighbour's repair must not take away the baseline against which an open case is judged.
        repaired &= ~points_in(self._section, [*context.under_cases, *context.being_checked])
        if repaired.any():
            self._baseline.forget(repaired)
        return repaired

    def normalise(self, scan: Scan, context: Context) -> NormalisedScan:
        """Resample a scan, recognise its track, mask what is unusable and take out the train's own level."""
        faults = self._bad_channels.faults(scan, self._drift.drift_m)
        held = self._held(context)
        likeness, level_db, drift_m = self._placed(scan, self._bad_channels.masked(faults), held)
        track = self._tracks.track(scan.direction, likeness)
        if context.by_track:
            held = self._held(context.on(track))
        at, masking = track_index(track), self._parameters.masking
        baseline_db = self._baseline.frozen_db[at]
        trusted = self._baseline.trains[at] >= masking.least_trains
        level_db[:, scan.time < self._repaired_at] = np.nan
        train_db = self._train_level(level_db, baseline_db)
        broadband_train_db = train_db.mean(axis=0)

        # Under the farther track's weaker trains, deaf fibre's noise can pass for a poorly coupled place.
        deaf = self._deaf(at) | self._deaf(1 - at)
        present = ~(np.isnan(level_db[0]) | deaf)
        # A loud place that weather has made quieter still hears trains, if it is as loud as an average one.
        usual_db = self._baseline.adapting_db[at].mean(axis=0)
        usual_db = np.minimum(usual_db, local_quantile(usual_db, 2 * POINTS, 0.5))
        lit, heard = self._heard(present, level_db.mean(axis=0) - usual_db, broadband_train_db)
        finder = self._splice_finder
        unlike, shift = finder.compare(
            finder.pattern(level_db, lit),
            finder.pattern(self._baseline.adapting_db[at], trusted & ~deaf),
            scan.track_map.orientation,
            masking.guard_m,
            [(at_m - origin_m(self._section), shift_m) for at_m, shift_m in context.dismissed_splices],
        )
        track_db = np.where(heard & ~unlike & ~held, level_db - train_db, np.float32(np.nan))
        return NormalisedScan(
            time=scan.time,
            track=track,
            direction=scan.direction,
            likeness=likeness,
            speed_kmh=scan.speed_kmh,
            drift_m=drift_m,
            track_db=track_db,
            relative_db=np.where(trusted, track_db - baseline_db, np.float32(np.nan)),
            train_db=train_db,
            heard=heard,
            always_faint=deaf,
            unlike=unlike & heard,
            held=held,
            channel_faults=faults,
            shift=shift,
            train_level_parameters=self._parameters.train_level,
        )

    def learn(self, scan: NormalisedScan, context: Context) -> None:
        """Update the baseline, the bad channels and the drift from a scan.

        The frozen baseline does not learn the track around a case, so that the defect goes on showing against
        it.
        """
        commissioning = (
            self._baseline.trains[track_index(scan.track)] < self._parameters.baseline.commissioning_trains
        )
        allowed = ~(points_in(self._section, context.around_cases) & commissioning)
        self._tracks.learn(scan.direction, scan.likeness)
        if self._tracks.is_single_line:
            # Weather that only one track's baseline had learned would pass for a difference between tracks.
            allowed &= commissioning
        self._baseline.learn(scan.track, scan.track_db, allowed)
        self._bad_channels.learn(scan.channel_faults)
        if not np.isnan(scan.drift_m):
            self._drift.follow(scan.time, scan.drift_m)

    def _held(self, context: Context) -> Bools:
        return points_in(self._section, [stretch for stretch, _ in context.held])

    def _placed(self, scan: Scan, bad: Bools, held: Bools) -> tuple[float, F32, float]:
        """Return the scan's likeness, its (band, point) levels with thermal drift undone, and that drift."""
        tuning, finder, baseline = self._parameters, self._splice_finder, self._baseline
        bands, drift_m = baseline.frozen_db.shape[1], self._drift.drift_m
        level_db = resampled(scan, bands, tuning.resampling, bad, drift_m)
        # Held track may lie beyond a splice, whose shift would be taken for drift.
        seen = finder.pattern(level_db, ~(np.isnan(level_db[0]) | held))
        own, other = (
            finder.pattern(
                baseline.adapting_db[at],
                baseline.trains[at] >= tuning.masking.least_trains,
            )
            for at in (track_index(scan.direction), track_index(-scan.direction))
        )
        is_known = baseline.trains.max(axis=1).min() >= tuning.track.least_trains
        likeness = self._tracks.likeness(seen, own, other) if is_known else np.nan
        swapped = self._tracks.track(scan.direction, likeness) != scan.direction
        further_m = self._drift.further_drift_m(scan.time, seen, other if swapped else own)
        if further_m is None:
            return likeness, level_db, np.nan
        if abs(further_m) < tuning.drift.redo_m:
            return likeness, level_db, drift_m + tuning.drift.follows_share * further_m
        return (
            likeness,
            resampled(scan, bands, tuning.resampling, bad, drift_m + further_m),
            drift_m + further_m,
        )

    def _train_level(self, level_db: F32, baseline_db: F32) -> F32:
        """Return the train's own (band, point) level: one figure for the scan until there is a baseline."""
        if np.count_nonzero(~np.isnan(level_db[0] + baseline_db[0])) >= self._parameters.masking.least_points:
            return train_level(level_db - baseline_db, self._parameters.train_level)
        return np.full_like(level_db, np.nanmedian(level_db) if np.isfinite(level_db).any() else 0)

    def _deaf(self, at: int) -> Bools:
        """The points whose usual level on one track is so far below the rest that they never hear a train."""
        masking, baseline = self._parameters.masking, self._baseline
        # The higher of the two baselines counts, so that neither weather nor a drop makes a place deaf.
        coupling_db = np.fmax(baseline.frozen_db[at], baseline.adapting_db[at]).mean(axis=0)
        near_db = local_quantile(coupling_db, masking.deaf_window_m, 0.5)
        best_db = local_quantile(coupling_db, 2 * POINTS, masking.well_coupled_quantile)
        dark = widened(near_db < best_db - masking.dark_db, masking.deaf_window_m // 2)
        dark &= coupling_db < best_db - masking.dropped_db
        trusted = baseline.trains[at] >= masking.least_trains
        return np.asarray(trusted & (dark | (coupling_db < near_db - masking.dropped_db)))

    def _heard(self, present: Bools, over_baseline_db: F32, train_db: F32) -> tuple[Bools, Bools]:
        """Return masks of the points outside any long silent stretch, and of those that heard the train."""
        masking = self._parameters.masking
        least_db, dark = train_db.max() - masking.dropped_db, np.zeros(POINTS, bool)
        for start, stop in runs(train_db < least_db, masking.dark_bridge_m):
            dark[start:stop] = True
        low = over_baseline_db < least_db
        # Where many are low, leaving them out would leave just those that resemble the pattern by chance.
        few = np.count_nonzero(low) < masking.few_dropped_share * np.count_nonzero(present)
        lit = present & ~dark & ~(low & (few | widened(dark, masking.guard_m)))
        return lit, lit & ~low
