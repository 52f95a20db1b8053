"""The torch module that turns strips into images, and passes the images through one or more networks."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from models.classifier import images
from models.classifier.bundle import Design
from models.classifier.networks.inception import inception_v3
from models.classifier.networks.layers import IMAGE_SHAPE
from models.classifier.networks.lenet_alexnet import alexnet, lenet
from models.classifier.networks.mobilenet import mobilenet_v3
from models.classifier.networks.resnet import resnet
from models.classifier.networks.vgg import Vgg16
from slabwatch.site.training_recipe import Network

NETWORKS: dict[Network, Callable[[int, int], nn.Module]] = {
    "vgg16": Vgg16,
    "resnet": resnet,
    "inception_v3": inception_v3,
    "alexnet": alexnet,
    "mobilenet_v3": mobilenet_v3,
    "lenet": lenet,
}
UNIT_DB = 5.0
"""Levels are divided by this many dB, so that the network's inputs are of about size 1."""
LIMIT = 5.0
"""The network's inputs are clipped to plus or minus this value, so that no outlier dominates."""


def interpolation(at: Tensor, points: int) -> Tensor:
    """The matrix (..., point, place) that interpolates a line of `points` values at places (..., place)."""
    grid = torch.arange(points, device=at.device)[:, None]
    return (1 - (at.clamp(0, points - 1).unsqueeze(-2) - grid).abs()).relu()


class Model(nn.Module):
    """One network, or an ensemble of them, with the step that makes images from strips.

    The logits are log-likelihoods, so no class is favoured for being common. The attribute paths of the
    networks' parameters are the tensor names in stored bundles, and must not be renamed.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self._form = images.FORMS[design.image]
        self.channels = images.TRAINS * len(self._form.views) * design.bands
        self.members = nn.ModuleList(
            NETWORKS[design.network](self.channels, len(design.classes)) for _ in range(design.members)
        )
        middle = (images.WIDTH - 1) / 2
        pixels = math.prod(IMAGE_SHAPE)
        at = middle + (torch.arange(pixels) - (pixels - 1) / 2) * self._form.span_m / pixels
        self.zoom = nn.Buffer(interpolation(at, images.WIDTH), persistent=False)

    def image(self, strips: Tensor) -> Tensor:
        """Make images (image, train × view × band, 5, 6) from strips, by laying 30 points out in five rows.

        Masked points read as 0 dB.
        """
        views = self._form.views
        lines = strips[:, :, views[0] : views[-1] + 1].float().nan_to_num()
        if self._form.span_m != images.WIDTH:
            with torch.autocast(strips.device.type, enabled=False):
                lines = lines @ self.zoom
        if self.design.scaling:
            low, high = self.design.scaling
            scaled = (10 ** (lines / 20) - low) / (high - low)
        else:
            scaled = lines / UNIT_DB
        return scaled.clamp(-LIMIT, LIMIT).reshape(len(strips), self.channels, *IMAGE_SHAPE)

    def forward(self, strips: Tensor) -> Tensor:
        """The logits (image, class), averaged over the networks of the ensemble."""
        image = self.image(strips)
        return torch.stack([member(image) for member in self.members]).float().mean(dim=0)
