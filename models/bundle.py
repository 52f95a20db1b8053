"""Model bundles: safetensors plus JSON, in the state folder. Nothing is unpickled."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from slabwatch.errors import SlabwatchError

FORMAT = 1
FOLDER, LIVE = "models", "live"
WEIGHTS, MANIFEST = "model.safetensors", "bundle.json"


@dataclass(frozen=True)
class Manifest:
    site: str
    simulated: bool
    classes: list[str]
    nameable: list[str]
    """The kinds that it has seen appear. It knows the others only as particular places."""
    bands: int
    interval: int
    trained_at: str
    threshold: float
    """The sum of log-odds, over trains, that raises a case."""
    evaluation: dict[str, Any]
    network: str = "vgg16"
    image: str = "context"


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    weights: bytes

    @property
    def version(self) -> str:
        return f"{self.manifest.trained_at[:10].replace('-', '')}-{_digest(self.weights)[:8]}"


def save_bundle(state_dir: Path, bundle: Bundle) -> None:
    folder = state_dir / FOLDER / bundle.version
    folder.mkdir(parents=True, exist_ok=True)
    manifest = asdict(bundle.manifest) | {"format": FORMAT, "sha256": _digest(bundle.weights)}
    _replace(folder / WEIGHTS, bundle.weights)
    _replace(folder / MANIFEST, json.dumps(manifest, indent=2).encode())


def load_bundle(state_dir: Path, version: str) -> Bundle:
    folder = state_dir / FOLDER / version
    try:
        fields, weights = json.loads((folder / MANIFEST).read_bytes()), (folder / WEIGHTS).read_bytes()
        if fields.pop("format") != FORMAT:
            raise SlabwatchError(f"{folder} was written by a newer Slabwatch; upgrade this one")
        if fields.pop("sha256") != _digest(weights):
            raise ValueError("the weights do not match their checksum")
        return Bundle(Manifest(**fields), weights)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SlabwatchError(f"{folder}: damaged model ({error}); run `slabwatch train` again") from error


def live_version(state_dir: Path) -> str | None:
    try:
        return (state_dir / FOLDER / LIVE).read_text(errors="replace").strip()
    except FileNotFoundError:
        return None


def make_live(state_dir: Path, version: str) -> None:
    _replace(state_dir / FOLDER / LIVE, f"{version}\n".encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _replace(path: Path, content: bytes) -> None:
    """A reader, or a power cut, finds the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
