import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from models.classifier.networks.vgg import Convolution, Vgg16

CONFIGURATION_D = [64, 64, "M", 128, 128, "M", 256, 256, 256, "M", 512, 512, 512, "M", 512, 512, 512, "M"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def layers_of(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


def as_conv2d(weight):
    return weight.permute(2, 1, 0).unflatten(2, (math.isqrt(len(weight)), -1))


def ordinary_vgg16(network, channels):
    """Padded 3 × 3 convolutions in float64 with the network's weights; the taps that it lacks stay random."""
    layers, sources = [], iter(layers_of(network, Convolution))
    for width in CONFIGURATION_D:
        if width == "M":
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
            continue
        source = next(sources)
        convolution, norm = nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)
        taps = slice(1, 2) if len(source.weight) == 1 else slice(None)
        convolution.weight.data[:, :, taps, taps] = as_conv2d(source.weight.data)
        norm.load_state_dict(source.norm.state_dict())
        layers += [convolution, norm, nn.ReLU()]
        channels = width
    assert next(sources, None) is None
    return nn.Sequential(*layers, nn.Flatten(), copy.deepcopy(network.head)).double()


@pytest.mark.parametrize("channels", [3, 6, 18])
def test_equals_an_ordinary_padded_vgg16(channels):
    network = Vgg16(channels, 7)
    ordinary = ordinary_vgg16(network, channels)
    images = torch.randn(8, channels, 5, 6)
    for norm in layers_of(network, nn.BatchNorm1d) + layers_of(ordinary, nn.BatchNorm2d):
        norm.momentum = 1.0  # so that evaluation uses the statistics of the training pass
    for training in (True, False):
        expected = ordinary.train(training)(images.double()).float()
        assert expected.std(dim=0).min() > 0.01
        assert_close(network.train(training)(images), expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("shape", [(5, 6), (3, 3), (2, 2), (1, 1)])
def test_gradients_are_those_of_an_ordinary_convolution(shape):
    layer = Convolution(shape, 3, 4)
    images, pull = torch.randn(8, 3, *shape, requires_grad=True), torch.randn(8, 4, *shape)
    ours = layer(images.flatten(2).permute(2, 0, 1)).permute(1, 2, 0).unflatten(2, shape)
    ordinary = nn.BatchNorm2d(4)(F.conv2d(images, as_conv2d(layer.weight), padding="same")).relu()
    gradients = [torch.autograd.grad(output, (images, layer.weight), pull) for output in (ours, ordinary)]
    assert_close(*gradients, atol=1e-3, rtol=0)


def test_learns_to_tell_bumps_from_dips_in_a_few_steps():
    def examples(count):
        labels = torch.randint(3, (count,))
        bumps = torch.exp(-(((torch.arange(30) - 12 - 5 * torch.rand(count, 1, 1)) / 3) ** 2))
        lines = (labels - 1).view(-1, 1, 1) * 2 * bumps + 0.5 * torch.randn(count, 6, 30)
        return lines.unflatten(2, (5, 6)), labels

    network = Vgg16(6, 3)
    optimiser = torch.optim.AdamW(network.parameters(), 3e-4, fused=True)
    for _ in range(40):
        images, labels = examples(16)
        optimiser.zero_grad()
        F.cross_entropy(network(images), labels).backward()
        optimiser.step()
    images, labels = examples(200)
    assert (network.eval()(images).argmax(1) == labels).float().mean() > 0.9


def test_state_dict_holds_the_whole_network():
    saved, loaded, images = Vgg16(6, 4), Vgg16(6, 4), torch.randn(4, 6, 5, 6)
    saved(images)
    loaded.load_state_dict(saved.state_dict())
    assert torch.equal(loaded.eval()(images), saved.eval()(images))


@pytest.mark.parametrize(("shape", "most_error"), [((5, 6), 0), ((3, 3), 0), ((2, 2), 0.02), ((1, 1), 0.02)])
def test_mixed_precision_spares_the_layers_that_would_magnify_its_rounding(shape, most_error):
    layer, maps = Convolution(shape, 16, 16), torch.randn(math.prod(shape), 8, 16)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = layer(maps)
    assert (mixed - layer(maps)).norm() <= most_error * mixed.norm()


def test_transposed_images_are_refused():
    with pytest.raises(ValueError, match=r"not \(2, 6, 6, 5\)"):
        Vgg16(6, 4)(torch.zeros(2, 6, 6, 5))
