"""A trained network in one safetensors file. It runs in NumPy: importing torch would take longer."""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from geometry_batch.detection.windows import SEEN, WINDOW, draw
from slabwatch.arrays import F32
from slabwatch.errors import SlabwatchError

SHIPPED = Path(__file__).parents[1] / "arching.safetensors"
FORMAT = 1
BATCH = 8


@dataclass(frozen=True)
class Model:
    weights: dict[str, F32]
    """Named as in `networks.Network`."""
    caution: float = 0.0
    """Log-odds taken from every crest, to keep false arches within their budget."""
    record: dict[str, Any] = field(default_factory=dict)
    """What it was trained on, and how it did."""

    @property
    def version(self) -> str:
        content = b"".join(self.weights[name].tobytes() for name in sorted(self.weights))
        return hashlib.sha256(content).hexdigest()[:8]

    def log_odds(self, levels_mm: F32) -> F32:
        """Of arching, in each of [window, run, sample]."""
        batches = (levels_mm[first : first + BATCH] for first in range(0, len(levels_mm), BATCH))
        return np.concatenate(
            [np.empty(0, np.float32), *(self._forward(draw(each, SEEN)) for each in batches)]
        )

    def _forward(self, maps: F32) -> F32:
        for weight, bias in self._layers("convolutions"):
            kernels, channels, side, _ = weight.shape
            windows, size = len(maps), (maps.shape[1] - side + 1) // 2
            # Each patch gives the 2 × 2 outputs that are pooled together, which saves most of the copying.
            shifted = np.zeros((side + 1, side + 1, channels, 4, kernels), np.float32)
            for corner in range(4):
                shifted[corner // 2 :, corner % 2 :][:side, :side, :, corner] = weight.transpose(2, 3, 1, 0)
            rows = maps.reshape(windows, maps.shape[1], -1)
            patches = sliding_window_view(rows, (side + 1, (side + 1) * channels), axis=(1, 2))
            patches = patches[:, ::2, :: 2 * channels].reshape(windows * size * size, -1)
            pooled = (shifted.reshape(-1, 4 * kernels).T @ patches.T).reshape(4, kernels, -1).max(axis=0)
            maps = np.maximum(pooled.T + bias, 0, order="C").reshape(windows, size, size, kernels)
        features = maps.transpose(0, 3, 1, 2).reshape(len(maps), -1)
        for weight, bias in self._layers("dense"):
            outputs = features @ weight.T + bias
            features = np.maximum(outputs, 0)
        log_odds: F32 = outputs[:, 1] - outputs[:, 0]
        return log_odds

    def _layers(self, kind: str) -> list[tuple[F32, F32]]:
        names = takewhile(lambda name: f"{name}.bias" in self.weights, (f"{kind}.{n}" for n in count()))
        return [(self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]) for name in names]

    def save(self, path: Path) -> None:
        about = {"format": FORMAT, "caution": self.caution, "record": self.record}
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(save(self.weights, {"slabwatch_arching": json.dumps(about)}))
        partial.replace(path)


def load_model(path: Path = SHIPPED) -> Model:
    try:
        with safe_open(path, "numpy") as file:
            about, names = json.loads(file.metadata()["slabwatch_arching"]), file.keys()
            if about["format"] != FORMAT:
                raise SlabwatchError(f"{path} was written by a newer Slabwatch; upgrade this one")
            model = Model({name: file.get_tensor(name) for name in names}, about["caution"], about["record"])
        if not np.isfinite(model.log_odds(np.zeros((1, 2, WINDOW + 1), np.float32))).all():
            raise ValueError("its weights are not numbers")
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise SlabwatchError(f"{path}: not a model from `slabwatch geometry train`, or damaged") from error
    return model
