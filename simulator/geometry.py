"""Simulates a winter and a summer run of the geometry car over a made-up line with known arches."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import fft

from geometry_batch.detection.crests import SLAB_M
from geometry_batch.output.number_table import write_numbers
from geometry_batch.runs import GeometryRun, crawls_m
from geometry_batch.signals import STEP_M
from geometry_batch.training.planted_arches import CHORD_M, PlantedArch, plant, random_arch
from simulator.car_errors import speed_kmh, with_errors
from simulator.randomness import stream
from slabwatch.arrays import F32, F64

FINE_M = STEP_M / 2
"""The spacing at which the true track is made, which is finer than the car samples it."""
MARGIN_M = 300.0
"""The extra track made at each end, so that the summer run can start before the winter run and end after it.
"""
SPAN_M = 32.6
"""The length of one span of a viaduct."""
SPECTRUM = ((0.005, 1.0544e-5, 3.3891), (0.0187, 3.5588e-3, 1.9271), (0.0474, 1.9784e-2, 1.3643),
            (0.1533, 3.9488e-4, 3.4516))  # fmt: skip
"""The power spectrum of the level of Chinese ballastless track, A / fⁿ in mm²·m, in four pieces. Each piece
of the spectrum gives the frequency f at which it starts, in cycles per metre, then A and n.
"""
RAIL_CORRELATION = 0.65
"""The correlation between the roughness of the two rails."""


@dataclass(frozen=True)
class Conditions:
    """The settings of the simulated track, of its seasonal change, and of the car that measures it."""

    level_mm: float = 0.42
    """The standard deviation of the track's own roughness."""
    band_m: tuple[float, float] = (1.5, 42.0)
    """The shortest and the longest wavelength that the car records."""
    peak_mm: float = 0.0
    """The height limit for simulated bumps and dips that are not arches. Both runs show two per kilometre,
    or none if this height is 0.
    """
    noise_mm: float = 0.1
    """The standard deviation of each run's measurement noise, which varies along the line by about a quarter.
    """
    spikes_per_km: float = 8.0
    """The rate of false spikes, about 1 m long and 1 mm high, on each rail of each run. Some spikes are on
    both rails.
    """
    curl_mm: float = 0.25
    """The most by which summer heat curls every slab."""
    camber_mm: float = 1.0
    """The most by which summer heat raises or lowers a bridge's spans."""
    unevenness: float = 0.1
    """The relative standard deviation of curl from slab to slab, and of camber from span to span."""
    gain: float = 1.04
    """The ratio of the summer car's levels to the winter car's."""
    offset_m: float = 200.0
    """The greatest error in the mileage at which the summer run starts."""
    slips_per_km: float = 0.3
    """The rate of wheel slips. Each slip moves the mileage by up to 3 m, and one in four is sudden."""
    dips_per_km: float = 0.1
    """The rate of places that have settled by up to 3 mm, which must not be reported as arches."""
    diversions: int = 0
    """The number of stretches, of 200 to 600 m, where the summer run takes another track."""
    chord_m: float = 0.0
    """The length of the chord from which the car measures, or 0 if it records the true shape. A chord car's
    noise has the track's own wavelengths, and comes in bursts.
    """
    switches_per_km: float = 0.0
    """The rate of switches, each of which is marked in both runs."""
    stops_per_km: float = 0.0
    """The rate at which the car stops in each run, each time at other places."""
    gone_dips_per_km: float = 0.0
    """The rate of dips of 1 to 3 mm that only the winter run has, as after tamping or shimming."""


ORDINARY = Conditions()
TRACKS = {
    "ordinary": ORDINARY,
    "rough": replace(ORDINARY, level_mm=0.9, band_m=(3, 25), peak_mm=10, noise_mm=0.13),
    "slow-car": replace(
        ORDINARY,
        level_mm=0.72,
        noise_mm=0.09,
        band_m=(4, 20),
        spikes_per_km=1,
        curl_mm=0.1,
        chord_m=CHORD_M,
        switches_per_km=2,
        stops_per_km=0.4,
        gone_dips_per_km=0.1,
    ),
}
"""The ready-made conditions, by the name that `--track` takes."""


