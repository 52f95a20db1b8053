"""The training loop. It needs only torch, numpy, scipy and numba."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn

from models import images
from ssl_training.batches import Batches

BATCH = 64
RATE, MOMENTUM, DECAY = 0.03, 0.9, 5e-4
WARM_UP_SHARE = 0.1


def fit(
    network: nn.Module, batches: Batches, steps: int, device: torch.device, advance: Callable[[float], None]
) -> bool:
    """Train the network in place, and say whether the loss stayed finite."""
    network.to(device).train()
    optimiser = torch.optim.SGD(
        network.parameters(), RATE, MOMENTUM, weight_decay=DECAY, nesterov=True, fused=True
    )
    for step in range(steps):
        done = (step + 1) / (steps + 1)
        for group in optimiser.param_groups:
            group["lr"] = RATE * min(done / WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)
        strips, labels = batches.draw(BATCH)
        logits = network(torch.from_numpy(images.fold(strips)).to(device))
        loss = F.cross_entropy(logits, torch.from_numpy(labels).to(device))
        if not loss.isfinite():
            return False
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        advance(1 / steps)
    network.eval()
    return True
