"""Inception V3 for images of 5 × 6, with its eleven modules at full width.

The modules work on feature maps of 3 × 3, 2 × 2 and 1 × 1. The first layers pool once and have no stride, and
there is no auxiliary classifier.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.classifier.networks.layers import IMAGE_SHAPE, Shape, convolution, dense, halved, pooling

POINT = (1, 1)
SQUARE = (3, 3)
ROW = (1, 7)
COLUMN = (7, 1)

INITIAL_BIAS = 1.5
"""The bias with which every batch norm starts, so that each ReLU is nearly linear at first.

Without this starting bias in its batch norms, the network does not learn: it has 47 layers, no shortcuts, and
tiny maps to average over.
"""

Branch = Sequence[tuple[int, Shape]]
"""One branch of a module, as the output channels and the kernel shape of each convolution in turn."""


class _Branches(nn.ModuleList):
    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([branch(maps) for branch in self], dim=1)


def _path(shape: Shape, channels: int, path: Branch, last_stride: int = 1) -> nn.Sequential:
    layers = nn.Sequential()
    for number, (width, kernel) in enumerate(path, 1):
        layers.append(
            convolution(shape, channels, width, kernel, stride=last_stride if number == len(path) else 1)
        )
        channels = width
    return layers


def _module(shape: Shape, channels: int, pooled_width: int, *paths: Branch) -> _Branches:
    pooled = nn.Sequential(nn.AvgPool2d(3, 1, 1), convolution(shape, channels, pooled_width))
    return _Branches([pooled, *(_path(shape, channels, path) for path in paths)])


def _reduction(shape: Shape, channels: int, *paths: Branch) -> _Branches:
    return _Branches([pooling(), *(_path(shape, channels, path, 2) for path in paths)])


def inception_v3(in_channels: int, classes: int) -> nn.Module:
    """Build the network, which maps images (batch, in_channels, 5, 6) to logits (batch, classes)."""
    network = nn.Sequential(
        _path(IMAGE_SHAPE, in_channels, [(32, SQUARE), (32, SQUARE), (64, SQUARE)]), pooling()
    )
    shape = halved(IMAGE_SHAPE)
    network.append(_path(shape, 64, [(80, POINT), (192, SQUARE)]))

    twice = [(64, POINT), (96, SQUARE), (96, SQUARE)]
    for channels, pooled in ((192, 32), (256, 64), (288, 64)):
        network.append(_module(shape, channels, pooled, [(64, POINT)], [(48, POINT), (64, (5, 5))], twice))
    network.append(_reduction(shape, 288, [(384, SQUARE)], twice))

    shape = halved(shape)
    for width in (128, 160, 160, 192):
        short = [(width, POINT), (width, ROW), (192, COLUMN)]
        long = [(width, POINT), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)]
        network.append(_module(shape, 768, 192, [(192, POINT)], short, long))
    factored = [(192, POINT), (192, ROW), (192, COLUMN), (192, SQUARE)]
    network.append(_reduction(shape, 768, [(192, POINT), (320, SQUARE)], factored))

    # On one position, a row of 384 beside a column of 384 is one layer of 768.
    short = [(384, POINT), (768, POINT)]
    long = [(448, POINT), (384, POINT), (768, POINT)]
    for channels in (1280, 2048):
        paths = ([(192, POINT)], [(320, POINT)], short, long)
        network.append(_Branches([_path(halved(shape), channels, path) for path in paths]))
    for norm in network[:-1].modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.constant_(norm.bias, INITIAL_BIAS)
    return network.append(dense(2048, classes))
