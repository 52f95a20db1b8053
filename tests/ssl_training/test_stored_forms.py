"""What training stores must not follow Python names. The expected values are those of format version 1."""

import hashlib
import json
from types import SimpleNamespace
from typing import get_args

import numpy as np
import optuna
import pytest
import safetensors.numpy

from models.classifier.bundle import Design, live_version, load_bundle
from models.classifier.model import Model
from models.classifier.novelty import Novelty
from models.classifier.predictor import pack_weights
from slabwatch.site.ledger import Entry
from slabwatch.site.planned_work import Work
from slabwatch.site.training_recipe import Network, Recipe
from ssl_training.data import digests
from ssl_training.search.greedy_search import Search, SearchSpace

TENSORS = {
    "vgg16": (87, "2ef831651cbc"),
    "resnet": (125, "845bd18aa72b"),
    "inception_v3": (545, "0dc6bc1c5e24"),
    "alexnet": (39, "84805dac903e"),
    "mobilenet_v3": (247, "5444ffc519e3"),
    "lenet": (21, "3f823db79c71"),
}
"""For each network, the number of tensors in `model.safetensors`, and a hash of their names and shapes."""
RECIPE = {
    "image": "stacked",
    "interval": 3,
    "network": "lenet",
    "balancer": "none",
    "algorithm": "uda",
    "unlabelled_ratio": 2,
    "unlabelled_share": 0.5,
    "optimiser": "adam",
    "learning_rate": 0.01,
    "momentum": 0.8,
    "weight_decay": 0.001,
    "steps": 10,
    "seed": 4,
    "false_cases_per_week": 0.1,
    "budget_minutes": 5.0,
}


@pytest.mark.parametrize("network", get_args(Network))
def test_tensors_keep_the_names_and_shapes_that_stored_bundles_have(network):
    model = Model(Design(["no_event", "bulge", "crevice"], network, 1, "bands", 1, 17, None))
    novelty = Novelty(np.eye(30, dtype=np.float32), np.zeros((30, 0), np.float32), np.float32([1, 0]))
    tensors = safetensors.numpy.load(pack_weights(model, novelty))
    listing = "\n".join(sorted(f"{name} {list(tensor.shape)}" for name, tensor in tensors.items()))
    assert (len(tensors), hashlib.sha256(listing.encode()).hexdigest()[:12]) == TENSORS[network], listing


def test_a_stored_recipe_keeps_its_keys_and_their_order():
    assert list(Recipe.from_json(RECIPE).as_json().items()) == list(RECIPE.items())


def test_a_recipe_stores_every_setting():
    assert len(Recipe().as_json()) == len(vars(Recipe()))


def test_the_digests_are_those_that_sites_have_stored():
    entries = [Entry("crevice", 100.0, 1.8e9, None, "by the pier's foot"), Entry("switch", 700.5)]
    knowledge = SimpleNamespace(
        labels=lambda: entries,
        cases=[SimpleNamespace(id="north-1", state="dismissed", origin="das")],
        works=[Work(1, 10.0, 20.0, 1.8e9, 1.9e9, "crew", "grinding")],
    )
    settings = digests.settings_digest(
        knowledge, {"crevice", "bulge"}, "unmapped", "north", Recipe(algorithm="fixmatch", steps=150)
    )
    assert settings == "218a08b173e623e2"
    assert digests.data_digest(knowledge, 12, 1.8e9) == "2c8eb199bd57637d"
    assert digests.data_digest(SimpleNamespace(cases=[], works=[]), 0, 0) == "f93b31874fdbff7d"
    assert digests.search_digest(settings, ["lenet"], ["s_enn", "none"], [0, 17], 20) == "f93c8f47"


def test_a_search_keeps_the_study_names_and_attribute_by_which_it_resumes():
    storage = optuna.storages.InMemoryStorage()
    space = SearchSpace(["lenet"], ["none"], [3], 0)
    assert Search(storage, "one", lambda recipe, folds: 0.5).run(Recipe.from_json(RECIPE), space)
    stages = ["network and balancer", "algorithm", "interval", "optimiser"]
    assert optuna.get_all_study_names(storage) == [f"one: {stage}" for stage in stages]
    [trial] = optuna.load_study(study_name="one: network and balancer", storage=storage).trials
    assert trial.user_attrs == {"recipe": RECIPE | {"algorithm": "supervised"}}


def test_a_bundle_records_recalls_in_the_form_that_the_gate_reads_back(trained):
    state_dir = trained.parent / "state"
    files = load_bundle(state_dir, live_version(state_dir)).files()
    standard = json.loads(files["bundle.json"])["evaluation"]["standard"]
    assert list(standard) == ["maps", "record"]
    assert standard["maps"] == "unmapped"
    crevices = sorted((at_m, recall) for kind, at_m, recall in standard["record"] if kind == "crevice")
    assert [at_m for at_m, _ in crevices] == pytest.approx([100, 450, 900, 1400], abs=2)
    assert all(0.5 < recall <= 1 for _, recall in crevices)
