"""Saves a stream of rows as `.npy` pieces that replay reads with no options."""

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

PIECE_BYTES = 1 << 30
KEEP_FREE_BYTES = 2 * 10**9
"""Of the disk, which the store may share."""
HEADER_BYTES = 128
QUOTA, DISK = "the quota is reached", "the disk is nearly full"


class _Piece:
    """One file of unbroken rows. Its header is kept true, so that a killed recorder leaves it readable."""

    def __init__(self, folder: Path, sidecar: bytes, start_ns: int, samples: NDArray[Any]) -> None:
        stem = rfc3339(start_ns / 1e9).translate(str.maketrans(".", "_", "-:"))
        names = (folder / f"{stem}{f'-{n}' if n > 1 else ''}.npy" for n in count(1))
        self.path = next(p for p in names if not (p.exists() or p.with_suffix(".rows.json").exists()))
        with self.path.with_suffix(".rows.json").open("xb") as file:
            file.write(sidecar)
        self.file, self.dtype, self.rows = self.path.open("xb"), samples.dtype, 0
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
    """The quota is the folder's, so earlier recordings count towards it. Nothing is ever deleted."""

    def __init__(self, folder: Path, quota_bytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._seams = folder, ContinuityCheck()
        earlier = (path for pattern in ("*.npy", "*.rows.json") for path in folder.glob(pattern))
        self._left_bytes = quota_bytes - sum(path.stat().st_size for path in earlier if path.exists())
        self._piece: _Piece | None = None
        self.counts = self._seams.counts
        self.paths: list[Path] = []
        self.rows = self.bytes = 0
        self.seconds = 0.0
        self.full: str | None = None
        """Why no more can be saved."""
        self._fitting(1, 1, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def add(self, rows: Rows) -> None:
        """Save these, or as many as there is room for."""
        missing, layout, piece = self._seams.judge(rows), rows.layout, self._piece
        repeated = max(0, -(missing or 0))
        samples, start_ns = rows.samples[repeated:], rows.start_ns + round(repeated * 1e9 / layout.rate_hz)
        if self.full or not len(samples):
            return
        if piece and (
            missing is None or missing > 0 or piece.dtype != samples.dtype or piece.file.tell() >= PIECE_BYTES
        ):
            self._close()
        sidecar = b""
        if self._piece is None:
            fibre_m, simulated = layout.fibre_m.tolist(), layout.simulated
            about = Sidecar(start_ns=start_ns, rate_hz=layout.rate_hz, fibre_m=fibre_m, simulated=simulated)
            sidecar = about.model_dump_json().encode()
        overhead = len(sidecar) + HEADER_BYTES if sidecar else 0
        samples = samples[: self._fitting(len(samples), samples[0].nbytes, overhead)]
        if not len(samples):
            return
        if self._piece is None:
            self._piece = _Piece(self._folder, sidecar, start_ns, samples)
            self.paths.append(self._piece.path)
        self._piece.add(samples)
        self.rows += len(samples)
        self.seconds += len(samples) / layout.rate_hz
        self.bytes += overhead + samples.nbytes

    def _fitting(self, rows: int, row_bytes: int, overhead: int) -> int:
        """How many of these rows there is room for. If not for all, the recorder is full."""
        free = shutil.disk_usage(self._folder).free - KEEP_FREE_BYTES
        room, limit = min((self._left_bytes - self.bytes, QUOTA), (free, DISK))
        fitting = max(0, (room - overhead) // row_bytes)
        if fitting < rows:
            self.full = limit
        return min(rows, fitting)

    def _close(self) -> None:
        if self._piece:
            self._piece.file.close()
        self._piece = None
