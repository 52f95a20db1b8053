"""LeNet-5 and AlexNet for images of 5 × 6.

LeNet-5 and AlexNet keep the number and widths of their original convolutions, but have stride 1, padding and
batch norm.
"""

import math

from torch import nn

from models.classifier.networks.layers import IMAGE_SHAPE, convolution, dense, halved, pooling

ALEXNET_HEAD_WIDTH = 512
"""The width of AlexNet's fully connected layers, which is 4,096 in the original."""


def lenet(in_channels: int, classes: int) -> nn.Module:
    """Build LeNet-5, which maps images (batch, in_channels, 5, 6) to logits (batch, classes)."""
    second = halved(IMAGE_SHAPE)
    return nn.Sequential(
        convolution(IMAGE_SHAPE, in_channels, 6, (5, 5)),
        pooling(),
        convolution(second, 6, 16, (5, 5)),
        pooling(),
        dense(16 * math.prod(halved(second)), 120, 84, classes),
    )


def alexnet(in_channels: int, classes: int) -> nn.Module:
    """Build AlexNet, with its first two kernels cut from 11 and 5 to 5 and 3 to suit the small images."""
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
