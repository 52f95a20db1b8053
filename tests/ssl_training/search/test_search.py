from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import optuna
import pytest
import yaml

from slabwatch.site.config import Site, load_site
from slabwatch.site.training_recipe import Recipe
from ssl_training.search.greedy_search import Search, SearchSpace
from ssl_training.training.fit_pool import OutOfTimeError
from ssl_training.training.loop import DivergedError
from tests.support.simulated_weeks import day, part, replayed
from tests.support.training_site import TRAINING_DAYS, configure, scans

SPACE = SearchSpace(["vgg16", "resnet", "lenet"], ["s_enn", "mwmote"], [0, 9, 18], 6)
PLANNED = [6, 12, 3, 7]


@pytest.fixture
def storage(tmp_path):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.storages.RDBStorage(f"sqlite:///{tmp_path / 'search.db'}")


def merit(recipe):
    """The second best pair wins only once it has the right algorithm."""
    pair = {("vgg16", "s_enn"): 0.2, ("resnet", "mwmote"): 0.1}.get((recipe.network, recipe.balancer), 0)
    return (
        pair + 0.3 * ((recipe.network, recipe.algorithm) == ("resnet", "uda")) + 0.1 * (recipe.interval == 9)
    )


def test_it_keeps_two_pairs_and_goes_in_the_papers_order(storage):
    tried = []

    def measure(recipe, folds):
        tried.append((recipe, folds))
        if recipe.learning_rate:
            raise DivergedError
        return merit(recipe)

    search = Search(storage, "one", measure)
    assert search.run(Recipe(), SPACE)
    assert [len(stage.ranked) for stage in search.stages] == PLANNED
    assert search.stages[-1].ranked[0][0] == Recipe(
        network="resnet", balancer="mwmote", algorithm="uda", interval=9
    )
    assert [recipe.interval for recipe, folds in tried if folds == 5] == [0, 9, 18]
    for recipe, _ in tried[-6:]:
        assert (1e-2 if recipe.optimiser == "sgdm" else 1e-3) <= recipe.learning_rate <= 1
        assert 1e-9 <= recipe.weight_decay <= 1e-2


def test_it_resumes_and_repeats_nothing(storage):
    tried = []

    def run(most):
        def measure(recipe, folds):
            if len(tried) == most:
                raise OutOfTimeError
            tried.append(recipe)
            return merit(recipe)

        return Search(storage, "one", measure).run(Recipe(), SPACE)

    assert [run(4), run(12), run(22), run(99), run(99)] == [False, False, False, True, True]
    assert len(tried) == sum(PLANNED)


def test_two_machines_share_the_work_and_a_dead_ones_is_done_again(storage):
    tried, together = [], Barrier(2, timeout=30)
    Search(storage, "one", lambda *_: 0)._study("network and balancer", 0).ask().set_user_attr(
        "recipe", Recipe(algorithm="supervised").as_json()
    )

    def machine(_):
        own = []

        def measure(recipe, folds):
            own.append(recipe)
            if len(own) == 1:
                together.wait()
            return merit(recipe)

        assert Search(storage, "one", measure).run(Recipe(), SPACE)
        tried.extend(own)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(machine, range(2)))
    assert Recipe(algorithm="supervised") in tried and sum(PLANNED) <= len(tried) < 1.7 * sum(PLANNED)


def test_the_command_prints_configuration_that_loads(untrained, cli):
    config = configure(untrained.parent, steps=4)
    narrow = (
        "search",
        "-c",
        config,
        "--networks",
        "lenet",
        "--balancers",
        "none",
        "--interval-step",
        99,
        "--trials",
        1,
    )
    assert "The time ran out" in cli(*narrow, "--minutes", 1e-4).out
    out = cli(*narrow).out
    site = Site.model_validate({"name": "pasted"} | yaml.safe_load(out[out.index("training:") :]))
    assert (site.training.network, site.training.steps) == ("lenet", 4)
    [again] = cli(*narrow, "--json").json
    assert again["finished"] and [len(stage["tried"]) for stage in again["stages"]] == [1, 6, 2, 2]


def test_a_search_that_was_refused_is_not_tied_to_the_scans_of_that_day(untrained, cli):
    rows = "crevice,100,2027-01-18\ncrevice,700,2027-01-22\n"
    untrained.with_name("ledger.csv").write_text(f"kind,chainage_m,found\n{rows}")
    search = "search", "-c", untrained, "--minutes", 1e-4, "--interval-step", 99
    assert "too few places" in cli(*search).err
    replayed(load_site(untrained), part(scans(), start=day(TRAINING_DAYS)))
    assert "The time ran out" in cli(*search).out


def test_a_storage_url_that_fails_does_not_show_its_password(untrained, cli):
    refusal = cli("search", "-c", untrained, "--storage", "nonsense://user:secret@/name").refusal
    assert "--storage" in refusal and "secret" not in refusal
