"""The arching model's file is a stored form, so these tests spell out version 1 of it."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from geometry_batch.detection.cnn import load_model
from geometry_batch.detection.windows import WINDOW
from slabwatch.errors import SlabwatchError

SHAPES = {
    "convolutions.0.weight": (2, 3, 5, 5),
    "convolutions.0.bias": (2,),
    "dense.0.weight": (4, 2 * 28 * 28),
    "dense.0.bias": (4,),
    "dense.1.weight": (2, 4),
    "dense.1.bias": (2,),
}
METADATA = {"format": 1, "caution": 0.75, "record": {"epochs": 6, "f1": 0.9}}
LEVELS_MM = np.linspace(-2, 2, 2 * (WINDOW + 1), dtype=np.float32).reshape(1, 2, -1)


def write_version_1(path, shapes=SHAPES, metadata=METADATA):
    tensors = {
        name: np.resize(np.arange(-3, 5, dtype=np.float32) / 16, shape) for name, shape in shapes.items()
    }
    save_file(tensors, path, {"slabwatch_arching": json.dumps(metadata)})
    return path


def test_a_version_1_file_keeps_its_version_string_threshold_and_predictions(tmp_path):
    model = load_model(write_version_1(tmp_path / "model"))
    assert (model.threshold, model.record) == (0.75, METADATA["record"])
    # Commit c053e25 gives these two values for the same file.
    assert model.version == "93fc0110"
    assert model.log_odds(LEVELS_MM) == pytest.approx([2.24934], rel=1e-4)


def test_saving_writes_version_1_byte_for_byte(tmp_path):
    original = write_version_1(tmp_path / "model")
    load_model(original).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == original.read_bytes()


def test_a_file_of_a_later_version_is_refused(tmp_path):
    with pytest.raises(SlabwatchError, match="newer Slabwatch"):
        load_model(write_version_1(tmp_path / "model", metadata={"format": 2}))


@pytest.mark.parametrize("missing", ["dense.", "dense.0.weight", "convolutions."])
def test_a_file_that_lacks_tensors_is_refused(tmp_path, missing):
    shapes = {name: shape for name, shape in SHAPES.items() if not name.startswith(missing)}
    with pytest.raises(SlabwatchError, match="damaged"):
        load_model(write_version_1(tmp_path / "model", shapes))
