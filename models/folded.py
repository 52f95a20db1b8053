"""The fast inference path of `Vgg16`: the same function, with all that the weights alone decide done once."""

import copy

import torch
from torch import Tensor, nn

from models.vgg import Convolution, Vgg16, convolve

# Images a pass: enough to repay reading the weights, few enough that the maps stay in cache.
_PASS_IMAGES = 512


class _FoldedConvolution(nn.Module):
    """A `Convolution` whose kernels are expanded already and hold its batch norm."""

    def __init__(self, layer: Convolution) -> None:
        super().__init__()
        norm = layer.norm
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
        self.spread = nn.Buffer(layer.spread)
        self.kernels = nn.Buffer(layer.kernels() * gain)
        self.gather = nn.Buffer(layer.gather)
        self.bias = nn.Buffer(norm.bias - gain * norm.running_mean)

    def forward(self, maps: Tensor) -> Tensor:
        if len(maps) == 1:
            return torch.baddbmm(self.bias, maps, self.kernels).relu_()
        return convolve(maps, self.spread, self.kernels, self.gather).add_(self.bias).relu_()


class _FoldedVgg16(nn.Module):
    def __init__(self, network: Vgg16) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        for index, layer in enumerate(self.network.features):
            if isinstance(layer, Convolution):
                self.network.features[index] = _FoldedConvolution(layer)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        if not len(images):
            return images.new_empty(0, self.network.classes)
        return torch.cat([self.network(part) for part in torch.split(images, _PASS_IMAGES)])


def fold(network: Vgg16) -> nn.Module:
    """A snapshot of `network`, on its device, that gives the logits it would give in evaluation mode."""
    return _FoldedVgg16(network).eval()
