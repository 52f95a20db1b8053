"""MobileNet V3 (small) for images of 5 × 6.

The first layer and the first block have no stride, so that the remaining three strides end on a map of 1 × 1.
"""

from torch import Tensor, nn

from models.classifier.networks.layers import IMAGE_SHAPE, Shape, convolution, dense, halved

STEM_WIDTH = 16
LAST_WIDTH = 576
HEAD_WIDTH = 1024
BLOCKS = (  # kernel, expanded width, width, squeezed and excited, stride
    (3, 16, 16, True, 1),
    (3, 72, 24, False, 2),
    (3, 88, 24, False, 1),
    (5, 96, 40, True, 2),
    (5, 240, 40, True, 1),
    (5, 240, 40, True, 1),
    (5, 120, 48, True, 1),
    (5, 144, 48, True, 1),
    (5, 288, 96, True, 2),
    (5, 576, 96, True, 1),
    (5, 576, 96, True, 1),
)
RELU_BLOCKS = 3
"""How many of the first blocks use ReLU. The later blocks use hard swish."""


class _Excitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(dense(channels, channels // 4, channels), nn.Hardsigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        gains: Tensor = self.gate(maps.mean(dim=(2, 3)))
        return maps * gains[..., None, None]


class _InvertedResidualBlock(nn.Module):
    def __init__(self, shape: Shape, in_channels: int, index: int) -> None:
        super().__init__()
        taps, wide, self.width, excited, stride = BLOCKS[index]
        activation = nn.ReLU if index < RELU_BLOCKS else nn.Hardswish
        self.shape = shape if stride == 1 else halved(shape)
        self.adds = stride == 1 and in_channels == self.width
        self.layers = nn.Sequential(
            convolution(shape, in_channels, wide, activation=activation) if index else nn.Identity(),
            convolution(shape, wide, wide, (taps, taps), stride=stride, groups=wide, activation=activation),
            _Excitation(wide) if excited else nn.Identity(),
            convolution(self.shape, wide, self.width, activation=nn.Identity),
        )

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.layers(maps)
        return result + maps if self.adds else result


def mobilenet_v3(in_channels: int, classes: int) -> nn.Module:
    """Build the network, which maps images (batch, in_channels, 5, 6) to logits (batch, classes)."""
    shape = IMAGE_SHAPE
    channels = STEM_WIDTH
    network = nn.Sequential(convolution(shape, in_channels, channels, (3, 3), activation=nn.Hardswish))
    for index in range(len(BLOCKS)):
        network.append(block := _InvertedResidualBlock(shape, channels, index))
        shape = block.shape
        channels = block.width
    network.append(convolution(shape, channels, LAST_WIDTH, activation=nn.Hardswish))
    return network.append(dense(LAST_WIDTH, HEAD_WIDTH, classes, activation=nn.Hardswish))
