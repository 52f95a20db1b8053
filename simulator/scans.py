"""Makes weeks of simulated scans directly, equal to those that the daemon would measure from simulated rows
but without making the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ingest.envelope.bands import BANDS_HZ, bands_at
from simulator.line import Line
from simulator.nuisances import random_gap, random_road_vehicle
from simulator.physics.spectrum import band_response
from simulator.physics.vibration import Vibration, nuisance_share, train_profile
from simulator.randomness import smooth_field, stream
from simulator.traffic import Train, as_run
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.errors import SlabwatchError

ONE_BAND_HZ = (16.0, 150.0)
"""The frequency band of a scan that has only one band."""
CROSSING_MARGIN_M = 100.0
"""A channel is masked in a train's scan while another train is within this distance of it."""
GAP_SHARE = 0.02
"""The share of scans that have a gap in the data."""
LORRY_SHARE = 0.05
"""The share of scans that have a lorry driving alongside the train."""


@dataclass(frozen=True)
class Scans:
    """The arrays of a scans file. `amplitude` is indexed by train, point and band, or by train and
    point for one band.
    """

    amplitude: F32
    chainage_m: F64
    time: F64
    direction: Ints
    speed_kmh: F64 | None = None
    """Each train's true mean speed over the line."""
    track: Ints | None = None
    """Each train's true track, named after the direction that normally uses it. The true track is never
    written to the scans file.
    """

    def between(self, start: float = -np.inf, end: float = np.inf) -> "Scans":
        """Return the scans of the trains that enter from `start` until just before `end`."""
        kept = (start <= self.time) & (self.time < end)
        by_train = {name: array for name, array in vars(self).items() if name != "chainage_m"}
        return replace(self, **{name: array[kept] for name, array in by_train.items() if array is not None})

    def write(self, path: Path) -> None:
        """Write the scans as an .npz file that is marked as simulated.

        The tracks are left out, because Slabwatch has to recognise them as it would on a real line.
        """
        arrays = {name: array for name, array in vars(self).items() if name != "track" and array is not None}
        np.savez(path, simulated=True, **arrays)


def simulate_scans(
    line: Line,
    trains: Sequence[Train],
    seed: int = 0,
    bands: int = 3,
    *,
    rate_hz: float = 2000.0,
    nuisances: bool = True,
) -> Scans:
    """Return each channel's RMS in counts under each train, leaving out the channels of slack loops.

    Masked values are NaN. With `nuisances`, some scans have a gap, which is masked, or a lorry alongside,
    which is not. The points keep the chainages that were surveyed, so points beyond a splice are wrong by the
    fibre that it added, and all points are wrong by the thermal drift, as in a real file. Each train's track
    and speed follow any single-line working or speed restriction (see `as_run`).
    """
    if bands not in (1, 3):
        raise SlabwatchError(f"bands is {bands}; the simulator makes 1 or 3")
    band_gain, width_hz = band_response([ONE_BAND_HZ] if bands == 1 else bands_at(rate_hz), rate_hz)
    vibration = Vibration(line)
    kept = np.flatnonzero(~line.surveyed.in_slack)
    dead = np.isin(np.arange(line.channels), line.dead_channels)
    trains = [as_run(line, train) for train in trains]
    time = np.array([train.enter_time for train in trains], dtype=np.float64)
    leave_time = np.array([train.leave_time(line.length_m) for train in trains])
    amplitude = np.empty((len(trains), len(kept), len(band_gain)), dtype=np.float32)

    for index, train in enumerate(trains):
        rng = stream(seed, "scan", train.enter_time, train.direction)
        drifted = vibration.line_at(train.enter_time)
        power = _power_under(vibration, train, seed, rng)
        masked = drifted.is_deaf | dead
        for other in np.flatnonzero((time < leave_time[index] + 20) & (leave_time > time[index] - 20)):
            if other != index:
                masked |= _under_train_during(
                    drifted, train, *_times_over_channels(drifted, trains[int(other)], CROSSING_MARGIN_M)
                )
        along_m = rng.uniform(0, line.length_m)
        disturbed_at = float(train.time_after(along_m + train.length_m / 2))
        if nuisances and rng.random() < GAP_SHARE:
            gap = random_gap(rng, disturbed_at)
            masked |= _under_train_during(drifted, train, gap.start, gap.start + gap.seconds)
        if nuisances and rng.random() < LORRY_SHARE:
            lorry = random_road_vehicle(rng, disturbed_at, float(train.head_m(disturbed_at, line.length_m)))
            power += vibration.ground_power(train.enter_time) * nuisance_share(
                lorry, np.linspace(*_times_over_channels(drifted, train), 16), drifted.chainage_m
            ).mean(axis=0)
        energy = band_gain.astype(np.float32) @ power
        energy += np.outer(width_hz.astype(np.float32), vibration.noise_per_hz(train.enter_time))
        energy[:, masked] = np.nan
        amplitude[index] = np.sqrt(energy).take(kept, axis=1).T

    direction = np.array([train.direction for train in trains], dtype=np.int64)
    surveyed_m = line.surveyed.chainage_m[kept]
    speed_kmh = np.array([train.mean_speed_kmh(line.length_m) for train in trains], dtype=np.float64)
    track = np.array([train.track for train in trains], dtype=np.int64)
    return Scans(
        amplitude[..., 0] if bands == 1 else amplitude, surveyed_m, time, direction, speed_kmh, track
    )


def _power_under(vibration: Vibration, train: Train, seed: int, rng: np.random.Generator) -> F32:
    """Return the mean power (indexed by component and channel) under a train, with the scatter that a short
    average has.
    """
    seconds = train.length_m / train.speed_kmh * 3.6
    scatter_db = 10 / np.log(10) / np.sqrt(np.ptp(BANDS_HZ, axis=1) * seconds)
    scatter = scatter_db[:, None] * smooth_field(rng, 3, len(vibration.grid_m), 0)
    behind_m, profile = train_profile(train.length_m, train.wheel_flat)
    mean = profile[:, (behind_m >= 0) & (behind_m <= train.length_m)].mean(axis=1, keepdims=True)
    return np.asarray(
        mean * vibration.on_channels(vibration.train_db(train, seed) + scatter, train.enter_time)
    )


def _times_over_channels(line: Line, train: Train, margin_m: float = 0.0) -> tuple[F64, F64]:
    """Return, for each channel, when the train comes within `margin_m` of it and when it leaves again."""
    along_m = train.from_entry_m(line.chainage_m, line.length_m)
    return train.time_after(along_m - margin_m), train.time_after(along_m + train.length_m + margin_m)


def _under_train_during(line: Line, train: Train, start: F64 | float, end: F64 | float) -> Bools:
    """Return whether the train is over each channel at some time between `start` and `end`."""
    arrives, leaves = _times_over_channels(line, train)
    return (arrives < end) & (leaves > start)
