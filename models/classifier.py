"""A bundle's network, ready to score."""

import numpy as np
import safetensors.torch
import torch

from models import images
from models.bundle import Bundle
from models.folded import fold
from models.vgg import Vgg16
from slabwatch.arrays import F32


def new_network(bands: int, classes: int) -> Vgg16:
    return Vgg16(images.TRAINS * images.VIEWS * bands, classes)


class Classifier:
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self.manifest, self.version, self._device = bundle.manifest, bundle.version, device
        network = new_network(self.manifest.bands, len(self.manifest.classes))
        network.load_state_dict(safetensors.torch.load(bundle.weights))
        self._network = fold(network.eval()).to(device)
        self(
            np.zeros((1, images.TRAINS, images.VIEWS * self.manifest.bands, len(images.OFFSETS)), np.float32)
        )

    def __call__(self, strips: F32) -> F32:
        """(image, class) probabilities of strips as `images.cut` gives them."""
        with torch.inference_mode():
            logits = self._network(torch.from_numpy(images.fold(strips)).to(self._device))
            return np.asarray(logits.softmax(dim=1).cpu().numpy())
