"""The minimal pieces of work that make up each command's *floor*: the least that its job could cost.

Each function runs in the folder where its command has just run, so it can see what the command wrote.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import cyclopts  # noqa: F401

BLOCK_BYTES = 1 << 20
ENDPOINT = "ipc://rows"


def _files(pattern: str) -> Iterator[Path]:
    return filter(Path.is_file, Path().glob(pattern))


def _size(pattern: str) -> int:
    return sum(path.stat().st_size for path in _files(pattern))


def _result() -> dict:
    return json.loads(Path("stdout").read_bytes())


def settings() -> None:
    """Read site.yaml and validate one key, as every command on a site must at least do."""
    import yaml
    from pydantic import create_model

    create_model("Site", name=(str, ...))(**yaml.safe_load(Path("site.yaml").read_bytes()))


def read(pattern: str, checksum: bool = False) -> None:
    """Read every byte of the matching files, and hash them if `checksum` is set."""
    for path in _files(pattern):
        with path.open("rb") as file:
            digest = hashlib.sha256()
            while block := file.read(BLOCK_BYTES):
                digest.update(block if checksum else b"")


def write(pattern: str) -> None:
    """Write as many bytes as the command left in the matching files."""
    with Path("bare").open("wb") as file:
        for left in range(_size(pattern), 0, -BLOCK_BYTES):
            file.write(bytes(min(left, BLOCK_BYTES)))
        os.fsync(file.fileno())


def query(text: str) -> None:
    """Fetch every row of an SQL query from the store."""
    with sqlite3.connect("state/slabwatch.db") as store:
        for _ in store.execute(text):
            pass


def plot() -> None:
    """Draw and save the simplest possible plot."""
    from matplotlib.figure import Figure

    figure = Figure()
    figure.subplots().plot([0, 1])
    figure.savefig("bare.png")


def images(pattern: str) -> None:
    """Save one blank image for each matching file."""
    from PIL import Image

    for _ in _files(pattern):
        Image.new("RGB", (250, 100)).save("bare.png")


def parse(*paths: str) -> None:
    """Read CSV files with pandas."""
    import pandas as pd

    for path in paths:
        pd.read_csv(path)


def noise(pattern: str, value_bytes: int) -> None:
    """Draw one random number for each value in the matching files, and write as many bytes as they hold."""
    import numpy as np

    rng = np.random.default_rng()
    for left in range(_size(pattern) // value_bytes, 0, -BLOCK_BYTES):
        rng.standard_normal(min(left, BLOCK_BYTES), np.float32)
    write(pattern)


def jit() -> None:
    """Import numba and call one cached function, which any command with compiled code must do."""
    import numba

    numba.njit(cache=True)(_one)()


def _one() -> int:
    return 1


def send(channels: int, messages: int = 1 << 30) -> None:
    """Publish rows of noise as fast as the subscriber reads them."""
    import numpy as np

    from simulator.publisher import Publisher

    rows = np.random.default_rng().integers(-1000, 1000, (100, channels), np.int16)
    with Publisher(ENDPOINT, channels=channels, rate_hz=2000, spacing_m=1500 / channels) as publisher:
        publisher.publish(((50_000_000 * index, rows) for index in range(messages)), pace=None)


def receive(messages: int = 1 << 30) -> None:
    """Receive messages and discard them."""
    import zmq

    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.subscribe(b"")
        socket.connect(ENDPOINT)
        for _ in range(messages):
            socket.recv(copy=False)


def _fit(recipe: dict, times: int) -> None:
    """Run only the training loop, `times` times, on images that are already prepared."""
    import torch

    from slabwatch.site.training_recipe import Recipe
    from ssl_training.training.loop import fit
    from tests.support.toy_dataset import toy_dataset

    torch.set_flush_denormal(True)
    dataset, _ = toy_dataset()
    for _ in range(times):
        fit(Recipe(**recipe), dataset, torch.device("cpu"), lambda _: None)


def train() -> None:
    """Do only the network training of `slabwatch train`: once for each cross-validation fold of each
    algorithm, and once more on all data.
    """
    from ssl_training.data.folds import FOLDS

    manifest = _result()["manifest"]
    for algorithm in manifest["evaluation"]["algorithms"]:
        _fit(
            manifest["recipe"] | {"algorithm": algorithm},
            FOLDS + (algorithm == manifest["recipe"]["algorithm"]),
        )


def evaluate() -> None:
    """Do only the network training of `slabwatch evaluate`: once for each cross-validation fold, and once for
    the DAS paper's test.
    """
    from ssl_training.data.folds import FOLDS

    _fit(_result()["recipe"], FOLDS + 1)


def search() -> None:
    """Do only the network training of `slabwatch search`: once for each cross-validation fold of each set of
    training settings that the search tried.
    """
    from ssl_training.data.folds import FOLDS
    from ssl_training.search.greedy_search import INTERVAL_FOLDS

    for stage in _result()["stages"]:
        for recipe in stage["tried"]:
            del recipe["balanced_accuracy"]
            _fit(recipe, INTERVAL_FOLDS if stage["name"] == "interval" else FOLDS)


def train_arching() -> None:
    """Take as many training steps as made the model in arching.safetensors, on random windows."""
    import numpy as np
    import torch

    from geometry_batch.detection.cnn import load_model
    from geometry_batch.detection.windows import WINDOW
    from geometry_batch.training.networks import ArchingNetwork, fit

    record = load_model(Path("arching.safetensors")).record
    levels_mm = np.random.default_rng().standard_normal(
        (record["training_windows"], 2, WINDOW + 1), np.float32
    )
    fit(ArchingNetwork(), levels_mm, levels_mm[:, 0, 0] > 0, record["epochs"], torch.device("cpu"))
