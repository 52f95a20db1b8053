"""The DAS paper's greedy search for a recipe, which settles a few settings at a time, in stages.

Each stage is an Optuna study. Every result is kept in Optuna's storage, so that a search can resume and
several machines can share it. The stages' names and the trial attribute "recipe" must not change, or stored
searches could not resume.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from slabwatch.site.training_recipe import Algorithm, Balancer, Network, Optimiser, Recipe
from ssl_training.data.folds import FOLDS
from ssl_training.training.fit_pool import OutOfTimeError
from ssl_training.training.loop import DivergedError

KEPT_PAIRS = 2
"""How many of the best pairs of network and balancer go on to the second stage."""
INTERVAL_FOLDS = 5
"""The number of folds in the stage that chooses the interval, as in the DAS paper."""

Objective = Callable[[Recipe, int], float]
"""A function that gives a recipe's balanced accuracy, cross-validated over the given number of folds."""


@dataclass(frozen=True)
class SearchSpace:
    """The choices that a search tries, and how many trials it spends on the optimiser."""

    networks: Sequence[Network]
    balancers: Sequence[Balancer]
    intervals: Sequence[int]
    optimiser_trials: int


@dataclass(frozen=True)
class SearchStage:
    """The progress of one stage of a search, out of `planned` trials."""

    name: str
    ranked: list[tuple[Recipe, float]]
    """Each recipe that has been tried, with its balanced accuracy, best first."""
    planned: int


class Search:
    """A search that is stored under a name, and resumes from whatever the storage already holds."""

    def __init__(self, storage: BaseStorage, name: str, measure: Objective, seed: int = 0) -> None:
        self._storage = storage
        self._name = name
        self._measure = measure
        self._seed = seed
        self._studies: dict[str, tuple[optuna.Study, int]] = {}

    def run(self, start: Recipe, space: SearchSpace) -> bool:
        """Run the stages in order, and return True if all of them ended before the time ran out."""
        try:
            pairs = [
                replace(start, network=network, balancer=balancer, algorithm="supervised")
                for network in space.networks
                for balancer in space.balancers
            ]
            kept = self._grid("network and balancer", pairs, FOLDS)[:KEPT_PAIRS]
            with_algorithms = [
                replace(recipe, algorithm=each) for recipe in kept for each in get_args(Algorithm)
            ]
            best, *_ = self._grid("algorithm", with_algorithms, FOLDS)
            best, *_ = self._grid(
                "interval", [replace(best, interval=t) for t in space.intervals], INTERVAL_FOLDS
            )
            self._optimiser(best, space.optimiser_trials)
        except OutOfTimeError:
            return False
        return True

    @property
    def stages(self) -> list[SearchStage]:
        return [
            SearchStage(name, _ranked(study), planned) for name, (study, planned) in self._studies.items()
        ]

    def _study(self, stage: str, planned: int) -> optuna.Study:
        study = optuna.create_study(
            storage=self._storage,
            study_name=f"{self._name}: {stage}",
            direction="maximize",
            load_if_exists=True,
        )
        self._studies[stage] = study, planned
        return study

    def _grid(self, stage: str, recipes: Sequence[Recipe], folds: int) -> list[Recipe]:
        """Try every recipe that has no result yet, and return all the recipes, best first.

        A recipe that another machine has begun is left until last and then tried again, since that machine
        may have died.
        """
        study = self._study(stage, len(recipes))
        while untried := _untried(study, recipes):
            begun = [_recipe(trial) for trial in study.get_trials(states=[TrialState.RUNNING])]
            idle = [recipe for recipe in untried if recipe not in begun]
            self._try(study, study.ask(), random.choice(idle or untried) if begun else untried[0], folds)
        return [recipe for recipe, _ in _ranked(study)]

    def _optimiser(self, recipe: Recipe, trials: int) -> None:
        """Tune the optimiser's settings.

        The first trial is the unchanged recipe, which the others must beat.
        """
        study = self._study("optimiser", trials + 1)
        while len(ranked := _ranked(study)) <= trials:
            trial = study.ask()
            # Seeding by the trial's number makes a search repeatable, and a resumed one draws nothing twice.
            study.sampler = optuna.samplers.TPESampler(seed=self._seed + trial.number, constant_liar=True)
            self._try(study, trial, replace(recipe, **_suggest_optimiser(trial)) if ranked else recipe, FOLDS)

    def _try(self, study: optuna.Study, trial: optuna.Trial, recipe: Recipe, folds: int) -> None:
        trial.set_user_attr("recipe", recipe.as_json())
        try:
            study.tell(trial, self._measure(recipe, folds))
        except DivergedError:
            study.tell(trial, 0.0)
        except BaseException:
            study.tell(trial, state=TrialState.FAIL)
            raise


def _suggest_optimiser(trial: optuna.Trial) -> dict[str, Any]:
    """Draw an optimiser and its settings from the ranges in the DAS paper's Table 4."""
    optimiser = trial.suggest_categorical("optimiser", get_args(Optimiser))
    least_rate, momenta = (1e-2, (0.3, 0.95)) if optimiser == "sgdm" else (1e-3, (0, 0.999))
    drawn = {
        "learning_rate": trial.suggest_float(f"{optimiser} rate", least_rate, 1, log=True),
        "momentum": trial.suggest_float(f"{optimiser} momentum", *momenta),
        "weight_decay": trial.suggest_float("weight decay", 1e-9, 1e-2, log=True),
    }
    return {"optimiser": optimiser} | {name: float(f"{value:.3g}") for name, value in drawn.items()}


def _recipe(trial: FrozenTrial) -> Recipe:
    return Recipe.from_json(trial.user_attrs.get("recipe", {}))


def _untried(study: optuna.Study, recipes: Sequence[Recipe]) -> list[Recipe]:
    tried = dict(_ranked(study))
    return [recipe for recipe in recipes if recipe not in tried]


def _ranked(study: optuna.Study) -> list[tuple[Recipe, float]]:
    done = {_recipe(trial): trial.values[0] for trial in study.get_trials(states=[TrialState.COMPLETE])}
    return sorted(done.items(), key=lambda each: -each[1])
