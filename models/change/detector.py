"""The change detector: each place against its own past, with no labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from models.baseline import ARMED_TRAINS, Baseline, side
from models.change.accepted_rises import Acceptance
from models.cusum import Cusum
from models.preprocessing.grid import POINTS, origin_m, points_in, runs, widened
from models.preprocessing.normalise import NormalisedScan
from models.preprocessing.rolling import local_mean, local_quantile
from slabwatch.arrays import F32, Bools
from slabwatch.cases.defect_rules import NEIGHBOUR_M, Finding
from slabwatch.cases.tally import SPELLS, spell_of
from slabwatch.jit import compiled
from slabwatch.site.knowledge import LISTED_M, Context

CHANGE, DECAY = "change", "decay"
"""A rise over the adapting baseline; and one over the frozen baseline that came too slowly for that."""

DEFECT_M = 7
SMOOTHING_M = 5
THRESHOLD = 18.0
"""The log-likelihood ratio that raises a case. `benchmarks/detection/delay.py` measures its effect."""
ALLOWANCE_DB, ALLOWANCE_SD = 1.5, 0.9
"""Half of the smallest rise sought, as the optics leave it: below this, a train speaks against a defect."""
DECAY_ALLOWANCE_DB = 2.9
BAND_EXTRA_DB, DIRECTION_EXTRA_DB, SPELL_EXTRA_DB = 0.4, 0.3, 0.6
"""Most of the false-case budget goes to the likeliest defect: one in every band, seen by every train."""
LISTED_EXTRA_DB = 1.4
LEAST_SD_DB = 1.1
UNREST_M, UNREST_SHARE, USUAL_UNREST = 151, 0.16, 1.6
"""Where many places are quieter than usual, as under new rolling stock, others are louder for no fault."""
ADAPTS_BELOW = 0.3
"""Of the threshold. With more evidence than this, a rise must not be absorbed before it is raised."""
PLACED_ABOVE = 0.3
"""Of a rise's height: low enough to take in the weaker of a pair of peaks."""
LATELY_TRAINS, LEVEL_TRAINS = 6, 50
SPELL_PRIOR_TRAINS, SPELL_TRAINS = 12, 80


@dataclass(frozen=True)
class Measure:
    """One train against the baselines: (feature, point), NaN where there is no telling."""

    change_db: F32
    decay_db: F32
    sd_db: F32
    allowance_db: F32

    def support(self, feature: int, point: int) -> dict[str, float]:
        """From −1 (clean) to +1, for each detector that had a view."""
        at = feature, point
        if np.isnan(self.change_db[at]):
            return {}
        rises = {
            CHANGE: self.change_db[at] - ALLOWANCE_DB,
            DECAY: self.decay_db[at] - (ALLOWANCE_DB + DECAY_ALLOWANCE_DB) / 2,
        }
        return {name: min(max(float(rise) / ALLOWANCE_DB, -1.0), 1.0) for name, rise in rises.items()}


def features(view: NormalisedScan, frozen: F32) -> F32:
    """(feature, point): each band's level over a few metres and, with several bands, their mean."""
    # By way of the residual, so that a masked neighbour does not change a place's own coupling.
    known = np.where(np.isnan(frozen), view.aligned, frozen)
    bands = local_mean(view.aligned - known, SMOOTHING_M) + local_mean(known, SMOOTHING_M)
    return np.asarray(bands if len(bands) == 1 else np.vstack([bands, bands.mean(axis=0)]))


@compiled()
def _approach(mean: F32, values: F32, weight: float, allowed: Bools) -> None:
    """Move (feature, point) running means towards the values that are allowed and known."""
    for feature in range(len(mean)):
        for point in range(len(allowed)):
            if allowed[point] and not np.isnan(values[feature, point]):
                mean[feature, point] += weight * (values[feature, point] - mean[feature, point])


