"""Turns a scan into what the detectors see: one point a metre, masked, and without the train's own level."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.baseline import Baseline, side
from models.parameters import DetectionParameters, TrainLevelParameters
from models.preprocessing.grid import POINTS, newly_marked, points_in, resampled, runs, widened
from models.preprocessing.rolling import bridged, local_quantile, train_level
from models.preprocessing.splice_finder import Shift, SpliceFinder
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Context

BRIDGED_M = 3
"""A hole this short, as from a dead channel, is bridged in an image: its neighbours hear that track too."""


@dataclass(eq=False)
class NormalisedScan:
    """One train over one section. The arrays of levels are (band, point), and the masks are (point)."""

    time: float
    direction: int
    track_db: F32
    """The scan's level less the train's own, which leaves the track's and the fibre's. NaN where masked."""
    baseline_db: F32
    """The frozen baseline of this direction, as it was before this train."""
    relative_db: F32
    """`track_db` less that baseline. It is NaN too where the baseline has seen too few trains."""
    train_db: F32
    """The train's own level, which was taken out."""
    loudness_db: float
    """The mean of the train's own level, against that of the direction's first train."""
    heard: Bools
    unlike: Bools
    """Where the train was heard, but the fibre does not show its usual pattern."""
    held: Bools
    """Where planned work, a cut or a splice keeps the scan from being used."""
    shift: Shift | None
    train_level_parameters: TrainLevelParameters

    def planes(self, raw: bool) -> F32:
        """The two views that images are cut from, as (view, band, point).

        The first still holds the fibre's coupling, and with `raw` the train's level too. The second is
        against the baseline.
        """
        coupled = self.track_db + self.train_db if raw else self._against_surroundings_db
        return np.array([bridged(coupled, BRIDGED_M), bridged(self.relative_db, BRIDGED_M)])

    @cached_property
    def _against_surroundings_db(self) -> F32:
        return self.track_db - train_level(self.track_db, self.train_level_parameters)

    def blank(self, points: Bools) -> None:
        """Mask these points, so that no image spans a repair."""
        self.track_db[:, points] = self.relative_db[:, points] = np.nan
        self.__dict__.pop("_against_surroundings_db", None)


class Normaliser:
    """Normalises the scans of one section, against a baseline that it learns from them."""

    def __init__(self, section: int, bands: int, parameters: DetectionParameters) -> None:
        self._section, self._parameters = section, parameters
        self._baseline = Baseline(bands, parameters.baseline)
        self._splice_finder = SpliceFinder(parameters.splice)
        self._repaired_at = np.full(POINTS, -np.inf)

    def state(self) -> Arrays:
        return {"repaired_at": self._repaired_at} | self._baseline.state()

    def forget_repaired(self, context: Context) -> Bools:
        """Forget the points that have been repaired since the last scan, and return them."""
        repaired = newly_marked(self._section, self._repaired_at, context.repairs)
        # A neighbour's repair must not take away the baseline against which an open case is judged.
        repaired &= ~points_in(self._section, context.cased)
        if repaired.any():
            self._baseline.forget(repaired)
        return repaired

    def normalise(self, scan: Scan, context: Context) -> NormalisedScan:
        at, masking = side(scan.direction), self._parameters.masking
        baseline_db = self._baseline.frozen_db[at].copy()
        trusted = self._baseline.trains[at] >= masking.least_trains
        level_db = resampled(scan, len(baseline_db), self._parameters.resampling)
        level_db[:, scan.time < self._repaired_at] = np.nan
        train_db = self._train_level(level_db, baseline_db)
        broadband_train_db = train_db.mean(axis=0)

        deaf = trusted & self._deaf(baseline_db.mean(axis=0))
        present = ~(np.isnan(level_db[0]) | deaf)
        lit, heard = self._heard(present, (level_db - baseline_db).mean(axis=0), broadband_train_db)
        finder = self._splice_finder
        unlike, shift = finder.compare(
            finder.pattern(level_db, lit),
            finder.pattern(baseline_db, trusted & ~deaf),
            scan.track_map.orientation,
            masking.guard_m,
        )
        held = points_in(self._section, [stretch for stretch, _ in context.held])
        track_db = np.where(heard & ~unlike & ~held, level_db - train_db, np.float32(np.nan))
        return NormalisedScan(
            time=scan.time,
            direction=scan.direction,
            track_db=track_db,
            baseline_db=baseline_db,
            relative_db=np.where(trusted, track_db - baseline_db, np.float32(np.nan)),
            train_db=train_db,
            loudness_db=float(broadband_train_db[heard].sum() / max(1, np.count_nonzero(heard))),
            heard=heard,
            unlike=unlike & heard,
            held=held,
            shift=shift,
            train_level_parameters=self._parameters.train_level,
        )

    def learn(self, scan: NormalisedScan, context: Context) -> None:
        self._baseline.learn(scan.direction, scan.track_db, ~points_in(self._section, context.suspect))

    def _train_level(self, level_db: F32, baseline_db: F32) -> F32:
        """(band, point). Until there is a baseline, the train's level is one figure for the whole scan."""
        if np.count_nonzero(~np.isnan(level_db[0] + baseline_db[0])) >= self._parameters.masking.least_points:
            return train_level(level_db - baseline_db, self._parameters.train_level)
        return np.full_like(level_db, np.nanmedian(level_db) if np.isfinite(level_db).any() else 0)

    def _deaf(self, coupling_db: F32) -> Bools:
        """The points whose usual level is so far below the rest that they never hear a train."""
        masking = self._parameters.masking
        near_db = local_quantile(coupling_db, masking.deaf_window_m, 0.5)
        best_db = local_quantile(coupling_db, 2 * POINTS, masking.well_coupled_quantile)
        dark = widened(near_db < best_db - masking.dark_db, masking.deaf_window_m // 2)
        dark &= coupling_db < best_db - masking.dropped_db
        return np.asarray(dark | (coupling_db < near_db - masking.dropped_db))

    def _heard(self, present: Bools, over_baseline_db: F32, train_db: F32) -> tuple[Bools, Bools]:
        """The points outside any long stretch that lost this train, and those of them that heard it."""
        masking = self._parameters.masking
        least_db, dark = train_db.max() - masking.dropped_db, np.zeros(POINTS, bool)
        for start, stop in runs(train_db < least_db, self._parameters.splice.likeness_window_m // 2):
            dark[start:stop] = True
        low = over_baseline_db < least_db
        # Where many are low, leaving them out would leave just those that resemble the pattern by chance.
        few = np.count_nonzero(low) < masking.few_dropped_share * np.count_nonzero(present)
        lit = present & ~dark & ~(low & (few | widened(dark, masking.guard_m)))
        return lit, lit & ~low
