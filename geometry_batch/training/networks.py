"""The paper's networks, and their training. This needs only torch, numpy, scipy and safetensors."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from geometry_batch.detection.windows import SEEN, draw
from slabwatch.arrays import F32, Bools

BATCH, RATE, DECAY, DROPOUT, L2 = 32, 1e-3, 0.95, 0.5, 1e-3
"""The paper's recipe. The rate decays each epoch, and the L2 penalty is on the dense layers' weights."""


@dataclass(frozen=True)
class Architecture:
    side: int
    kernels: tuple[int, ...]
    hidden: tuple[int, ...]

    def __str__(self) -> str:
        convolutions = [f"{self.side}×{self.side} @ {count}" for count in self.kernels]
        return ", ".join([*convolutions, "-".join(f"FC {width}" for width in self.hidden)])


CASES = {
    1: Architecture(5, (6,), (128,)),
    2: Architecture(5, (6, 12), (128,)),
    3: Architecture(3, (6, 12, 24), (128,)),
    4: Architecture(5, (6, 12, 24), (128,)),
    5: Architecture(7, (6, 12, 24), (128,)),
    6: Architecture(5, (6, 12, 24), (128, 32)),
    7: Architecture(5, (6, 12, 24), (512, 128)),
    8: Architecture(5, (6, 12, 24), (512, 128, 32)),
}
"""The paper's Table 3."""
CHOSEN = CASES[4]
PLAIN_DNN = Architecture(0, (), (512, 128, 32))
"""The paper does not give its widths; these are its deepest head, on the bare pixels."""


class Network(nn.Module):
    def __init__(self, architecture: Architecture = CHOSEN) -> None:
        super().__init__()
        channels, size = (3, *architecture.kernels), SEEN[0]
        self.convolutions = nn.ModuleList(nn.Conv2d(a, b, architecture.side) for a, b in pairwise(channels))
        for _ in architecture.kernels:
            size = (size - architecture.side + 1) // 2
        widths = (channels[-1] * size * size, *architecture.hidden, 2)
        self.dense = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        for name, parameter in self.named_parameters():
            nn.init.kaiming_normal_(parameter) if name.endswith("weight") else nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Tensor:
        """Logits [window, (normal, arching)] from [window, row, column, colour]."""
        maps = images.permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            maps = F.relu(F.max_pool2d(convolution(maps), 2))
        features = maps.flatten(1)
        for layer in self.dense[:-1]:
            features = F.dropout(F.relu(layer(features)), DROPOUT, self.training)
        logits: Tensor = self.dense[-1](features)
        return logits

    def weights(self) -> dict[str, F32]:
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in self.state_dict().items()}


def fit(
    network: Network,
    levels_mm: F32,
    arching: Bools,
    epochs: int,
    device: torch.device,
    advance: Callable[[float], None] = lambda _: None,
) -> None:
    """Train in place on [window, run, sample]. Seed torch first for the same result each time."""
    network.to(device).train()
    dense = [parameter for name, parameter in network.dense.named_parameters() if name.endswith("weight")]
    others = [parameter for parameter in network.parameters() if not any(parameter is each for each in dense)]
    # Adam's weight decay adds the gradient of the penalty, which is twice α times each weight.
    groups: list[dict[str, Any]] = [{"params": dense, "weight_decay": 2 * L2}, {"params": others}]
    optimiser = torch.optim.Adam(groups, RATE, fused=True)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, DECAY)
    labels = torch.from_numpy(arching.astype(np.int64))
    # Weights that the penalty has all but emptied would otherwise slow a CPU several times over.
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