@dataclass(frozen=True)
class SimulatedPair:
    """A simulated winter run and summer run, with the truth that detection is scored against."""

    winter: GeometryRun
    summer: GeometryRun
    true_m: F64
    """The true chainage of each row of the summer run, as the winter run counts it."""
    arches: list[PlantedArch]
    diversions: list[tuple[float, float]]

    def write(self, winter: Path, summer: Path, arches: Path) -> None:
        """Write the two runs and the list of true arches as CSV files."""
        for path, run in ((winter, self.winter), (summer, self.summer)):
            headings = ("chainage_m", "left_level_mm", "right_level_mm", *run.others)
            columns = [run.chainage_m, *run.level_mm, *run.others.values()]
            write_numbers(path, headings, columns, [2] * len(columns))
            if len(run.switches_m):
                features = np.full(len(run.chainage_m), "", object)
                features[np.searchsorted(run.chainage_m, run.switches_m)] = "SWITCH"
                rows = zip(path.read_text("utf-8-sig").splitlines(), ["feature", *features], strict=True)
                path.write_text("".join(f"{row},{feature}\n" for row, feature in rows), "utf-8")
        truth = np.array([(a.chainage_m, a.growth_mm, a.wavelength_m) for a in self.arches]).reshape(-1, 3)
        write_numbers(arches, ("chainage_m", "growth_mm", "wavelength_m"), list(truth.T), [2] * 3)


def simulate_pair(
    seed: int,
    length_m: float,
    arches: int,
    conditions: Conditions = ORDINARY,
    growth_mm: tuple[float, float] = (1.2, 4.0),
    start_m: float = 100_000.0,
) -> SimulatedPair:
    """Simulate two runs over the same line, with `arches` arches that only the summer run has."""
    rng = stream(seed, "geometry")
    count = fft.next_fast_len(int((length_m + 2 * MARGIN_M) / FINE_M) + 2, real=True)
    track_m = start_m - MARGIN_M + FINE_M * np.arange(count)
    winter = _track(rng, track_m, conditions)
    summer = winter + _filtered(_seasonal(rng, track_m, conditions), conditions)
    diversions = []
    for slot in range(conditions.diversions):
        from_m = start_m + length_m * (slot + rng.uniform(0.3, 0.5)) / conditions.diversions
        diversions.append((from_m, from_m + rng.uniform(200, 600)))
        away = slice(*np.searchsorted(track_m, diversions[-1]))
        summer[:, away] = _track(rng, track_m[away], conditions)
    sites_m = start_m + np.arange(50, length_m - 50, 50)
    for from_m, to_m in diversions:
        sites_m = sites_m[(sites_m < from_m - 50) | (sites_m > to_m + 50)]
    sites_m = rng.permutation(sites_m + rng.uniform(-10, 10, len(sites_m)))
    planted = [random_arch(rng, at_m, growth_mm, conditions.chord_m) for at_m in np.sort(sites_m[:arches])]
    dips_m = sites_m[arches:][: round(conditions.dips_per_km * length_m / 1000)]
    summer = plant(
        summer, track_m, planted + [random_arch(rng, at_m, (-3, -1), conditions.chord_m) for at_m in dips_m]
    )

    winter_m = start_m + np.arange(0, length_m, STEP_M)
    recorded_m, true_m = _odometer(rng, start_m, length_m, conditions)
    # These have a random stream of their own, so that a line's other features do not depend on them.
    car_rng = stream(seed, "geometry car")

    def scattered_m(per_km: float) -> F64:
        return np.sort(start_m + car_rng.uniform(0, length_m, round(per_km * length_m / 1000)))

    def run(name: str, level: F32, mileage_m: F64, at_m: F64) -> GeometryRun:
        stops_m, level_mm = (
            scattered_m(conditions.stops_per_km),
            _measured(rng, track_m, level, at_m, conditions),
        )
        level_mm = with_errors(car_rng, level_mm, at_m, switches_m, stops_m, conditions.chord_m).round(2)
        marks_m = mileage_m[np.searchsorted(at_m[:-1], switches_m + car_rng.normal(0, 3, len(switches_m)))]
        speed = speed_kmh(at_m, stops_m) if conditions.stops_per_km else None
        others = {} if speed is None else {"speed_kmh": speed.astype(np.float32)}
        return GeometryRun(
            name, mileage_m, level_mm, others, switches_m=marks_m, crawls_m=crawls_m(mileage_m, speed)
        )

    switches_m, gone_m = scattered_m(conditions.switches_per_km), scattered_m(conditions.gone_dips_per_km)
    winter = plant(
        winter, track_m, [random_arch(car_rng, at_m, (-3, -1), conditions.chord_m) for at_m in gone_m]
    )
    runs = (
        run("winter", winter, winter_m, winter_m),
        run("summer", summer * conditions.gain, recorded_m, true_m),
    )
    return SimulatedPair(*runs, true_m, planted, diversions)


