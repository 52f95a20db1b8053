"""Recognises a fibre that folds back along the same track, where the track map does not say so.

Each train then shows twice, as mirror images about the fold: both run into the fold, or both out of it.
"""

from dataclasses import dataclass

import numpy as np

from ingest.tracking.parameters import FoldParameters
from ingest.tracking.trajectory import Trajectory
from slabwatch.arrays import F64


@dataclass(frozen=True)
class Fold:
    """A place where the fibre turns back, with the Unix time at which that was recognised."""

    time: float
    chainage_m: float


class FoldFinder:
    """Compares each train that has left with the others of its time, and reports each fold once."""

    def __init__(self, cell_m: F64, parameters: FoldParameters) -> None:
        self._cell_m, self._parameters = cell_m, parameters
        self._is_settled = np.zeros(len(cell_m), bool)
        """Whether a train has run through each cell, or a fold has been reported near it."""

    def check(self, train: Trajectory, others: list[Trajectory], time: float) -> list[Fold]:
        """Return the new folds that a train and the other trains that have left show."""
        cell_m, margin_m = self._cell_m, self._parameters.margin_m
        self._is_settled |= (train.cell_m[0] + margin_m < cell_m) & (cell_m < train.cell_m[-1] - margin_m)
        folds = []
        for other in others:
            at_m = self._mirror_m(*sorted((train, other), key=lambda each: each.cell_m[0]))
            if at_m is not None and not self._is_settled[np.abs(cell_m - at_m).argmin()]:
                self._is_settled |= np.abs(cell_m - at_m) < margin_m
                folds.append(Fold(time, at_m))
        return folds

    def _mirror_m(self, lower: Trajectory, upper: Trajectory) -> float | None:
        """Return the place about which two paths mirror each other and at which both end, if there is one."""
        parameters = self._parameters
        if lower.direction == upper.direction:
            return None
        frames, upper_frames = lower.edges.mean(axis=0), upper.edges.mean(axis=0)
        order = np.argsort(upper_frames)
        upper_m = np.interp(frames, upper_frames[order], upper.cell_m[order], np.nan, np.nan)
        together = ~np.isnan(upper_m)
        if not together.any() or np.ptp(lower.cell_m[together]) < parameters.min_mirrored_m:
            return None
        low_m, at_m, high_m = np.percentile((lower.cell_m + upper_m)[together] / 2, [25, 50, 75]).tolist()
        furthest_m = max(abs(lower.cell_m[-1] - at_m), abs(upper.cell_m[0] - at_m))
        is_mirrored = high_m - low_m < parameters.max_spread_m and furthest_m < parameters.max_unseen_m
        return at_m if is_mirrored else None
