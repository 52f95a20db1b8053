"""The recipe for a site's model, which is the `training` section of site.yaml.

The recipe is a plain dataclass, so that the training loop can be imported without pydantic. Pydantic still
checks the recipe like any other section of site.yaml.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

Image = Literal["paper", "fragment", "context", "baseline", "stacked", "bands"]
Network = Literal["vgg16", "resnet", "inception_v3", "alexnet", "mobilenet_v3", "lenet"]
Balancer = Literal["s_enn", "smote_tl", "borderline_1", "mwmote", "safe_level", "none"]
Algorithm = Literal["label_propagation", "fixmatch", "uda", "tri_training", "consistency", "supervised"]
Optimiser = Literal["sgdm", "rmsprop", "adam"]

MAX_INTERVAL = 54
"""The most trains that may be skipped between each two of the three trains that make one image, as in the DAS
paper's search.
"""
MAX_STEPS = 1_000_000
_RANGES = {
    "interval": (0, MAX_INTERVAL),
    "steps": (1, MAX_STEPS),
    "unlabelled_ratio": (1, 16),
    "unlabelled_share": (0, 0.99),
    "learning_rate": (1e-6, 1),
    "momentum": (0, 0.999),
    "weight_decay": (0, 1),
    "false_cases_per_week": (1e-4, 100),
    "budget_minutes": (0.01, 7 * 24 * 60),
    "seed": (0, 2**31),
}


@dataclass(frozen=True)
class Recipe:
    """The settings by which a site's model is trained. The field names are the keys in site.yaml."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    image: Image = "bands"
    interval: int = 17
    """How many trains are skipped between each two of an image's three trains.

    The DAS paper calls this interval `t`.
    """
    network: Network = "vgg16"
    balancer: Balancer = "s_enn"
    algorithm: Algorithm = "label_propagation"
    unlabelled_ratio: int = 1
    """How many unlabelled images a training step takes for each labelled one. FixMatch calls this ratio μ."""
    unlabelled_share: float | None = None
    """The share of all training images that are unlabelled (the DAS paper's μ), or None for no limit."""
    optimiser: Optimiser = "sgdm"
    learning_rate: float | None = None
    """The peak learning rate, or None for the chosen optimiser's default."""
    momentum: float = 0.9
    """The momentum of SGDM, the decay of RMSprop or the β₁ of Adam, whichever optimiser is chosen."""
    weight_decay: float = 5e-4
    steps: int = 400
    seed: int = 0
    false_cases_per_week: float = 0.02
    """How many false cases a week the network may raise over the whole site.

    The allowed number of false cases decides the model's threshold.
    """
    budget_minutes: float = 60.0
    """How long `slabwatch train` may run before it gives up and leaves the live model in place."""

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise ValueError(f"{name} is {value}; expected {least} to {most}")

    def as_json(self) -> dict[str, Any]:
        """The recipe as bundles and searches store it.

        The order of the keys must not change, because the stored hashes that detect a changed recipe depend
        on it.
        """
        return {
            "image": self.image,
            "interval": self.interval,
            "network": self.network,
            "balancer": self.balancer,
            "algorithm": self.algorithm,
            "unlabelled_ratio": self.unlabelled_ratio,
            "unlabelled_share": self.unlabelled_share,
            "optimiser": self.optimiser,
            "learning_rate": self.learning_rate,
            "momentum": self.momentum,
            "weight_decay": self.weight_decay,
            "steps": self.steps,
            "seed": self.seed,
            "false_cases_per_week": self.false_cases_per_week,
            "budget_minutes": self.budget_minutes,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Read what `as_json` wrote. Its keys are those of site.yaml, and a missing one takes its default."""
        return cls(**fields)


PAPER_RECIPE = Recipe(
    image="paper",
    interval=17,
    network="vgg16",
    balancer="s_enn",
    algorithm="fixmatch",
    unlabelled_share=0.5,
    steps=8000,
)
"""The choices of the DAS paper's Table 7. The paper gives neither its optimiser's settings nor its steps."""
