"""The work of `slabwatch search`: runs the greedy search on one site's scans."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import optuna
import structlog

from models.classifier.device import pick_device
from slabwatch.commands.output import progress
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.training_recipe import Recipe
from slabwatch.store.database import Store
from ssl_training.data.corpus import Corpus
from ssl_training.data.digests import search_digest
from ssl_training.data.folds import FOLDS, make_folds
from ssl_training.evaluation.cross_validation import cross_validate, held_out_predictions
from ssl_training.evaluation.metrics import ClassificationMetrics
from ssl_training.search.greedy_search import Search, SearchSpace
from ssl_training.training.fit_pool import FitPool

log = structlog.get_logger()

STORAGE_FILE = "search.db"


def search_site(
    site: Site, store: Store, space: SearchSpace, minutes: float, url: str | None, name: str
) -> dict[str, Any]:
    """Search for up to `minutes`, and return each stage's progress and the best settings, as JSON.

    A search resumes only while the labels, settings and options are the same. If the labels, settings or
    options have changed, a new search begins.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    start = site.training
    device = pick_device(site.device)
    deadline = time.monotonic() + 60 * minutes
    settings = Corpus(site, store).settings_digest
    digest = search_digest(settings, space.networks, space.balancers, space.intervals, space.optimiser_trials)
    name = f"{site.name} {name} {digest}"
    storage = _storage(url or f"sqlite:///{site.state_dir / STORAGE_FILE}")
    # This study has no trials. Its attribute "until" holds the time of the newest scan that the search uses.
    root_study = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
    corpus = Corpus(site, store, root_study.user_attrs.get("until", float("inf")))
    # A history that is too short must be refused before the search is tied to it.
    make_folds(corpus.labels(start.image, start.interval), FOLDS, start.seed)
    space = replace(space, intervals=_fair_intervals(corpus, start, space.intervals))
    root_study.set_user_attr("until", corpus.until)

    @cache  # a stage's best is among the next stage's recipes
    def measure(recipe: Recipe, folds: int) -> float:
        labels = corpus.labels(recipe.image, recipe.interval)
        with (
            FitPool(device, (deadline - time.monotonic()) / 60) as fit_pool,
            progress("Searching") as fit_pool.show,
        ):
            fold_results = cross_validate(fit_pool, labels, recipe, make_folds(labels, folds, recipe.seed))
            accuracy = ClassificationMetrics(
                labels.classes, held_out_predictions(fold_results)
            ).balanced_accuracy.value
        log.info("tried", balanced_accuracy=round(accuracy, 3), **_changes(recipe, start))
        return accuracy

    search = Search(storage, name, measure, start.seed)
    finished = search.run(start, space)
    stages = search.stages
    best = next((stage.ranked[0][0] for stage in reversed(stages) if stage.ranked), None)
    return {
        "finished": finished,
        "training": best and _changes(best, Recipe()),
        "stages": [
            {
                "name": stage.name,
                "planned": stage.planned,
                "tried": [{"balanced_accuracy": value} | recipe.as_json() for recipe, value in stage.ranked],
            }
            for stage in stages
        ],
    }


def _fair_intervals(corpus: Corpus, start: Recipe, intervals: Sequence[int]) -> list[int]:
    """The values of `interval` (trains skipped within an image) that can be compared fairly, because each
    leaves images of every listed place and of at least half of the history.
    """
    labels = corpus.labels(start.image, start.interval)
    longest = max(map(len, labels.history.sequences)) // 4 - 1

    def keeps_every_place(interval: int) -> bool:
        try:
            return len(corpus.labels(start.image, interval).places) >= len(labels.places)
        except SlabwatchError:
            return False

    return [t for t in intervals if t == start.interval or (t <= longest and keeps_every_place(t))]


def _changes(recipe: Recipe, start: Recipe) -> dict[str, Any]:
    before = start.as_json()
    return {key: value for key, value in recipe.as_json().items() if value != before[key]}


def _storage(url: str) -> optuna.storages.BaseStorage:
    try:
        return optuna.storages.RDBStorage(url)
    except Exception as error:  # each database's driver has errors of its own
        # The error's own text is not shown, because it can quote the password.
        cause = "its driver is not installed" if isinstance(error, ImportError) else type(error).__name__
        raise SlabwatchError(
            f"--storage: cannot use that database ({cause}); expected a URL such as postgresql://HOST/NAME"
        ) from None
