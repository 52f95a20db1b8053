"""A bundle, ready to score."""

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

NOVELTY = "novelty."


def pack_weights(model: Model, novelty: Novelty) -> bytes:
    arrays = {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}
    arrays |= {NOVELTY + name: np.ascontiguousarray(array) for name, array in vars(novelty).items()}
    return bytes(safetensors.numpy.save(arrays))


def calibrated(logits: F32, calibration: Calibration) -> F32:
    """(image, class) log-probabilities, at the site's own prevalence."""
    posterior = logits / calibration.temperature + np.log(calibration.prior)
    return np.asarray(log_softmax(posterior, axis=1) if len(logits) else logits, np.float32)


class Classifier:
    """If the GPU fails, it says so through `warn`, and goes on with the CPU."""

    def __init__(self, bundle: Bundle, device: torch.device, warn: Callable[[str], object]) -> None:
        self.manifest, self.version, self._warn = bundle.manifest, bundle.version, warn
        arrays = safetensors.numpy.load(bundle.weights)
        try:
            self.novelty = Novelty(*(arrays.pop(NOVELTY + name) for name in Novelty.__annotations__))
            self._model = Model(self.manifest.design)
            self._model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        except (KeyError, TypeError, RuntimeError) as error:
            raise SlabwatchError(f"model {self.version}: its weights do not fit its description") from error
        self._device = device
        self._scorer: InferenceModel | None = None
        self.logits(np.zeros(0, np.float32))  # so that the first train finds it warm

    def logits(self, strips: F32) -> F32:
        try:
            self._scorer = self._scorer or InferenceModel(self._model, self._device)
            return self._scorer(strips)
        except RuntimeError as error:
            if self._device.type == "cpu":
                raise
            self._warn(describe(error))
            self._device, self._scorer = torch.device("cpu"), None
            return self.logits(strips)

    def __call__(self, strips: F32) -> F32:
        """(image, class) log-probabilities of strips as `images.cut` gives them."""
        return calibrated(self.logits(strips), self.manifest.calibration)
