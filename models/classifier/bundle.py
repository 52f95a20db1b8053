"""A model bundle: safetensors plus JSON, in a folder of its own. Nothing is unpickled."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Image, Network

FORMAT = 1
FOLDER, LIVE = "models", "live"
WEIGHTS, MANIFEST = "model.safetensors", "bundle.json"


@dataclass(frozen=True)
class Design:
    """All that it takes to build a model and to cut its images."""

    classes: list[str]
    network: Network
    members: int
    image: Image
    bands: int
    interval: int
    scaling: list[float] | None
    """The least and greatest amplitude in training, for an image scaled by min-max."""


@dataclass(frozen=True)
class Calibration:
    temperature: float
    prior: list[float]
    """Each class's share of the site's labelled images."""
    threshold: float = 0.0
    """The log-likelihood ratio for a defect that an image must exceed to count towards a case."""


@dataclass(frozen=True)
class Manifest:
    site: str
    simulated: bool
    trained_at: str
    design: Design
    calibration: Calibration
    nameable: list[str]
    """The kinds that it may name at new places."""
    recipe: dict[str, Any]
    evaluation: dict[str, Any]
    refusal: str | None = None
    """Why the gate refused it, if it did."""

    def fits(self, bands: int, simulated: bool) -> bool:
        """Whether it can score such scans. Bands add up to one; real and simulated never mix."""
        return self.simulated == simulated and self.design.bands in (1, bands)

    def as_json(self) -> dict[str, Any]:
        """The keys of `bundle.json` in format 1. Their order is fixed too: a bundle's version hashes it."""
        design, calibration = self.design, self.calibration
        return {
            "site": self.site,
            "simulated": self.simulated,
            "trained_at": self.trained_at,
            "design": {
                "classes": design.classes,
                "network": design.network,
                "members": design.members,
                "image": design.image,
                "bands": design.bands,
                "interval": design.interval,
                "scaling": design.scaling,
            },
            "calibration": {
                "temperature": calibration.temperature,
                "prior": calibration.prior,
                "doubt": calibration.threshold,
            },
            "nameable": self.nameable,
            "recipe": self.recipe,
            "evaluation": self.evaluation,
            "refusal": self.refusal,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        design, calibration = fields["design"], fields["calibration"]
        return cls(
            site=fields["site"],
            simulated=fields["simulated"],
            trained_at=fields["trained_at"],
            design=Design(
                classes=design["classes"],
                network=design["network"],
                members=design["members"],
                image=design["image"],
                bands=design["bands"],
                interval=design["interval"],
                scaling=design["scaling"],
            ),
            calibration=Calibration(calibration["temperature"], calibration["prior"], calibration["doubt"]),
            nameable=fields["nameable"],
            recipe=fields["recipe"],
            evaluation=fields["evaluation"],
            refusal=fields["refusal"],
        )


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    weights: bytes

    @property
    def version(self) -> str:
        digest = _digest(self.weights + json.dumps(self.manifest.as_json()).encode())
        return f"{self.manifest.trained_at[:10].replace('-', '')}-{digest[:8]}"

    def files(self) -> dict[str, bytes]:
        manifest = self.manifest.as_json() | {"format": FORMAT, "sha256": _digest(self.weights)}
        return {WEIGHTS: self.weights, MANIFEST: json.dumps(manifest, indent=2).encode()}


def live_history(state_dir: Path) -> list[str]:
    """The live version, and then those that were live before it."""
    try:
        return (state_dir / FOLDER / LIVE).read_text(errors="replace").split()
    except FileNotFoundError:
        return []


def live_version(state_dir: Path) -> str | None:
    return next(iter(live_history(state_dir)), None)


def load_bundle(state_dir: Path, version: str) -> Bundle:
    folder = state_dir / FOLDER / version
    try:
        fields, weights = json.loads((folder / MANIFEST).read_bytes()), (folder / WEIGHTS).read_bytes()
        if fields.pop("format") != FORMAT:
            raise SlabwatchError(f"{folder} was written by a newer Slabwatch; upgrade this one")
        if fields.pop("sha256") != _digest(weights):
            raise ValueError("the weights do not match their checksum")
        return Bundle(Manifest.from_json(fields), weights)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SlabwatchError(f"{folder}: damaged model ({error}); run `slabwatch train` again") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
