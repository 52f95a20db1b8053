"""Checks the semi-supervised algorithms on real data: scikit-learn's handwritten digits.

    python -m benchmarks.training.digits [--seeds 300 305] [--labels 2 4] [--steps 500]

Each seed picks other labelled and test images, and every algorithm gets the same ones. Each cell is the
error on the test images, as the mean over seeds with its standard error.
"""

import argparse

import numpy as np
import torch
from scipy.stats import sem

from slabwatch.site.training_recipe import Algorithm, Recipe
from ssl_training.training.algorithms import METHODS
from tests.support import digits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(300, 305))
    parser.add_argument("--labels", type=int, nargs="+", default=(2, 4), help="labelled images a class")
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    def errors(algorithm: Algorithm, labels: int | None) -> np.ndarray:
        recipes = (Recipe(algorithm=algorithm, steps=options.steps, seed=s) for s in range(*options.seeds))
        return 100 * np.array([digits.error(recipe, labels) for recipe in recipes])

    def show(name: str, values: np.ndarray, remark: str = "") -> None:
        print(f"{name}: {values.mean():.1f}% ± {sem(values):.1f}{remark}", flush=True)

    show("supervised, with every label", errors("supervised", None))
    for labels in options.labels:
        show(f"supervised, {labels} labels a class", control := errors("supervised", labels))
        for algorithm in (name for name, parts in METHODS.items() if parts.unlabelled_loss):
            values = errors(algorithm, labels)
            wins = f"; better on {np.sum(values < control)} of {len(values)} seeds"
            show(f"{algorithm}, {labels} labels a class", values, wins)


if __name__ == "__main__":
    main()
