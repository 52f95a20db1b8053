"""ResNet-18. Its stem is one 3 × 3 convolution with no stride or pooling, so the four stages end on 1 × 1."""

from torch import Tensor, nn

from models.classifier.networks.layers import IMAGE_SHAPE, Shape, convolution, dense, halved

STAGE_WIDTHS = (64, 128, 256, 512)


class _Block(nn.Module):
    """It halves the maps wherever it widens them."""

    def __init__(self, shape: Shape, in_channels: int, width: int) -> None:
        super().__init__()
        stride = 1 if in_channels == width else 2
        self.shape = shape if stride == 1 else halved(shape)
        self.residual = nn.Sequential(
            convolution(shape, in_channels, width, (3, 3), stride=stride),
            convolution(self.shape, width, width, (3, 3), activation=nn.Identity),
        )
        self.shortcut: nn.Module = nn.Identity()
        if stride == 2:
            self.shortcut = convolution(shape, in_channels, width, stride=2, activation=nn.Identity)

    def forward(self, maps: Tensor) -> Tensor:
        total: Tensor = self.residual(maps) + self.shortcut(maps)
        return total.relu()


def resnet(in_channels: int, classes: int) -> nn.Module:
    shape, channels = IMAGE_SHAPE, STAGE_WIDTHS[0]
    network = nn.Sequential(convolution(shape, in_channels, channels, (3, 3)))
    for width in sorted(2 * STAGE_WIDTHS):
        network.append(block := _Block(shape, channels, width))
        shape, channels = block.shape, width
    return network.append(dense(channels, classes))
