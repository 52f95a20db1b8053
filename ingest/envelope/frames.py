"""Turns blocks of rows into frames, whatever the blocks' size and number type, and across gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.envelope import filter_kernel
from ingest.envelope.bands import bands_at
from ingest.envelope.interference import Canceller
from ingest.envelope.sample_range import SampleRange
from ingest.envelope.tiles import GROUP
from ingest.rows import Layout, Rows
from ingest.stream.continuity import ContinuityCheck
from slabwatch.arrays import F32, Bools

FILTER_RATE_HZ = 1000.0
"""Rows are averaged down to no less than this rate before filtering, which still carries the top band."""
FRAME_S = 0.1
"""A frame covers about this many seconds, in which a train at 400 km/h moves 11 m."""
MIN_BLOCK_ROWS = 20
"""Blocks of fewer rows are buffered first, as loading the filters' state costs more than filtering them."""
NATIVE_TYPES = (np.dtype(np.int16), np.dtype(np.uint16), np.dtype(np.int32), np.dtype(np.float32))
"""The compiled filter loop reads these sample types directly. Samples of any other type are first converted
to one of them.
"""


@dataclass(frozen=True, slots=True)
class Frame:
    """The energy of every channel in every band, over about a tenth of a second."""

    layout: Layout
    time: float
    """The Unix time of the frame's middle."""
    energy: F32
    """The mean square of the filtered samples by (band, channel); NaN where a channel is stuck or not finite.
    """
    overloaded: Bools | None = None
    """Whether each channel clipped, or wrapped too fast to undo, which spoils its energy. None if none did.
    """


def averaged_rows(rate_hz: float) -> int:
    """Return how many rows are averaged into one before filtering: as many as still carry the top band."""
    return max(1, 2 * int(rate_hz * 1.0001 / (2 * FILTER_RATE_HZ)))


def frame_rows(rate_hz: float) -> int:
    """Return the number of rows in one frame at this rate."""
    group = GROUP * averaged_rows(rate_hz)
    return group * max(1, round(rate_hz * FRAME_S / group))


