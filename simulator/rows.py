"""Raw rows: noise of each component's spectrum, scaled by the power that the scene puts on each channel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.line import Line
from simulator.nuisances import FibreCut, Gap, Jolt, Knocks, Machine, RoadVehicle
from simulator.physics.spectrum import COMPONENTS, NOISE_PER_HZ, waveforms
from simulator.physics.vibration import (
    REACH_M,
    Vibration,
    jolt_power,
    knock_share,
    nuisance_share,
    train_profile,
)
from simulator.randomness import stream
from simulator.traffic import Scene, Train
from slabwatch.arrays import F32, F64, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.jit import compiled

Block = tuple[int, NDArray[Any]]  # the first row's Unix nanoseconds, and rows [time, channel]

RATE_HZ = (400.0, 5000.0)
LEVELS = {  # offset, least and most counts
    "int16": (0, -32768, 32767),
    "uint16": (8000, 0, 65535),
    "float32": (0, -1e30, 1e30),
}
KNOT_S = 0.02  # amplitudes are exact this often and linear between: 2.2 m at 400 km/h
NODE_M = 4.0  # between independent waveforms; a channel blends the two nearest, as the optics would
WAVEFORM_ROWS = 2**19
BLOCK_SAMPLES = 2_000_000
MOST_KNOTS = 25
RANDOM_PHASE_COUNTS = 8000


def simulate_rows(
    line: Line,
    scene: Scene,
    start: float,
    seconds: float,
    *,
    rate_hz: float = 2000.0,
    dtype: str = "int16",
    seed: int = 0,
) -> Iterator[Block]:
    """Blocks of up to half a second, in order. A gap's rows are left out; a dead channel is NaN, or 0."""
    if dtype not in LEVELS:
        raise SlabwatchError(f'dtype is "{dtype}"; the simulator makes {", ".join(LEVELS)}')
    if not RATE_HZ[0] <= rate_hz <= RATE_HZ[1]:
        raise SlabwatchError(f"rate_hz is {rate_hz:g}; the simulator takes {RATE_HZ[0]:g} to {RATE_HZ[1]:g}")
    start_ns = round(start * 1e6) * 1000
    gaps = [(gap.start - start, gap.seconds) for gap in scene.nuisances if isinstance(gap, Gap)]
    gap_rows = sorted((round(at_s * rate_hz), round((at_s + for_s) * rate_hz)) for at_s, for_s in gaps)
    return (
        (start_ns + round(first * 1e9 / rate_hz), rows)
        for block in _unbroken(line, scene, start, round(seconds * rate_hz), rate_hz, dtype, seed)
        for first, rows in _outside(gap_rows, *block)
    )


def _outside(gap_rows: list[tuple[int, int]], first: int, rows: NDArray[Any]) -> Iterator[Block]:
    """The pieces of a block that no gap covers, by the number of their first row."""
    position, end = first, first + len(rows)
    for gap_start, gap_end in (*gap_rows, (end, end)):
        if position < min(gap_start, end):
            yield position, rows[position - first : gap_start - first]
        position = max(position, gap_end)


