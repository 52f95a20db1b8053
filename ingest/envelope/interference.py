"""Decides which steady tones and common-mode noise to take out of the rows, and keeps up with them.

A few channels spread along the fibre (the *probes*) are examined now and then. A tone, such as mains hum,
gets a narrow notch on every channel. Common-mode noise, such as a laser's, is measured as a weighted mean of
the probes (the *reference*), and taken off each channel in the strength that the channel has shown. Rows with
no interference pass untouched.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import structlog
from numpy.typing import NDArray

from ingest.envelope import interference_kernel
from ingest.envelope.bands import TRACKED_BANDS
from ingest.envelope.interference_kernel import InterferenceState
from ingest.envelope.interference_search import MAX_TONES, Interference, search
from ingest.rows import Layout
from slabwatch.arrays import F32

log = structlog.get_logger()

PROBES = 32
"""This many channels are examined. Through the reference, their own noise adds a thirtieth to a channel's."""
SEARCH_FRAMES = 10
"""Each search examines this many frames of the probes, which tells tones about 2 Hz apart."""
REST_FRAMES = 90
"""This many frames pass between searches, unless the last one showed something new."""
FOLLOWING_REST_FRAMES = 20
"""Only this many pass while interference is taken out, so that the notches follow a tone that wanders."""
KEPT_SEARCHES = 40
"""Interference is still taken out for this many searches after it was last seen, since trains can hide it."""
SAME_TONE_HZ = 0.5
"""Tones this close in two searches are the same steady tone."""
NOTCH_HZ = 2.0
"""A notch is this wide. It weakens a tone by 26 dB even if the tone has wandered by 0.05 Hz."""
GAIN_MEMORY = 0.99
"""What is known of each channel's share of common-mode noise fades by this factor each frame."""
MIN_COMMON_FIBRE_M = 100.0
"""Common-mode noise is taken out only of this much fibre or more, since less can all shake as one."""


