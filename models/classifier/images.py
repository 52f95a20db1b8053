"""What the network looks at: one fragment, with the track around it, as three trains saw it.

A *strip* is that in dB, one point a metre, in two views. A `Form` says how a strip becomes an image.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, Bools, Ints
from slabwatch.site.training_recipe import Image

Float = TypeVar("Float", bound=np.floating)

TRAINS = 3
VIEWS = 2
COUPLED, RELATIVE = 0, 1
"""The view that still holds the fibre's coupling, and so old defects too; and that against the baseline."""
WIDTH = 30
CENTRE_M = 8
MIN_SEEN_SHARE = 0.5


@dataclass(frozen=True)
class Form:
    span_m: int
    views: tuple[int, ...]
    raw: bool = False
    """Amplitude scaled by min-max, rather than dB with the train's level taken out."""
    summed: bool = True
    """The bands are added into one."""


FORMS: dict[Image, Form] = {
    "paper": Form(5, (COUPLED,), raw=True),
    "fragment": Form(5, (COUPLED,)),
    "context": Form(WIDTH, (COUPLED,)),
    "baseline": Form(WIDTH, (RELATIVE,)),
    "stacked": Form(WIDTH, (COUPLED, RELATIVE)),
    "bands": Form(WIDTH, (COUPLED, RELATIVE), summed=False),
}


def merged_trains(newest: Ints, interval: int) -> Ints:
    """(image, 3): trains of one direction, oldest first, with `interval` skipped between them."""
    return np.asarray(newest[:, None] + (interval + 1) * np.arange(1 - TRAINS, 1))


def trains_needed(interval: int) -> int:
    return (TRAINS - 1) * (interval + 1) + 1


def cut(planes: NDArray[Float], trains: Ints, points: Ints, width: int = WIDTH) -> NDArray[Float]:
    """Strips (image, train, view, band, point) from (train, view, band, point). Masked points stay NaN."""
    windows = np.lib.stride_tricks.sliding_window_view(planes, width, axis=3)
    return np.asarray(windows[trains, :, :, points[:, None] + 1 - width // 2])


def middle(width: int, of: int) -> slice:
    return slice((of - width) // 2, (of + width) // 2)


def usable(strips: F32) -> Bools:
    """Whether all three trains saw the fragment itself, and most of what is around it."""
    seen = ~np.isnan(strips[:, :, RELATIVE, -1])
    centre = seen[..., middle(CENTRE_M, WIDTH)].all(axis=(1, 2))
    return np.asarray(centre & (seen.mean(axis=2) >= MIN_SEEN_SHARE).all(axis=1))
