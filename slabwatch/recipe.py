"""How a site's model is made: the `training` section of site.yaml.

It is a plain dataclass, which pydantic reads like any other section, so that training needs no pydantic.
"""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Recipe:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    interval: int = 17
    steps: int = 600
    seed: int = 0