def _unbroken(
    line: Line, scene: Scene, start: float, total_rows: int, rate_hz: float, dtype: str, seed: int
) -> Iterator[Block]:
    """Every row, in blocks, by the number of their first row."""
    rng, stage = stream(seed, "rows", start), _Stage(line, scene, seed)
    dark = stream(seed, "cut", start)
    bank = waveforms(rng, rate_hz, WAVEFORM_ROWS)
    below, between = np.divmod(line.fibre_m / NODE_M, 1)
    nodes = np.union1d(below, below + 1)
    node = np.searchsorted(nodes, below).astype(np.uint32)
    blend = np.array([np.cos(between * np.pi / 2), np.sin(between * np.pi / 2)], dtype=np.float32)
    offsets = rng.integers(WAVEFORM_ROWS, size=(len(bank), len(nodes)))
    knot_rows = round(KNOT_S * rate_hz)
    knots = int(np.clip(BLOCK_SAMPLES // (knot_rows * line.channels), 1, MOST_KNOTS))
    levels = np.array(LEVELS[dtype], dtype=np.float32)
    for first in range(0, total_rows, knots * knot_rows):
        times = start + (first + knot_rows * np.arange(knots + 1, dtype=np.float64)) / rate_hz
        amplitude = np.sqrt(stage.power(times))
        noise = np.sqrt(stage.vibration.noise_per_hz(times[0]) * np.float32(rate_hz / 2))
        # White noise has no seam, so need not loop.
        offsets[-1] = rng.integers(WAVEFORM_ROWS, size=len(nodes))
        rows = np.empty((knots * knot_rows, line.channels), dtype=dtype)
        _mix(rows, amplitude, noise, bank, offsets + first, node, blend, levels, dtype != "float32")
        for cut in scene.nuisances:
            if isinstance(cut, FibreCut):
                span = (np.array([0, cut.seconds]) + (cut.start - start)) * rate_hz - first
                during = slice(*np.clip(span, 0, len(rows)).round().astype(int))
                _darken(rows[during, line.chainage_m.searchsorted(cut.chainage_m) :], cut, rate_hz, dark)
        rows[:, list(line.dead_channels)] = _dead(rows)
        yield first, rows[: total_rows - first]


def _dead(rows: NDArray[Any]) -> float:
    return np.nan if rows.dtype.kind == "f" else 0


def _darken(rows: NDArray[Any], cut: FibreCut, rate_hz: float, rng: np.random.Generator) -> None:
    """Overwrite rows that no light comes back from. Their noise is each channel's own."""
    offset = LEVELS[rows.dtype.name][0]
    if cut.look == "dead":
        rows[:] = _dead(rows)
    elif cut.look == "loud":
        rows[:] = offset + rng.integers(-RANDOM_PHASE_COUNTS, RANDOM_PHASE_COUNTS, rows.shape, np.int32)
    else:
        counts = np.sqrt(NOISE_PER_HZ * 10 ** (cut.noise_db / 10) * rate_hz / 2)
        rows[:] = np.rint(offset + counts * rng.standard_normal(rows.shape, np.float32))


class _Stage:
    """Adds up the scene's sources as time goes by, keeping only what is within reach of the fibre."""

    def __init__(self, line: Line, scene: Scene, seed: int) -> None:
        self.vibration = Vibration(line)
        self._line, self._seed, self._ground = line, seed, self.vibration.ground_power()
        self._sources = [*scene.trains, *(n for n in scene.nuisances if not isinstance(n, Gap | FibreCut))]
        self._spans = np.array([self._span(source) for source in self._sources]).reshape(-1, 2)
        self._under: dict[Train, F32] = {}

    def _span(self, source: Train | RoadVehicle | Machine | Jolt | Knocks) -> tuple[float, float]:
        if isinstance(source, Train):
            return float(source.time_after(-REACH_M[-1])), source.leave_time(
                self._line.length_m + REACH_M[-1]
            )
        if isinstance(source, RoadVehicle):
            return source.enter_time, source.leave_time
        return source.start, source.start + source.seconds

    def _near(self, place_m: F64 | float, length_m: float) -> slice:
        reach_m = length_m + REACH_M[-1]
        return slice(
            *self._line.chainage_m.searchsorted([np.min(place_m) - reach_m, np.max(place_m) + reach_m])
        )

    def power(self, times: F64) -> F32:
        """Power [time, component, channel]."""
        line, column = self._line, times[:, None]
        power = np.zeros((len(times), COMPONENTS, line.channels), dtype=np.float32)
        active = np.flatnonzero((self._spans[:, 0] <= times[-1]) & (self._spans[:, 1] >= times[0]))
        sources = [self._sources[index] for index in active]
        self._under = {train: under for train, under in self._under.items() if train in sources}
        for source in sources:
            if isinstance(source, Train):
                self._add_train(power, source, column)
            elif isinstance(source, Jolt):
                power += jolt_power(source, times)[:, :, None]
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
        if train not in self._under:
            self._under[train] = self.vibration.on_channels(self.vibration.train_db(train, self._seed))
        head_m = train.head_m(times, self._line.length_m)
        near = self._near(head_m, train.length_m)
        behind_m = train.direction * (head_m - self._line.chainage_m[near])
        grid_m, profile = train_profile(train.length_m, train.wheel_flat)
        for component, under in enumerate(self._under[train]):
            power[:, component, near] += np.interp(behind_m, grid_m, profile[component], 0, 0) * under[near]


@compiled(fast=True)
def _mix(
    rows: NDArray[Any],
    amplitude: F32,
    noise: F32,
    bank: F32,
    offsets: Ints,
    node: NDArray[np.uint32],
    blend: F32,
    levels: F32,
    whole: bool,
) -> None:
    """Fill `rows` [time, channel] from `amplitude` [knot, component, channel] and `bank` [component, row]."""
    knot_rows, channels = len(rows) // (len(amplitude) - 1), rows.shape[1]
    share = (np.arange(knot_rows) / knot_rows).astype(np.float32)
    waves = np.empty((offsets.shape[1], COMPONENTS + 1, knot_rows), dtype=np.float32)
    total = np.empty(knot_rows, dtype=np.float32)
    counts = np.empty(knot_rows, dtype=rows.dtype)
    offset, least, most = levels[0], levels[1], levels[2]
    for knot in range(len(amplitude) - 1):
        first = knot * knot_rows
        for n in range(len(waves)):
            for k in range(COMPONENTS + 1):
                for row in range(knot_rows):
                    waves[n, k, row] = bank[k, (offsets[k, n] + first + row) & (WAVEFORM_ROWS - 1)]
        for c in range(channels):  # time is the inner loop, which vectorises at any spacing
            n, lower, upper, floor = node[c], blend[0, c], blend[1, c], noise[c]
            for row in range(knot_rows):
                white = lower * waves[n, COMPONENTS, row] + upper * waves[n + 1, COMPONENTS, row]
                total[row] = offset + floor * white
            for k in range(COMPONENTS):
                begin, end = amplitude[knot, k, c], amplitude[knot + 1, k, c]
                if begin + end > 0:
                    for row in range(knot_rows):
                        sample = lower * waves[n, k, row] + upper * waves[n + 1, k, row]
                        total[row] += (begin + share[row] * (end - begin)) * sample
            for row in range(knot_rows):
                counts[row] = min(max(np.rint(total[row]) if whole else total[row], least), most)
            for row in range(knot_rows):
                rows[first + row, c] = counts[row]
