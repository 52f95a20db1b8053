"""Simulated scans with a disturbance that is no defect, or with a fault of the fibre."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from simulator.scans import Scans
from tests.support.simulated_weeks import Weeks, day, part

DAYS, FROM_DAY = 7, 4
SPLICE_M, ADDED_M, CUT_M = 760.0, 20.0, 830.0


def _scaled(scans: Scans, gain_db: np.ndarray) -> Scans:
    """Apply gains [point] or [train, point] to the scans, from the day of the disturbance onwards."""
    gain = np.where((scans.time >= day(FROM_DAY))[:, None], 10 ** (gain_db / 20), 1).astype(np.float32)
    return replace(
        scans, amplitude=scans.amplitude * gain.reshape(gain.shape + (1,) * (scans.amplitude.ndim - 2))
    )


def _later_trains(weeks: Weeks, **changes) -> Scans:
    trains = tuple(replace(t, **changes) if t.enter_time >= day(FROM_DAY) else t for t in weeks.trains)
    return replace(weeks, trains=trains).scans()


def _joined(before: Scans, after: Scans) -> Scans:
    early = (before.time < day(FROM_DAY)).reshape(-1, *[1] * (before.amplitude.ndim - 1))
    return replace(before, amplitude=np.where(early, before.amplitude, after.amplitude))


def speed_restriction(weeks: Weeks) -> Scans:
    """Make trains 8 dB quieter over 400 m, with edges more abrupt than a train can brake."""
    scans = weeks.scans()
    return _scaled(scans, np.where(np.abs(scans.chainage_m - 700) < 200, -8.0, 0.0))


def unmasked_deafness(weeks: Weeks) -> Scans:
    """A deaf stretch that the scans file shows as plain noise, when the trains turn 8 dB quieter."""
    scans = _later_trains(weeks, level_db=-8.0)
    deaf = np.abs(scans.chainage_m - 300) < 15
    scans.amplitude[:, deaf] = _noise(scans, deaf, -22)
    return scans


def _noise(scans: Scans, points: np.ndarray, level_db: float) -> np.ndarray:
    level = np.nanmedian(part(scans, end=day(FROM_DAY)).amplitude, axis=(0, 1))
    scatter = np.random.default_rng(0).normal(level_db, 0.5, scans.amplitude[:, points].shape)
    return level * 10 ** (scatter / 20)


def splice(weeks: Weeks) -> Scans:
    """Add `ADDED_M` of fibre at `SPLICE_M`, from the day of the disturbance onwards."""
    return _joined(weeks.scans(), replace(weeks, line=weeks.line.spliced(SPLICE_M, ADDED_M)).scans())


def cut(weeks: Weeks) -> Scans:
    """Replace everything beyond `CUT_M` with noise, from the day of the disturbance onwards."""
    before, after = weeks.scans(), weeks.scans()
    beyond = after.chainage_m > CUT_M
    after.amplitude[:, beyond] = _noise(after, beyond, -28)
    return _joined(before, after)


DISTURBANCES: dict[str, Callable[[Weeks], Scans]] = {
    "wheel_flats": lambda weeks: _later_trains(weeks, wheel_flat=True),
    "new_rolling_stock": lambda weeks: _later_trains(weeks, vehicle=5, level_db=-8.0, length_m=150.0),
    "speed_restriction": speed_restriction,
    "gain_up": lambda weeks: _scaled(weeks.scans(), np.array([[12.0]])),
    "gain_down": lambda weeks: _scaled(weeks.scans(), np.array([[-20.0]])),
    "unmasked_deafness": unmasked_deafness,
    "splice": splice,
    "cut": cut,
}