def random_conditions(rng: np.random.Generator) -> Conditions:
    """Draw conditions from a wide range of lines and cars, so that a trained model suits many."""
    if rng.random() < 0.3:
        level_mm, noise_mm = rng.uniform(0.5, 1.1), rng.uniform(0.06, 0.14)
        return replace(
            TRACKS["slow-car"], level_mm=level_mm, noise_mm=noise_mm, dips_per_km=1, gone_dips_per_km=0
        )
    rough = rng.random() < 0.3
    return Conditions(
        level_mm=rng.uniform(0.6, 1.1) if rough else rng.uniform(0.28, 0.6),
        band_m=(3, 25) if rough else (1.5, 42),
        peak_mm=10 * rough,
        noise_mm=rng.uniform(0.03, 0.17),
        spikes_per_km=rng.uniform(0, 30),
        curl_mm=rng.uniform(0, 0.45),
        camber_mm=rng.uniform(0, 1.8),
        unevenness=rng.uniform(0, 0.3),
        gain=rng.uniform(0.9, 1.1),
        dips_per_km=1,
    )


def _track(rng: np.random.Generator, track_m: F64, conditions: Conditions) -> F32:
    """Make the true winter level (by rail and point) from roughness, slabs, spans and local faults."""
    frequency = fft.rfftfreq(len(track_m), FINE_M).clip(SPECTRUM[0][0])
    starts, scales, powers = np.array(SPECTRUM).T
    part = np.searchsorted(starts, frequency, side="right") - 1
    shape = np.sqrt(scales[part] / frequency ** powers[part]).astype(np.float32)
    level = _filtered(_two_rails(rng, len(track_m), RAIL_CORRELATION), conditions, shape)
    level *= (
        conditions.level_mm / level.std() * np.exp(0.15 * _slow_noise(rng, track_m, 700)).astype(np.float32)
    )
    built = 0.1 * np.cos(2 * np.pi * track_m / SLAB_M) + 0.8 * _spans(track_m)
    faults_m = rng.uniform(track_m[0], track_m[-1], int(np.ptp(track_m) / 500) if conditions.peak_mm else 0)
    faults = [random_arch(rng, at_m, (-conditions.peak_mm, conditions.peak_mm)) for at_m in faults_m]
    return plant(level + _filtered(built[None], conditions), track_m, faults)


