import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from models.classifier.networks.vgg import Vgg16
from models.classifier.networks.vgg_folded import fold


@pytest.fixture(scope="module")
@torch.no_grad()
def network():
    """Batch norm with gains of either sign, shifts, and the statistics of off-centre images."""
    torch.manual_seed(0)
    network = Vgg16(18, 7)
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm1d):
            norm.weight.normal_()
            norm.bias.normal_(std=0.5)
            norm.momentum, norm.eps = 1.0, 1e-2  # large enough that leaving it out would show
    network(some_images(64))
    return network.eval()


def some_images(count):
    return 2 + 4 * torch.randn(count, 18, 5, 6, generator=torch.Generator().manual_seed(count))


@pytest.mark.parametrize("count", [1, 2, 7, 150])
def test_gives_the_plain_networks_logits(network, count):
    images = some_images(count)
    with torch.no_grad():
        assert_close(fold(network)(images), network(images), atol=5e-5, rtol=0)


def test_a_broken_image_spoils_only_its_own_logits(network):
    folded, images = fold(network), some_images(5)
    clean = folded(images)
    images[0, 3, 2, 2] = torch.nan
    logits = folded(images)
    assert logits[0].isnan().all()
    assert_close(logits[1:], clean[1:])


def test_folding_in_mid_training_takes_a_snapshot(network):
    trained, images = copy.deepcopy(network).train(), some_images(3)
    folded = fold(trained)
    assert trained.training and all(parameter.requires_grad for parameter in trained.parameters())
    for tensor in trained.state_dict().values():
        tensor.zero_()
    logits = folded(images)
    assert not logits.requires_grad
    assert torch.equal(logits, fold(network)(images))
