from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch

from models.classifier.bundle import Bundle, Calibration, Design, Manifest
from models.classifier.inference import InferenceModel
from models.classifier.model import Model
from models.classifier.novelty import Novelty
from models.classifier.predictor import Classifier, pack_weights
from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Network

CPU = torch.device("cpu")
DEVICES = [CPU, *[torch.device("cuda")] * torch.cuda.is_available()]
STRIPS = 4 * np.random.default_rng(0).standard_normal((6, 3, 2, 1, 30), np.float32)
EVEN = Calibration(1.0, [1 / 3] * 3, 0.5)


def bundled(network="lenet", members=1, calibration=EVEN):
    torch.manual_seed(0)
    model = Model(Design(["no_event", "bulge", "crevice"], network, members, "bands", 1, 17, None))
    model(torch.from_numpy(STRIPS))  # moves batch norm's statistics
    novelty = Novelty(np.eye(30, dtype=np.float32), np.zeros((30, 0), np.float32), np.float32([np.inf, 0]))
    manifest = Manifest("test", True, "2027-01-01T00:00:00Z", model.design, calibration, [], {}, {})
    return model.eval(), Bundle(manifest, pack_weights(model, novelty))


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize(("network", "members"), [*((each, 1) for each in get_args(Network)), ("vgg16", 3)])
def test_every_network_is_served_as_it_was_trained(network, members, device):
    model, bundle = bundled(network, members)
    expected = model(torch.from_numpy(STRIPS)).detach().numpy()
    served = Classifier(bundle, device, pytest.fail).logits(STRIPS)
    np.testing.assert_allclose(served, expected, atol=1e-4 if device == CPU else 1e-2)


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("count", [0, 1, 200, 513])
def test_an_images_logits_do_not_depend_on_its_company(count, device):
    scorer, which = InferenceModel(bundled()[0], device), np.arange(count) % len(STRIPS)
    np.testing.assert_allclose(scorer(STRIPS[which]), scorer(STRIPS)[which], atol=1e-3)


def test_probabilities_follow_the_temperature_and_the_sites_prevalence():
    classifier = Classifier(
        bundled(calibration=Calibration(2.0, [0.9, 0.09, 0.01], 0.5))[1], CPU, pytest.fail
    )
    odds = np.exp(classifier.logits(STRIPS) / 2) * [0.9, 0.09, 0.01]
    np.testing.assert_allclose(np.exp(classifier(STRIPS)), odds / odds.sum(axis=1, keepdims=True), rtol=1e-4)


def test_a_failing_gpu_gives_way_to_the_cpu(monkeypatch):
    def scorer(model, device):
        def failing(strips):
            if len(strips):
                raise RuntimeError("CUDA error: unspecified launch failure")

        return InferenceModel(model, device) if device == CPU else failing

    monkeypatch.setattr("models.classifier.predictor.InferenceModel", scorer)
    warnings, (_, bundle) = [], bundled()
    classifier = Classifier(bundle, torch.device("cuda"), warnings.append)
    for _ in range(2):
        np.testing.assert_array_equal(classifier(STRIPS), Classifier(bundle, CPU, pytest.fail)(STRIPS))
    assert warnings == ["CUDA error: unspecified launch failure"]


@pytest.mark.parametrize("edit", [{"network": "alexnet"}, {"image": "other"}])
def test_a_description_that_does_not_fit_the_weights_is_refused(edit):
    _, bundle = bundled()
    manifest = replace(bundle.manifest, design=replace(bundle.manifest.design, **edit))
    with pytest.raises(SlabwatchError, match="do not fit"):
        Classifier(Bundle(manifest, bundle.weights), CPU, pytest.fail)
