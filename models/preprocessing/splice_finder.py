"""Finds a splice from the way that it shifts the fibre's fixed pattern of coupling along the track."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.parameters import SpliceParameters
from models.preprocessing.grid import POINTS
from models.preprocessing.rolling import local_mean
from slabwatch.arrays import F32, F64, Bools
from slabwatch.jit import compiled
from slabwatch.observations.scan import MARGIN_M

Step = tuple[float, float]
"""A splice's point, which may lie outside the section, and the metres by which it shifts the pattern."""


@dataclass(frozen=True)
class Shift:
    """A shift of the fibre's coupling pattern along the track, as one train showed it."""

    point: int
    """The point at which the shifted fibre begins, coming from the interrogator."""
    uncertainty_m: float
    added_m: float
    """How far the coupling pattern has moved away from the interrogator: negative if fibre was removed."""
    is_dismissed: bool = False
    """Whether the dismissed splices account for the whole shift, so that it is no news."""
    is_further: bool = False
    """Whether this is a splice besides the dismissed ones, measured without their shifts."""


@dataclass(frozen=True)
class ConfirmedShift:
    """A shift of the fibre that several trains in a row have shown, and the time of the first of them."""

    since: float
    shift: Shift


class SpliceFinder:
    """Finds a splice by comparing a scan's *pattern*, its fine (point) detail in dB, with the usual one."""

    def __init__(self, parameters: SpliceParameters) -> None:
        self._parameters = parameters

    def pattern(self, level_db: F32, known: Bools) -> F32:
        """Return the bands' mean level less its running mean along the track, with NaN where not `known`."""
        return _pattern(level_db, known, self._parameters.pattern_window_m, self._parameters.pattern_limit_db)

    def compare(
        self, seen: F32, usual: F32, orientation: int, guard_m: int, dismissed: Sequence[Step] = ()
    ) -> tuple[Bools, Shift | None]:
        """Return a mask of the points that lack the usual coupling pattern, and any shift that fits them.

        The track map does not allow for a `dismissed` splice, so a real one goes on shifting the pattern.
        Another splice is therefore also looked for in the usual pattern as the dismissed ones would shift it.
        """
        unlike, shift = self._compare(seen, usual, orientation, guard_m)
        if not (dismissed and unlike.any()):
            return unlike, shift
        # A short shift of the whole section has already been undone as drift.
        dismissed = [
            (point, added_m)
            for point, added_m in dismissed
            if 0 <= point < POINTS or abs(added_m) >= self._parameters.drift_m
        ]
        expected = _spliced(usual, dismissed, orientation)
        also_unlike, further = self._compare(seen, expected, orientation, guard_m)

        def misfit(pattern: F32, by: Shift | None) -> float:
            moved = _spliced(pattern, [(by.point, by.added_m)] if by else (), orientation)
            return float(np.nansum((seen - moved) ** 2 - seen**2))

        alone = misfit(usual, shift)
        if misfit(expected, further) - alone > self._parameters.dismissed_misfit_share * abs(alone):
            # In time, a section that lies wholly beyond a dismissed splice undoes even a long shift as drift.
            # A shift that begins well inside such a section is therefore another splice.
            are_elsewhere = not any(0 <= point < POINTS for point, _ in dismissed)
            is_inside = shift and shift.uncertainty_m < POINTS and MARGIN_M <= shift.point < POINTS - MARGIN_M
            return unlike, shift and replace(shift, is_further=bool(are_elsewhere and is_inside))
        if further is None:
            return unlike, shift and replace(shift, is_dismissed=not also_unlike.any())
        point = further.point
        for at, added_m in sorted(dismissed, key=lambda step: orientation * step[0]):
            point -= orientation * round(added_m) if orientation * (point - at) > added_m else 0
        return unlike | also_unlike, replace(further, point=point, is_further=True)

    def _compare(self, seen: F32, usual: F32, orientation: int, guard_m: int) -> tuple[Bools, Shift | None]:
        tuning = self._parameters
        outward = np.arange(POINTS)[::orientation]
        evidence = self._evidence_of_loss(seen[::orientation], usual[::orientation], tuning.search_share)
        first = int(evidence.argmax())
        if evidence[first] < tuning.search_above:
            return np.zeros(POINTS, bool), None
        if shift := self._find_shift(seen, usual, outward >= first, orientation):
            # A small shift of the whole section is drift. Were it a splice, the section before would show it.
            if abs(shift.added_m) < tuning.drift_m and outward[shift.point] < MARGIN_M / 2:
                return np.zeros(POINTS, bool), None
            return (np.arange(POINTS) - shift.point) * orientation > -guard_m - shift.uncertainty_m, shift
        if (
            self._evidence_of_loss(seen[::orientation], usual[::orientation], tuning.mask_share).max()
            < tuning.mask_above
        ):
            return np.zeros(POINTS, bool), None
        earliest = int(np.argmax(evidence > evidence[first] - tuning.search_above))
        return outward >= earliest - guard_m, None

    def _evidence_of_loss(self, seen: F32, usual: F32, share: float) -> F64:
        """Return the log-likelihood ratio, at each point, that the usual pattern is gone from there outward.

        A cut or a splice removes the usual coupling pattern from all the fibre beyond it. Weather and defects
        only add to the coupling pattern, so they are not taken for a splice, however much they hide it at one
        place.
        """
        tuning, steps = self._parameters, usual * (share * usual - seen)
        added, unknown = seen * seen - usual * usual, np.isnan(steps)
        steps[unknown] = added[unknown] = 0
        added_db2 = float(added.sum()) / max(int(np.count_nonzero(added)), 1)
        noise_db2_m = max(tuning.noise_db2_m, added_db2 * tuning.weather_m)
        return np.asarray(np.cumsum(steps[::-1], dtype=np.float64)[::-1] / noise_db2_m)

    def _find_shift(self, seen: F32, usual: F32, suspect: Bools, orientation: int) -> Shift | None:
        """The shift that makes the suspect points match the usual pattern again, if there is one."""
        tuning, unshifted = self._parameters, self._parameters.most_shift_m
        seen, usual = seen[::orientation], usual[::orientation]
        _, significance = self._correlate(seen, usual, suspect[::orientation])
        best = int(significance.argmax())
        added_m = best - unshifted
        if abs(added_m) < tuning.least_shift_m:
            return None
        point, uncertainty_m = self._start_of_shift(seen, usual, added_m)
        correlation, significance = self._correlate(seen, usual, np.arange(POINTS) >= point + max(added_m, 0))
        least_correlation = max(
            tuning.least_correlation, correlation[unshifted] + tuning.least_correlation_gain
        )
        least_significance = tuning.least_standard_errors + abs(added_m) / tuning.metres_per_standard_error
        if significance[best] < least_significance or correlation[best] < least_correlation:
            return None
        # Coupling can change by 3 dB in a metre, so a parabola places the peak to a fraction of one.
        left, peak, right = correlation[np.clip([best - 1, best, best + 1], 0, 2 * unshifted)].tolist()
        fraction = min(max((right - left) / max(2 * (2 * peak - left - right), 1e-6), -0.5), 0.5)
        return Shift(point if orientation > 0 else POINTS - 1 - point, uncertainty_m, added_m + fraction)

    def _correlate(self, seen: F32, usual: F32, among: Bools) -> tuple[F64, F64]:
        """Return the patterns' correlation at each shift, most negative first, and its Fisher z-score."""
        most_m = self._parameters.most_shift_m
        here, there = (among & ~np.isnan(seen)).astype(np.float32), (~np.isnan(usual)).astype(np.float32)
        a, b = np.nan_to_num(seen) * here, np.nan_to_num(usual)
        terms = np.array([[a, a * a, here, here], [b, there, b * b, there]], np.float64)
        ours, theirs = np.fft.rfft(terms, POINTS + most_m)
        by_shift = np.fft.irfft(ours * theirs.conj())[:, np.arange(-most_m, most_m + 1)]
        shared, our_power, their_power, points = by_shift
        correlation = shared / np.sqrt(np.abs(our_power * their_power) + 1e-6)
        samples = np.maximum(points / self._parameters.independent_m - 3, 0)
        return correlation, np.arctanh(np.clip(correlation, -0.99, 0.99)) * np.sqrt(samples)

    def _start_of_shift(self, seen: F32, usual: F32, added_m: int) -> tuple[int, float]:
        """The point at which the usual pattern gives way to the shifted one, and its uncertainty."""
        most_m, tolerance = self._parameters.most_shift_m, self._parameters.misfit_tolerance_db2
        moved = np.roll(np.pad(usual, most_m, constant_values=np.nan), added_m)[most_m:-most_m]
        # Each point's misfit to either pattern counts against its misfit to none. Added fibre fits neither.
        before, after = (np.append(0, np.nancumsum((seen - each) ** 2 - seen**2)) for each in (usual, moved))
        start = np.arange(POINTS)
        misfit = before[start] - after[np.minimum(start + max(added_m, 0), POINTS)]
        possible = np.flatnonzero(misfit <= misfit.min() + tolerance)
        if possible[0] < MARGIN_M / 2:  # this section shows only that the splice lies before it
            return int(possible[-1]), float(POINTS)
        point = round(np.average(possible, weights=misfit.min() + tolerance - misfit[possible]))
        return point, float(np.abs(possible - point).max())


