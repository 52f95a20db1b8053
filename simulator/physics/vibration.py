"""The power, in counts², that each source of vibration puts on each channel.

Simulated rows and simulated scans both come from this module's model of vibration, so they agree with each
other. docs/simulator.md lists the measured values that the constants reproduce.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from simulator.features import heat
from simulator.line import Line
from simulator.nuisances import Earthquake, Jolt, Knocks, Machine, RoadVehicle
from simulator.physics.changes import LineChanges
from simulator.physics.spectrum import COMPONENTS, NOISE_PER_HZ, RINGING
from simulator.randomness import RESOLUTION_M, RESOLUTION_SD_M, band_fields, smooth_field, stream
from simulator.traffic import SPEED_DB_PER_DECADE, Train
from slabwatch.arrays import F32, F64, Ints
from slabwatch.times import DAY_S

SIGNAL_OVER_NOISE_DB = 29.0
"""A usual train's level over the noise in 16 to 150 Hz, midway between the two tracks."""
NEAR_OVER_FAR_DB = 8.5
"""How much louder a train is on the track beside the fibre than on the other track."""
SPECTRUM_DB = np.array([-3.0, -3.5, -11.0])
"""A train's levels in the low, middle and high frequency ranges, relative to a usual train's overall
level.
"""

COUPLING_DB = np.array([4.1, 4.0, 10.5])
"""The standard deviation of the fixed differences in level between places, at low, middle and high
frequencies.
"""
MAX_COUPLING_DB = 20.0
"""A soft limit on the coupling (how strongly a place passes vibration to the fibre), so that the loudest
place's samples still fit in 16 bits.
"""
COUPLING_SHARED_BY_TRACKS = 0.5
"""The share of the fixed variation in level between places that is the same for trains on either track."""
RESIDUAL_DB = np.array([1.55, 1.6, 1.9])
"""The standard deviation of a place's level from train to train, at low, middle and high frequencies."""
RESIDUAL_LOG_SD = 0.1
"""The standard deviation of the logarithm of `RESIDUAL_DB` between trains and places, which makes large
outliers more common than in Gaussian noise.
"""
TILT_DB = 1.0
"""The scale of the random differences between one train's spectrum and another's."""
PATTERN_DB = 0.4
"""The standard deviation of the change that vehicle type, heat and weather each make to a place's level."""
WEATHER_DAYS = 17.0
"""The period of the slow cycle that stands for the weather."""
NOISE_SPREAD_DB = 1.5
"""The standard deviation of the noise level along the fibre."""
LOUD_WANDER_DB = 2.0
"""How far a loud channel's noise drifts up and down over hours."""

SLACK_DB = -15.0
"""The level of a train in a slack loop, relative to fibre that lies along the track."""
DEAF_DB = -45.0
"""The level of a train in a deaf stretch, relative to well-coupled fibre."""
RINGING_DB = 17.0
"""How much louder the ringing of a ringing spot (70 to 210 Hz) is than the ordinary vibration there at 50 to
150 Hz.
"""
RINGING_LOW_DB = -3.0
"""The change that a ringing spot makes to the vibration below 50 Hz."""

REACH_M = np.array([0, 5, 20, 50, 100, 150, 300, 600])
"""The distances beyond the end of a source at which `REACH_DB` gives its level."""
REACH_DB = np.array([0, -5.5, -15, -21, -26, -30, -41, -60])
"""A source's level at each distance of `REACH_M`, relative to the level right under it."""
CAR_M = 25.0
"""The length of one car of a train."""
BOGIE_FROM_END_M = 3.75
"""The distance from each end of a car to the middle of its bogie."""
BOGIE_DEPTH = np.array([0.3, 0.5, 0.7, 0.97])
"""The share of a train's power, in each simulated frequency range, that comes in bursts as the bogies
pass.
"""
WHEEL_FLAT = np.array([0.2, 0.7, 2.0, 0.7])
"""The power that a wheel flat adds in each simulated frequency range, as a multiple of the whole train's."""
ROAD_FADE_M = 30.0
"""A road vehicle fades in and out over this distance, as its road joins and leaves the track."""
KNOCK_DECAY_DB = 30.0
"""How far a hammer blow's level falls while it lasts."""
KNOCK_JITTER = 0.2
"""How unevenly the hammer blows are timed, as a share of their interval."""
KNOCK_SD_DB = 3.0
"""The standard deviation of the level from one hammer blow to the next."""
KNOCK_DAMPING_DB_PER_M = 0.2
"""How much the ground damps a hammer blow over each metre."""
WAVE_DAMPING_DB_PER_M = 0.1
"""How much the ground damps a surface wave over each metre."""