class Canceller:
    """Keeps the `InterferenceState` of one layout up to date. It changes only between frames."""

    def __init__(self, layout: Layout, averaged: int, bands_hz: Sequence[tuple[float, float]]) -> None:
        self._averaged, self._rate_hz = averaged, layout.rate_hz / averaged
        self._band_hz, self._tracked_hz = (bands_hz[0][0], bands_hz[-1][1]), bands_hz[:TRACKED_BANDS][-1][1]
        self._may_be_common = np.ptp(layout.fibre_m) >= MIN_COMMON_FIBRE_M
        self._probes = np.unique(np.linspace(0, layout.channels - 1, PROBES).round().astype(np.intp))
        self._earlier: NDArray[Any] | None = None
        """The probes' last rows before the next block, or None if they were not kept."""
        self._collected: list[NDArray[Any]] = []
        self._frames = 0
        """How many frames of the next search have been collected; negative while resting."""
        self._previous = Interference([], None)
        self._tones: dict[float, int] = {}
        """The frequency of each tone that is taken out, and how many searches ago it was last seen."""
        self._pattern: F32 | None = None
        self._pattern_age = 0
        self._weights: F32 = np.zeros(len(self._probes), np.float32)
        self._probe_resonators = np.zeros((0, 2, len(self._probes)), np.float32)
        self._reference_power = 0.0
        gains, unexplained, self._certainty = np.zeros((3, layout.channels), np.float32)
        notches, resonators = np.zeros((0, 3), np.float32), np.zeros((0, 2, layout.channels), np.float32)
        self._state = InterferenceState(notches, resonators, np.zeros(0, np.float32), gains, unexplained)

    def restart(self) -> None:
        """Carry on after a gap, across which rows cannot be compared."""
        self._earlier, self._collected, self._frames = None, [], min(self._frames, 0)

    def prepare(self, samples: NDArray[Any]) -> InterferenceState:
        """Return what to take out of the next block of (row, channel) samples."""
        if self._frames < 0 and self._pattern is None:
            return self._state
        probed = samples.take(self._probes, axis=1)
        if self._frames >= 0:
            self._collected.append(probed)
        if self._pattern is None:
            return self._state
        differences = np.nan_to_num(self._differences(probed, self._earlier), copy=False, posinf=0, neginf=0)
        self._earlier = probed[-2 * self._averaged :]
        interference_kernel.take_out_tones_in_time(differences, self._state.notches, self._probe_resonators)
        reference = differences @ self._weights
        self._reference_power += float(reference @ reference)
        return self._state._replace(reference=reference)

    def _differences(self, probed: NDArray[Any], earlier: NDArray[Any] | None) -> F32:
        """Return each averaged row less the one two before it. Integers take the shorter way round."""
        lag = 2 * self._averaged
        rows = np.concatenate([probed[:1].repeat(lag, axis=0) if earlier is None else earlier, probed])
        with np.errstate(over="ignore", invalid="ignore"):
            steps = rows[1:] - rows[:-1]
            steps = steps.view(np.int16 if steps.dtype == np.uint16 else steps.dtype).astype(np.float32)
            changes = sum(steps[at : at + len(probed)] for at in range(lag))
            total = sum(changes[at :: self._averaged] for at in range(self._averaged))  # type: ignore[index]
            return np.asarray(total / np.float32(self._averaged))

    def end_frame(self, energy: F32) -> None:
        """Learn from a finished frame's (band, channel) energy, and search the probes if that is due."""
        if self._tones or self._pattern is not None:
            noise = energy[:TRACKED_BANDS].sum(axis=0)
            power, self._reference_power = self._reference_power, 0.0
            interference_kernel.learn_gains(self._state, power, noise, self._certainty, GAIN_MEMORY)
            self._probe_resonators[:, :, np.isnan(noise[self._probes])] = 0
            self._weigh_probes(noise[self._probes])
        self._frames += 1
        if self._frames == SEARCH_FRAMES:
            differences = self._differences(np.concatenate(self._collected), None)
            found = search(differences, self._rate_hz, self._band_hz, self._tracked_hz)
            is_new = self._follow_tones(found.tones_hz) | self._follow_common_mode(found.pattern)
            self._previous, self._collected = found, []
            self._weigh_probes(energy[:TRACKED_BANDS, self._probes].sum(axis=0))
            is_following = self._tones or self._pattern is not None
            self._frames = 0 if is_new else -FOLLOWING_REST_FRAMES if is_following else -REST_FRAMES

    def _weigh_probes(self, noise: F32) -> None:
        """Weigh each probe by how clearly it carries the common-mode noise, so that trains are left out."""
        if self._pattern is None or not (heard := np.isfinite(noise)).any():
            return
        usual = np.sort(noise[heard])[heard.sum() // 2]
        weights = np.where(heard, self._pattern * (usual / np.fmax(noise, usual)), 0)
        if (total := weights @ self._state.gains[self._probes]) > 0:
            self._weights = (weights / total).astype(np.float32)

    def _follow_tones(self, tones_hz: list[float]) -> bool:
        """Retune, add and drop notches, and return whether a tone waits to be seen a second time."""
        tones, kept, is_new, unmatched = {}, [], False, list(tones_hz)
        for at, (tone_hz, age) in enumerate(self._tones.items()):
            same = [each for each in unmatched if abs(each - tone_hz) < SAME_TONE_HZ]
            unmatched = [each for each in unmatched if each not in same]
            if same or age < KEPT_SEARCHES:
                tones[same[0] if same else tone_hz] = 0 if same else age + 1
                kept.append(at)
        for tone_hz in unmatched[: MAX_TONES - len(tones)]:
            if any(abs(each - tone_hz) < SAME_TONE_HZ for each in self._previous.tones_hz):
                tones[tone_hz] = 0
                log.info("taking out a steady tone", hz=round(tone_hz, 1))
            else:
                is_new = True
        if tones or self._tones:
            added = ((0, len(tones) - len(kept)), (0, 0), (0, 0))
            self._probe_resonators = np.pad(self._probe_resonators[kept], added)
            resonators = np.pad(self._state.resonators[kept], added)
            self._state = self._state._replace(notches=self._notches(list(tones)), resonators=resonators)
        self._tones = tones
        return is_new

    def _notches(self, tones_hz: list[float]) -> F32:
        from scipy.signal import iirpeak  # imported late: it takes a second, and scans files do not need it

        designs = (iirpeak(tone_hz, tone_hz / NOTCH_HZ, self._rate_hz) for tone_hz in tones_hz)
        return np.array([(b[0], -a[1], -a[2]) for b, a in designs], np.float32).reshape(-1, 3)

    def _follow_common_mode(self, pattern: F32 | None) -> bool:
        """Start or stop taking out common-mode noise, and return whether it waits to be seen again."""
        if pattern is None or not self._may_be_common:
            self._pattern_age += 1
            if self._pattern_age > KEPT_SEARCHES:
                self._pattern = None
            return False
        self._pattern_age = 0
        if self._pattern is None and self._previous.pattern is not None:
            self._pattern, self._earlier = pattern, None
            self._state.gains[:] = self._certainty[:] = 0
            self._state.gains[self._probes] = pattern
            log.info("taking out common-mode noise")
        return self._pattern is None
