"""Simulated raw rows: band-limited noise, scaled by the power that the scene puts on each channel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.line import Line
from simulator.nuisances import Downpour, Earthquake, FibreCut, Gap, Jolt, Knocks, Machine, RoadVehicle
from simulator.physics.spectrum import COMPONENTS, NOISE_PER_HZ, waveforms
from simulator.physics.vibration import (
    REACH_M,
    Vibration,
    earthquake_share,
    jolt_power,
    knock_share,
    nuisance_share,
    train_profile,
)
from simulator.randomness import stream
from simulator.stream_faults import FaultySampler, StreamFaults
from simulator.traffic import Scene, Train, as_run
from slabwatch.arrays import F32, F64, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.jit import compiled

Block = tuple[int, NDArray[Any]]
"""The time of a block's first row in Unix nanoseconds, and its rows (indexed by time and channel)."""

RATE_RANGE_HZ = (400.0, 5000.0)
"""The lowest and the highest number of rows a second that the simulator makes."""
SAMPLE_RANGES = {
    "int16": (0, -32768, 32767),
    "uint16": (8000, 0, 65535),
    "int32": (0, -2e9, 2e9),
    "float32": (0, -1e30, 1e30),
}
"""For each sample type: the value of a still fibre, the lowest value and the highest, in counts."""
KNOT_S = 0.02
"""The time between *knots*: the moments at which the vibration's amplitudes are computed exactly.

Between those moments amplitudes are interpolated linearly, which is close enough because a train at 400 km/h
moves only 2.2 m in that time.
"""
NODE_M = 4.0
"""The distance between *nodes*: the points along the fibre that each have their own independent noise
waveforms.

Each channel blends the waveforms of the two nearest nodes, so that neighbouring channels are alike, as the
optics make them on a real fibre.
"""
WAVEFORM_ROWS = 2**19
"""The length, in rows, of the stored noise waveforms that are reused all along the fibre. The length is a
power of two, so that wrapping round to the start is quick.
"""
BLOCK_SAMPLES = 2_000_000
"""The number of samples to aim for in a block, which keeps the working memory small."""
MAX_KNOTS = 25
"""The most steps of `KNOT_S` in one block of rows, which makes half a second."""
GROUND_REFRESH_S = 60.0
"""How often the response to sources beside the track is brought up to date with the weather and the drift."""
RANDOM_PHASE_COUNTS = 8000
"""The largest value of the loud random samples that some interrogators give beyond a cut in the fibre."""


def simulate_rows(
    line: Line,
    scene: Scene,
    start: float,
    seconds: float,
    *,
    rate_hz: float = 2000.0,
    dtype: str = "int16",
    seed: int = 0,
    faults: StreamFaults | None = None,
) -> Iterator[Block]:
    """Return the rows of a scene in time order, in blocks of up to half a second.

    The rows of a gap are left out. A dead channel is NaN in float32 and 0 in the integer types. Each train's
    track and speed follow any single-line working or speed restriction (see `as_run`).
    """
    if dtype not in SAMPLE_RANGES:
        raise SlabwatchError(f'dtype is "{dtype}"; the simulator makes {", ".join(SAMPLE_RANGES)}')
    if not RATE_RANGE_HZ[0] <= rate_hz <= RATE_RANGE_HZ[1]:
        raise SlabwatchError(
            f"rate_hz is {rate_hz:g}; the simulator takes {RATE_RANGE_HZ[0]:g} to {RATE_RANGE_HZ[1]:g}"
        )
    start_ns = round(start * 1e6) * 1000
    gaps = [(gap.start - start, gap.seconds) for gap in scene.nuisances if isinstance(gap, Gap)]
    gap_rows = sorted((round(at_s * rate_hz), round((at_s + for_s) * rate_hz)) for at_s, for_s in gaps)
    sampler = FaultySampler(faults, line, scene, rate_hz, seed) if faults else None
    return (
        (start_ns + round(first * 1e9 / rate_hz), rows)
        for block in _rows_without_gaps(
            line, scene, start, round(seconds * rate_hz), rate_hz, dtype, seed, sampler
        )
        for first, rows in _outside_gaps(gap_rows, *block)
    )


def _outside_gaps(gap_rows: list[tuple[int, int]], first: int, rows: NDArray[Any]) -> Iterator[Block]:
    """Yield the pieces of a block that no gap covers, each with the number of its first row."""
    position = first
    end = first + len(rows)
    for gap_start, gap_end in (*gap_rows, (end, end)):
        if position < min(gap_start, end):
            yield position, rows[position - first : gap_start - first]
        position = max(position, gap_end)


