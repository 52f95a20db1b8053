"""Compares kinds of image, networks and class balancers on places kept out of training.

    python -m benchmarks.training.comparisons [--settings image network balancer] [--seeds 440 443]
        [--bands 3] [--processes 1]

Each seed is a 5 km line with every effect on. The four kinds of defect have 8, 4, 3 and 2 listed places, and
six more of each are kept for testing. Training is supervised, and changes one setting at a time from the
defaults. The errors are 1 − balanced accuracy on single images.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.training.parallel import in_parallel
from models.classifier.device import pick_device
from slabwatch.site.training_recipe import Balancer, Image, Network, Recipe
from slabwatch.store.database import Store
from ssl_training.data.corpus import Corpus
from ssl_training.data.folds import FOLDS, Fold, hold_out, make_folds
from ssl_training.data.labels import Labels
from ssl_training.evaluation.cross_validation import cross_validate, held_out_predictions
from ssl_training.evaluation.metrics import ClassificationMetrics
from ssl_training.training.fit_pool import FitPool
from tests.support.labelled_sites import dated, with_history
from tests.support.simulated_weeks import Weeks

CHOICES = {"image": get_args(Image), "network": get_args(Network), "balancer": get_args(Balancer)}
DAYS, PER_KIND, HELD_PER_KIND, LENGTH_M = 14, 14, 6, 5000
LISTED_PER_KIND = (8, 4, 3, 2)


@contextmanager
def corpus_of(weeks: Weeks, traceless: bool = False) -> Iterator[Corpus]:
    with tempfile.TemporaryDirectory() as folder:
        site = with_history(Path(folder), weeks, traceless)
        with Store(site.state_dir) as store:
            yield Corpus(site, store)


def error(labels: Labels, recipe: Recipe, folds: list[Fold]) -> float:
    with FitPool(pick_device("auto")) as fit_pool:
        predictions = held_out_predictions(cross_validate(fit_pool, labels, recipe, folds))
    return 1 - ClassificationMetrics(labels.classes, predictions).balanced_accuracy.value


def split(labels: Labels, seed: int) -> Fold:
    """Return a split that keeps some places of each kind for testing, and trains on a few of the others."""
    places = [labels.places[at] for at in np.random.default_rng(seed).permutation(len(labels.places))]
    held_out, kept, seen = [], [], Counter()
    for place in places:
        seen[place.kind] += 1
        if seen[place.kind] <= HELD_PER_KIND:
            held_out.append(place)
        elif seen[place.kind] <= HELD_PER_KIND + LISTED_PER_KIND[labels.classes.index(place.kind) - 1]:
            kept.append(place)
    return replace(
        hold_out(labels, held_out, make_folds(labels, FOLDS, seed)[0].held_out_track), train_places=kept
    )


def one_line(seed: int, bands: int, settings: list[str]) -> dict[str, tuple[float, float]]:
    """Return the error, and the CPU seconds of the fit, for each choice of each setting."""
    with corpus_of(dated(seed, DAYS, bands, PER_KIND, LENGTH_M)) as corpus:

        @cache
        def result(recipe: Recipe) -> tuple[float, float]:
            labels, start = corpus.labels(recipe.image, recipe.interval), time.process_time()
            return error(labels, recipe, [split(labels, seed)]), time.process_time() - start

        return {
            f"{setting} {choice}": result(Recipe(algorithm="supervised", seed=seed, **{setting: choice}))
            for setting in settings
            for choice in CHOICES[setting]
        }


def mean_and_error(per_cent: Sequence[float]) -> str:
    return f"{np.mean(per_cent):.1f}% ± {np.std(per_cent, ddof=1) / np.sqrt(len(per_cent)):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", nargs="+", choices=CHOICES, default=list(CHOICES))
    parser.add_argument("--seeds", type=int, nargs=2, default=(440, 443))
    parser.add_argument("--bands", type=int, default=3)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    lines = [(seed, options.bands, options.settings) for seed in range(*options.seeds)]
    by_choice = defaultdict(list)
    for results in in_parallel(one_line, lines, options.processes):
        print({choice: round(value, 4) for choice, (value, _) in results.items()}, flush=True)
        for choice, result in results.items():
            by_choice[choice].append(result)
    for choice, results in by_choice.items():
        errors, seconds = np.transpose(results)
        print(f"{choice}: {mean_and_error(100 * errors)}, in {seconds.mean():.0f} CPU s")


if __name__ == "__main__":
    main()
