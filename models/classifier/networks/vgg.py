"""VGG-16 for images of 5 × 6, with convolutions by Winograd's minimal filtering.

The feature maps are so small (5 × 6, 3 × 3, 2 × 2, 1 × 1) that each is a single Winograd tile, and a
convolution becomes three matrix products. Maps are laid out as (positions, batch, channels), with positions
in row-major order, so that no product needs a copy.

Winograd's method is used instead of `nn.Conv2d` because it finds gradients about twice as fast on a CPU, and
gradients are most of the nightly job's work. Winograd's method speeds up scoring much less than it speeds up
training. `benchmarks/training/winograd.py` measures the speed of training and of scoring.

Winograd's transforms magnify rounding errors on the maps of 5 × 6 and 3 × 3. To limit rounding errors, the
layers on maps of 5 × 6 and 3 × 3 stay in float32 under mixed precision, and TF32 matrix products must stay
off, which is torch's default. Keeping the larger maps in float32 costs little, because most of the arithmetic
is in the layers on smaller maps.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.classifier.networks.layers import IMAGE_SHAPE, halved

STAGE_WIDTHS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
HEAD_WIDTH = 256

# The points, besides infinity, at which Winograd's method evaluates its polynomials. Pairs of opposites and
# reciprocals give the smallest rounding errors.
_POINTS = (0.5, -0.5, 2.0, -2.0, 0.0, 1.0, -1.0)
_MAX_STABLE_POSITIONS = 4
"""Only feature maps with at most this many positions may be convolved in reduced precision."""


def _line_transforms(length: int) -> tuple[Tensor, Tensor, Tensor]:
    """The three Winograd matrices for a line of `length` points and a filter of three taps (weights).

    With the three matrices, `gather @ ((spread @ line) * (expand @ taps))` filters the zero-padded line.
    """
    if length == 1:  # the outer taps see only padding, and are left out
        one = torch.ones(1, 1, dtype=torch.float64)
        return one, one, one
    if length == 2:  # Karatsuba's three products
        return (
            torch.tensor([[1, 1], [0, 1], [1, 0]], dtype=torch.float64),
            torch.tensor([[0, 1, 0], [0, -1, 1], [1, -1, 0]], dtype=torch.float64),
            torch.tensor([[1, 1, 0], [1, 0, 1]], dtype=torch.float64),
        )
    # Toom-Cook: evaluate line and taps as polynomials, multiply, interpolate, and drop the two ends.
    points = torch.tensor(_POINTS[: length + 1], dtype=torch.float64)

    def evaluate(terms: int) -> Tensor:
        at_infinity = torch.eye(terms, dtype=torch.float64)[-1:]
        return torch.cat([torch.vander(points, terms, increasing=True), at_infinity])

    return evaluate(length), evaluate(3).flip(1), evaluate(length + 2).inverse()[1:-1]


def _mix(matrix: Tensor, stack: Tensor) -> Tensor:
    """Multiply a three-dimensional tensor by a matrix along the tensor's first axis."""
    return (matrix @ stack.flatten(1)).view(len(matrix), *stack.shape[1:])


def convolve(maps: Tensor, spread: Tensor, kernels: Tensor, gather: Tensor) -> Tensor:
    """Convolve maps (positions, batch, in) with kernels (products, in, out) from `Convolution.kernels`."""
    if len(maps) <= _MAX_STABLE_POSITIONS:
        return _mix(gather, _mix(spread, maps) @ kernels)
    with torch.autocast(maps.device.type, enabled=False):
        return _mix(gather, _mix(spread, maps) @ kernels)


class Convolution(nn.Module):
    """A padded 3 × 3 convolution on feature maps of one shape, followed by batch norm and ReLU.

    `weight` is (taps, in, out), where the taps are the kernel's nine weights in row-major order. On a map of
    1 × 1 only the centre tap is kept, because the others would meet nothing but padding.
    """

    spread: Tensor
    expand: Tensor
    gather: Tensor

    def __init__(self, shape: tuple[int, int], in_channels: int, out_channels: int) -> None:
        super().__init__()
        transforms = zip(("spread", "expand", "gather"), *map(_line_transforms, shape), strict=True)
        for name, down, across in transforms:
            matrix = torch.kron(down.contiguous(), across.contiguous())
            self.register_buffer(name, matrix.float(), persistent=False)
        taps = self.expand.shape[1]
        he_scale = math.sqrt(2 / (taps * in_channels))
        self.weight = nn.Parameter(he_scale * torch.randn(taps, in_channels, out_channels))
        self.norm = nn.BatchNorm1d(out_channels)

    def kernels(self) -> Tensor:
        """The weights after Winograd's transform, as (products, in, out), which is how `convolve`
        takes them.
        """
        with torch.autocast(self.weight.device.type, enabled=False):
            return _mix(self.expand, self.weight)

    def forward(self, maps: Tensor) -> Tensor:
        if len(maps) == 1:
            sums = maps.squeeze(0) @ self.weight.squeeze(0)
        else:
            sums = convolve(maps, self.spread, self.kernels(), self.gather).flatten(0, 1)
        return F.relu(self.norm(sums), inplace=True).view(*maps.shape[:2], sums.shape[1])


class MaxPool(nn.Module):
    """A 2 × 2 max pooling of maps (positions, batch, channels), which keeps an odd last row or column."""

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape = shape
        self.pooled_shape = halved(shape)

    def forward(self, maps: Tensor) -> Tensor:
        # To torch this is one channels-last image with batch × channels channels.
        image = maps.view(1, *self.shape, -1).permute(0, 3, 1, 2)
        pooled = F.max_pool2d(image, 2, ceil_mode=True).permute(0, 2, 3, 1)
        return pooled.reshape(math.prod(self.pooled_shape), *maps.shape[1:])


class Vgg16(nn.Module):
    """Maps images (batch, in_channels, 5, 6) to logits (batch, classes), by 13 convolutions and 3 dense
    layers.
    """

    def __init__(self, in_channels: int, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential()
        shape = IMAGE_SHAPE
        channels = in_channels
        for widths in STAGE_WIDTHS:
            for width in widths:
                self.features.append(Convolution(shape, channels, width))
                channels = width
            if shape != (1, 1):
                self.features.append(pool := MaxPool(shape))
                shape = pool.pooled_shape
        self.head = nn.Sequential(
            nn.Linear(channels, HEAD_WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(HEAD_WIDTH, HEAD_WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(HEAD_WIDTH, classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != IMAGE_SHAPE:
            raise ValueError(f"expected images of (batch, channels, 5, 6), not {tuple(images.shape)}")
        maps = images.flatten(2).permute(2, 0, 1).contiguous()
        logits: Tensor = self.head(self.features(maps).squeeze(0))
        return logits
