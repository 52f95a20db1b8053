"""A search on one site's scans."""

import hashlib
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
from ssl_training.data.folds import FOLDS, make_folds
from ssl_training.evaluation.cross_validation import answers_of, cross_validate
from ssl_training.evaluation.metrics import Marks
from ssl_training.search.greedy_search import Search, Space
from ssl_training.training.fit_pool import Workshop

log = structlog.get_logger()

STORAGE_FILE = "search.db"


def search_site(
    site: Site, store: Store, space: Space, minutes: float, url: str | None, name: str
) -> dict[str, Any]:
    """How far the search has come, and its best settings. Other labels or settings begin a new one."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    start, device, deadline = site.training, pick_device(site.device), time.monotonic() + 60 * minutes
    terms_of_search = f"{Corpus(site, store).teaching} {space}"
    name = f"{site.name} {name} {hashlib.sha256(terms_of_search.encode()).hexdigest()[:8]}"
    storage = _storage(url or f"sqlite:///{site.state_dir / STORAGE_FILE}")
    terms = optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
    corpus = Corpus(site, store, terms.user_attrs.get("until", float("inf")))
    # A history that is too short must be refused before the search is tied to it.
    make_folds(corpus.labels(start.image, start.interval), FOLDS, start.seed)
    space = replace(space, intervals=_fair_intervals(corpus, start, space.intervals))
    terms.set_user_attr("until", corpus.until)

    @cache  # a stage's best is among the next stage's recipes
    def measure(recipe: Recipe, folds: int) -> float:
        labels = corpus.labels(recipe.image, recipe.interval)
        with (
            Workshop(device, (deadline - time.monotonic()) / 60) as workshop,
            progress("Searching") as workshop.show,
        ):
            sittings = cross_validate(workshop, labels, recipe, make_folds(labels, folds, recipe.seed))
            accuracy = Marks(labels.classes, answers_of(sittings)).balanced_accuracy.value
        log.info("tried", balanced_accuracy=round(accuracy, 3), **_changes(recipe, start))
        return accuracy

    search = Search(storage, name, measure, start.seed)
    finished, stages = search.run(start, space), search.stages
    best = next((stage.ranked[0][0] for stage in reversed(stages) if stage.ranked), None)
    return {
        "finished": finished,
        "training": best and _changes(best, Recipe()),
        "stages": [
            {
                "name": stage.name,
                "planned": stage.planned,
                "tried": [{"balanced_accuracy": value} | vars(recipe) for recipe, value in stage.ranked],
            }
            for stage in stages
        ],
    }


def _fair_intervals(corpus: Corpus, start: Recipe, intervals: Sequence[int]) -> list[int]:
    """Those that leave every place in the test, and at least half of the history."""
    labels = corpus.labels(start.image, start.interval)
    longest = max(map(len, labels.history.sequences)) // 4 - 1

    def keeps_every_place(interval: int) -> bool:
        try:
            return len(corpus.labels(start.image, interval).places) >= len(labels.places)
        except SlabwatchError:
            return False

    return [t for t in intervals if t == start.interval or (t <= longest and keeps_every_place(t))]


def _changes(recipe: Recipe, start: Recipe) -> dict[str, Any]:
    return {key: value for key, value in vars(recipe).items() if value != getattr(start, key)}


def _storage(url: str) -> optuna.storages.BaseStorage:
    try:
        return optuna.storages.RDBStorage(url)
    except Exception as error:  # each database's driver has errors of its own
        # Not the error's own text, which can quote the password.
        cause = "its driver is not installed" if isinstance(error, ImportError) else type(error).__name__
        raise SlabwatchError(
            f"--storage: cannot use that database ({cause}); expected a URL such as postgresql://HOST/NAME"
        ) from None
