"""The DAS paper's greedy search for a recipe, and then its optimiser ranges. Each stage is an Optuna study.

All that has been tried lives in Optuna's storage, so a search resumes, and several machines can share one.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from slabwatch.site.training_recipe import Algorithm, Balancer, Network, Optimiser, Recipe
from ssl_training.data.folds import FOLDS
from ssl_training.training.fit_pool import OutOfTimeError
from ssl_training.training.loop import DivergedError

KEPT = 2
INTERVAL_FOLDS = 5

Measure = Callable[[Recipe, int], float]
"""A recipe's balanced accuracy on unseen places, over that many folds."""


@dataclass(frozen=True)
class Space:
    networks: Sequence[Network]
    balancers: Sequence[Balancer]
    intervals: Sequence[int]
    optimiser_trials: int


@dataclass(frozen=True)
class Stage:
    name: str
    ranked: list[tuple[Recipe, float]]
    """What has been tried, best first."""
    planned: int


class Search:
    def __init__(self, storage: BaseStorage, name: str, measure: Measure, seed: int = 0) -> None:
        self._storage, self._name, self._measure, self._seed = storage, name, measure, seed
        self._studies: dict[str, tuple[optuna.Study, int]] = {}

    def run(self, start: Recipe, space: Space) -> bool:
        """Says whether it came to its end, rather than to the end of its time."""
        try:
            pairs = [
                replace(start, network=network, balancer=balancer, algorithm="supervised")
                for network in space.networks
                for balancer in space.balancers
            ]
            kept = self._grid("network and balancer", pairs, FOLDS)[:KEPT]
            taught = [replace(recipe, algorithm=each) for recipe in kept for each in get_args(Algorithm)]
            best, *_ = self._grid("algorithm", taught, FOLDS)
            best, *_ = self._grid(
                "interval", [replace(best, interval=t) for t in space.intervals], INTERVAL_FOLDS
            )
            self._optimiser(best, space.optimiser_trials)
        except OutOfTimeError:
            return False
        return True

    @property
    def stages(self) -> list[Stage]:
        return [Stage(name, _ranked(study), planned) for name, (study, planned) in self._studies.items()]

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
        """What another machine has begun is left until last, and then done again: that one may have died."""
        study = self._study(stage, len(recipes))
        while untried := _untried(study, recipes):
            begun = [_recipe(trial) for trial in study.get_trials(states=[TrialState.RUNNING])]
            idle = [recipe for recipe in untried if recipe not in begun]
            self._try(study, study.ask(), random.choice(idle or untried) if begun else untried[0], folds)
        return [recipe for recipe, _ in _ranked(study)]

    def _optimiser(self, recipe: Recipe, trials: int) -> None:
        """The recipe as it stands goes first, as the one to beat."""
        study = self._study("optimiser", trials + 1)
        while len(ranked := _ranked(study)) <= trials:
            trial = study.ask()
            # By the trial's number, so that a search repeats, yet a resumed one draws nothing twice.
            study.sampler = optuna.samplers.TPESampler(seed=self._seed + trial.number, constant_liar=True)
            self._try(study, trial, replace(recipe, **_table_4(trial)) if ranked else recipe, FOLDS)

    def _try(self, study: optuna.Study, trial: optuna.Trial, recipe: Recipe, folds: int) -> None:
        trial.set_user_attr("recipe", asdict(recipe))
        try:
            study.tell(trial, self._measure(recipe, folds))
        except DivergedError:
            study.tell(trial, 0.0)
        except BaseException:
            study.tell(trial, state=TrialState.FAIL)
            raise


def _table_4(trial: optuna.Trial) -> dict[str, Any]:
    optimiser = trial.suggest_categorical("optimiser", get_args(Optimiser))
    least_rate, momenta = (1e-2, (0.3, 0.95)) if optimiser == "sgdm" else (1e-3, (0, 0.999))
    drawn = {
        "learning_rate": trial.suggest_float(f"{optimiser} rate", least_rate, 1, log=True),
        "momentum": trial.suggest_float(f"{optimiser} momentum", *momenta),
        "weight_decay": trial.suggest_float("weight decay", 1e-9, 1e-2, log=True),
    }
    return {"optimiser": optimiser} | {name: float(f"{value:.3g}") for name, value in drawn.items()}


def _recipe(trial: FrozenTrial) -> Recipe:
    return Recipe(**trial.user_attrs.get("recipe", {}))


def _untried(study: optuna.Study, recipes: Sequence[Recipe]) -> list[Recipe]:
    tried = dict(_ranked(study))
    return [recipe for recipe in recipes if recipe not in tried]


def _ranked(study: optuna.Study) -> list[tuple[Recipe, float]]:
    done = {_recipe(trial): trial.values[0] for trial in study.get_trials(states=[TrialState.COMPLETE])}
    return sorted(done.items(), key=lambda each: -each[1])
