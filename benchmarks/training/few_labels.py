"""Measures what unlisted defects teach a model when the ledger lists only one or two places of each kind.

    python -m benchmarks.training.few_labels [--seeds 420 430] [--bands 3] [--algorithms fixmatch ...]
        [--training '{network: lenet}'] [--processes 1]

Each seed is a 5 km line with every effect on, on which 14 defects of each kind appear. Six of each kind are
kept for testing. The *control* is supervised training on the listed places, and the *oracle* is supervised
training with the label of every other place. The errors are 1 − balanced accuracy on single images.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import yaml

from benchmarks.training.comparisons import DAYS, HELD_PER_KIND, LENGTH_M, PER_KIND, error, mean_and_error
from benchmarks.training.parallel import in_parallel
from slabwatch.site.knowledge import LISTED_M
from slabwatch.site.state import SiteState
from slabwatch.site.training_recipe import Algorithm, Recipe
from slabwatch.store.database import Store
from ssl_training.data.corpus import Corpus
from ssl_training.data.folds import Fold, hold_out
from ssl_training.data.labels import Labels, label
from tests.support.labelled_sites import appearing, empty_line
from tests.support.simulated_weeks import replayed, site_in

LISTED = (1, 2)
CLEAR_M = 45
"""Healthy track is tested only this far from every defect, so that holding it out hides no defect."""


def ledgers(seed: int, bands: int) -> dict[int, tuple[Labels, Fold]]:
    """Return one line's labels and split for each number of listed places a kind, the oracle's included."""
    weeks = empty_line(seed, DAYS, bands, LENGTH_M)
    weeks = weeks.plus(*appearing(weeks, seed, PER_KIND, (2, 9)))
    with tempfile.TemporaryDirectory() as name:
        replayed(site_in(folder := Path(name)), weeks.scans())  # with no ledger, every defect gets its case
        weeks.line.write_ledger(folder / "ledger.csv")
        site = site_in(folder, ledger="ledger.csv")
        with Store(site.state_dir) as store:
            knowledge = SiteState(site, store).knowledge
            whole = Corpus(site, store).labels(Recipe.image, Recipe.interval)
    ranks, seen = {}, Counter()
    for place in np.random.default_rng(seed).permutation(whole.places):
        ranks[place.chainage_m] = seen[place.kind]
        seen[place.kind] += 1

    def is_below(rank: int, chainage_m: float) -> bool:
        return any(abs(at_m - chainage_m) <= LISTED_M + 5 and own < rank for at_m, own in ranks.items())

    defects_m = np.array([feature.chainage_m for feature in weeks.line.features])
    clear = np.abs(whole.chainage_m[..., None] - defects_m).min(axis=-1) > CLEAR_M
    healthy = np.array([whole.healthy[whole.history.section == each].any(axis=0) for each in whole.sections])
    tested_track = clear & healthy & (whole.chainage_m // 100 % 3 == 0)
    splits = {}
    for count in (*LISTED, PER_KIND):
        ledger = tuple(each for each in knowledge.ledger if is_below(HELD_PER_KIND + count, each.chainage_m))
        labels = label(whole.history, replace(knowledge, ledger=ledger), whole.position)
        held_out = [place for place in labels.places if is_below(HELD_PER_KIND, place.chainage_m)]
        splits[count] = labels, hold_out(labels, held_out, tested_track)
    return splits


def one_line(seed: int, bands: int, algorithms: list[str], training: dict) -> dict[tuple[str, int], float]:
    splits, recipe = ledgers(seed, bands), Recipe(seed=seed, **training)
    runs = [
        *((each, count) for count in LISTED for each in ("supervised", *algorithms)),
        ("supervised", PER_KIND),
    ]
    return {
        (algorithm, count): error(splits[count][0], replace(recipe, algorithm=algorithm), [splits[count][1]])
        for algorithm, count in runs
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(420, 430))
    parser.add_argument("--bands", type=int, default=3)
    parser.add_argument("--algorithms", nargs="+", choices=get_args(Algorithm), default=[Recipe.algorithm])
    parser.add_argument("--training", type=yaml.safe_load, default={})
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    lines = [(seed, options.bands, options.algorithms, options.training) for seed in range(*options.seeds)]
    by_run = defaultdict(list)
    for errors in in_parallel(one_line, lines, options.processes):
        print({f"{name}, {count}": round(value, 4) for (name, count), value in errors.items()}, flush=True)
        for run, value in errors.items():
            by_run[run].append(100 * value)
    oracle = np.array(by_run.pop(("supervised", PER_KIND)))
    print(f"oracle: {mean_and_error(oracle)}")
    for (algorithm, count), errors in by_run.items():
        control = np.array(by_run["supervised", count])
        closed = 100 * (control - errors) / (control - oracle).mean()
        print(f"{count} a kind, {algorithm}: {mean_and_error(errors)}; gap closed {mean_and_error(closed)}")


if __name__ == "__main__":
    main()
