"""Weeks of scans at once: what the daemon would cut from the rows, without making the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ingest.envelope.frames import BANDS_HZ, bands_at
from simulator.line import Line
from simulator.nuisances import random_gap, random_road_vehicle
from simulator.physics.spectrum import band_response
from simulator.physics.vibration import Vibration, nuisance_share, train_profile
from simulator.randomness import smooth_field, stream
from simulator.traffic import Train
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.errors import SlabwatchError

ONE_BAND_HZ = (16.0, 150.0)
CROSSING_MARGIN_M = 100.0  # another train this near spoils a channel
GAP_SHARE = 0.02  # of scans
LORRY_SHARE = 0.05


@dataclass(frozen=True)
class Scans:
    """The arrays of a scans file. `amplitude` is [train, point, band], or [train, point] for one band."""

    amplitude: F32
    chainage_m: F64
    time: F64
    direction: Ints

    def write(self, path: Path) -> None:
        np.savez(path, simulated=True, **vars(self))


def simulate_scans(
    line: Line,
    trains: Sequence[Train],
    seed: int = 0,
    bands: int = 3,
    *,
    rate_hz: float = 2000.0,
    nuisances: bool = True,
) -> Scans:
    """Each channel's RMS in counts under each train, NaN where masked and with slack channels left out.

    With `nuisances`, some scans have a gap, which is masked, or a lorry alongside, which is not.
    The points keep the chainage of the survey, so beyond a splice they are out by its length.
    """
    if bands not in (1, 3):
        raise SlabwatchError(f"bands is {bands}; the simulator makes 1 or 3")
    leak, width_hz = band_response([ONE_BAND_HZ] if bands == 1 else bands_at(rate_hz), rate_hz)
    vibration, kept = Vibration(line), np.flatnonzero(~line.surveyed.in_slack)
    ground, chainage_m = vibration.ground_power(), line.chainage_m
    never_heard = line.is_deaf | np.isin(np.arange(line.channels), line.dead_channels)
    time = np.array([train.enter_time for train in trains], dtype=np.float64)
    leave_time = np.array([train.leave_time(line.length_m) for train in trains])
    amplitude = np.empty((len(trains), len(kept), len(leak)), dtype=np.float32)

    for index, train in enumerate(trains):
        rng = stream(seed, "scan", train.enter_time, train.direction)
        power = _power_under(vibration, train, seed, rng)
        masked = never_heard.copy()
        for other in np.flatnonzero((time < leave_time[index] + 20) & (leave_time > time[index] - 20)):
            if other != index:
                masked |= _spoiled(line, train, *_over(line, trains[int(other)], CROSSING_MARGIN_M))
        along_m = rng.uniform(0, line.length_m)
        then = float(train.time_after(along_m + train.length_m / 2))
        if nuisances and rng.random() < GAP_SHARE:
            gap = random_gap(rng, then)
            masked |= _spoiled(line, train, gap.start, gap.start + gap.seconds)
        if nuisances and rng.random() < LORRY_SHARE:
            lorry = random_road_vehicle(rng, then, float(train.head_m(then, line.length_m)))
            power += ground * nuisance_share(lorry, np.linspace(*_over(line, train), 16), chainage_m).mean(
                axis=0
            )
        energy = leak.astype(np.float32) @ power
        energy += np.outer(width_hz.astype(np.float32), vibration.noise_per_hz(train.enter_time))
        energy[:, masked] = np.nan
        amplitude[index] = np.sqrt(energy).take(kept, axis=1).T

    direction = np.array([train.direction for train in trains], dtype=np.int64)
    filed_m = line.surveyed.chainage_m[kept]
    return Scans(amplitude[..., 0] if bands == 1 else amplitude, filed_m, time, direction)


def _power_under(vibration: Vibration, train: Train, seed: int, rng: np.random.Generator) -> F32:
    """Power [component, channel] averaged under the train, with the scatter of so short an average."""
    seconds = train.length_m / train.speed_kmh * 3.6
    scatter_db = 10 / np.log(10) / np.sqrt(np.ptp(BANDS_HZ, axis=1) * seconds)
    scatter = scatter_db[:, None] * smooth_field(rng, 3, len(vibration.grid_m), 0)
    behind_m, profile = train_profile(train.length_m, train.wheel_flat)
    mean = profile[:, (behind_m >= 0) & (behind_m <= train.length_m)].mean(axis=1, keepdims=True)
    return np.asarray(mean * vibration.on_channels(vibration.train_db(train, seed) + scatter))


def _over(line: Line, train: Train, margin_m: float = 0.0) -> tuple[F64, F64]:
    """Per channel: when the train comes within the margin, and when it has gone."""
    along_m = train.from_entry_m(line.chainage_m, line.length_m)
    return train.time_after(along_m - margin_m), train.time_after(along_m + train.length_m + margin_m)


def _spoiled(line: Line, train: Train, start: F64 | float, end: F64 | float) -> Bools:
    """Per channel: whether the train is over it at some time between `start` and `end`."""
    arrives, leaves = _over(line, train)
    return (arrives < end) & (leaves > start)
