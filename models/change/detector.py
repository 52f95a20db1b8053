"""The change detector: it compares each place with its own past, and needs no labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from models.baseline import Baseline, side
from models.change.accepted_rises import rise_to_accept_db
from models.cusum import Cusum
from models.detector import ScoredTrain, Step
from models.parameters import ChangeParameters, DetectionParameters
from models.preprocessing.grid import FRAGMENTS, POINTS, newly_marked, origin_m, points_in, runs, widened
from models.preprocessing.normalise import NormalisedScan
from models.preprocessing.rolling import local_mean, local_quantile
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.cases.defect_rules import NEIGHBOUR_M, Finding
from slabwatch.cases.tally import TIME_OF_DAY_BINS, TrainEvidence, time_of_day_bin
from slabwatch.jit import compiled
from slabwatch.observations.scan import MARGIN_M
from slabwatch.observations.scores import Scores
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.knowledge import LISTED_M, Context

CHANGE, DECAY = "change", "decay"
"""The names of its findings: a rise over the adapting baseline, and a slow one over the frozen baseline."""


@dataclass(frozen=True)
class Rises:
    """One train against the baselines. Arrays are (feature, point), and NaN where it cannot be judged."""

    sudden_db: F32
    """The rise over the adapting baseline."""
    total_db: F32
    """The rise over the frozen baseline."""
    sd_db: F32
    allowance_db: F32
    parameters: ChangeParameters

    def add_to_evidence(self, evidence: TrainEvidence, point: int, band: int) -> TrainEvidence:
        at = min(band, len(self.total_db) - 1), point
        if np.isnan(self.sudden_db[at]):
            return evidence
        allowance_db = self.parameters.allowance_db
        excess_db = {
            CHANGE: self.sudden_db[at] - allowance_db,
            DECAY: self.total_db[at] - (allowance_db + self.parameters.decay_allowance_db) / 2,
        }
        support = {name: min(max(float(each) / allowance_db, -1.0), 1.0) for name, each in excess_db.items()}
        return replace(evidence, support=evidence.support | support, change_db=float(self.total_db[at]))

    def add_to_scores(self, scores: Scores) -> Scores:
        by_fragment = self.total_db[-1, MARGIN_M : MARGIN_M + SECTION_M].reshape(FRAGMENTS, FRAGMENT_M)
        return replace(scores, change_db=np.fmax.reduce(by_fragment, axis=1))


class ChangeDetector:
    """Looks for rises in one section. Its *features* are each band and, if there are several, their mean."""

    name, state_version = CHANGE, 1

    def __init__(self, section: int, bands: int, parameters: DetectionParameters) -> None:
        features = bands + (bands > 1)
        self._section, self._parameters = section, parameters.change
        self._warm_up_trains = parameters.baseline.warm_up_trains
        self._baseline = Baseline(features, parameters.baseline)
        self._sudden = Cusum(features, POINTS, parameters.cusum)
        self._decay = Cusum(features, POINTS, parameters.cusum)
        self._accepted_db = np.zeros((features, POINTS), np.float32)
        self._accepted_at = np.full(POINTS, -np.inf)
        self._recent_rise_db = np.zeros((features, POINTS), np.float32)
        self._daily_cycle_db = np.zeros((TIME_OF_DAY_BINS, features, POINTS), np.float32)
        """How each place differs from its own mean at each time of day."""
        self._trains_by_time_of_day = np.zeros(TIME_OF_DAY_BINS, np.float32)
        self._train_levels = np.zeros((2, 3), np.float32)
        """For each direction: the number of trains, and the mean and the variance of their loudness."""
        self._level_covariance = np.zeros((2, features, POINTS), np.float32)
        """Each place's covariance with the train's loudness. A place that is deep in noise does not follow
        that loudness, and so seems to rise when the trains turn quiet."""

    def state(self) -> Arrays:
        return self._baseline.state() | {
            "sudden_cusum": self._sudden.sums,
            "decay_cusum": self._decay.sums,
            "accepted_db": self._accepted_db,
            "accepted_at": self._accepted_at,
            "recent_rise_db": self._recent_rise_db,
            "daily_cycle_db": self._daily_cycle_db,
            "trains_by_time_of_day": self._trains_by_time_of_day,
            "train_levels": self._train_levels,
            "level_covariance": self._level_covariance,
        }

    def ready(self) -> Bools:
        return self._baseline.warmed_up()

    def forget(self, points: Bools, earlier: Sequence[ScoredTrain]) -> None:
        self._baseline.forget(points)
        for learned in (
            self._accepted_db,
            self._recent_rise_db,
            self._daily_cycle_db,
            self._level_covariance,
        ):
            learned[..., points] = 0
        self._sudden.sums[..., points] = self._decay.sums[..., points] = 0
        for train in earlier:
            train.outputs.pop(self.name, None)

    def rescore(self, scan: NormalisedScan) -> Rises:
        return self._measure(scan, self._features(scan))

    def step(self, step: Step) -> tuple[Rises, list[Finding]]:
        scan, tuning = step.scan, self._parameters
        self._accept_known_rises(step)
        level_db = self._features(scan)
        rises = self._measure(scan, level_db)
        _approach(self._recent_rise_db, rises.total_db, 1 / tuning.recent_trains, scan.heard)
        around_cases = points_in(self._section, step.context.suspect)
        findings = self._accumulate(scan, rises, step.context, around_cases)
        gathering = widened(self._sudden.largest() >= tuning.adapts_below, tuning.defect_m)
        self._learn(scan, level_db, ~(gathering | around_cases))
        return rises, findings

    def _accept_known_rises(self, step: Step) -> None:
        """Take the present level as known wherever a person has just dismissed a case or listed a defect."""
        points = newly_marked(self._section, self._accepted_at, step.context.accepted)
        if not points.any():
            return
        rises = []
        for train in step.all_earlier():
            if self.name not in train.outputs:
                train.outputs[self.name] = self.rescore(train.scan)
            total_db = cast(Rises, train.outputs[self.name]).total_db
            rises.append((train.scan.time, train.scan.direction, total_db[:, points]))
        self._accepted_db[:, points] = rise_to_accept_db(rises, self._parameters)
        self._sudden.sums[..., points] = self._decay.sums[..., points] = 0
        self.forget(points & ~self.ready().any(axis=0), ())  # a place that is warming up just starts again

    def _features(self, scan: NormalisedScan) -> F32:
        """(feature, point): the scan's levels, smoothed along the track."""
        # The baseline is smoothed apart, so that a masked neighbour does not change a place's own coupling.
        known, window_m = (
            np.where(np.isnan(scan.baseline_db), scan.track_db, scan.baseline_db),
            self._parameters.smoothing_m,
        )
        bands = local_mean(scan.track_db - known, window_m) + local_mean(known, window_m)
        return np.asarray(bands if len(bands) == 1 else np.vstack([bands, bands.mean(axis=0)]))

    def _measure(self, scan: NormalisedScan, level_db: F32) -> Rises:
        at, baseline, tuning = side(scan.direction), self._baseline, self._parameters
        trains = baseline.trains[at]
        sudden_db = level_db - baseline.adapting_db[at] - self._daily_cycle_db[time_of_day_bin(scan.time)]
        sudden_db = np.where(trains >= self._warm_up_trains, sudden_db, np.float32(np.nan))
        variance, seen = baseline.variance_db2[at], ~np.isnan(sudden_db[0])
        if not seen.any():
            return Rises(sudden_db, sudden_db, sudden_db, sudden_db, tuning)
        # A place's own variance is a rough figure, so it is believed more readily when large than when small.
        typical = variance.sum(axis=1, where=seen, keepdims=True) / np.float32(seen.sum())
        sd_db = np.sqrt(np.maximum(np.maximum(variance, (variance + typical) / 2), tuning.least_sd_db**2))
        unrest = -local_quantile(sudden_db[-1] / sd_db[-1], tuning.unrest_window_m, tuning.unrest_quantile)
        sd_db *= np.maximum(1, unrest / tuning.usual_unrest_sd)

        _, usual_db, spread = self._train_levels[at].tolist()
        quieter_db = max(0.0, float(usual_db - scan.loudness_db))
        deafness = np.clip(-self._level_covariance[at] / max(spread, 1.0), 0, 1)
        unsure_db = sd_db / np.sqrt(np.maximum(trains, 1)) / 2
        allowance_db = self._plain_allowance_db(sd_db) + unsure_db + quieter_db * deafness
        # What all the times of day have in common is no daily cycle, but the adapting baseline's lag.
        shares = self._trains_by_time_of_day / max(1, self._trains_by_time_of_day.sum())
        lag_db = np.tensordot(shares, self._daily_cycle_db, 1)
        drift_db = baseline.adapting_db[at] - baseline.frozen_db[at] + lag_db
        return Rises(sudden_db, sudden_db + drift_db, sd_db, allowance_db, tuning)

    def _plain_allowance_db(self, sd_db: F32) -> F32:
        return np.asarray(np.maximum(self._parameters.allowance_db, self._parameters.allowance_sd * sd_db))

    def _accumulate(
        self, scan: NormalisedScan, rises: Rises, context: Context, around_cases: Bools
    ) -> list[Finding]:
        """Add the train's log-likelihood ratios to both CUSUMs, and report where either has passed."""
        section, tuning = self._section, self._parameters
        listed = points_in(section, [(at_m - LISTED_M, at_m + LISTED_M) for at_m, _ in context.listed])
        known_db = np.maximum(self._accepted_db, np.float32(tuning.listed_extra_db) * listed)
        total_db = rises.total_db - known_db
        sudden_db = np.where(known_db > 0, np.minimum(rises.sudden_db, total_db), rises.sudden_db)
        allowance_db = rises.allowance_db.copy()
        allowance_db[:-1] += tuning.one_band_extra_db
        allowance_db[:, points_in(section, context.awaited)] = np.nan
        weight = 2 * self._plain_allowance_db(rises.sd_db) / rises.sd_db**2 / tuning.threshold
        # Beside a case nothing adapts, so there the weather builds up as it does on the frozen baseline.
        weather_db = np.float32(tuning.decay_allowance_db - tuning.allowance_db)
        beside_cases = around_cases & ~points_in(section, context.cased)
        extras_db = 0, tuning.one_direction_extra_db, tuning.time_of_day_extra_db
        findings = []
        for name, cusum, excess_db in (
            (CHANGE, self._sudden, sudden_db - allowance_db - weather_db * beside_cases),
            (DECAY, self._decay, total_db - allowance_db - weather_db),
        ):
            steps = (np.asarray(weight * (excess_db - each), np.float32) for each in extras_db)
            sums = cusum.add(scan.time, scan.direction, *steps)
            passed = runs(sums.max(axis=0) >= 1, round(NEIGHBOUR_M))
            findings += [self._finding(name, sums, start, stop) for start, stop in passed]
        return findings

    def _learn(self, scan: NormalisedScan, level_db: F32, allowed: Bools) -> None:
        at, tuning = side(scan.direction), self._parameters
        residual_db = level_db - self._baseline.adapting_db[at]
        trains, usual_db, spread = self._train_levels[at].tolist()
        weight, louder_db = 1 / min(trains + 1, tuning.level_trains), scan.loudness_db - usual_db
        if trains:
            _approach(self._level_covariance[at], residual_db * np.float32(louder_db), weight, allowed)
            spread += weight * (louder_db**2 - spread)
        self._train_levels[at] = trains + 1, usual_db + weight * louder_db, spread

        time_bin = time_of_day_bin(scan.time)
        self._trains_by_time_of_day[time_bin] += 1
        counted = float(self._trains_by_time_of_day[time_bin]) + tuning.daily_cycle_prior_trains
        _approach(
            self._daily_cycle_db[time_bin], residual_db, 1 / min(counted, tuning.daily_cycle_trains), allowed
        )
        self._baseline.learn(scan.direction, level_db, allowed)

    def _finding(self, name: str, sums: F32, start: int, stop: int) -> Finding:
        """Place a finding at the middle of the rise, which for a pair of peaks lies between them."""
        tuning, recent_db = self._parameters, self._recent_rise_db
        passed = np.flatnonzero((sums[:, start:stop] >= 1).any(axis=1))
        rises_db = recent_db[:, start:stop].mean(axis=1)
        in_every_band = rises_db[-1] >= tuning.mean_of_bands_share * rises_db[passed].max()
        feature = len(sums) - 1 if in_every_band else int(passed[rises_db[passed].argmax()])
        near = np.arange(max(0, start - 2 * tuning.defect_m), min(POINTS, stop + 2 * tuning.defect_m))
        floor_db = tuning.placing_share * recent_db[feature, start:stop].max()
        weights = np.maximum(recent_db[feature, near] - floor_db, 0)
        weights[(near >= start) & (near < stop)] += 1e-3
        centre = float(near @ weights / weights.sum())
        spread_m = float(np.sqrt((near - centre) ** 2 @ weights / weights.sum()))
        first_m = origin_m(self._section)
        from_m, to_m = float(first_m + min(start, centre)), float(first_m + max(stop - 1, centre))
        return Finding(name, first_m + centre, from_m, to_m, max(tuning.defect_m / 2, spread_m), feature)


@compiled()
def _approach(mean: F32, values: F32, weight: float, allowed: Bools) -> None:
    """Move (feature, point) running means towards the values that are allowed and known."""
    for feature in range(len(mean)):
        for point in range(len(allowed)):
            if allowed[point] and not np.isnan(values[feature, point]):
                mean[feature, point] += weight * (values[feature, point] - mean[feature, point])
