import subprocess
import sys

import numpy as np
import pytest
import torch

from geometry_batch.alignment.align import align
from geometry_batch.detection.cnn import Model, load_model
from geometry_batch.detection.windows import EXPORTED, WINDOW, draw
from geometry_batch.training.examples import balanced, examples_of, held_out, split
from geometry_batch.training.networks import CASES, PLAIN_DNN, Network
from geometry_batch.training.train import fitted, scores, with_caution

NONE = np.empty(0)


@pytest.fixture(scope="module")
def examples(healthy):
    return examples_of(align(healthy.winter, healthy.summer), NONE, NONE, 450, np.random.default_rng(0))


def test_a_window_is_blue_winter_and_orange_summer_on_eight_millimetres():
    (image,) = 255 * (1 - draw(np.array([[[2] * (WINDOW + 1), [-2] * (WINDOW + 1)]], np.float32), EXPORTED))
    assert image.shape == (100, 250, 3)
    assert image[[25, 50, 75], 100].round().tolist() == [[31, 119, 180], [255, 255, 255], [255, 127, 14]]


def test_the_chosen_network_has_the_papers_sizes():
    shapes = [weight.shape for name, weight in Network().weights().items() if name.endswith("weight")]
    assert shapes == [(6, 3, 5, 5), (12, 6, 5, 5), (24, 12, 5, 5), (128, 4 * 4 * 24), (2, 128)]


@pytest.mark.parametrize("architecture", [*CASES.values(), PLAIN_DNN], ids=str)
def test_numpy_gives_what_torch_does(architecture, examples, tmp_path):
    network, levels_mm = Network(architecture).eval(), examples.levels_mm[:10]
    for parameter in network.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    Model(network.weights()).save(tmp_path / "model")
    logits = network(torch.from_numpy(draw(levels_mm))).detach().numpy()
    found = load_model(tmp_path / "model").log_odds(levels_mm)
    np.testing.assert_allclose(found, logits[:, 1] - logits[:, 0], atol=1e-4)


def test_no_track_is_on_both_sides_and_only_training_is_flipped(examples):
    training, validation = split(examples, held_out(examples.chainage_m, examples))
    assert np.abs(training.chainage_m[:, None] - validation.chainage_m).min() >= 20
    both_ways = balanced(training, np.random.default_rng(0), flip=True)
    assert both_ways.count(True) == both_ways.count(False) == 2 * training.count(True)


def test_listed_arches_are_found_from_rough_places_and_kept_from_the_normal_ones(pair, model):
    true_m = np.array([arch.chainage_m for arch in pair.arches])
    examples = examples_of(align(pair.winter, pair.summer), true_m + 8, NONE, 0, np.random.default_rng(0))
    away_m = np.abs(examples.chainage_m[:, None] - true_m).min(axis=1)
    assert away_m[examples.arching].max() < 6 < 15 < away_m[~examples.arching].min()
    assert scores(model, examples)["recall"] > 0.9


def test_the_recipe_learns_from_nothing(examples):
    rng = np.random.default_rng(0)
    training, validation = split(examples, held_out(examples.chainage_m, examples))
    model = fitted(balanced(training, rng, flip=True), 2, 0, torch.device("cpu"))
    assert scores(model, balanced(validation, rng, flip=False))["f1"] > 0.75


def test_the_threshold_rises_only_for_crests_that_nobody_listed(pair, model):
    alignment = align(pair.winter, pair.summer)
    judged, true_m = (
        [(alignment, np.isfinite(alignment.place))],
        np.array([a.chainage_m for a in pair.arches]),
    )
    assert with_caution(model, judged, true_m).caution == model.caution
    assert with_caution(model, judged, true_m[4:]).caution > model.caution + 3


def test_detection_needs_no_torch_and_training_only_the_numerical_libraries():
    script = (
        "import sys, geometry_batch.networks, geometry_batch.model\n"
        "print({'pydantic', 'structlog', 'pandas', 'cyclopts', 'python_calamine'} & sys.modules.keys())"
    )
    without_torch = "import sys, geometry_batch.detection; print({'torch'} & sys.modules.keys())"
    for code in (script, without_torch):
        assert (
            subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
        )
