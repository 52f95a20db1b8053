"""Predicts a scan from a library of earlier scans, weighted so that they match it along the whole section.

Weather, a restart of the interrogator or other rolling stock change every place at once, so some mix of
earlier scans shows the same change. A defect changes only one place, so it hardly alters the mix of earlier
scans, and is left over when the prediction is subtracted. Statisticians call a prediction from a weighted mix
of comparable records a synthetic control.

A state such as rain recurs after its scans have left the library. The library therefore also holds the
principal components of all that has varied from scan to scan, which are the line's recurring *patterns*.
"""

import numpy as np
from scipy.linalg import lapack

from models.change.cells import CELL_M, CELLS
from models.change.parameters import LibraryParameters
from models.preprocessing.rolling import local_mean
from models.saved_state import Arrays
from slabwatch.arrays import F32, F64, Bools, Ints


class SyntheticControl:
    """Keeps a library of one section's earlier scans, and predicts each new scan as a mix of them.

    Every scan here is (band, cell) in dB, with its track's usual levels subtracted.
    """

    def __init__(self, bands: int, parameters: LibraryParameters) -> None:
        self._parameters = parameters
        size = parameters.recent_scans + parameters.patterns
        self.scans_db = np.zeros((size, bands, CELLS), np.float32)
        """An array by slot, band and cell: a ring buffer of the recent scans, followed by the line's
        recurring patterns.
        """
        self.times = np.full(size, -np.inf)
        self.tracks = np.full(size, -1, np.int8)
        """The index of each kept scan's track, or −1 for a pattern or an empty slot."""
        self._added = np.zeros(1, np.int64)
        self._memory_db = np.zeros((parameters.remembered_patterns, bands, CELLS), np.float32)
        """An array by pattern, band and cell, strongest first, each scaled to its RMS over all scans."""
        self._products = np.zeros((size, size))
        """The dot product of each pair of kept scans, after each scan's running mean is subtracted."""
        self._fine_db: F32 | None = None

    def state(self) -> Arrays:
        return {
            "library.scans_db": self.scans_db,
            "library.times": self.times,
            "library.tracks": self.tracks,
            "library.added": self._added,
            "library.memory_db": self._memory_db,
            "library.products": self._products,
        }

    @property
    def added(self) -> int:
        """The number of scans that have ever been added."""
        return int(self._added[0])

    @property
    def patterns_db(self) -> F32:
        """The line's recurring (pattern, band, cell) patterns, as the library holds them."""
        return self.scans_db[self._parameters.recent_scans :]

    def last_slots(self, count: int) -> Ints:
        """Return the indices in `scans_db` of the newest `count` scans, newest first."""
        recent = self._parameters.recent_scans
        return np.asarray((self.added - 1 - np.arange(min(count, self.added, recent))) % recent)

    def predict(self, track: int, scan_db: F32, fitted: Bools, noise_db2: float) -> F32:
        """Return the mix of earlier scans that best matches this scan at the `fitted` cells.

        The train's own level is neither matched nor predicted.
        """
        tuning, (size, bands, _) = self._parameters, self.scans_db.shape
        weights = (self.tracks == track).astype(np.float32)
        weights /= max(weights.sum(), 1e-6)
        flat = self.scans_db.reshape(size, -1)
        mean_db = (weights @ flat).reshape(bands, CELLS)
        cells = np.count_nonzero(fitted)
        if cells * CELL_M < tuning.least_fitted_m:
            return np.asarray(mean_db)
        target = self._fine(np.where(fitted, scan_db - mean_db, np.float32(np.nan)))
        target = np.where(fitted, np.clip(target, -tuning.fit_limit_db, tuning.fit_limit_db), np.float32(0))
        fine = self._library_fine_db()
        products, matches = self._products_over(fitted), fine.reshape(size, -1) @ target.ravel()
        # Noise alone gives eigenvalues up to the Marchenko-Pastur edge, so only larger ones are used.
        samples = cells * CELL_M / tuning.independent_m * np.sqrt(bands)
        edge = (1 + np.sqrt(min(size, self.added) / samples)) ** 2 * noise_db2 * cells * bands
        extra = _filtered_solve(products, matches.astype(np.float64), tuning.mode_threshold * edge)
        return np.asarray(mean_db + (extra.astype(np.float32) @ flat).reshape(bands, CELLS))

    def add(self, time: float, track: int, scan_db: F32) -> None:
        """Keep a scan for later predictions.

        The scan must hold no NaN, and 0 where no train was ever heard.
        """
        tuning = self._parameters
        slot, fine = self.added % tuning.recent_scans, self._library_fine_db()
        self.scans_db[slot], self.times[slot], self.tracks[slot] = scan_db, time, track
        fine[slot] = self._fine(self.scans_db[slot])
        self._products[slot] = self._products[:, slot] = fine.reshape(len(fine), -1) @ fine[slot].ravel()
        self._added += 1
        # The first scans are left out, because the usual levels were still being learned from them.
        if self.added % tuning.recent_scans == 0 and self.added > tuning.recent_scans:
            self._remember()

    def _remember(self) -> None:
        """Merge the variation among the recent scans into the patterns, keeping the strongest of them."""
        tuning = self._parameters
        recent_db = self.scans_db[: tuning.recent_scans]
        share = max(1 / (self.added // tuning.recent_scans - 1), tuning.recent_scans / tuning.memory_trains)
        new_db = (recent_db - recent_db.mean(axis=0)) * np.float32((share / len(recent_db)) ** 0.5)
        both_db = np.concatenate([self._memory_db * np.float32((1 - share) ** 0.5), new_db])
        fine_db = self._fine(both_db.reshape(-1, CELLS)).reshape(len(both_db), -1)
        _, vectors = np.linalg.eigh(fine_db @ fine_db.T)
        self._memory_db[...] = np.tensordot(vectors[:, ::-1][:, : len(self._memory_db)].T, both_db, 1)
        self.scans_db[tuning.recent_scans :] = tuning.pattern_gain * self._memory_db[: tuning.patterns]
        self._refresh()

    def correct(self, slots: Ints, cells: slice, by_db: F32) -> None:
        """Add (slot, band, cell) amounts to the kept scans, to take a newly found defect out of them."""
        self.scans_db[slots, :, cells] += by_db
        self._refresh()

    def _refresh(self) -> None:
        self._fine_db = None
        flat = self._library_fine_db().reshape(len(self.scans_db), -1)
        self._products[...] = flat @ flat.T

    def _fine(self, scan_db: F32) -> F32:
        """Return the scan less its running mean along the track, which removes the train's own level."""
        return scan_db - local_mean(scan_db, self._parameters.fine_structure_m // CELL_M)

    def _library_fine_db(self) -> F32:
        if self._fine_db is None:
            self._fine_db = self._fine(self.scans_db.reshape(-1, CELLS)).reshape(self.scans_db.shape)
        return self._fine_db

    def _products_over(self, fitted: Bools) -> F64:
        fine = self._library_fine_db()
        left_out = np.flatnonzero(~fitted & (self.scans_db[self.last_slots(1), 0] != 0).any(axis=0))
        part = fine.take(left_out, axis=2).reshape(len(fine), -1)
        return np.asarray(self._products - part @ part.T)


def _filtered_solve(products: F64, matches: F64, threshold: float) -> F64:
    """Solve for least-squares weights, scaling an eigenvector of eigenvalue e by e² / (e² + threshold²).

    Unlike ridge regression, this filter leaves strong patterns almost unshrunk while letting almost no noise
    through.
    """
    squared = products @ products.T
    squared.flat[:: len(squared) + 1] += threshold**2
    _, weights, failed = lapack.dposv(squared.T, products @ matches, overwrite_a=True)
    return np.zeros(len(matches)) if failed else np.asarray(weights)
