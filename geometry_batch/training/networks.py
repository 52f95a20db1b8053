"""The arching paper's networks and their training loop, which need only the numerical libraries."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geometry_batch.detection.cnn import ArchingModel, LayerWeights
from geometry_batch.detection.windows import INPUT_SIZE, draw
from slabwatch.arrays import F32, Bools

BATCH = 32
"""The number of windows in a training step. The batch size and the four training settings below it are the
arching paper's.
"""
LEARNING_RATE = 1e-3
RATE_DECAY = 0.95
"""The factor by which the learning rate is multiplied after each epoch."""
DROPOUT = 0.5
L2_PENALTY = 1e-3
"""The weight of the L2 penalty, which applies only to the dense layers' weights."""


@dataclass(frozen=True)
class Architecture:
    """The sizes of a network's layers."""

    side: int
    """The width and height of every convolution kernel, in pixels."""
    kernels: tuple[int, ...]
    """The number of kernels in each convolution layer."""
    hidden: tuple[int, ...]
    """The width of each hidden dense layer."""

    def __str__(self) -> str:
        convolutions = [f"{self.side}×{self.side} @ {count}" for count in self.kernels]
        return ", ".join([*convolutions, "-".join(f"FC {width}" for width in self.hidden)])


ARCHITECTURES = {
    1: Architecture(5, (6,), (128,)),
    2: Architecture(5, (6, 12), (128,)),
    3: Architecture(3, (6, 12, 24), (128,)),
    4: Architecture(5, (6, 12, 24), (128,)),
    5: Architecture(7, (6, 12, 24), (128,)),
    6: Architecture(5, (6, 12, 24), (128, 32)),
    7: Architecture(5, (6, 12, 24), (512, 128)),
    8: Architecture(5, (6, 12, 24), (512, 128, 32)),
}
"""The eight networks that the arching paper compares, by their case numbers in its Table 3."""
CHOSEN = ARCHITECTURES[4]
"""The architecture that the arching paper chose, and that `geometry train` uses."""
PLAIN_DNN = Architecture(0, (), (512, 128, 32))
"""The network without convolutions that the arching paper compares with. The paper does not give that
network's layer widths, so they are copied from its deepest convolutional network.
"""


class ArchingNetwork(nn.Module):
    """The trainable torch form of the network that classifies a window's image as normal or arching."""

    def __init__(self, architecture: Architecture = CHOSEN) -> None:
        super().__init__()
        channels, size = (3, *architecture.kernels), INPUT_SIZE[0]
        self.convolutions = nn.ModuleList(nn.Conv2d(a, b, architecture.side) for a, b in pairwise(channels))
        for _ in architecture.kernels:
            size = (size - architecture.side + 1) // 2
        widths = (channels[-1] * size * size, *architecture.hidden, 2)
        self.dense = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        for name, parameter in self.named_parameters():
            if name.endswith("weight"):
                nn.init.kaiming_normal_(parameter)
            else:
                nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Tensor:
        """Return logits [window, (normal, arching)] for images (by window, row, column and colour)."""
        maps = images.permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            maps = F.relu(F.max_pool2d(convolution(maps), 2))
        features = maps.flatten(1)
        for layer in self.dense[:-1]:
            features = F.dropout(F.relu(layer(features)), DROPOUT, self.training)
        logits: Tensor = self.dense[-1](features)
        return logits

    def to_model(self) -> ArchingModel:
        """Copy the weights into the NumPy form that detection uses and that is saved."""
        return ArchingModel(_layer_weights(self.convolutions), _layer_weights(self.dense))

    def load_weights(self, model: ArchingModel) -> None:
        """Take the weights of a model of the same architecture, to train it further."""
        layers = [*self.convolutions, *self.dense]
        for layer, stored in zip(layers, [*model.convolutions, *model.dense], strict=True):
            layer.load_state_dict({"weight": torch.tensor(stored.weight), "bias": torch.tensor(stored.bias)})


def _layer_weights(layers: nn.ModuleList) -> tuple[LayerWeights, ...]:
    def array(layer: nn.Module, name: str) -> F32:
        return layer.get_parameter(name).numpy(force=True).copy()

    return tuple(LayerWeights(array(layer, "weight"), array(layer, "bias")) for layer in layers)


def fit(
    network: ArchingNetwork,
    levels_mm: F32,
    arching: Bools,
    epochs: int,
    device: torch.device,
    advance: Callable[[float], None] = lambda _: None,
) -> None:
    """Train a network in place on levels (indexed by window, run and sample). Seed torch first for a
    repeatable result.
    """
    network.to(device).train()
    dense = [parameter for name, parameter in network.dense.named_parameters() if name.endswith("weight")]
    others = [parameter for parameter in network.parameters() if not any(parameter is each for each in dense)]
    # Adam's weight decay adds the gradient of the penalty, which is twice α times each weight.
    groups: list[dict[str, Any]] = [{"params": dense, "weight_decay": 2 * L2_PENALTY}, {"params": others}]
    optimiser = torch.optim.Adam(groups, LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, RATE_DECAY)
    labels = torch.from_numpy(arching.astype(np.int64))
    # The penalty drives some weights down to denormal numbers, which slow a CPU several times over.
    torch.set_flush_denormal(True)
    try:
        for _ in range(epochs):
            for batch in torch.randperm(len(labels)).split(BATCH):  # type: ignore[no-untyped-call]
                images = torch.from_numpy(draw(levels_mm[batch.numpy()])).to(device)
                optimiser.zero_grad()
                torch.autograd.backward(F.cross_entropy(network(images), labels[batch].to(device)))
                optimiser.step()
                advance(len(batch) / len(labels) / epochs)
            schedule.step()
    finally:
        torch.set_flush_denormal(False)
    network.eval()