@compiled()
def _pattern(level_db: F32, known: Bools, window_m: int, limit_db: float) -> F32:
    mean_db, limit = np.zeros((1, POINTS), np.float32), np.float32(limit_db)
    for band in range(len(level_db)):
        for point in range(POINTS):
            mean_db[0, point] += level_db[band, point] if known[point] else np.float32(np.nan)
    mean_db /= np.float32(len(level_db))
    fine_db: F32 = mean_db[0] - local_mean(mean_db, window_m)[0]
    return np.minimum(np.maximum(fine_db, -limit), limit)


def _spliced(pattern: F32, steps: Sequence[Step], orientation: int) -> F32:
    """Return a pattern as these splices would shift it, with NaN on added fibre and where it is unknown."""
    source = np.arange(POINTS, dtype=np.float64)
    for point, added_m in sorted(steps, key=lambda step: orientation * step[0]):
        beyond_m = orientation * (source - point)
        shifted = np.where(beyond_m < added_m, np.nan, source - orientation * added_m)
        source = np.where(beyond_m >= 0, shifted, source)
    return np.interp(source, np.arange(POINTS), pattern, np.nan, np.nan).astype(np.float32)


class ShiftAgreement:
    """Confirms a shift once the last few trains over a section have all shown it."""

    def __init__(self, parameters: SpliceParameters) -> None:
        self._parameters = parameters
        self._shifts: deque[tuple[float, Shift]] = deque(maxlen=parameters.agreeing_trains)

    def add(self, time: float, shift: Shift | None, heard: Bools, unlike: Bools) -> ConfirmedShift | None:
        """Take in one train's shift of the fibre, if any, and return the shift once enough trains agree."""
        tuning = self._parameters
        if shift and shift.is_dismissed:
            self._shifts.clear()
            return None
        if shift is None:
            if not unlike.any() and heard.mean() > tuning.unshifted_heard_share:
                self._shifts.clear()
            return None
        if self._shifts and self._shifts[-1][1].is_further != shift.is_further:
            self._shifts.clear()  # the two kinds of length cannot be compared
        self._shifts.append((time, shift))
        added_m = sorted(each.added_m for _, each in self._shifts)
        if len(added_m) < tuning.agreeing_trains or added_m[-1] - added_m[0] > tuning.agreement_m:
            return None
        # One train can misplace the splice by far more than it claims, so the trains' spread counts too.
        places = np.array([(each.point, each.uncertainty_m) for _, each in self._shifts])
        point, uncertainty_m = np.median(places, axis=0)
        spread_m = np.ptp(places[:, 0])
        agreed = Shift(round(point), float(max(uncertainty_m, spread_m)), sum(added_m) / len(added_m))
        return ConfirmedShift(self._shifts[0][0], replace(agreed, is_further=shift.is_further))
