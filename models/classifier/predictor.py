"""Loads a bundle's weights into a classifier that scores strips, and packs weights for a new bundle."""

from collections.abc import Callable

import numpy as np
import safetensors.numpy
import torch
from scipy.special import log_softmax

from models.classifier.bundle import Bundle, Calibration
from models.classifier.inference import InferenceModel
from models.classifier.model import Model
from models.classifier.novelty import Novelty
from slabwatch.arrays import F32
from slabwatch.errors import SlabwatchError, describe

_WHITENING = "novelty.whitening"
_TEMPLATES = "novelty.templates"
_TOLERANCE = "novelty.tolerance"


def pack_weights(model: Model, novelty: Novelty) -> bytes:
    """The contents of `model.safetensors`: the networks' tensors and the novelty detector's arrays."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}
    arrays[_WHITENING] = np.ascontiguousarray(novelty.whitening)
    arrays[_TEMPLATES] = np.ascontiguousarray(novelty.templates)
    arrays[_TOLERANCE] = np.ascontiguousarray(novelty.tolerance)
    return bytes(safetensors.numpy.save(arrays))


def calibrated(logits: F32, calibration: Calibration) -> F32:
    """Turn logits (image, class) into log-probabilities that allow for how common each class is at
    the site.
    """
    posterior = logits / calibration.temperature + np.log(calibration.prior)
    return np.asarray(log_softmax(posterior, axis=1) if len(logits) else logits, np.float32)


class Classifier:
    """A bundle's model, loaded on a device and ready to score.

    If the GPU fails, the classifier reports the error through `warn` and carries on with the CPU.
    """

    def __init__(self, bundle: Bundle, device: torch.device, warn: Callable[[str], object]) -> None:
        self.manifest = bundle.manifest
        self.version = bundle.version
        self._warn = warn
        arrays = safetensors.numpy.load(bundle.weights)
        try:
            self.novelty = Novelty(arrays.pop(_WHITENING), arrays.pop(_TEMPLATES), arrays.pop(_TOLERANCE))
            self._model = Model(self.manifest.design)
            self._model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        except (KeyError, TypeError, RuntimeError) as error:
            raise SlabwatchError(
                f"model {self.version}: its weights do not fit its description; run `slabwatch train` again"
            ) from error
        self._device = device
        self._scorer: InferenceModel | None = None
        self.logits(np.zeros(0, np.float32))  # warm up now, so that the first train does not wait

    def logits(self, strips: F32) -> F32:
        """The uncalibrated (image, class) logits of strips (image, train, view, band, point)."""
        try:
            self._scorer = self._scorer or InferenceModel(self._model, self._device)
            return self._scorer(strips)
        except RuntimeError as error:
            if self._device.type == "cpu":
                raise
            self._warn(describe(error))
            self._device = torch.device("cpu")
            self._scorer = None
            return self.logits(strips)

    def __call__(self, strips: F32) -> F32:
        """The calibrated (image, class) log-probabilities of strips (image, train, view, band, point)."""
        return calibrated(self.logits(strips), self.manifest.calibration)
