"""Rows to frames: each channel's energy in each band, about ten times a second."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.envelope import filter_kernel
from ingest.rows import Layout, Rows
from ingest.stream.continuity import ContinuityCheck
from slabwatch.arrays import F32

BANDS_HZ = ((16.0, 50.0), (50.0, 150.0), (150.0, 450.0))
FILTER_RATE_HZ = 1000.0
FRAME_S = 0.1
STAGED_ROWS = 20
"""Shorter blocks are gathered first: the kernel's state costs more to fetch than a few rows do."""
NATIVE_TYPES = (np.dtype(np.int16), np.dtype(np.uint16), np.dtype(np.float32))


@dataclass(frozen=True, slots=True)
class Frame:
    layout: Layout
    time: float
    """Unix time of the frame's middle."""
    energy: F32
    """Mean square (band, channel); NaN where the channel gave nothing usable."""


def bands_at(rate_hz: float) -> list[tuple[float, float]]:
    """The bands that this rate carries: those with half an octave below 0.9 of its Nyquist."""
    top_hz = 0.45 * rate_hz
    bands = [(low, min(high, top_hz)) for low, high in BANDS_HZ if top_hz >= low * 2**0.5]
    return bands or [(top_hz / 4, top_hz)]


def averaged_rows(rate_hz: float) -> int:
    """How many rows are averaged into one before filtering: as many as leave the top band whole."""
    return max(1, 2 * int(rate_hz * 1.0001 / (2 * FILTER_RATE_HZ)))


def frame_rows(rate_hz: float) -> int:
    group = filter_kernel.GROUP * averaged_rows(rate_hz)
    return group * max(1, round(rate_hz * FRAME_S / group))


class _Filters:
    """The filters of one layout. Their frames do not depend on how the rows were cut into blocks."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._frame_rows = frame_rows(layout.rate_hz)
        self._averaged = averaged_rows(layout.rate_hz)
        self._group = filter_kernel.GROUP * self._averaged
        self._stage_rows = self._group * -(-STAGED_ROWS // self._group)
        self._feedback, gain = filter_kernel.design(bands_at(layout.rate_hz), layout.rate_hz / self._averaged)
        self._scale = gain * np.float32(self._averaged / self._frame_rows)
        self._states = filter_kernel.new_state(layout.channels)
        self._stage: NDArray[Any] = np.empty((0, 0))
        self._origin: NDArray[Any] = np.empty(0)
        self._dtype: np.dtype[Any] | None = None
        self._staged = self._filtered = 0
        self._fresh = True

    def skip(self, missing: int) -> None:
        """Pass over a gap. A frame may span a few lost rows, but not a hole of its own order."""
        if missing > self._averaged:  # one sample less disturbs the filters no more than a restart
            self._restart()
        if 2 * missing >= self._frame_rows:
            self._states[:] = 0
            self._filtered = 0

    def _restart(self) -> None:
        if whole := self._staged - self._staged % self._group:
            self._filter(self._stage[:whole])
        self._staged, self._fresh = 0, True

    def push(self, samples: NDArray[Any], start_ns: int) -> list[Frame]:
        samples = self._native(samples)
        frames = []
        done = 0
        while done < len(samples):
            wanted, left = self._frame_rows - self._filtered, len(samples) - done
            if self._staged or left < self._stage_rows:
                # Ahead of a long block, the stage is filled only to the next whole group.
                groups = self._staged // self._group + 1
                full = min(self._stage_rows if left < self._stage_rows else groups * self._group, wanted)
                taken = min(left, full - self._staged)
                self._stage[self._staged : self._staged + taken] = samples[done : done + taken]
                self._staged += taken
                if self._staged == full:
                    self._filter(self._stage[:full])
                    self._staged = 0
            else:
                taken = min(wanted, left - left % self._group)
                self._filter(samples[done : done + taken])
            done += taken
            if self._filtered == self._frame_rows:
                middle_s = (done - self._frame_rows / 2) / self.layout.rate_hz
                frames.append(self._finish(start_ns / 1e9 + middle_s))
        return frames

    def _native(self, samples: NDArray[Any]) -> NDArray[Any]:
        if samples.dtype is self._dtype is self._stage.dtype and not self._fresh:
            return samples
        if self._dtype is None or samples.dtype != self._dtype:
            self._restart()
            self._dtype = samples.dtype
        if samples.dtype not in NATIVE_TYPES:
            # Wide types can hold an offset that would swallow the signal in float32.
            if self._fresh:
                self._origin = np.nan_to_num(samples[0].astype(np.float64), posinf=0, neginf=0)
            with np.errstate(over="ignore", invalid="ignore"):
                samples = (samples - self._origin).astype(np.float32)
        if self._stage.dtype != samples.dtype:
            self._stage = np.empty((self._stage_rows, self.layout.channels), samples.dtype)
        if self._fresh:
            filter_kernel.restart(samples[0].astype(np.float32), self._states)
            self._fresh = False
        return samples

    def _filter(self, samples: NDArray[Any]) -> None:
        view = np.ascontiguousarray(samples).view()
        view.flags.writeable = False  # one compiled variant serves messages, files and the stage
        filter_kernel.accumulate(view, self._averaged, self._feedback, self._states)
        self._filtered += len(samples)

    def _finish(self, time: float) -> Frame:
        energy = np.empty((len(self._scale), self.layout.channels), np.float32)
        filter_kernel.harvest(self._states, self._scale, energy)
        self._filtered = 0
        return Frame(self.layout, time, energy)


class Envelope:
    """A stream's rows in, its frames out. A gap leaves frames out; nothing is made up for it."""

    def __init__(self) -> None:
        self._seams = ContinuityCheck()
        self.counts = self._seams.counts
        self._filters: _Filters | None = None

    def push(self, rows: Rows) -> list[Frame]:
        missing = self._seams.judge(rows)
        samples, start_ns = rows.samples, rows.start_ns
        if missing is None or self._filters is None:
            self._filters = _Filters(rows.layout)
        elif missing > 0:
            self._filters.skip(missing)
        elif missing < 0:
            samples = samples[-missing:]
            start_ns -= round(missing * 1e9 / rows.layout.rate_hz)
        return self._filters.push(samples, start_ns) if len(samples) else []
