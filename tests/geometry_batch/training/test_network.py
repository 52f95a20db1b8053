import subprocess
import sys

import numpy as np
import pytest
import torch

from geometry_batch.alignment.align import align
from geometry_batch.detection.cnn import load_model
from geometry_batch.detection.windows import EXPORT_SIZE, WINDOW, draw
from geometry_batch.training.examples import balanced, examples_of, held_out, split
from geometry_batch.training.networks import ARCHITECTURES, PLAIN_DNN, ArchingNetwork
from geometry_batch.training.train import fitted, scores, with_threshold

NONE = np.empty(0)


@pytest.fixture(scope="module")
def examples(healthy):
    return examples_of(align(healthy.winter, healthy.summer), NONE, NONE, 450, np.random.default_rng(0))


def test_an_image_draws_the_reference_in_blue_and_the_inspection_in_orange():
    (image,) = 255 * (
        1 - draw(np.array([[[2] * (WINDOW + 1), [-2] * (WINDOW + 1)]], np.float32), EXPORT_SIZE)
    )
    assert image.shape == (100, 250, 3)
    assert image[[25, 50, 75], 100].round().tolist() == [[31, 119, 180], [255, 255, 255], [255, 127, 14]]


def test_the_chosen_network_has_the_papers_sizes():
    model = ArchingNetwork().to_model()
    shapes = [layer.weight.shape for layer in (*model.convolutions, *model.dense)]
    assert shapes == [(6, 3, 5, 5), (12, 6, 5, 5), (24, 12, 5, 5), (128, 4 * 4 * 24), (2, 128)]


@pytest.mark.parametrize("architecture", [*ARCHITECTURES.values(), PLAIN_DNN], ids=str)
def test_the_numpy_forward_pass_equals_the_torch_network(architecture, examples, tmp_path):
    network, levels_mm = ArchingNetwork(architecture).eval(), examples.levels_mm[:10]
    for parameter in network.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    network.to_model().save(tmp_path / "model")
    logits = network(torch.from_numpy(draw(levels_mm))).detach().numpy()
    found = load_model(tmp_path / "model").log_odds(levels_mm)
    np.testing.assert_allclose(found, logits[:, 1] - logits[:, 0], atol=1e-4)


def test_further_training_starts_from_the_same_weights(model):
    network = ArchingNetwork()
    network.load_weights(model)
    assert network.to_model().version == model.version


def test_training_and_validation_share_no_track_and_mirroring_doubles_the_examples(examples):
    training, validation = split(examples, held_out(examples.chainage_m, examples))
    assert np.abs(training.chainage_m[:, None] - validation.chainage_m).min() >= 20
    both_ways = balanced(training, np.random.default_rng(0), flip=True)
    assert both_ways.count(True) == both_ways.count(False) == 2 * training.count(True)


def test_roughly_listed_arches_are_located_and_never_labelled_normal(pair, model):
    true_m = np.array([arch.chainage_m for arch in pair.arches])
    examples = examples_of(align(pair.winter, pair.summer), true_m + 8, NONE, 0, np.random.default_rng(0))
    away_m = np.abs(examples.chainage_m[:, None] - true_m).min(axis=1)
    assert away_m[examples.arching].max() < 6 < 15 < away_m[~examples.arching].min()
    assert scores(model, examples)["recall"] > 0.9


def test_training_from_random_weights_learns_to_find_arches(examples):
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
    assert with_threshold(model, judged, true_m).threshold == model.threshold
    assert with_threshold(model, judged, true_m[4:]).threshold > model.threshold + 3


def test_detection_needs_no_torch_and_training_only_the_numerical_libraries():
    script = (
        "import sys, geometry_batch.training.networks, geometry_batch.detection.cnn\n"
        "print({'pydantic', 'structlog', 'pandas', 'cyclopts', 'python_calamine'} & sys.modules.keys())"
    )
    without_torch = "import sys, geometry_batch.detection.detect; print({'torch'} & sys.modules.keys())"
    for code in (script, without_torch):
        assert (
            subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
        )
