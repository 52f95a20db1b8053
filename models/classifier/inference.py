"""Runs a trained model as fast as the device allows, for scoring only."""

import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.classifier import images
from models.classifier.cuda_graphs import EAGER_CALLS, CudaGraphFunction
from models.classifier.model import Model
from models.classifier.networks.vgg import Vgg16
from models.classifier.networks.vgg_folded import fold
from slabwatch.arrays import F32

GPU_IMAGES = 200
"""The batch size on a GPU.

A CUDA graph needs one fixed batch size, so the size is the number of fragments in a 1 km section.
"""
CPU_IMAGES = 512
"""The batch size on a CPU: large enough to repay reading the weights, and small enough to stay in cache."""


class InferenceModel:
    """A frozen copy of a model that turns any number of strips into logits, in batches.

    VGG-16 has its batch norm folded into its weights. On a GPU the model runs in half precision, as one CUDA
    graph.
    """

    def __init__(self, model: Model, device: torch.device) -> None:
        self.design = model.design
        self._on_gpu = device.type == "cuda"
        self._model = copy.deepcopy(model).to(device).eval().requires_grad_(False)
        for index, member in enumerate(self._model.members):
            if isinstance(member, Vgg16):
                self._model.members[index] = fold(member)
        self._pass = CudaGraphFunction(self._forward, device)
        blank = np.zeros((1, images.TRAINS, images.VIEWS, self.design.bands, images.WIDTH), np.float32)
        for _ in range(EAGER_CALLS + 1):
            self(blank)

    def _forward(self, strips: Tensor) -> Tensor:
        with torch.autocast(strips.device.type, torch.float16, enabled=self._on_gpu, cache_enabled=False):
            logits: Tensor = self._model(strips)
        return logits

    def __call__(self, strips: NDArray[np.floating]) -> F32:
        """The (image, class) logits of strips (image, train, view, band, point)."""
        logits = np.empty((len(strips), len(self.design.classes)), np.float32)
        size = GPU_IMAGES if self._on_gpu else CPU_IMAGES
        for start in range(0, len(strips), size):
            part = batch = strips[start : start + size].astype(np.float32, copy=False)
            if self._on_gpu and len(part) < size:
                batch = np.zeros((size, *part.shape[1:]), np.float32)
                batch[: len(part)] = part
            logits[start : start + size] = self._pass(torch.from_numpy(batch)).cpu().numpy()[: len(part)]
        return logits
