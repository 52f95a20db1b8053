"""How a site's model is made: the `training` section of site.yaml.

It is a plain dataclass, which pydantic reads like any other section, so that training needs no pydantic.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

Image = Literal["paper", "fragment", "context", "baseline", "stacked", "bands"]
Network = Literal["vgg16", "resnet", "inception_v3", "alexnet", "mobilenet_v3", "lenet"]
Balancer = Literal["s_enn", "smote_tl", "borderline_1", "mwmote", "safe_level", "none"]
Algorithm = Literal["fixmatch", "uda", "tri_training", "consistency", "supervised"]
Optimiser = Literal["sgdm", "rmsprop", "adam"]

MOST_INTERVAL = 54
_RANGES = {
    "interval": (0, MOST_INTERVAL),
    "steps": (1, 1_000_000),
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
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    image: Image = "bands"
    interval: int = 17
    """`t`: the trains skipped between the three of an image."""
    network: Network = "vgg16"
    balancer: Balancer = "s_enn"
    algorithm: Algorithm = "fixmatch"
    unlabelled_ratio: int = 1
    """Unlabelled images in a step for each labelled one: FixMatch's μ."""
    unlabelled_share: float | None = None
    """Of all the images that training may use: the DAS paper's μ. None takes every unlabelled image."""
    optimiser: Optimiser = "sgdm"
    learning_rate: float | None = None
    """None is the optimiser's usual one."""
    momentum: float = 0.9
    """SGDM's momentum, RMSprop's decay, or Adam's β₁."""
    weight_decay: float = 5e-4
    steps: int = 800
    seed: int = 0
    false_cases_per_week: float = 0.02
    """The network's own budget, over the whole site."""
    budget_minutes: float = 60.0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise ValueError(f"{name} is {value}; expected {least} to {most}")