def _spans(track_m: F64) -> F64:
    """Return an upward bow of height 1 in each span of the viaducts, which carry 60% of the line."""
    span = track_m / SPAN_M
    hog: F64 = 4 * (span % 1) * (1 - span % 1) * (span // 1 % 100 < 60)
    return hog


def _seasonal(rng: np.random.Generator, track_m: F64, conditions: Conditions) -> F64:
    """Make the change in level [1, point] that summer brings to sound track: slab curl and bridge camber."""
    curl = conditions.curl_mm * (0.6 + 0.25 * _slow_noise(rng, track_m, 150)).clip(0, 1)
    camber = conditions.camber_mm * (0.6 * _slow_noise(rng, track_m, 1500)).clip(-1, 1)
    for size, length_m in ((curl, SLAB_M), (camber, SPAN_M)):
        which = (track_m // length_m - track_m[0] // length_m).astype(np.int64)
        size *= rng.normal(1, conditions.unevenness, which[-1] + 1)[which]
    change: F64 = curl * np.cos(2 * np.pi * track_m / SLAB_M) + camber * _spans(track_m)
    return change[None]


def _odometer(
    rng: np.random.Generator, start_m: float, length_m: float, conditions: Conditions
) -> tuple[F64, F64]:
    """Return the mileage that the summer run recorded at each row, and where the car truly was."""
    rolled_m = np.arange(-MARGIN_M / 2, length_m + MARGIN_M / 2, STEP_M)
    knots_m = np.arange(rolled_m[0], rolled_m[-1] + 10, 10)
    error_m = np.cumsum(rng.normal(0, 0.015, len(knots_m)) + 0.005 * _slow_noise(rng, knots_m, 5000))
    error_m = np.interp(rolled_m, knots_m, error_m)
    slipping = np.zeros(len(rolled_m))
    for row in rng.integers(0, len(rolled_m), rng.poisson(conditions.slips_per_km * length_m / 1000)):
        size_m = rng.uniform(-3, 3)
        rows = 1 if rng.random() < 0.25 else round(rng.uniform(20, 80) / STEP_M)
        slipping[row : row + rows] += (abs(size_m) if rows == 1 else size_m) / rows
    error_m += np.cumsum(slipping)
    error_m -= np.linspace(error_m[0], error_m[-1], len(error_m)) * min(1, np.ptp(error_m) / 50)
    true_m = start_m + rolled_m + error_m - error_m[0]
    return start_m + rolled_m + round(rng.uniform(-1, 1) * conditions.offset_m), true_m


def _measured(rng: np.random.Generator, track_m: F64, level: F32, at_m: F64, conditions: Conditions) -> F32:
    """Sample the true level (indexed by rail and point) at `at_m`, and add the car's noise and spikes."""
    frequency = fft.rfftfreq(len(at_m), STEP_M).astype(np.float32)
    gain = 1 / np.hypot(1, frequency / 0.3)
    if conditions.chord_m:
        gain *= 0.1 + _car_gain(frequency, conditions)
    noise = fft.irfft(
        fft.rfft(_two_rails(rng, len(at_m), 0.8 if conditions.chord_m else 0.4)) * gain, len(at_m)
    )
    if conditions.chord_m:
        noise *= np.exp(0.3 * _slow_noise(rng, at_m, 20))
    noise *= conditions.noise_mm / noise.std() * np.exp(0.25 * _slow_noise(rng, at_m, 400))
    for row in rng.integers(
        0, len(at_m) - 12, rng.poisson(2 * conditions.spikes_per_km * np.ptp(at_m) / 1000)
    ):
        spike = np.ones(rng.integers(2, 6)) if rng.random() < 0.5 else np.hanning(rng.integers(5, 12))
        rails = slice(None) if rng.random() < 0.15 else rng.integers(2)
        noise[rails, row : row + len(spike)] += spike * rng.choice([-1, 1]) * rng.uniform(0.6, 1.4)
    measured: F32 = (np.stack([np.interp(at_m, track_m, rail) for rail in level]) + noise).astype(np.float32)
    return measured.round(2)


def _two_rails(rng: np.random.Generator, count: int, correlation: float) -> F32:
    white = rng.standard_normal((3, count), np.float32)
    rails: F32 = correlation**0.5 * white[0] + (1 - correlation) ** 0.5 * white[1:]
    return rails


def _slow_noise(rng: np.random.Generator, at_m: F64, length_m: float) -> F64:
    """Make smooth noise of about unit size that changes over a distance of `length_m`."""
    knots_m = np.arange(at_m[0], at_m[-1] + length_m, length_m)
    return np.interp(at_m, knots_m, rng.standard_normal(len(knots_m)))


def _filtered(level: F32 | F64, conditions: Conditions, shape: F32 | float = 1.0) -> F32:
    """Filter levels (indexed by rail and point) to the band of wavelengths that the car records."""
    gain = _car_gain(fft.rfftfreq(level.shape[1], FINE_M), conditions)
    passed: F32 = fft.irfft(fft.rfft(level.astype(np.float32)) * gain * shape, level.shape[1])
    return passed


def _car_gain(frequency: F32 | F64, conditions: Conditions) -> F32:
    """Return the factor by which the car's band and chord scale each frequency, in cycles per metre."""
    per_m, (shortest_m, longest_m) = frequency.astype(np.float64).clip(1e-4), conditions.band_m
    band = ((1 + (per_m * shortest_m) ** 8) * (1 + (per_m * longest_m) ** -8)) ** -0.5
    chord = 1 - np.cos(np.pi * per_m * conditions.chord_m) if conditions.chord_m else 1
    return np.asarray(band * chord, np.float32)
