"""The trained arching network: its forward pass in NumPy, and the file that it is stored in.

Training uses the torch form of the network, in `training/networks.py`. Detection uses NumPy instead, because
importing torch would more than double the time and memory that `geometry detect` takes on a short run, and
add a third to its time on 315 km. A test checks that the NumPy and torch networks give the same results.

A model's file, in format version 1, is a safetensors file. Convolution or dense layer n, counted from 0, has
the float32 tensors `convolutions.n.weight` and `convolutions.n.bias`, or `dense.n.weight` and `dense.n.bias`.
The metadata key `slabwatch_arching` holds a JSON object with `format`, `caution` (the threshold) and
`record`. Users keep their model files, so no tensor's name or metadata key may change without a new
`FORMAT_VERSION`.
"""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from geometry_batch.detection.windows import INPUT_SIZE, WINDOW, draw
from slabwatch.arrays import F32
from slabwatch.errors import SlabwatchError

SHIPPED = Path(__file__).parents[1] / "arching.safetensors"
"""The model that comes with Slabwatch, which was trained on simulated runs."""
FORMAT_VERSION = 1
METADATA_KEY = "slabwatch_arching"
CONVOLUTION_TENSOR = "convolutions.{index}.{part}"
DENSE_TENSOR = "dense.{index}.{part}"
BATCH = 8
"""The number of windows that are classified at once, which keeps the working arrays small."""


class LayerWeights(NamedTuple):
    """The parameters of one layer of the network."""

    weight: F32
    """The weights, indexed by kernel, channel, row and column for a convolution, or by output and
    input for a dense layer.
    """
    bias: F32


@dataclass(frozen=True)
class ArchingModel:
    """A trained network that classifies a window as arching or normal, with its threshold."""

    convolutions: tuple[LayerWeights, ...]
    dense: tuple[LayerWeights, ...]
    threshold: float = 0.0
    """The log-odds of being an arch that a rise in the track must exceed to be reported. Training raises this
    threshold to limit false arches.
    """
    record: dict[str, Any] = field(default_factory=dict)
    """The size of the training set and the model's scores, as `geometry train` prints them."""

    @property
    def version(self) -> str:
        """A short hash of the weights, by which reports and stored inspections name the model."""
        tensors = self._stored_tensors()
        content = b"".join(tensors[name].tobytes() for name in sorted(tensors))
        return hashlib.sha256(content).hexdigest()[:8]

    def log_odds(self, levels_mm: F32) -> F32:
        """Return the log-odds of arching (by window) for levels (by window, run and sample)."""
        log_odds = np.empty(len(levels_mm), np.float32)
        for first in range(0, len(levels_mm), BATCH):
            batch = slice(first, first + BATCH)
            log_odds[batch] = self._forward(draw(levels_mm[batch], INPUT_SIZE))
        return log_odds

    def _forward(self, images: F32) -> F32:
        maps = np.ascontiguousarray(images.transpose(3, 0, 1, 2))  # [channel, window, row, column]
        for layer in self.convolutions:
            pooled = _max_pooled(_convolved(maps, layer.weight))
            maps = np.maximum(pooled + layer.bias[:, None, None, None], 0)
        features = maps.swapaxes(0, 1).reshape(len(images), -1)
        for layer in self.dense[:-1]:
            features = np.maximum(features @ layer.weight.T + layer.bias, 0)
        logits = features @ self.dense[-1].weight.T + self.dense[-1].bias
        log_odds: F32 = logits[:, 1] - logits[:, 0]
        return log_odds

    def save(self, path: Path) -> None:
        """Write the model's file, replacing any old one in a single step."""
        metadata = {"format": FORMAT_VERSION, "caution": self.threshold, "record": self.record}
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(save(self._stored_tensors(), {METADATA_KEY: json.dumps(metadata)}))
        partial.replace(path)

    def _stored_tensors(self) -> dict[str, F32]:
        tensors = {}
        for name, layers in ((CONVOLUTION_TENSOR, self.convolutions), (DENSE_TENSOR, self.dense)):
            for index, layer in enumerate(layers):
                tensors[name.format(index=index, part="weight")] = layer.weight
                tensors[name.format(index=index, part="bias")] = layer.bias
        return tensors


def load_model(path: Path = SHIPPED) -> ArchingModel:
    """Read a model's file, and try it on one window so that a damaged file is refused at once."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = json.loads(file.metadata()[METADATA_KEY])
            if metadata["format"] != FORMAT_VERSION:
                raise SlabwatchError(f"{path} was written by a newer Slabwatch; upgrade this one")
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        model = ArchingModel(
            convolutions=_stored_layers(tensors, CONVOLUTION_TENSOR),
            dense=_stored_layers(tensors, DENSE_TENSOR),
            threshold=metadata["caution"],
            record=metadata["record"],
        )
        if not np.isfinite(model.log_odds(np.zeros((1, 2, WINDOW + 1), np.float32))).all():
            raise ValueError("its weights are not numbers")
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise SlabwatchError(f"{path}: not a model from `slabwatch geometry train`, or damaged") from error
    return model


def _stored_layers(tensors: dict[str, F32], name: str) -> tuple[LayerWeights, ...]:
    layers: list[LayerWeights] = []
    while (bias := tensors.get(name.format(index=len(layers), part="bias"))) is not None:
        layers.append(LayerWeights(tensors[name.format(index=len(layers), part="weight")], bias))
    return tuple(layers)


def _convolved(maps: F32, weight: F32) -> F32:
    """Convolve maps (indexed by channel, window, row and column) without padding, giving one channel for each
    kernel.
    """
    patches = sliding_window_view(maps, weight.shape[2:], axis=(2, 3))
    convolved: F32 = np.tensordot(weight, patches, axes=((1, 2, 3), (0, 4, 5)))
    return convolved


def _max_pooled(maps: F32) -> F32:
    """Keep the largest of each 2 × 2 pixels of maps (indexed by channel, window, row and column)."""
    rows = np.maximum(maps[..., :-1:2, :], maps[..., 1::2, :])
    pooled: F32 = np.maximum(rows[..., :-1:2], rows[..., 1::2])
    return pooled
