"""Compares kinds of image, networks and class balancers on places kept out of training,
and repeats the DAS paper's own experiment.

    python -m benchmarks.training.comparisons images|networks|paper [--seeds 300 303]
        [--processes 1]

Each seed is another simulated line. Each cell of a printed table is an error rate (1 − balanced accuracy), as
the mean over seeds with its standard error. On a CPU a table takes hours.
"""

import argparse
import itertools
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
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
from ssl_training.evaluation.paper_protocol import run_paper_protocol
from ssl_training.training.fit_pool import FitPool
from tests.support.labelled_sites import dated, papers_line, with_history
from tests.support.simulated_weeks import Weeks

Errors = dict[tuple[str, str], float]
"""The errors in a table, by the names of their row and column."""

DAYS, HELD_PER_KIND = 14, 6
LONG_STEPS = 3000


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


def split(labels: Labels, listed_per_kind: list[int], seed: int) -> Fold:
    """Return a split that keeps six places of each kind of defect for testing, trains on `listed_per_kind`
    others, and leaves the rest unlabelled.
    """
    places = [labels.places[at] for at in np.random.default_rng(seed).permutation(len(labels.places))]
    held_out, kept, seen = [], [], Counter()
    for place in places:
        seen[place.kind] += 1
        if seen[place.kind] <= HELD_PER_KIND:
            held_out.append(place)
        elif seen[place.kind] <= HELD_PER_KIND + listed_per_kind[labels.classes.index(place.kind) - 1]:
            kept.append(place)
    return replace(
        hold_out(labels, held_out, make_folds(labels, FOLDS, seed)[0].held_out_track), train_places=kept
    )


def images(seed: int, image: Image) -> Errors:
    """Return the error rate with one kind of image, cross-validated as in `evaluate`, on a line with six
    dated defects of each kind.
    """
    with corpus_of(dated(seed, DAYS, 3)) as corpus:
        labels = corpus.labels(image, Recipe.interval)
    return {(image, "error"): error(labels, Recipe(image=image, seed=seed), make_folds(labels, FOLDS, seed))}


def networks(seed: int, network: Network) -> Errors:
    """Return a supervised network's error rate with each method of balancing classes, on one frequency band,
    when the four kinds of defect have 8, 4, 3 and 2 labelled places.
    """
    with corpus_of(dated(seed, DAYS, 1, 14, 5000)) as corpus:
        labels = corpus.labels(Recipe.image, Recipe.interval)
    recipe, fold = (
        Recipe(network=network, algorithm="supervised", seed=seed),
        split(labels, [8, 4, 3, 2], seed),
    )
    return {
        (network, each): error(labels, replace(recipe, balancer=each), [fold]) for each in get_args(Balancer)
    }


def paper(seed: int, case: tuple[Image, int, bool]) -> Errors:
    """Return the error rates on the DAS paper's own task, where every defect is undated and present from the
    first train.
    """
    image, bands, traceless = case
    with corpus_of(papers_line(seed, bands), traceless) as corpus:
        labels = corpus.labels(image, Recipe.interval)
    recipe, row = Recipe(image=image, seed=seed), f"{image}, {bands} band(s){', no trace' * traceless}"
    errors = {(row, "unseen places"): error(labels, recipe, make_folds(labels, FOLDS, seed))}
    for steps in (Recipe.steps, LONG_STEPS):
        with FitPool(pick_device("auto")) as fit_pool:
            predictions = run_paper_protocol(fit_pool, labels, replace(recipe, steps=steps)).result()
        errors[row, f"its protocol, {steps} steps"] = (
            1 - ClassificationMetrics(labels.classes, predictions).balanced_accuracy.value
        )
    return errors


TABLES = {
    "images": (images, get_args(Image)),
    "networks": (networks, get_args(Network)),
    "paper": (paper, [("bands", 1, False), ("bands", 3, False), ("bands", 3, True)]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--seeds", type=int, nargs=2, default=(300, 303))
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    function, cases = TABLES[options.table]
    cells = defaultdict(list)
    for errors in in_parallel(function, itertools.product(range(*options.seeds), cases), options.processes):
        print({", ".join(cell): round(value, 4) for cell, value in errors.items()}, file=sys.stderr)
        for cell, value in errors.items():
            cells[cell].append(100 * value)
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    print("| |", " | ".join(columns), "|\n|" + "---|" * (1 + len(columns)))
    for row in rows:
        values = (np.array(cells[row, column]) for column in columns)
        shown = (f"{each.mean():.1f}% ± {each.std(ddof=1) / np.sqrt(len(each)):.1f}" for each in values)
        print(f"| {row} |", " | ".join(shown), "|")


if __name__ == "__main__":
    main()
