"""MobileNet V3 small. The stem and the first block lose their strides, so the other three end on 1 × 1."""

from torch import Tensor, nn

from models.classifier.networks.layers import IMAGE_SHAPE, Shape, convolution, dense, halved

STEM_WIDTH, LAST_WIDTH, HEAD_WIDTH = 16, 576, 1024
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


class _Excitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(dense(channels, channels // 4, channels), nn.Hardsigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        gains: Tensor = self.gate(maps.mean(dim=(2, 3)))
        return maps * gains[..., None, None]


class _Block(nn.Module):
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
    shape, channels = IMAGE_SHAPE, STEM_WIDTH
    network = nn.Sequential(convolution(shape, in_channels, channels, (3, 3), activation=nn.Hardswish))
    for index in range(len(BLOCKS)):
        network.append(block := _Block(shape, channels, index))
        shape, channels = block.shape, block.width
    network.append(convolution(shape, channels, LAST_WIDTH, activation=nn.Hardswish))
    return network.append(dense(LAST_WIDTH, HEAD_WIDTH, classes, activation=nn.Hardswish))
