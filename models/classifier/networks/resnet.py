"""ResNet-18 for images of 5 × 6.

The first layer is one 3 × 3 convolution with no stride or pooling, so that the four stages end on a map of 1
× 1.
"""

from torch import Tensor, nn

from models.classifier.networks.layers import IMAGE_SHAPE, Shape, convolution, dense, halved

STAGE_WIDTHS = (64, 128, 256, 512)


class _ResidualBlock(nn.Module):
    """Two convolutions and a shortcut. A block that adds channels also halves the feature maps' size."""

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
    """Build the network, which maps images (batch, in_channels, 5, 6) to logits (batch, classes)."""
    shape = IMAGE_SHAPE
    channels = STAGE_WIDTHS[0]
    network = nn.Sequential(convolution(shape, in_channels, channels, (3, 3)))
    for width in sorted(2 * STAGE_WIDTHS):
        network.append(block := _ResidualBlock(shape, channels, width))
        shape = block.shape
        channels = width
    return network.append(dense(channels, classes))
