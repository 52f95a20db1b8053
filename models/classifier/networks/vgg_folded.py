"""A faster copy of a trained `Vgg16`, for scoring only.

Folding does once what depends only on the weights: it applies Winograd's transform to the kernels, and merges
each batch norm into them.
"""

import copy

import torch
from torch import Tensor, nn

from models.classifier.networks.vgg import Convolution, Vgg16, convolve


class _FoldedConvolution(nn.Module):
    """A `Convolution` whose kernels are already transformed and include its batch norm."""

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


def fold(network: Vgg16) -> nn.Module:
    """A frozen copy of `network`, on the same device, that gives the logits it gives in evaluation mode."""
    folded = copy.deepcopy(network).requires_grad_(False)
    for index, layer in enumerate(folded.features):
        if isinstance(layer, Convolution):
            folded.features[index] = _FoldedConvolution(layer)
    return folded.eval()
