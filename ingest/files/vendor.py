"""Interrogators' own files, through DASCore."""

import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dascore
import numpy as np
import pandas
from tables import ptpickle  # type: ignore[import-untyped]

from ingest.files.tdms import open_tdms
from ingest.rows import PIECE_BYTES, Layout, Recording, Rows
from slabwatch.arrays import Ints
from slabwatch.errors import SlabwatchError

PICKLE_SNIFF_BYTES = 100
PROBE_ROWS, PROBE_NS = 16, 1_000_000_000
DATED_LATE = {"FEBUS"}
"""DASCore dates any part of such a file one row late, so its end lies a row past the file's own."""
PLAIN_VALUES = {"dtype", "encode", "ndarray", "scalar", "_reconstruct"}


class _ValuesOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] not in ("numpy", "_codecs") or name not in PLAIN_VALUES:
            raise pickle.UnpicklingError(f"{module}.{name} is not a plain value")
        return super().find_class(module, name)


# PyTables unpickles attributes as DASCore opens an HDF5 file. DASDAE needs that, but only for plain values.
ptpickle.loads = lambda data, encoding="ASCII", **_: _ValuesOnly(io.BytesIO(data), encoding=encoding).load()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Each format's library fails in its own way."""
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
    """A recording for each block of data in the file. `spacing_m` overrides the file's own."""
    with path.open("rb") as file:
        start = file.read(PICKLE_SNIFF_BYTES)
    # Merely asking DASCore for such a file's format would unpickle it, and so run whatever it holds.
    if b"dascore" in start and not start.startswith(b"\x89HDF"):
        raise SlabwatchError(f"{path}: a pickle can run code, so it is not opened; save it as DASDAE")
    with _reading(path):
        name, version = dascore.get_format(path)
        if name == "TDMS":
            return [open_tdms(path, spacing_m)]
        read = partial(dascore.read, path, name, version)
        blocks = dascore.scan(path, file_format=name, file_version=version, progress=None)
        recordings = [_recording(path, read, block.coords, name, spacing_m) for block in blocks]
    if not recordings:
        raise SlabwatchError(f"{path}: holds no data")
    return recordings


def _recording(path: Path, read: Any, coords: Any, name: str, spacing_m: float | None) -> Recording:
    across = next((dim for dim in ("distance", "channel") if dim in coords), None)
    if across is None or "time" not in coords or (across == "channel" and spacing_m is None):
        raise SlabwatchError(
            f"{path}: has the axes {', '.join(coords)}; expected time and distance, or --spacing-m"
        )
    first_ns, last_ns = _ns([coords["time"].min, coords["time"].max]).tolist()
    unit = np.asarray(coords["time"].min).dtype.kind

    def patches(from_ns: int, to_ns: int) -> Iterator[Any]:
        bounds = np.array([from_ns, to_ns])
        window = bounds.astype(f"{unit}8[ns]") if unit in "Mm" else bounds / 1e9
        with _reading(path):
            for patch in read(time=tuple(window)):
                if patch.data.size:
                    yield patch.transpose("time", across)

    step = coords["time"].step
    probe_ns = PROBE_NS if pandas.isna(step) else PROBE_ROWS * int(_ns(step))
    probe = next(patches(first_ns, first_ns + probe_ns), None)
    if probe is None or len(probe.data) < 2:
        raise SlabwatchError(f"{path}: holds fewer than two rows")
    row_ns = float(np.median(np.diff(_ns(probe.get_array("time")))))
    along = probe.get_coord(across)
    if spacing_m is not None:
        fibre_m = np.arange(len(along), dtype=np.float64) * spacing_m
    else:
        fibre_m = np.asarray((along.convert_units("m") if along.units else along).values, np.float64)
    layout = Layout(1e9 / row_ns, fibre_m)
    count = round((last_ns - first_ns) / row_ns) + 1

    def pieces() -> Iterator[Rows]:
        size = max(PROBE_ROWS, PIECE_BYTES // (2 * layout.channels))
        for first in range(0, count, size):
            stop = first + size if first + size < count else count + (name.upper() in DATED_LATE)
            # Bounds fall between rows, so that rounding can neither skip nor repeat one.
            bounds = (first_ns + round((row - 0.5) * row_ns) for row in (first, stop))
            for patch in patches(*bounds):
                if patch.shape[1] != layout.channels:
                    raise SlabwatchError(f"{path}: holds several stretches of fibre at once; save them apart")
                times_ns = _ns(patch.get_array("time"))
                gaps = np.flatnonzero(np.diff(times_ns) > 1.5 * row_ns) + 1
                for at, samples in zip([0, *gaps], np.split(np.asarray(patch.data), gaps), strict=True):
                    yield Rows(layout, int(times_ns[at]), samples)

    return Recording(path, layout, first_ns, count, pieces)


def _ns(times: Any) -> Ints:
    """Dates, durations or plain seconds, as nanoseconds."""
    times = np.asarray(times)
    kind = times.dtype.kind
    return np.asarray(times.astype(f"{kind}8[ns]") if kind in "Mm" else np.rint(times * 1e9)).astype(np.int64)
