"""Reads the files that interrogators write, in any format that DASCore knows.

Importing this module replaces PyTables' unpickler for the whole process. DASCore opens HDF5 files with
PyTables, which by default unpickles their attributes, so merely opening a file could run code hidden in it.
PyTables' own switch, `ALLOW_PICKLE = False`, also stops hidden code from running, but makes DASCore's own
format (DASDAE) unreadable. This module's unpickler reads DASDAE's plain values and refuses everything else.
"""

import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dascore
import numpy as np
import pandas
from tables import ptpickle  # type: ignore[import-untyped]

from ingest.rows import PIECE_BYTES, Layout, Recording, Rows, gauge_length, respaced
from slabwatch.arrays import Ints
from slabwatch.errors import SlabwatchError

PICKLE_SNIFF_BYTES = 100
"""DASCore takes a file for a pickle if the word "dascore" appears within this many bytes of the start."""
PROBE_ROWS = 16
"""This many rows are read first, to measure the row period and the channels' distances."""
PROBE_NS = 1_000_000_000
"""If a file does not state its row period, this many nanoseconds of it are read to measure the period."""
FORMATS_DATED_LATE = {"FEBUS"}
"""In these formats DASCore dates every piece one row late, so the last piece must ask for one row more."""
PLAIN_VALUE_BUILDERS = {"dtype", "encode", "ndarray", "scalar", "_reconstruct"}
"""The only functions that a pickled attribute may call. The allowed functions only build NumPy numbers,
arrays and bytes.
"""


class _PlainValueUnpickler(pickle.Unpickler):
    """Unpickles numbers, text, containers and NumPy arrays, and refuses anything that could run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] not in ("numpy", "_codecs") or name not in PLAIN_VALUE_BUILDERS:
            raise pickle.UnpicklingError(f"{module}.{name} is not a plain value")
        return super().find_class(module, name)


def _load_plain_value(data: bytes, encoding: str = "ASCII", **_: object) -> Any:
    return _PlainValueUnpickler(io.BytesIO(data), encoding=encoding).load()


ptpickle.loads = _load_plain_value


@contextmanager
def _errors_explained(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises into one error that names the file."""
    try:
        yield
    except SlabwatchError:
        raise
    except dascore.exceptions.UnknownFiberFormatError:
        raise SlabwatchError(
            f"{path}: not .npy, .npz or a whole file of a format that DASCore knows"
        ) from None
    except Exception as error:
        raise SlabwatchError(f"{path}: cannot be read ({type(error).__name__}: {error})") from error


def open_vendor_file(path: Path, spacing_m: float | None) -> list[Recording]:
    """Return a recording for each block of data in the file. `spacing_m` overrides the file's own spacing."""
    with path.open("rb") as file:
        start = file.read(PICKLE_SNIFF_BYTES)
    # Merely asking DASCore for such a file's format would unpickle it, and so run whatever it holds.
    if b"dascore" in start and not start.startswith(b"\x89HDF"):
        raise SlabwatchError(f"{path}: a pickle can run code, so it is not opened; save it as DASDAE")
    with _errors_explained(path):
        name, version = dascore.get_format(path)
        if name == "TDMS":
            # Imported here, so that a change to DASCore's private function cannot break other formats.
            from ingest.files.tdms import open_tdms

            return [open_tdms(path, spacing_m)]
        if name.upper() == "SEGY" and not find_spec("segyio"):
            raise SlabwatchError(
                f"{path}: SEG-Y needs the package segyio; run: {sys.executable} -m pip install segyio"
            )
        read = partial(dascore.read, path, name, version)
        blocks = dascore.scan(path, file_format=name, file_version=version, progress=None)
        recordings = [_recording(path, read, block.coords, name, spacing_m) for block in blocks]
    if not recordings:
        raise SlabwatchError(f"{path}: holds no data")
    return recordings


def _recording(path: Path, read: Any, coords: Any, name: str, spacing_m: float | None) -> Recording:
    channel_axis = next((dim for dim in ("distance", "channel") if dim in coords), None)
    if channel_axis is None or "time" not in coords or (channel_axis == "channel" and spacing_m is None):
        raise SlabwatchError(
            f"{path}: has the axes {', '.join(coords)}; expected time and distance, or --spacing-m"
        )
    first_ns, last_ns = _nanoseconds([coords["time"].min, coords["time"].max]).tolist()
    unit = np.asarray(coords["time"].min).dtype.kind

    def patches(from_ns: int, to_ns: int) -> Iterator[Any]:
        bounds = np.array([from_ns, to_ns])
        window = bounds.astype(f"{unit}8[ns]") if unit in "Mm" else bounds / 1e9
        with _errors_explained(path):
            for patch in read(time=tuple(window)):
                if patch.data.size:
                    yield patch.transpose("time", channel_axis)

    step = coords["time"].step
    probe_ns = PROBE_NS if pandas.isna(step) else PROBE_ROWS * int(_nanoseconds(step))
    probe = next(patches(first_ns, first_ns + probe_ns), None)
    if probe is None or len(probe.data) < 2:
        raise SlabwatchError(f"{path}: holds fewer than two rows, so its rate cannot be measured")
    row_ns = float(np.median(np.diff(_nanoseconds(probe.get_array("time")))))
    channel_coord = probe.get_coord(channel_axis)
    in_metres = channel_coord.convert_units("m") if channel_coord.units else channel_coord
    fibre_m = respaced(np.asarray(in_metres.values, np.float64), spacing_m)
    layout = Layout(1e9 / row_ns, fibre_m, gauge_m=gauge_length(probe.attrs.get("gauge_length")))
    count = round((last_ns - first_ns) / row_ns) + 1

    def pieces() -> Iterator[Rows]:
        size = max(PROBE_ROWS, PIECE_BYTES // (2 * layout.channels))
        for first in range(0, count, size):
            stop = first + size if first + size < count else count + (name.upper() in FORMATS_DATED_LATE)
            # Bounds fall between rows, so that rounding can neither skip nor repeat one.
            bounds = (first_ns + round((row - 0.5) * row_ns) for row in (first, stop))
            for patch in patches(*bounds):
                if patch.shape[1] != layout.channels:
                    raise SlabwatchError(f"{path}: holds several stretches of fibre at once; save them apart")
                times_ns = _nanoseconds(patch.get_array("time"))
                gaps = np.flatnonzero(np.diff(times_ns) > 1.5 * row_ns) + 1
                for at, samples in zip([0, *gaps], np.split(np.asarray(patch.data), gaps), strict=True):
                    yield Rows(layout, int(times_ns[at]), samples)

    return Recording(path, layout, first_ns, count, pieces)


def _nanoseconds(times: Any) -> Ints:
    """Convert dates, durations or plain numbers of seconds to nanoseconds."""
    times = np.asarray(times)
    kind = times.dtype.kind
    return np.asarray(times.astype(f"{kind}8[ns]") if kind in "Mm" else np.rint(times * 1e9)).astype(np.int64)
