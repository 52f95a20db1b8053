"""Runs the DAS paper's recipe on a simulated copy of the paper's line: 1,869 trains over 9,000 channels, with
the defects and assets of its Table 1.

    python -m benchmarks.training.paper_recipe [--seeds 300 301] [--steps 8000] [--tracks 1]
        [--tests protocol unseen] [--traceless]

The paper's protocol takes one fit, and the test on unseen places takes three. With `--traceless`, the defects
and assets are listed but leave no trace in the scans, so a sound test scores no better than chance.
"""

import argparse
from dataclasses import replace
from functools import partial

from benchmarks.training.comparisons import corpus_of
from models.classifier.device import pick_device
from slabwatch.site.training_recipe import PAPER_RECIPE
from ssl_training.data.folds import FOLDS, make_folds
from ssl_training.evaluation.metrics import ClassificationMetrics
from ssl_training.paper.experiment import on_unseen_places, under_its_protocol
from ssl_training.paper.measured_images import MeasuredImages
from ssl_training.training.fit_pool import FitPool
from tests.support.labelled_sites import papers_line
from tests.support.simulated_weeks import quiet_logs

CHANNELS = 9000
TESTS = ("protocol", "unseen")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(300, 301))
    parser.add_argument("--steps", type=int, default=PAPER_RECIPE.steps)
    parser.add_argument("--tracks", type=int, choices=(1, 2), default=1)
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=TESTS)
    parser.add_argument("--traceless", action="store_true")
    options = parser.parse_args()
    quiet_logs()
    for seed in range(*options.seeds):
        recipe = replace(PAPER_RECIPE, steps=options.steps, seed=seed)
        weeks = papers_line(seed, CHANNELS, one_track=options.tracks == 1)
        with corpus_of(weeks, options.traceless) as corpus:
            labels = corpus.labels(recipe.image, recipe.interval)
            measured = MeasuredImages.read(labels, corpus.stored_scans())
        with FitPool(device := pick_device("auto")) as fit_pool:
            fits = {
                "protocol": [partial(under_its_protocol, measured, recipe, device)],
                "unseen": [
                    partial(on_unseen_places, measured, recipe, device, fold)
                    for fold in make_folds(labels, FOLDS, seed)
                ],
            }
            for test in options.tests:
                predictions = [each for fit in fits[test] for each in fit_pool.submit(fit).result()]
                metrics = ClassificationMetrics(labels.classes, predictions).as_json(None)
                recalls = ", ".join(
                    f"{kind} {each['recall']:.1%}" for kind, each in metrics["classes"].items()
                )
                print(
                    f"seed {seed}, {test}: balanced accuracy {metrics['balanced_accuracy']:.1%}"
                    f" (chance {metrics['chance']:.1%}); recalls: {recalls}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