@dataclass
class ChangeDetector:
    baseline: Baseline
    accepted: Acceptance
    change: Cusum
    decay: Cusum
    lately_db: F32
    """(feature, point): the mean rise of the last few trains, by which a finding is placed."""
    daily_db: F32
    """(spell, feature, point): how each place differs from its mean at that time of day."""
    spell_trains: F32
    levels: F32
    """(direction, trains counted and mean and variance of their level)."""
    echo: F32
    """(direction, feature, point): covariance with the train's level. A place deep in noise ignores that
    level, and so seems to rise when trains turn quiet."""

    @classmethod
    def empty(cls, bands: int) -> Self:
        count = bands + (bands > 1)
        zeros = np.zeros((2, count, POINTS), np.float32)
        lanes = Cusum.empty(count, POINTS), Cusum.empty(count, POINTS)
        daily = np.zeros((SPELLS, count, POINTS), np.float32), np.zeros(SPELLS, np.float32)
        return cls(
            Baseline.empty(count),
            Acceptance.empty(count),
            *lanes,
            zeros[0].copy(),
            *daily,
            np.zeros((2, 3), np.float32),
            zeros,
        )

    def armed(self) -> Bools:
        """(direction, point)."""
        return np.asarray(self.baseline.count >= ARMED_TRAINS)

    def forget(self, points: Bools) -> None:
        self.baseline.forget(points)
        for learned in (self.accepted.rise_db, self.lately_db, self.daily_db, self.echo):
            learned[..., points] = 0
        self.change.sums[..., points] = self.decay.sums[..., points] = 0

    def accept(self, points: Bools, rises: Iterable[tuple[float, int, F32]]) -> None:
        """Take these points' present level as known. One that is still warming up just starts again."""
        self.accepted.accept(points, rises)
        self.change.sums[..., points] = self.decay.sums[..., points] = 0
        self.forget(points & ~self.armed().any(axis=0))

    def measure(self, view: NormalisedScan, values: F32, least_trains: int = ARMED_TRAINS) -> Measure:
        at, baseline = side(view.direction), self.baseline
        count = baseline.count[at]
        usable = count >= least_trains
        change_db = np.where(
            usable, values - baseline.adapting[at] - self.daily_db[spell_of(view.time)], np.float32(np.nan)
        )
        variance, seen = baseline.variance[at], ~np.isnan(change_db[0])
        if not seen.any():
            return Measure(change_db, change_db, change_db, change_db)
        # A place's own variance is a rough figure, so it is believed more readily when large than when small.
        typical = variance.sum(axis=1, where=seen, keepdims=True) / np.float32(seen.sum())
        sd_db = np.sqrt(np.maximum(np.maximum(variance, (variance + typical) / 2), LEAST_SD_DB**2))
        sd_db *= np.maximum(
            1, -local_quantile(change_db[-1] / sd_db[-1], UNREST_M, UNREST_SHARE) / USUAL_UNREST
        )

        _, usual_db, spread = self.levels[at].tolist()
        quieter_db = max(0.0, float(usual_db - view.level_db))
        deafness = np.clip(-self.echo[at] / max(spread, 1.0), 0, 1)
        unsure_db = sd_db / np.sqrt(np.maximum(count, 1)) / 2
        allowance_db = np.maximum(ALLOWANCE_DB, ALLOWANCE_SD * sd_db) + unsure_db + quieter_db * deafness
        # What all the spells have in common is no daily cycle, but the adapting baseline's lag.
        shares = self.spell_trains / max(1, self.spell_trains.sum())
        drift_db = baseline.adapting[at] - baseline.frozen[at] + np.tensordot(shares, self.daily_db, 1)
        return Measure(change_db, change_db + drift_db, sd_db, allowance_db)

    def step(
        self, section: int, view: NormalisedScan, values: F32, context: Context
    ) -> tuple[Measure, list[Finding]]:
        measure = self.measure(view, values)
        listed = points_in(section, [(at_m - LISTED_M, at_m + LISTED_M) for at_m, _ in context.listed])
        known_db = np.maximum(self.accepted.rise_db, np.float32(LISTED_EXTRA_DB) * listed)
        decay_db = measure.decay_db - known_db
        change_db = np.where(known_db > 0, np.minimum(measure.change_db, decay_db), measure.change_db)
        allowance_db = measure.allowance_db.copy()
        allowance_db[:-1] += BAND_EXTRA_DB
        allowance_db[:, points_in(section, context.awaited)] = np.nan
        _approach(self.lately_db, measure.decay_db, 1 / LATELY_TRAINS, view.heard)
        weight = 2 * np.maximum(ALLOWANCE_DB, ALLOWANCE_SD * measure.sd_db) / measure.sd_db**2 / THRESHOLD
        # Beside a case nothing adapts, so there the weather builds up as it does on the frozen baseline.
        stilled, weather_db = (
            points_in(section, context.suspect),
            np.float32(DECAY_ALLOWANCE_DB - ALLOWANCE_DB),
        )
        beside = stilled & ~points_in(section, context.cased)
        findings = []
        for name, evidence, rise_db in (
            (CHANGE, self.change, change_db - allowance_db - weather_db * beside),
            (DECAY, self.decay, decay_db - allowance_db - weather_db),
        ):
            steps = (weight * (rise_db - extra_db) for extra_db in (0, DIRECTION_EXTRA_DB, SPELL_EXTRA_DB))
            sums = evidence.add(view.time, view.direction, *steps)
            hot = sums.max(axis=0) >= 1
            findings += [self._finding(name, section, sums, *run) for run in runs(hot, round(NEIGHBOUR_M))]

        suspect = widened(self.change.strongest() >= ADAPTS_BELOW, DEFECT_M) | stilled
        self._learn(view, values, ~suspect)
        return measure, findings

    def _learn(self, view: NormalisedScan, values: F32, allowed: Bools) -> None:
        at = side(view.direction)
        trains, usual_db, spread = self.levels[at].tolist()
        weight = 1 / min(trains + 1, LEVEL_TRAINS)
        louder_db = view.level_db - usual_db
        if trains:
            _approach(
                self.echo[at], (values - self.baseline.adapting[at]) * np.float32(louder_db), weight, allowed
            )
            spread += weight * (louder_db**2 - spread)
        self.levels[at] = trains + 1, usual_db + weight * louder_db, spread
        spell = spell_of(view.time)
        self.spell_trains[spell] += 1
        weight = 1 / min(float(self.spell_trains[spell]) + SPELL_PRIOR_TRAINS, SPELL_TRAINS)
        _approach(self.daily_db[spell], values - self.baseline.adapting[at], weight, allowed)
        self.baseline.learn(view.direction, values, allowed)

    def _finding(self, name: str, section: int, sums: F32, start: int, stop: int) -> Finding:
        """The middle of the rise, which for a pair of peaks lies between them."""
        hot = np.flatnonzero((sums[:, start:stop] >= 1).any(axis=1))
        rises = self.lately_db[:, start:stop].mean(axis=1)
        # The mean of the bands is the steadiest, unless the rise is in one band only.
        feature = len(sums) - 1 if rises[-1] >= 0.7 * rises[hot].max() else int(hot[rises[hot].argmax()])
        near = np.arange(max(0, start - 2 * DEFECT_M), min(POINTS, stop + 2 * DEFECT_M))
        rise = self.lately_db[feature, near]
        weights = np.maximum(rise - PLACED_ABOVE * self.lately_db[feature, start:stop].max(), 0)
        weights[(near >= start) & (near < stop)] += 1e-3
        centre = float(near @ weights / weights.sum())
        spread = float(np.sqrt((near - centre) ** 2 @ weights / weights.sum()))
        first_m = origin_m(section)
        from_m, to_m = first_m + min(start, centre), first_m + max(stop - 1, centre)
        return Finding(name, first_m + centre, float(from_m), float(to_m), max(DEFECT_M / 2, spread), feature)