def _rows_without_gaps(
    line: Line,
    scene: Scene,
    start: float,
    total_rows: int,
    rate_hz: float,
    dtype: str,
    seed: int,
    sampler: FaultySampler | None,
) -> Iterator[Block]:
    """Yield every row of the scene in blocks, each with the number of its first row."""
    rng = stream(seed, "rows", start)
    scene_power = _ScenePower(line, scene, seed, start)
    cut_rng = stream(seed, "cut", start)
    wave_bank = waveforms(rng, rate_hz, WAVEFORM_ROWS)
    below, between = np.divmod(line.fibre_m / NODE_M, 1)
    nodes = np.union1d(below, below + 1)
    node = np.searchsorted(nodes, below).astype(np.uint32)
    blend = np.array([np.cos(between * np.pi / 2), np.sin(between * np.pi / 2)], dtype=np.float32)
    offsets = rng.integers(WAVEFORM_ROWS, size=(len(wave_bank), len(nodes)))
    knot_rows = round(KNOT_S * rate_hz)
    knots = int(np.clip(BLOCK_SAMPLES // (knot_rows * line.channels), 1, MAX_KNOTS))
    sample_range = np.array(SAMPLE_RANGES["float32" if sampler else dtype], dtype=np.float32)
    for first in range(0, total_rows, knots * knot_rows):
        times = start + (first + knot_rows * np.arange(knots + 1, dtype=np.float64)) / rate_hz
        amplitude = np.sqrt(scene_power.power(times))
        noise = np.sqrt(scene_power.vibration.noise_per_hz(times[0]) * np.float32(rate_hz / 2))
        for rain in scene.nuisances:
            if isinstance(rain, Downpour) and 0 <= times[0] - rain.start < rain.seconds:
                noise[line.chainage_m >= rain.chainage_m] *= 10 ** (rain.noise_db / 20)
        # White noise can jump to a new offset at each block without a seam, so it never repeats.
        offsets[-1] = rng.integers(WAVEFORM_ROWS, size=len(nodes))
        rows = np.empty((knots * knot_rows, line.channels), dtype="float32" if sampler else dtype)
        _mix(
            rows,
            amplitude,
            noise,
            wave_bank,
            offsets + first,
            node,
            blend,
            sample_range,
            rows.dtype.kind != "f",
        )
        if sampler:
            counts = sampler.sampled(
                rows, start, first / rate_hz, np.sqrt((amplitude**2).sum(axis=1).max(axis=0))
            )
            rows = sampler.converted(counts + SAMPLE_RANGES[dtype][0], dtype)
        for cut in scene.nuisances:
            if isinstance(cut, FibreCut):
                span = (np.array([0, cut.seconds]) + (cut.start - start)) * rate_hz - first
                during = slice(*np.clip(span, 0, len(rows)).round().astype(int))
                beyond = scene_power.vibration.line_at(times[0]).chainage_m.searchsorted(cut.chainage_m)
                _apply_cut(rows[during, beyond:], cut, rate_hz, cut_rng)
        rows[:, list(line.dead_channels)] = _dead_value(rows)
        yield first, rows[: total_rows - first]


def _dead_value(rows: NDArray[Any]) -> float:
    return np.nan if rows.dtype.kind == "f" else 0


def _apply_cut(rows: NDArray[Any], cut: FibreCut, rate_hz: float, rng: np.random.Generator) -> None:
    """Overwrite the samples (indexed by time and channel) beyond a cut. The noise beyond a cut is independent
    between channels.
    """
    offset = SAMPLE_RANGES[rows.dtype.name][0]
    if cut.look == "dead":
        rows[:] = _dead_value(rows)
    elif cut.look == "loud":
        rows[:] = offset + rng.integers(-RANDOM_PHASE_COUNTS, RANDOM_PHASE_COUNTS, rows.shape, np.int32)
    else:
        counts = np.sqrt(NOISE_PER_HZ * 10 ** (cut.noise_db / 10) * rate_hz / 2)
        rows[:] = np.rint(offset + counts * rng.standard_normal(rows.shape, np.float32))


class _ScenePower:
    """Adds up the power of a scene's sources, computing only those that are within reach of the fibre."""

    def __init__(self, line: Line, scene: Scene, seed: int, start: float) -> None:
        self.vibration = Vibration(line)
        self._seed = seed
        self._refresh(start)
        self._sources = [
            *(as_run(line, train) for train in scene.trains),
            *(source for source in scene.nuisances if not isinstance(source, Gap | FibreCut | Downpour)),
        ]
        self._spans = np.array([self._span(source) for source in self._sources]).reshape(-1, 2)
        self._train_power: dict[Train, F32] = {}

    def _refresh(self, time: float) -> None:
        self._refreshed_at = time
        self._line = self.vibration.line_at(time)
        self._ground = self.vibration.ground_power(time)

    def _span(
        self, source: Train | RoadVehicle | Machine | Jolt | Knocks | Earthquake
    ) -> tuple[float, float]:
        """Return the first and last times at which a source can shake the fibre."""
        if isinstance(source, Train):
            return float(source.time_after(-REACH_M[-1])), source.leave_time(
                self._line.length_m + REACH_M[-1]
            )
        if isinstance(source, RoadVehicle):
            return source.enter_time, source.leave_time
        if isinstance(source, Earthquake):
            crossing_s = self._line.length_m / abs(source.speed_ms)
            return source.start - crossing_s, source.start + source.seconds + crossing_s
        return source.start, source.start + source.seconds

    def _near(self, place_m: F64 | float, length_m: float) -> slice:
        """Return the channels within reach of a source of this length at any of these places."""
        reach_m = length_m + REACH_M[-1]
        return slice(
            *self._line.chainage_m.searchsorted([np.min(place_m) - reach_m, np.max(place_m) + reach_m])
        )

    def power(self, times: F64) -> F32:
        """Return the total power (indexed by time, component and channel) of all sources at these times."""
        if times[0] >= self._refreshed_at + GROUND_REFRESH_S:
            self._refresh(float(times[0]))
        line = self._line
        column = times[:, None]
        power = np.zeros((len(times), COMPONENTS, line.channels), dtype=np.float32)
        active = np.flatnonzero((self._spans[:, 0] <= times[-1]) & (self._spans[:, 1] >= times[0]))
        sources = [self._sources[index] for index in active]
        self._train_power = {train: under for train, under in self._train_power.items() if train in sources}
        for source in sources:
            if isinstance(source, Train):
                self._add_train(power, source, column)
            elif isinstance(source, Jolt):
                power += jolt_power(source, times)[:, :, None]
            elif isinstance(source, Earthquake):
                power += earthquake_share(source, times, line.chainage_m)[:, None] * self._ground
            elif isinstance(source, Knocks):
                near = self._near(source.chainage_m, 0)
                share = knock_share(source, times, line.chainage_m[near])
                power[:, :, near] += share[:, None] * self._ground[:, near]
            else:
                place_m = source.chainage_m if isinstance(source, Machine) else source.centre_m(times)
                near = self._near(place_m, source.length_m)
                share = nuisance_share(source, column, line.chainage_m[near])
                power[:, :, near] += share[:, None] * self._ground[:, near]
        return power

    def _add_train(self, power: F32, train: Train, times: F64) -> None:
        if train not in self._train_power:
            level_db = self.vibration.train_db(train, self._seed)
            self._train_power[train] = self.vibration.on_channels(level_db, train.enter_time)
        head_m = train.head_m(times, self._line.length_m)
        near = self._near(head_m, train.length_m)
        behind_m = train.direction * (head_m - self._line.chainage_m[near])
        grid_m, profile = train_profile(train.length_m, train.wheel_flat)
        for component, under in enumerate(self._train_power[train]):
            power[:, component, near] += np.interp(behind_m, grid_m, profile[component], 0, 0) * under[near]


@compiled(fast=True)
def _mix(
    rows: NDArray[Any],
    amplitude: F32,
    noise: F32,
    wave_bank: F32,
    offsets: Ints,
    node: NDArray[np.uint32],
    blend: F32,
    sample_range: F32,
    round_to_integers: bool,
) -> None:
    """Fill `rows` (indexed by time and channel) with waveforms scaled by `amplitude` (indexed by knot,
    component and channel).

    Each node (a point with noise of its own) reads `wave_bank` (indexed by waveform and row) from its own
    `offsets` (indexed by waveform and node). Each channel mixes its `node` and the next by the weights
    `blend` [2, channel], and adds white noise of RMS `noise`.
    """
    knot_rows = len(rows) // (len(amplitude) - 1)
    channels = rows.shape[1]
    share = (np.arange(knot_rows) / knot_rows).astype(np.float32)
    waves = np.empty((offsets.shape[1], COMPONENTS + 1, knot_rows), dtype=np.float32)
    total = np.empty(knot_rows, dtype=np.float32)
    counts = np.empty(knot_rows, dtype=rows.dtype)
    offset = sample_range[0]
    lowest = sample_range[1]
    highest = sample_range[2]
    for knot in range(len(amplitude) - 1):
        first = knot * knot_rows
        for index in range(len(waves)):
            for component in range(COMPONENTS + 1):
                for row in range(knot_rows):
                    position = (offsets[component, index] + first + row) & (WAVEFORM_ROWS - 1)
                    waves[index, component, row] = wave_bank[component, position]
        for channel in range(channels):  # time is the inner loop, because it vectorises at any spacing
            lower_node = node[channel]
            lower = blend[0, channel]
            upper = blend[1, channel]
            floor = noise[channel]
            for row in range(knot_rows):
                white = (
                    lower * waves[lower_node, COMPONENTS, row]
                    + upper * waves[lower_node + 1, COMPONENTS, row]
                )
                total[row] = offset + floor * white
            for component in range(COMPONENTS):
                begin = amplitude[knot, component, channel]
                end = amplitude[knot + 1, component, channel]
                if begin + end > 0:
                    for row in range(knot_rows):
                        sample = (
                            lower * waves[lower_node, component, row]
                            + upper * waves[lower_node + 1, component, row]
                        )
                        total[row] += (begin + share[row] * (end - begin)) * sample
            for row in range(knot_rows):
                value = np.rint(total[row]) if round_to_integers else total[row]
                counts[row] = min(max(value, lowest), highest)
            for row in range(knot_rows):
                rows[first + row, channel] = counts[row]
