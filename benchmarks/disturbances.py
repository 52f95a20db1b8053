"""What is no defect must raise no defect's case, and a fault of the fibre must raise its own.

python -m benchmarks.disturbances [--seeds 100 110] [--bands 1 3] [--only NAME ...]
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.lines import Weeks, day, part, quiet_logs, replayed, site_in
from simulator.scans import Scans

DAYS, FROM_DAY = 7, 4
SPLICE_M, ADDED_M, CUT_M = 760.0, 20.0, 830.0


def _scaled(scans: Scans, gain_db: np.ndarray) -> Scans:
    """With (point) or (train, point) gains from the day of the disturbance."""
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
    """8 dB quieter over 400 m, and more abruptly than a train can brake."""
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
    return _joined(weeks.scans(), replace(weeks, line=weeks.line.spliced(SPLICE_M, ADDED_M)).scans())


def cut(weeks: Weeks) -> Scans:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 110))
    parser.add_argument("--bands", type=int, nargs="+", default=(1, 3))
    parser.add_argument("--only", nargs="+", default=DISTURBANCES, choices=DISTURBANCES)
    options = parser.parse_args()
    quiet_logs()
    for name in options.only:
        for bands in options.bands:
            defects, faults = [], []
            for seed in range(*options.seeds):
                with tempfile.TemporaryDirectory() as folder:
                    cases = replayed(
                        site_in(Path(folder)), DISTURBANCES[name](Weeks.healthy(seed, DAYS, bands))
                    )
                defects += [f"{seed}@{case.chainage_m:.0f}" for case in cases if case.origin == "das"]
                faults += [
                    f"{seed}:{case.kind}@{case.chainage_m:.0f}"
                    + (f"{case.detail['added_m']:+}" if case.detail else "")
                    for case in cases
                    if case.origin == "system"
                ]
            print(f"{name}, {bands} band(s): defect cases {defects}; system cases {faults}", flush=True)


if __name__ == "__main__":
    main()
