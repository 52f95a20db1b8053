"""The faults that an interrogator and its surroundings put into the samples. Their sizes are assumed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.line import Line
from simulator.physics.spectrum import NOISE_PER_HZ
from simulator.randomness import stream
from simulator.traffic import Scene, as_run
from slabwatch.arrays import F32, F64

FLOOR_COUNTS = (NOISE_PER_HZ * (150 - 16)) ** 0.5
"""The RMS of the interrogator's own noise between 16 and 150 Hz."""
TURN_COUNTS = 65_536
"""One turn of phase, 2π, is this many counts, so that it fills the range of int16."""
AXLE_LOAD_HZ = 3.0
"""The frequency at which a train's weight swings the phase."""
AXLE_LOAD_FADE_M = 30.0
"""The swing of phase dies away over this distance ahead of a train and behind it."""
MAINS_WANDER_HZ = 0.05
"""The hum's frequency wanders this far either way, as that of the mains does."""
MAINS_WANDER_S = 90.0
"""The period of that wander."""
THIRD_HARMONIC = 0.3
"""The amplitude of the hum's third harmonic, as a share of the hum's own."""
PICK_UP_SD_DB = 3.0
"""The standard deviation, between channels, of how strongly hum and common-mode noise are picked up."""
SLIPS_PER_S = 0.5
"""How often a channel's phase slips while a train is over it."""


@dataclass(frozen=True)
class StreamFaults:
    """What is wrong with the samples. Levels are in dB above the interrogator's own noise in 16 to 150 Hz."""

    hum_db: float | None = None
    """A steady tone with its third harmonic, in each channel's own strength and phase."""
    hum_hz: float = 50.0
    common_mode_db: float | None = None
    """White noise that is the same in every channel, apart from its strength."""
    axle_load_turns: float = 0.0
    """How many turns a train's weight swings the phase either way. Integers wrap if this is not 0."""
    slip_size: float = 0.0
    """The size of the lasting steps that channels take under a train, as a multiple of its RMS there."""
    gain_db: float = 0.0
    """Extra gain, which can drive loud places past the range of the samples' type."""
    wraps: bool = False
    """Whether integers wrap at their range, instead of clipping."""


class FaultySampler:
    """Adds one set of faults to a line's rows, block after block."""

    def __init__(self, faults: StreamFaults, line: Line, scene: Scene, rate_hz: float, seed: int) -> None:
        self._faults, self._line, self._rate_hz = faults, line, rate_hz
        self._trains = [as_run(line, train) for train in scene.trains]
        rng = stream(line.seed, "pick-up")
        self._pick_up = FLOOR_COUNTS * 10 ** (rng.normal(0, PICK_UP_SD_DB, (2, line.channels)) / 20)
        self._hum_phasors = np.exp(2j * np.pi * rng.random(line.channels))
        self._rng = stream(seed, "stream faults")
        self._slipped = np.zeros(line.channels)

    def sampled(self, rows: F32, start: float, elapsed_s: float, signal_rms: F32) -> F64:
        """Return (time, channel) rows, which begin `elapsed_s` after `start`, with the faults added.

        `signal_rms` is each channel's vibration during these rows.
        """
        faults, rng = self._faults, self._rng
        time_s = elapsed_s + np.arange(len(rows)) / self._rate_hz
        counts = rows.astype(np.float64)
        if faults.hum_db is not None:
            wander = MAINS_WANDER_HZ * MAINS_WANDER_S * np.sin(2 * np.pi * time_s / MAINS_WANDER_S)
            phasors = np.outer(np.exp(1j * (2 * np.pi * faults.hum_hz * time_s + wander)), self._hum_phasors)
            hum = (phasors + THIRD_HARMONIC * phasors**3).real
            counts += hum * (2**0.5 * 10 ** (faults.hum_db / 20) * self._pick_up[0])
        if faults.common_mode_db is not None:
            rms = 10 ** (faults.common_mode_db / 20) * (self._rate_hz / 2 / (150 - 16)) ** 0.5
            counts += np.outer(rng.normal(0, rms, len(rows)), self._pick_up[1])
        if faults.axle_load_turns or faults.slip_size:
            load = self._load(start + time_s)
            swing = faults.axle_load_turns * TURN_COUNTS * np.sin(2 * np.pi * AXLE_LOAD_HZ * time_s)
            counts += load * swing[:, None]
            if faults.slip_size:
                slips = (load == 1) & (rng.random(rows.shape) < SLIPS_PER_S / self._rate_hz)
                steps = slips * rng.choice((-1, 1), rows.shape[1]) * faults.slip_size * signal_rms
                slipped = self._slipped + np.cumsum(steps, axis=0)
                counts, self._slipped = counts + slipped, slipped[-1]
        return np.asarray(counts * 10 ** (faults.gain_db / 20))

    def converted(self, counts: F64, dtype: str) -> NDArray[Any]:
        """Return counts as samples of this type, wrapped or clipped at its range."""
        if np.dtype(dtype).kind == "f":
            return counts.astype(dtype)
        if not (self._faults.wraps or self._faults.axle_load_turns):
            counts = np.clip(counts, np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.rint(counts).astype(np.int64).astype(dtype)

    def _load(self, times: F64) -> F64:
        """Return the share of a train's full weight that each (time, channel) feels."""
        line = self._line
        load = np.zeros((len(times), line.channels))
        for train in self._trains:
            behind_m = train.direction * (train.head_m(times[:, None], line.length_m) - line.chainage_m)
            outside_m = np.maximum(-behind_m, behind_m - train.length_m)
            if outside_m.min() < AXLE_LOAD_FADE_M:
                load = np.maximum(load, (1 + np.cos(np.pi * np.clip(outside_m / AXLE_LOAD_FADE_M, 0, 1))) / 2)
        return np.asarray(load * ~(line.in_slack | line.is_deaf))
