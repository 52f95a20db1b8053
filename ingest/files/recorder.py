"""Saves a stream of rows as `.npy` files, which `slabwatch replay` can read without any options."""

import shutil
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ingest.files.npy import Sidecar
from ingest.rows import Rows
from ingest.stream.continuity import ContinuityCheck
from slabwatch.times import rfc3339

MAX_FILE_BYTES = 1 << 30
"""A new file is started after this many bytes, so that each file stays easy to copy."""
KEEP_FREE_BYTES = 2 * 10**9
"""Recording stops when this many bytes of the disk are left, because the store may be on the same disk."""
HEADER_BYTES = 128
"""The length of the header that NumPy writes for a two-dimensional array."""
QUOTA, DISK = "the quota is reached", "the disk is nearly full"
"""The two reasons, as shown to the user, why a recorder can save no more."""


class _OpenFile:
    """One file of rows with no gap. The file's header is always up to date, so a killed recorder loses no
    file.
    """

    def __init__(self, folder: Path, sidecar: bytes, start_ns: int, samples: NDArray[Any]) -> None:
        stem = rfc3339(start_ns / 1e9).translate(str.maketrans(".", "_", "-:"))
        names = (folder / f"{stem}{f'-{n}' if n > 1 else ''}.npy" for n in count(1))
        self.path = next(p for p in names if not (p.exists() or p.with_suffix(".rows.json").exists()))
        with self.path.with_suffix(".rows.json").open("xb") as file:
            file.write(sidecar)
        self.file = self.path.open("xb")
        self.dtype = samples.dtype
        self.rows = 0
        self.file.seek(HEADER_BYTES)

    def add(self, samples: NDArray[Any]) -> None:
        self.file.write(np.ascontiguousarray(samples).data)
        self.rows += len(samples)
        end = self.file.tell()
        self.file.seek(0)
        # NumPy pads the header so that the first axis can grow in place.
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": (self.rows, samples.shape[1])}
        np.lib.format.write_array_header_1_0(self.file, header)
        assert self.file.tell() == HEADER_BYTES
        self.file.seek(end)


class Recorder:
    """Saves rows into a folder, up to a quota that includes earlier recordings. The recorder never deletes a
    file.
    """

    def __init__(self, folder: Path, quota_bytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._continuity = folder, ContinuityCheck()
        earlier = (path for pattern in ("*.npy", "*.rows.json") for path in folder.glob(pattern))
        self._left_bytes = quota_bytes - sum(path.stat().st_size for path in earlier if path.exists())
        self._file: _OpenFile | None = None
        self.counts = self._continuity.counts
        self.paths: list[Path] = []
        self.rows = self.bytes = 0
        self.seconds = 0.0
        self.full: str | None = None
        """Why no more rows can be saved (QUOTA or DISK), or None while there is room."""
        self._rows_that_fit(1, 1, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def add(self, rows: Rows) -> None:
        """Save as many of these rows as there is room for. A gap or a change of layout starts a new file."""
        missing = self._continuity.missing_rows(rows)
        layout, current = rows.layout, self._file
        repeated = max(0, -(missing or 0))
        samples, start_ns = rows.samples[repeated:], rows.start_ns + round(repeated * 1e9 / layout.rate_hz)
        if self.full or not len(samples):
            return
        if current and (
            missing is None
            or missing > 0
            or current.dtype != samples.dtype
            or current.file.tell() >= MAX_FILE_BYTES
        ):
            self._close()
        sidecar = b""
        if self._file is None:
            fibre_m, simulated = layout.fibre_m.tolist(), layout.simulated
            description = Sidecar(
                start_ns=start_ns,
                rate_hz=layout.rate_hz,
                fibre_m=fibre_m,
                simulated=simulated,
                gauge_m=layout.gauge_m,
            )
            sidecar = description.model_dump_json(exclude_none=True).encode()
        overhead = len(sidecar) + HEADER_BYTES if sidecar else 0
        samples = samples[: self._rows_that_fit(len(samples), samples[0].nbytes, overhead)]
        if not len(samples):
            return
        if self._file is None:
            self._file = _OpenFile(self._folder, sidecar, start_ns, samples)
            self.paths.append(self._file.path)
        self._file.add(samples)
        self.rows += len(samples)
        self.seconds += len(samples) / layout.rate_hz
        self.bytes += overhead + samples.nbytes

    def _rows_that_fit(self, rows: int, row_bytes: int, overhead: int) -> int:
        """Return how many of these rows there is room for, and set `full` if that is not all of them."""
        free = shutil.disk_usage(self._folder).free - KEEP_FREE_BYTES
        room, limit = min((self._left_bytes - self.bytes, QUOTA), (free, DISK))
        fitting = max(0, (room - overhead) // row_bytes)
        if fitting < rows:
            self.full = limit
        return min(rows, fitting)

    def _close(self) -> None:
        if self._file:
            self._file.file.close()
        self._file = None
