"""Cuts the network's input from scans: one fragment and the track around it, as three trains saw it.

A piece of track that is cut from three trains' scans is called a *strip*. A strip holds levels in dB, at one
point a metre, in two views (`COUPLED` and `RELATIVE`). An `ImageForm` says which part of a strip becomes the
image that the network sees.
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
COUPLED = 0
"""The index of a strip's view that holds each place's usual level as well as its change.

This view shows old defects, but also the coupling, which is how well the fibre picks up vibration at each
spot.
"""
RELATIVE = 1
"""The index of a strip's view in which the predicted healthy level is subtracted, so that only later changes
of the track show.
"""
WIDTH = 30
"""The length of a strip in points, and so in metres."""
CENTRE_M = 8
"""The length in the middle of a strip that must have no masked point for the strip to be scored."""
MIN_SEEN_SHARE = 0.5
"""The share of a strip's points that each train must have measured for the strip to be scored."""


@dataclass(frozen=True)
class ImageForm:
    """Which length of track, which views and which scaling make up one kind of image."""

    span_m: int
    views: tuple[int, ...]
    raw: bool = False
    """Whether the image shows amplitude scaled by min-max, instead of dB relative to how loud the train was
    overall.
    """
    summed: bool = True
    """Whether the frequency bands are added into one."""


FORMS: dict[Image, ImageForm] = {
    "paper": ImageForm(5, (COUPLED,), raw=True),
    "fragment": ImageForm(5, (COUPLED,)),
    "context": ImageForm(WIDTH, (COUPLED,)),
    "baseline": ImageForm(WIDTH, (RELATIVE,)),
    "stacked": ImageForm(WIDTH, (COUPLED, RELATIVE)),
    "bands": ImageForm(WIDTH, (COUPLED, RELATIVE), summed=False),
}


def merged_trains(newest: Ints, interval: int) -> Ints:
    """The (image, 3) indices of each image's trains, oldest first, with `interval` skipped between them."""
    return np.asarray(newest[:, None] + (interval + 1) * np.arange(1 - TRAINS, 1))


def trains_needed(interval: int) -> int:
    """How many trains must have passed on one track before the first image can be cut."""
    return (TRAINS - 1) * (interval + 1) + 1


def cut(planes: NDArray[Float], trains: Ints, points: Ints, width: int = WIDTH) -> NDArray[Float]:
    """Cut strips (image, train, view, band, point) from whole sections' levels, `planes` (train, view, band,
    point).

    `trains` gives the indices of each strip's trains as (image, train), and `points` gives each strip's
    middle. Points that could not be measured (masked points) stay NaN in the strips.
    """
    windows = np.lib.stride_tricks.sliding_window_view(planes, width, axis=3)
    return np.asarray(windows[trains, :, :, points[:, None] + 1 - width // 2])


def middle(width: int, of: int) -> slice:
    """The slice that takes the middle `width` points from a line that is `of` points long."""
    return slice((of - width) // 2, (of + width) // 2)


def usable(strips: F32) -> Bools:
    """For each strip, whether all three trains measured the fragment itself and enough of its
    surroundings.
    """
    seen = ~np.isnan(strips[:, :, RELATIVE, -1])
    centre = seen[..., middle(CENTRE_M, WIDTH)].all(axis=(1, 2))
    return np.asarray(centre & (seen.mean(axis=2) >= MIN_SEEN_SHARE).all(axis=1))
