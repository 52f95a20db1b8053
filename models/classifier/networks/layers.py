"""The layers that several of the networks share."""

from collections.abc import Callable
from itertools import pairwise

from torch import nn

Shape = tuple[int, int]
IMAGE_SHAPE: Shape = (5, 6)


def halved(shape: Shape) -> Shape:
    """The shape of a feature map after a stride or pooling of 2, which keeps an odd last row or column."""
    return (shape[0] + 1) // 2, (shape[1] + 1) // 2


def convolution(
    shape: Shape,
    in_channels: int,
    out_channels: int,
    kernel: Shape = (1, 1),
    *,
    stride: int = 1,
    groups: int = 1,
    activation: Callable[[], nn.Module] = nn.ReLU,
) -> nn.Module:
    """A padded convolution with batch norm and an activation, for feature maps of the given shape.

    The kernel is trimmed where, on so small a map, its outer weights would only ever meet padding.
    """
    down, across = (min(taps, 2 * size - 1) for taps, size in zip(kernel, shape, strict=True))
    padding = down // 2, across // 2
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, (down, across), stride, padding, groups=groups, bias=False),
        nn.BatchNorm2d(out_channels),
        activation(),
    )


def pooling() -> nn.Module:
    """A 2 × 2 max pooling layer that keeps an odd last row or column."""
    return nn.MaxPool2d(2, ceil_mode=True)


def dense(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Module:
    """Fully connected layers of the given widths, which flatten feature maps and end without an
    activation.
    """
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])
