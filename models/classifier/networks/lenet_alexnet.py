"""LeNet-5 and AlexNet. Both keep their layers' counts and widths, with stride 1, padding and batch norm."""

import math

from torch import nn

from models.classifier.networks.layers import IMAGE_SHAPE, convolution, dense, halved, pooling

ALEXNET_HEAD_WIDTH = 512
"""In place of 4,096."""


def lenet(in_channels: int, classes: int) -> nn.Module:
    second = halved(IMAGE_SHAPE)
    return nn.Sequential(
        convolution(IMAGE_SHAPE, in_channels, 6, (5, 5)),
        pooling(),
        convolution(second, 6, 16, (5, 5)),
        pooling(),
        dense(16 * math.prod(halved(second)), 120, 84, classes),
    )


def alexnet(in_channels: int, classes: int) -> nn.Module:
    """Its first two kernels, of 11 and 5, become 5 and 3."""
    second = halved(IMAGE_SHAPE)
    third = halved(second)
    return nn.Sequential(
        convolution(IMAGE_SHAPE, in_channels, 96, (5, 5)),
        pooling(),
        convolution(second, 96, 256, (3, 3)),
        pooling(),
        convolution(third, 256, 384, (3, 3)),
        convolution(third, 384, 384, (3, 3)),
        convolution(third, 384, 256, (3, 3)),
        pooling(),
        dense(256, ALEXNET_HEAD_WIDTH, ALEXNET_HEAD_WIDTH, classes),
    )