_USUAL_POWER = NOISE_PER_HZ * (150 - 16) * 10 ** (SIGNAL_OVER_NOISE_DB / 10)


def _power(level_db: F32 | F64) -> F32:
    return np.asarray(np.exp(level_db.astype(np.float32) * np.float32(np.log(10) / 10)))


def _reach(outside_m: F64) -> F32:
    """Return the share of a source's power that reaches the fibre `outside_m` beyond the source's end."""
    return _power(np.interp(outside_m, REACH_M, REACH_DB, right=-np.inf))


@lru_cache(maxsize=64)
def train_profile(length_m: float, wheel_flat: bool) -> tuple[F64, F32]:
    """Return a grid of metres behind a train's head, and the train's power (indexed by component and point)
    on that grid.

    The power averages 1 under a train that has no wheel flat.
    """
    behind_m = np.arange(-REACH_M[-1], length_m + REACH_M[-1] + 1, dtype=np.float64)
    under = (behind_m >= 0) & (behind_m <= length_m)
    ends_m = np.linspace(0, length_m, max(1, round(length_m / CAR_M)) + 1)
    bogies_m = np.concatenate([ends_m[:-1] + BOGIE_FROM_END_M, ends_m[1:] - BOGIE_FROM_END_M])
    bursts = np.exp(-0.5 * ((behind_m - bogies_m[:, None]) / (RESOLUTION_SD_M)) ** 2)
    bursts /= bursts[:, under].mean(axis=1, keepdims=True)
    depth = BOGIE_DEPTH[:, None]
    profile = (1 - depth * under) * _reach(np.maximum(-behind_m, behind_m - length_m))
    profile += depth * under * bursts.mean(axis=0) + wheel_flat * np.outer(
        WHEEL_FLAT, bursts[len(ends_m) // 3]
    )
    return behind_m, profile.astype(np.float32)


@dataclass(frozen=True)
class _Channels:
    """What each channel hears at one temperature of the fibre. Every array is indexed by channel."""

    line: Line
    below: Ints
    """The index of the point on the 1 m grid of chainage that is at or just before each channel."""
    above_share: F32
    """How far each channel lies from the 1 m grid point before it towards the next, from 0 to 1."""
    gain: F32
    noise_per_hz: F32


class Vibration:
    """How one line's fibre responds to trains and to sources on the ground.

    Levels are worked out on a 1 m grid of chainage, and then interpolated to the channels.
    """

    def __init__(self, line: Line) -> None:
        self.line = line
        self.grid_m = np.arange(int(line.length_m) + 2, dtype=np.float64)
        self._changes = LineChanges(line, self.grid_m)

        rng = stream(line.seed, "coupling")
        shared = np.sqrt(COUPLING_SHARED_BY_TRACKS) * self._field(rng, 0.5)
        self._coupling_db: dict[int, F64] = {}
        for track in (-1, 0, 1):  # track 0 stands for sources on the ground beside the track
            spread = shared + np.sqrt(1 - COUPLING_SHARED_BY_TRACKS) * self._field(rng, 0.5)
            spread_db = COUPLING_DB[:, None] * spread
            spread_db -= 3 * np.logaddexp(0, (spread_db - MAX_COUPLING_DB) / 3)
            track_db = track * line.near_direction * NEAR_OVER_FAR_DB / 2
            self._coupling_db[track] = SPECTRUM_DB[:, None] + spread_db + track_db
        self._climate_db = PATTERN_DB * np.array([self._field(rng, 0.5) for _ in range(3)])
        self._residual_field = self._field(rng, 0.5)[0]
        self._vehicle_db: dict[int, F32] = {}
        self._ringing = np.zeros(len(self.grid_m))
        for at_m in line.ringing_m:
            self._ringing += np.exp(-0.5 * ((self.grid_m - at_m) / (RESOLUTION_M / 2)) ** 2)
        self._ringing_db = RINGING_DB + np.where(
            self._ringing > 1e-6, 10 * np.log10(self._ringing + 1e-12), -np.inf
        )
        self._signatures = []
        for feature in line.features:
            near = slice(
                *np.searchsorted(self.grid_m, feature.chainage_m + np.array([-1, 1]) * (30 + feature.width_m))
            )
            self._signatures.append((feature, near, feature.signature(line.seed, self.grid_m[near])))

        self._fibre_grid_m = np.arange(int(line.ties[-1][0]) + 2, dtype=np.float64)
        self._fibre_fields = smooth_field(stream(line.seed, "fibre"), 2, len(self._fibre_grid_m), 0.5)
        self._channels: _Channels | None = None

    def _field(self, rng: np.random.Generator, broad: float) -> F32:
        return band_fields(rng, len(self.grid_m), broad)

    def _channels_at(self, time: float) -> _Channels:
        """Return what the channels hear at a time, which is worked out afresh when temperature has shifted
        their positions.
        """
        if self._channels is None or self._channels.line.expansion != self.line.expansion_at(time):
            line = self.line.at(time)
            below = line.chainage_m.astype(np.intp)
            noise, coil = (
                np.interp(line.heard_fibre_m, self._fibre_grid_m, field) for field in self._fibre_fields
            )
            self._channels = _Channels(
                line,
                below,
                above_share=(line.chainage_m - below).astype(np.float32),
                gain=_USUAL_POWER * _power(line.in_slack * (SLACK_DB + 2 * coil) + line.is_deaf * DEAF_DB),
                noise_per_hz=NOISE_PER_HZ * _power(NOISE_SPREAD_DB * noise),
            )
        return self._channels

    def line_at(self, time: float) -> Line:
        """Return the line with its channels' positions as temperature has shifted them at a time, reusing the
        last result where possible.
        """
        return self._channels_at(time).line

    def noise_per_hz(self, time: float) -> F32:
        """Return each channel's noise in counts² per hertz. Rain lifts the noise, and a loud channel's noise
        wanders over hours.
        """
        channels = self._channels_at(time)
        noise = channels.noise_per_hz.copy()
        for channel, loud_db in self.line.loud_channels:
            noise[channel] *= 10 ** ((loud_db + LOUD_WANDER_DB * np.sin(time / 7000 + channel)) / 10)
        if rain_db := self._changes.rain_noise_db(time):
            exposed = self._changes.open_air[channels.below]
            noise += channels.noise_per_hz * (_power(rain_db * exposed) - 1)
        return noise

    def train_db(self, train: Train, seed: int) -> F64:
        """Return the level (indexed by band and grid point) under a train, including defects, assets and
        random variation.
        """
        line = self.line
        time = train.enter_time
        track = train.track or train.direction
        rng = stream(seed, "passage", time, train.direction)
        if train.vehicle not in self._vehicle_db:
            pattern = self._field(stream(line.seed, "vehicle", train.vehicle), 0.5)
            self._vehicle_db[train.vehicle] = PATTERN_DB * pattern
        weather = 2 * np.pi * time / (WEATHER_DAYS * DAY_S)
        climate = np.array([2 * heat(time) - 1, np.sin(weather), np.cos(weather)])
        speed_kmh = train.speed_after_kmh(train.from_entry_m(self.grid_m, line.length_m) + train.length_m / 2)
        roughness = np.exp(RESIDUAL_LOG_SD * (rng.normal() + self._residual_field))
        level_db: F64 = (
            self._coupling_db[track]
            + self._vehicle_db[train.vehicle]
            + np.einsum("k,kbg->bg", climate, self._climate_db)
            + rng.normal(train.level_db, TILT_DB * np.array([0.5, 0.5, 1.5]))[:, None]
            + SPEED_DB_PER_DECADE * np.log10(speed_kmh / train.speed_kmh)
            + RESIDUAL_DB[:, None] * roughness * self._field(rng, 0.15)
        )
        level_db += self._changes.at_time_db(time) + self._changes.of_train_db(train.vehicle, speed_kmh)
        for feature, near, signature in self._signatures:
            if feature.track in (None, track):
                level_db[:, near] += feature.peak_db(time) * signature
        return level_db

    def on_channels(self, level_db: F64, time: float) -> F32:
        """Turn a level along the track (indexed by band and grid point) into the power on each channel
        (indexed by frequency range and channel), allowing for the fibre's faults and thermal drift.
        """
        channels = self._channels_at(time)
        components_db = np.empty((COMPONENTS, len(self.grid_m)))
        components_db[:RINGING] = level_db
        components_db[0] += RINGING_LOW_DB * self._ringing
        components_db[RINGING] = level_db[1] + self._ringing_db
        power = _power(components_db)
        below = power.take(channels.below, axis=1)
        step = np.diff(power).take(channels.below, axis=1)
        return np.asarray((below + step * channels.above_share) * channels.gain)

    def ground_power(self, time: float) -> F32:
        """Return the power (by component and channel) right under a source of 0 dB beside the track."""
        power = self.on_channels(self._coupling_db[0] + self._changes.at_time_db(time), time)
        power[RINGING] = 0
        return power


def nuisance_share(nuisance: RoadVehicle | Machine, time: F64, chainage_m: F64) -> F32:
    """Return the power of a road vehicle or a machine at given times and places, as a multiple of
    `Vibration.ground_power`.

    `time` and `chainage_m` broadcast together to the shape of the result.
    """
    if isinstance(nuisance, RoadVehicle):
        centre_m = nuisance.centre_m(time)
        inside_m = np.minimum(np.abs(centre_m - nuisance.from_m), np.abs(centre_m - nuisance.to_m))
        active = np.minimum(inside_m / ROAD_FADE_M, 1) ** 2
    else:
        centre_m = np.asarray(nuisance.chainage_m)
        age_s = time - nuisance.start
        running = np.clip(np.minimum(age_s, nuisance.seconds - age_s), 0, 1)
        active = running * (1 + 0.7 * np.sin(2 * np.pi * nuisance.beat_hz * age_s))
    gain = (active * 10 ** (nuisance.level_db / 10)).astype(np.float32)
    return np.asarray(gain * _reach(np.abs(chainage_m - centre_m) - nuisance.length_m / 2))


def knock_share(knocks: Knocks, time: F64, chainage_m: F64) -> F32:
    """Return the power (indexed by time and place) of hammer blows, as a multiple of
    `Vibration.ground_power`.

    The power of each blow spreads as 1/r², is damped by the ground, and is blurred by the optics. A surface
    wave spreads only as 1/r.
    """
    rng = stream(0, "knocks", knocks.start, knocks.chainage_m)
    beats = np.arange(knocks.count) + KNOCK_JITTER * rng.uniform(0, 2, knocks.count)
    delay_s = np.abs(chainage_m - knocks.chainage_m) / knocks.wave_speed_ms if knocks.wave_speed_ms else 0.0
    age = ((time[:, None] - delay_s)[:, :, None] - knocks.start - knocks.interval_s * beats) / knocks.blow_s
    blow_db = rng.normal(knocks.level_db, KNOCK_SD_DB, knocks.count) - KNOCK_DECAY_DB * age
    strength = _power(np.where((age >= 0) & (age <= 1), blow_db, -np.inf)).sum(axis=2)
    along_m = np.arange(-REACH_M[-1], REACH_M[-1] + 1, dtype=np.float64)
    range_m = np.hypot(along_m, knocks.offset_m)
    damping_db_per_m, spreading = (
        (WAVE_DAMPING_DB_PER_M, 1) if knocks.wave_speed_ms else (KNOCK_DAMPING_DB_PER_M, 2)
    )
    blurred = gaussian_filter1d(_power(-damping_db_per_m * range_m) / range_m**spreading, RESOLUTION_SD_M)
    spread = np.interp(chainage_m - knocks.chainage_m, along_m, blurred / blurred.max())
    return np.asarray(strength * spread, np.float32)


def earthquake_share(quake: Earthquake, time: F64, chainage_m: F64) -> F32:
    """Return an earthquake's power (indexed by time and place), as a multiple of `Vibration.ground_power`.

    The shaking holds steady for the first half of its time, and then fades by 30 dB.
    """
    age = (time[:, None] - quake.start - chainage_m / quake.speed_ms) / quake.seconds
    return _power(np.where((age >= 0) & (age <= 1), quake.level_db - 60 * np.maximum(age - 0.5, 0), -np.inf))


def jolt_power(jolt: Jolt, time: F64) -> F32:
    """Return the power (indexed by time and component) that a jolt puts on every channel, even slack and deaf
    ones.
    """
    age = (time - jolt.start) / jolt.seconds
    decay_db = np.where((age >= 0) & (age <= 1), jolt.level_db - 30 * age, -np.inf)
    return _USUAL_POWER * _power(decay_db[:, None] + np.append(SPECTRUM_DB, -np.inf))
