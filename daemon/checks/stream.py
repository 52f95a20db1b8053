"""Checks of the interrogator's stream, made by listening to it for a few seconds."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daemon.checks.report import CheckResult
from daemon.checks.site_files import track_map
from daemon.service.live_rows import live_rows
from ingest.envelope.sample_range import MAX_STEP_SHARE, MIN_CLIPPING_COUNTS
from ingest.rows import Layout
from ingest.stream.continuity import ContinuityCheck
from ingest.tracking.tracker import off_map
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.wording import missing_rows

MIN_WAIT_FOR_ROWS_S = 3.0
"""The check waits at least this long for the first row, however short a time it is asked to listen."""
RATE_TOLERANCE = 0.1
"""The share by which the measured rate may differ from the declared rate."""
USUAL_RATE_HZ = (400, 5000)
"""The range of the interrogator's rates, in rows a second, for which the defaults work without tuning."""
USUAL_SPACING_M = (0.1, 10)
"""The range of channel spacings for which the defaults work without tuning."""
MAX_CLOCK_DIFFERENCE_S = 60.0
"""The check warns if the data's clock and the PC's differ by more than this."""
CLIPPED_SHARE = 0.005
"""A channel is clipping if this share of its samples equal its highest or its lowest value."""
MIN_CLIPPED_ROWS = 10
"""The fewest samples at an extreme that count as clipping, so that a short check is not misled."""
DEAD_SHARE = 0.05
"""The check warns if more than this share of the channels are dead."""


class Extremes:
    """Counts how often each channel is at its own highest and lowest value.

    A channel that often repeats its highest or lowest value is clipping, so clipping can be found without
    knowing the limits of the interrogator's converter. Steps that are too large to unwrap are counted too.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.rows = 0
        self._is_integer = False
        self._values = np.full((2, layout.channels), -np.inf)
        """The extremes [2, channel]: each channel's highest value, and the negative of its lowest."""
        self._hits = np.zeros((2, layout.channels), np.int64)
        self._large_steps = np.zeros(layout.channels, np.int64)

    def add(self, samples: NDArray[Any]) -> None:
        """Take in a block of samples (indexed by time and channel)."""
        self.rows = self.rows + len(samples)
        self._is_integer = samples.dtype.kind != "f"
        if self._is_integer and samples.itemsize in (2, 4):
            steps = np.diff(samples.view(f"<i{samples.itemsize}"), axis=0)  # each the shorter way round
            limit = int(MAX_STEP_SHARE * 256**samples.itemsize)
            self._large_steps += ((steps > limit) | (steps < -limit)).sum(axis=0)
        extremes = np.fmax.reduce(samples), np.fmin.reduce(samples)
        hits = np.array([(samples == each).sum(axis=0) for each in extremes])
        values = np.array(extremes, np.float64) * [[1], [-1]]
        self._hits = np.where(values > self._values, hits, self._hits + hits * (values == self._values))
        self._values = np.fmax(self._values, values)

    @property
    def dead(self) -> int:
        """The number of channels whose value has never changed."""
        return int(np.count_nonzero(~(self._values.sum(axis=0) > 0)))

    @property
    def clipped(self) -> int:
        """The number of channels that are clipping, or wrapping too fast to undo."""
        wide = self._values.sum(axis=0) > (MIN_CLIPPING_COUNTS if self._is_integer else 0)
        often = np.maximum(self._hits.max(axis=0), self._large_steps) >= max(
            MIN_CLIPPED_ROWS, CLIPPED_SHARE * self.rows
        )
        return int(np.count_nonzero(wide & often))