class _Filters:
    """The band filters for one row rate and set of channels. The frames that come out are the same however
    the rows were divided into blocks.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._frame_rows = frame_rows(layout.rate_hz)
        self._averaged = averaged_rows(layout.rate_hz)
        self._group = GROUP * self._averaged
        self._buffer_rows = self._group * -(-MIN_BLOCK_ROWS // self._group)
        self._feedback, gain = filter_kernel.design(bands_at(layout.rate_hz), layout.rate_hz / self._averaged)
        self._scale = gain * np.float32(self._averaged / self._frame_rows)
        self._states = filter_kernel.new_state(layout.channels)
        self._range: SampleRange
        self.canceller = Canceller(layout, self._averaged, bands_at(layout.rate_hz))
        self._buffer: NDArray[Any] = np.empty((0, 0))
        self._offset: NDArray[Any] = np.empty(0)
        self._dtype: np.dtype[Any] | None = None
        self._is_read_as_sent = False
        self._buffered = self._filtered = 0
        self._needs_restart = True

    def skip(self, missing: int) -> None:
        """Skip a gap of `missing` rows. A gap of half a frame or more discards the unfinished frame."""
        if missing > self._averaged:  # a shorter gap disturbs the filters no more than a restart would
            self._restart()
        if 2 * missing >= self._frame_rows:
            self._states[:] = 0
            self._filtered = 0

    def _restart(self) -> None:
        if whole := self._buffered - self._buffered % self._group:
            self._filter(self._buffer[:whole])
        self._buffered, self._needs_restart = 0, True

    def push(self, samples: NDArray[Any], start_ns: int) -> list[Frame]:
        samples = self._as_native_type(samples)
        frames = []
        done = 0
        while done < len(samples):
            wanted, left = self._frame_rows - self._filtered, len(samples) - done
            if self._buffered or left < self._buffer_rows:
                # Ahead of a long block, the buffer is filled only to the next whole group.
                groups = self._buffered // self._group + 1
                full = min(self._buffer_rows if left < self._buffer_rows else groups * self._group, wanted)
                taken = min(left, full - self._buffered)
                self._buffer[self._buffered : self._buffered + taken] = samples[done : done + taken]
                self._buffered += taken
                if self._buffered == full:
                    self._filter(self._buffer[:full])
                    self._buffered = 0
            else:
                taken = min(wanted, left - left % self._group)
                self._filter(samples[done : done + taken])
            done += taken
            if self._filtered == self._frame_rows:
                middle_s = (done - self._frame_rows / 2) / self.layout.rate_hz
                frames.append(self._finish(start_ns / 1e9 + middle_s))
        return frames

    def _as_native_type(self, samples: NDArray[Any]) -> NDArray[Any]:
        if samples.dtype is self._dtype and self._is_read_as_sent and not self._needs_restart:
            return samples
        if self._dtype is None or samples.dtype != self._dtype:
            self._restart()
            self._dtype = samples.dtype
            self._is_read_as_sent = samples.dtype in NATIVE_TYPES and samples.dtype != np.int32
        if samples.dtype.itemsize == 2 and samples.dtype.kind in "iu":
            samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
        elif samples.dtype != np.float32:
            # A wide type can hold an offset so large that float32 would round the signal away.
            wide = np.int32 if samples.dtype.itemsize == 4 and samples.dtype.kind in "iu" else np.float64
            if self._needs_restart:
                self._offset = np.nan_to_num(samples[0].astype(wide), posinf=0, neginf=0)
            moved = np.empty(samples.shape, np.int32 if wide is np.int32 else np.float32)
            with np.errstate(over="ignore", invalid="ignore"):
                samples = np.subtract(samples, self._offset, out=moved, dtype=wide, casting="unsafe")
        if self._buffer.dtype != samples.dtype or not len(self._buffer):
            self._buffer = np.empty((self._buffer_rows, self.layout.channels), samples.dtype)
            self._range = SampleRange(samples[0])
        if self._needs_restart:
            filter_kernel.restart(samples[0].astype(np.float32), self._states)
            self._range.restart(samples[0])
            self.canceller.restart()
            self._needs_restart = False
        return samples

    def _filter(self, samples: NDArray[Any]) -> None:
        view = np.ascontiguousarray(samples).view()
        view.flags.writeable = False  # so that messages, files and the buffer share one compiled kernel
        interference = self.canceller.prepare(view)
        filter_kernel.accumulate(
            view, self._averaged, self._feedback, self._states, self._range.state, interference
        )
        self._filtered += len(samples)

    def _finish(self, time: float) -> Frame:
        energy = np.empty((len(self._scale), self.layout.channels), np.float32)
        is_stuck, overloaded = self._range.end_frame()
        filter_kernel.collect_energy(self._states, self._scale, is_stuck, energy)
        self.canceller.end_frame(energy)
        self._filtered = 0
        return Frame(self.layout, time, energy, overloaded)


class Envelope:
    """Turns a stream's rows into frames. Where rows are missing, frames are left out rather than made up."""

    def __init__(self) -> None:
        self._continuity = ContinuityCheck()
        self.counts = self._continuity.counts
        self._filters: _Filters | None = None

    def push(self, rows: Rows) -> list[Frame]:
        """Take the next block of rows, and return the frames that it completes. Repeated rows are dropped."""
        missing = self._continuity.missing_rows(rows)
        samples, start_ns = rows.samples, rows.start_ns
        if missing is None or self._filters is None:
            self._filters = _Filters(rows.layout)
        elif missing > 0:
            self._filters.skip(missing)
        elif missing < 0:
            samples = samples[-missing:]
            start_ns -= round(missing * 1e9 / rows.layout.rate_hz)
        return self._filters.push(samples, start_ns) if len(samples) else []
