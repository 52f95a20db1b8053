"""A bundle is a trained model as it is stored: a folder that holds its weights and a JSON description.

The weights are in the safetensors format, so loading a bundle never unpickles, and so never runs, anything.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Image, Network

FORMAT = 2
"""The version of the bundle format. A bundle of a later version is refused."""
FOLDER = "models"
"""The folder, inside a site's state folder, that holds one folder for each bundle."""
LIVE = "live"
"""The text file, beside the bundles, that lists the live version first and then the earlier live ones."""
WEIGHTS = "model.safetensors"
MANIFEST = "bundle.json"


@dataclass(frozen=True)
class Design:
    """The settings that are needed to build a model's networks and to cut its images from scans."""

    classes: list[str]
    network: Network
    members: int
    """How many networks the model averages: three for tri-training, and otherwise one."""
    image: Image
    bands: int
    interval: int
    scaling: list[float] | None
    """The lowest and highest amplitude seen in training, if the image is scaled by min-max."""
    frozen_baseline: bool = False
    """Whether the images are made against the mean of each track's first trains, as in bundle format 1, and
    not against the predicted healthy level.
    """


@dataclass(frozen=True)
class Calibration:
    """The numbers that turn a network's logits into probabilities, and into evidence for a case."""

    temperature: float
    """The logits are divided by this number, so that the probabilities match how often they are right."""
    prior: list[float]
    """Each class's share of the site's labelled images."""
    threshold: float = 0.0
    """The log-likelihood ratio for a defect that an image must exceed to count towards a case."""
    sharpness: float | None = None
    """How sure many trains' predictions make a case's kind. See `slabwatch.cases.naming`."""


@dataclass(frozen=True)
class Manifest:
    """Everything in a bundle but its weights: where the model came from, its design and how well it did."""

    site: str
    simulated: bool
    trained_at: str
    design: Design
    calibration: Calibration
    nameable: list[str]
    """The kinds that the model named well enough in cross-validation to be allowed to name a case."""
    recipe: dict[str, Any]
    evaluation: dict[str, Any]
    refusal: str | None = None
    """The reason why the gate refused to make the model live, or None if it passed."""

    def fits(self, bands: int, simulated: bool) -> bool:
        """Whether the model can score scans with this many bands, from a simulated or a real fibre.

        A one-band model fits any scan, because bands can be summed. Real and simulated data are never mixed.
        """
        return self.simulated == simulated and self.design.bands in (1, bands)

    def as_json(self) -> dict[str, Any]:
        """The keys of `bundle.json`. Format 1 has no `sharpness`, and its images have a frozen baseline.

        The order of the keys must not change, because a bundle's version is a hash of the file's text.
        """
        design = self.design
        calibration = self.calibration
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
            }
            | ({} if design.frozen_baseline else {"sharpness": calibration.sharpness}),
            "nameable": self.nameable,
            "recipe": self.recipe,
            "evaluation": self.evaluation,
            "refusal": self.refusal,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any], format_version: int = FORMAT) -> Self:
        """Read the contents of `bundle.json`, as `as_json` wrote them."""
        design = fields["design"]
        calibration = fields["calibration"]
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
                frozen_baseline=format_version == 1,
            ),
            calibration=Calibration(
                calibration["temperature"],
                calibration["prior"],
                calibration["doubt"],
                calibration.get("sharpness"),
            ),
            nameable=fields["nameable"],
            recipe=fields["recipe"],
            evaluation=fields["evaluation"],
            refusal=fields["refusal"],
        )


@dataclass(frozen=True)
class Bundle:
    """A trained model: its manifest, and its weights as the bytes of a safetensors file."""

    manifest: Manifest
    weights: bytes

    @property
    def version(self) -> str:
        """The bundle's name: its date of training and a hash of its contents, such as `20270102-3fa9c1d2`."""
        digest = _digest(self.weights + json.dumps(self.manifest.as_json()).encode())
        return f"{self.manifest.trained_at[:10].replace('-', '')}-{digest[:8]}"

    def files(self) -> dict[str, bytes]:
        """The contents of each file of the bundle's folder, by file name."""
        format_version = 1 if self.manifest.design.frozen_baseline else FORMAT
        manifest = self.manifest.as_json() | {"format": format_version, "sha256": _digest(self.weights)}
        return {WEIGHTS: self.weights, MANIFEST: json.dumps(manifest, indent=2).encode()}


def live_history(state_dir: Path) -> list[str]:
    """The version of the live model, followed by the versions that were live before it, newest first."""
    try:
        return (state_dir / FOLDER / LIVE).read_text(errors="replace").split()
    except FileNotFoundError:
        return []


def live_version(state_dir: Path) -> str | None:
    """The version of the model that the daemon should use, or None if no model is live."""
    return next(iter(live_history(state_dir)), None)


def load_bundle(state_dir: Path, version: str) -> Bundle:
    """Read a bundle from the state folder, and refuse it if it is damaged or of a newer format."""
    folder = state_dir / FOLDER / version
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        weights = (folder / WEIGHTS).read_bytes()
        if (format_version := fields.pop("format")) not in range(1, FORMAT + 1):
            raise SlabwatchError(f"{folder} was written by a newer Slabwatch; upgrade this one")
        if fields.pop("sha256") != _digest(weights):
            raise ValueError("the weights do not match their checksum")
        return Bundle(Manifest.from_json(fields, format_version), weights)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SlabwatchError(f"{folder}: damaged model ({error}); run `slabwatch train` again") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
