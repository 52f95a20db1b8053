"""Opens the recordings that the user names, whatever their format, and puts them in time order."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import structlog

from ingest.files.npy import open_npy, read_sidecar, shape_of
from ingest.rows import MAX_FIBRE_M, Layout, Recording
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import MAX_CHANNELS, MAX_RATE_HZ
from slabwatch.times import LATEST_S, rfc3339

log = structlog.get_logger()

MIN_RATE_HZ = 1e-6
"""A row rate lower than this is refused, because it must be a mistake and the rows' times would overflow."""
MAX_INTERROGATOR_REACH_M = 200_000
"""No interrogator can measure a fibre longer than this. A file that implies a longer fibre, and has more
channels than rows, must have been saved as channel × time.
"""


def open_recordings(
    paths: Sequence[Path], rate_hz: float | None, spacing_m: float | None, start: float | None
) -> list[Recording]:
    """Check the files and return their recordings in time order.

    A `.npy` file with no `.rows.json` beside it has no time of its own. Files with no time of their own are
    taken to follow each other from `start`, in the order of the counter in their names, or else in the order
    given.
    """
    recordings: list[Recording] = []
    next_ns = None if start is None else round(start * 1e6) * 1000
    for path in _in_counter_order([path for path in paths if not path.name.endswith(".rows.json")] or paths):
        if path.suffix.lower() != ".npy":
            from ingest.files.vendor import open_vendor_file

            recordings += open_vendor_file(path, spacing_m)
        elif sidecar := read_sidecar(path):
            layout = Layout(
                sidecar.rate_hz, np.array(sidecar.fibre_m), sidecar.simulated, gauge_m=sidecar.gauge_m
            )
            recordings.append(open_npy(path, layout, sidecar.start_ns))
        else:
            _, channels = shape_of(path)
            if rate_hz is None or spacing_m is None:
                raise SlabwatchError(
                    f"{path}: a .npy file does not say how it was sampled; give --rate-hz and --spacing-m"
                )
            if next_ns is None:
                next_ns = path.stat().st_mtime_ns
                log.warning("no --start, so the file's own date is used", start=rfc3339(next_ns / 1e9))
            recordings.append(open_npy(path, Layout.even(rate_hz, channels, spacing_m), next_ns))
            _check_limits(recordings[-1])
            _check_not_transposed(recordings[-1], first=len(recordings) == 1)
            next_ns = recordings[-1].end_ns
    for recording in recordings:
        _check_limits(recording)
    return sorted(recordings, key=lambda recording: recording.start_ns)


def _in_counter_order(paths: Sequence[Path]) -> Sequence[Path]:
    """Sort names that differ only by a counter by its value, since a shell sorts part-10 before part-2."""
    parts = [re.split(r"(\d+)", str(path)) for path in paths]
    differing = [column for column in zip(*parts, strict=False) if len(set(column)) > 1]
    if len({len(each) for each in parts}) != 1 or len(differing) != 1 or not differing[0][0].isdecimal():
        return paths
    numbers = list(map(int, differing[0]))
    # Numbers that skip, and that are not in a shell's order, may be times of day that pass midnight.
    if max(numbers) - min(numbers) >= len(numbers) and list(paths) != sorted(paths, key=str):
        return paths
    return [path for _, path in sorted(zip(numbers, paths, strict=True))]


def _check_not_transposed(recording: Recording, first: bool) -> None:
    """Refuse a file that must have been saved as channel × time, and warn of one that may have been."""
    layout = recording.layout
    if layout.channels <= recording.rows:
        return
    read_as = f"{recording.rows / layout.rate_hz:.2g} s of {layout.fibre_m[-1] / 1000:,.1f} km of fibre"
    if layout.fibre_m[-1] > MAX_INTERROGATOR_REACH_M:
        raise SlabwatchError(f"{recording.path}: would be {read_as}; save it as time × channel")
    if first:
        log.warning(
            "more channels than rows; is it time × channel?", file=str(recording.path), read_as=read_as
        )


def _check_limits(recording: Recording) -> None:
    layout = recording.layout
    if layout.channels > MAX_CHANNELS:
        cause = f"{layout.channels} channels; the limit is {MAX_CHANNELS}. Is it time × channel?"
    elif not MIN_RATE_HZ <= layout.rate_hz <= MAX_RATE_HZ:
        cause = f"a rate of {layout.rate_hz:g} Hz; expected {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g}"
    elif not (np.abs(layout.fibre_m) <= MAX_FIBRE_M).all():
        cause = f"a channel has no distance, or one past {MAX_FIBRE_M / 1000:,.0f} km; check the spacing"
    elif max(abs(recording.start_ns), abs(recording.end_ns)) > LATEST_S * 1e9:
        cause = "its times lie outside the years 1700 to 2240"
    else:
        return
    raise SlabwatchError(f"{recording.path}: {cause}")
