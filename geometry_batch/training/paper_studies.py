"""Repeats the arching paper's comparisons: eight architectures, five class ratios, and a plain DNN."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch

from geometry_batch.training.examples import Examples, balanced, held_out, joined, split
from geometry_batch.training.networks import ARCHITECTURES, CHOSEN, PLAIN_DNN, Architecture
from geometry_batch.training.train import fitted, require_enough, scores

SUBSETS = {1: (1, 2), 2: (2, 2), 3: (1, 3), 4: (4 / 7, 24 / 7), 5: (2, 6)}
"""The training sets of the paper's Table 2. Each set gives its numbers of arching and of normal windows, as
multiples of the number of arching windows before mirroring.
"""
BALANCED_SUBSET = 2
"""The key in `SUBSETS` of the training set that has as many normal windows as arching ones."""

Row = dict[str, Any]


@dataclass
class Study:
    """Trains networks in several ways, and gives one row of mean scores for each way.

    Every network is scored on the same windows, half arching and half normal, from the one kilometre in three
    that is never trained on.
    """

    examples: Examples
    epochs: int
    runs: int
    seed: int
    device: torch.device

    def __post_init__(self) -> None:
        self._pool, test = split(self.examples, held_out(self.examples.chainage_m, self.examples, one_in=3))
        require_enough(self._pool, test)
        self._test = balanced(test, np.random.default_rng(self.seed), flip=False)

    def architectures(self) -> Iterator[Row]:
        """Compare the paper's eight architectures, each trained on equal numbers of normal and arching
        windows.
        """
        for case, architecture in ARCHITECTURES.items():
            yield {"case": case, "architecture": str(architecture)} | self._trial(
                architecture, BALANCED_SUBSET
            )

    def ratios(self) -> Iterator[Row]:
        """Compare the five ratios of normal to arching windows, with the architecture that the paper
        chose.
        """
        for subset in SUBSETS:
            yield {"subset": subset} | self._trial(CHOSEN, subset)

    def dnn(self) -> Iterator[Row]:
        """Compare the paper's chosen network with one that has no convolutions, at each ratio of normal to
        arching windows.

        Each `pdi_` value is the relative difference between the two networks' scores, without its sign, as in
        the paper's equation 10.
        """
        for row in self.ratios():
            plain = self._trial(PLAIN_DNN, row["subset"])
            for key in ("f1", "epoch_s"):
                index = round(abs(row[key] - plain[key]) / plain[key], 3) if plain[key] else None
                row |= {f"dnn_{key}": plain[key], f"pdi_{key}": index}
            yield row

    def _trial(self, architecture: Architecture, subset: int) -> Row:
        results = []
        for seed in range(self.seed, self.seed + self.runs):
            training, started = self._subset(subset, np.random.default_rng(seed)), time.perf_counter()
            model = fitted(training, self.epochs, seed, self.device, architecture)
            epoch_s = (time.perf_counter() - started) / self.epochs
            results.append(scores(model, self._test) | {"epoch_s": epoch_s})
        means = {key: round(fmean(result[key] for result in results), 4) for key in results[0]}
        return {"arching": training.count(True), "normal": training.count(False)} | means

    def _subset(self, subset: int, rng: np.random.Generator) -> Examples:
        most_normal = max(normal for _, normal in SUBSETS.values())
        unit = min(self._pool.count(True), self._pool.count(False) // int(most_normal))
        arching, normal = (round(share * unit) for share in SUBSETS[subset])
        originals = self._pool.some(True, min(arching, unit), rng)
        mirrored = [originals.flipped()] if arching > unit else []
        return joined([originals, *mirrored, self._pool.some(False, normal, rng)])


STUDIES: dict[str, Callable[[Study], Iterator[Row]]] = {
    "architectures": Study.architectures,
    "ratios": Study.ratios,
    "dnn": Study.dnn,
}