def stream(site: Site, seconds: float) -> Iterator[CheckResult]:
    """Listen for `seconds`, and report on the layout, rate, lost rows, clock, clipping and dead channels."""
    source = site.source.model_copy(update={"silence_s": max(seconds, MIN_WAIT_FOR_ROWS_S)})
    continuity = ContinuityCheck()
    extremes = None
    arrivals = []
    ahead_s = 0.0
    for rows in live_rows(site.model_copy(update={"source": source}), seconds, threading.Event()):
        arrivals.append((time.monotonic(), continuity.counts.rows))
        continuity.missing_rows(rows)
        ahead_s = rows.start_ns / 1e9 - time.time()
        if extremes is None or not extremes.layout.matches(rows.layout):
            extremes = Extremes(rows.layout)
        extremes.add(rows.samples)
    if extremes is None:
        yield CheckResult("stream", "fail", "not one row came in that time", "listen for more --seconds")
        return
    yield _layout(site, extremes.layout)
    yield _rate(site, extremes.layout, arrivals)
    if continuity.counts.lost_rows:
        found = missing_rows(continuity.counts.lost_rows, continuity.counts.gaps)
        yield CheckResult("loss", "warn", found, "check the link's capacity, and the interrogator's load")
    if abs(ahead_s) > MAX_CLOCK_DIFFERENCE_S:
        found = (
            f"the data's clock is {abs(ahead_s):,.0f} s {'ahead of' if ahead_s > 0 else 'behind'} this PC's"
        )
        yield CheckResult(
            "clock", "warn", found, "give both the same NTP server, since cases carry the data's time"
        )
    yield from _samples(extremes)


def _layout(site: Site, layout: Layout) -> CheckResult:
    spacing_m = float(np.median(np.abs(np.diff(layout.fibre_m)))) if layout.channels > 1 else 0.0
    found = (
        f"{layout.channels:,} channels, {spacing_m:.4g} m apart, from {layout.fibre_m.min():,.0f} to"
        f" {layout.fibre_m.max():,.0f} m, at {layout.rate_hz:,.6g} Hz"
    )
    with suppress(SlabwatchError, OSError):  # a tie table that cannot be read has its own report
        if fault := off_map(layout, track_map(site)):
            return CheckResult("layout", "fail", found, fault)
    if not USUAL_SPACING_M[0] <= spacing_m <= USUAL_SPACING_M[1]:
        return CheckResult(
            "layout", "warn", found, "that spacing is unusual; if it is wrong, set source.spacing_m"
        )
    if not USUAL_RATE_HZ[0] <= layout.rate_hz <= USUAL_RATE_HZ[1]:
        return CheckResult("layout", "warn", found, "set the interrogator between 400 Hz and 5 kHz")
    return CheckResult("layout", "ok", found)


def _rate(site: Site, layout: Layout, arrivals: list[tuple[float, int]]) -> CheckResult:
    """Compare the declared rate with the one at which rows really arrive.

    The real rate is the slope of a line fitted to all arrivals, so one late message barely changes it.
    """
    if len(arrivals) < 2:
        return CheckResult("rate", "warn", "one message is too few to time", "listen for more --seconds")
    times_s, rows = np.transpose(arrivals)
    real_hz = float(np.polyfit(times_s - times_s[0], rows, 1)[0])
    found = f"{real_hz:,.0f} rows a second arrive, of {layout.rate_hz:,.0f} declared"
    if abs(real_hz / layout.rate_hz - 1) <= RATE_TOLERANCE:
        return CheckResult("rate", "ok", found)
    if site.source.protocol == "raw":
        return CheckResult(
            "rate",
            "fail",
            found,
            "source.rate_hz, channels or dtype is wrong, so every speed would be wrong too",
        )
    slow = "the link or this PC cannot keep up; send fewer channels, or a lower rate"
    return CheckResult(
        "rate", "warn", found, slow if real_hz < layout.rate_hz else "is a recording being played?"
    )


def _samples(extremes: Extremes) -> Iterator[CheckResult]:
    channels = extremes.layout.channels
    if extremes.clipped:
        found = f"{extremes.clipped:,} of {channels:,} channels clip or wrap too fast, and so are masked"
        yield CheckResult(
            "clipping", "warn", found, "lower the interrogator's gain, or send samples with more bits"
        )
    else:
        yield CheckResult(
            "clipping", "ok", f"none in {extremes.rows:,} rows; to be sure, check while a train passes"
        )
    if extremes.dead > DEAD_SHARE * channels:
        found = f"{extremes.dead:,} of {channels:,} channels never change"
        yield CheckResult(
            "channels", "warn", found, "check the fibre, or send only the channels that lie on it"
        )
