"""Data augmentation: random changes to strips, such as the track, the weather or the fibre could have made.

Strips are (image, train, view, band, point), in dB, and whole batches are changed at once on the device. No
shape or branch depends on the data, so that a training step can be recorded as a CUDA graph.
"""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from models.classifier import images
from models.classifier.images import COUPLED, RELATIVE
from models.classifier.model import interpolation

SHIFT_M = 3.5
"""The furthest that a labelled strip is shifted.

The shift is this large because a defect may lie anywhere in its fragment, and its measured centre may be a
metre or two out.
"""
PLANTED_SHARE = 0.7
"""Where the change that a defect made is known, this share of its training images are made by planting that
change, which means adding it to a strip of healthy track.
"""
STRENGTH = (0.45, 1.55)
"""The range of factors by which a planted defect is made weaker or stronger."""
STRETCH = (0.8, 1.25)
"""The range of factors by which a planted defect is made shorter or longer."""
TRAIN_SD = 0.1
"""The relative standard deviation of a planted defect's strength from train to train."""
BAND_SD = 0.12
"""The relative standard deviation of a planted defect's strength from band to band."""
SHAPE_SD = 0.1
"""The relative standard deviation of a planted defect's strength along the track."""
RECENT_SHARE = 0.15
"""The share of planted defects that are so recent that an image's older trains do not show them."""
AVERAGED_SHARE = 0.35
"""This share of the images of a known change are made like the mean images by which cases are named."""
AVERAGED_NOISE = (0.0, 0.5)
"""The range of factors by which the noise and the coupling are reduced in such an image."""
DRIFT_DB = 0.4
"""The standard deviation of the drift that is added to labelled strips.

Drift is added because the predicted healthy level, and a known change's size, have errors that last for
many trains.
"""
SMOOTH_M = 3.0
"""The length over which added noise is smoothed, because the interrogator blurs nearby points together."""
SHARED_BY_BANDS = 0.7
"""The share of the added noise's variance that all frequency bands have in common."""
MAX_OVERLAID_SHARE = 0.5
"""At most this share of another place's coupling (how well the fibre picks up vibration at each point) is
added to a labelled strip.
"""


class TensorRng:
    """A seeded random generator that makes its tensors on the training device."""

    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator
        self.device = generator.device

    def uniform(self, *shape: int, between: tuple[float, float] = (0, 1)) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(*between, generator=self._generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def integers(self, below: int, count: int) -> Tensor:
        return torch.randint(below, (count,), generator=self._generator, device=self.device)

    def signs(self, count: int) -> Tensor:
        return 2.0 * self.integers(2, count) - 1

    def field(self, images: int, trains: int, bands: int, points: int) -> Tensor:
        """Noise (image, train, 1, band, point) of variance 1, as smooth along the track as real scans are."""
        smooth = self.normal(images, trains, 1, 1 + bands, points) @ _smoothing(points, self.device)
        shared = smooth[:, :, :, :1]
        own = smooth[:, :, :, 1:]
        return torch.add(SHARED_BY_BANDS**0.5 * shared, own, alpha=(1 - SHARED_BY_BANDS) ** 0.5)


@cache
def _smoothing(points: int, device: torch.device) -> Tensor:
    along = torch.arange(points, device=device)
    kernel = torch.exp(-0.5 * ((along[:, None] - along) / SMOOTH_M) ** 2)
    return F.normalize(kernel * (kernel > 1e-6), dim=0)


def crop(strips: Tensor) -> Tensor:
    """Cut wide training strips down to the width of an image, about their middle."""
    return strips[..., images.middle(images.WIDTH, strips.shape[-1])]


def _per_image(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1, 1)


def _along(strips: Tensor, matrices: Tensor) -> Tensor:
    """Apply each image's own (point, point) matrix along the track, in every train, view and band."""
    return (strips.flatten(1, -2) @ matrices).view_as(strips)


def moved(strips: Tensor, shift_m: Tensor, scale: Tensor) -> Tensor:
    """Shift each strip by `shift_m` and stretch it about its middle by `scale`.

    A negative scale reverses the strip.
    """
    points = strips.shape[-1]
    offsets = torch.arange(points, device=strips.device) - (points - 1) / 2
    return _along(
        strips, interpolation((offsets - shift_m[:, None]) / scale[:, None] + (points - 1) / 2, points)
    )


def _coupling(strips: Tensor) -> Tensor:
    """The usual level in each strip, as (image, train, band, point), which shows the fibre's
    coupling.
    """
    return strips[:, :, COUPLED] - strips[:, :, RELATIVE]


def _with_coupling(strips: Tensor, coupling: Tensor) -> Tensor:
    return torch.stack([strips[:, :, RELATIVE] + coupling, strips[:, :, RELATIVE]], dim=2)


def _overlaid(strips: Tensor, others: Tensor, share: Tensor) -> Tensor:
    pattern = _coupling(others)
    pattern = pattern - pattern.mean(dim=-1, keepdim=True)
    return _with_coupling(strips, _coupling(strips) + share.view(-1, 1, 1, 1) * pattern)


def weak(strips: Tensor, rng: TensorRng, shift_m: float = 1.0) -> Tensor:
    """The weak augmentation: shift each strip by up to `shift_m`, and reverse half of them."""
    count = len(strips)
    return moved(strips, rng.uniform(count, between=(-shift_m, shift_m)).round(), rng.signs(count))


def labelled(strips: Tensor, signatures: Tensor, movable: Tensor, hosts: Tensor, rng: TensorRng) -> Tensor:
    """Augment labelled strips, so that the network learns the defect and not the place where it was.

    `hosts` are strips of healthy track. For a `movable` strip, either its defect's change is added to a
    healthy strip, or its coupling (the fibre's sensitivity at each point) is replaced by a healthy strip's.
    Every strip then gets part of another strip's coupling, a random drift in level and a shift along the
    track. Some movable strips become mean images instead (see `models.classifier.mean_image`).
    """
    count, trains, _, bands, points = strips.shape
    change = moved(signatures, torch.zeros(count, device=rng.device), rng.uniform(count, between=STRETCH))
    age = torch.arange(trains - 1, -1, -1, device=rng.device)
    too_early = (rng.uniform(count, 1) < RECENT_SHARE) & (age > rng.integers(trains - 1, count)[:, None])
    by_train = (
        rng.uniform(count, 1, between=STRENGTH) * (1 + TRAIN_SD * rng.normal(count, trains)) * ~too_early
    )
    by_band = 1 + BAND_SD * rng.normal(count, 1, bands, 1) + SHAPE_SD * rng.field(count, 1, 1, points)[:, 0]
    planted = hosts + (by_train[..., None, None] * by_band * change)[:, :, None]
    mean_change = (rng.uniform(count, 1, 1, 1, between=STRENGTH) * by_band * change.mean(1, keepdim=True))[
        :, :, None
    ]
    level = _coupling(hosts).mean(dim=(1, 3), keepdim=True)
    flat = _with_coupling(torch.zeros_like(hosts), level)
    averaged = flat.lerp(hosts[:, :1], _per_image(rng.uniform(count, between=AVERAGED_NOISE))) + mean_change

    elsewhere = torch.where(
        _per_image(rng.uniform(count) < PLANTED_SHARE), planted, _with_coupling(strips, _coupling(hosts))
    )
    strips = torch.where(_per_image(movable), elsewhere, strips)
    strips = _overlaid(
        strips, hosts.roll(1, 0), rng.uniform(count, between=(-MAX_OVERLAID_SHARE, MAX_OVERLAID_SHARE))
    )
    strips = torch.where(_per_image(movable & (rng.uniform(count) < AVERAGED_SHARE)), averaged, strips)
    return weak(strips + DRIFT_DB * rng.field(count, 1, bands, points), rng, SHIFT_M)


# The strong augmentations follow. Each takes one strength for every image, from 0 (no change) to 1.


def shift(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Move each strip along the track, by up to 5 m either way."""
    return moved(strips, 5 * strength * rng.signs(len(strips)), torch.ones_like(strength))


def stretch(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Make each strip longer or shorter, by a factor of up to 1.4."""
    return moved(strips, torch.zeros_like(strength), 1.4 ** (strength * rng.signs(len(strips))))


def blur(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Smooth each strip along the track, over up to 7 m to either side."""
    along = torch.arange(strips.shape[-1], device=rng.device)
    kernels = (1 - (along[:, None] - along).abs() / (1 + 6 * strength[:, None, None])).relu()
    return _along(strips, kernels / kernels.sum(dim=1, keepdim=True))


def noise(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Add smooth noise with a standard deviation of up to 2 dB."""
    count, trains, _, bands, points = strips.shape
    return strips + 2 * _per_image(strength) * rng.field(count, trains, bands, points)


def dropout(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Mask up to 15 m of one of each strip's trains."""
    count, trains, _, _, points = strips.shape
    middle = rng.uniform(count, 1, 1, between=(0, points))
    gone = (torch.arange(points, device=rng.device) - middle).abs() < 7.5 * strength[:, None, None]
    train = torch.arange(trains, device=rng.device)[:, None] == rng.integers(trains, count)[:, None, None]
    return strips * ~(gone & train)[:, :, None, None]


def swap_trains(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Rotate the order of a strip's three trains, with a probability equal to the strength."""
    return torch.where(_per_image(rng.uniform(len(strips)) < strength), strips.roll(1, 1), strips)


def rescale(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Make a defect weaker or stronger, by scaling the change that the three trains have in common."""
    common = strips[:, :, RELATIVE:].mean(dim=1, keepdim=True)
    return strips + _per_image(1.7 ** (strength * rng.signs(len(strips))) - 1) * common


def overlay(strips: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Add to each strip another strip's coupling, which is how well the fibre picks up vibration at each
    point.
    """
    return _overlaid(strips, strips.roll(1, 0), strength)


STRONG: tuple[Callable[[Tensor, Tensor, TensorRng], Tensor], ...] = (
    shift,
    stretch,
    blur,
    noise,
    dropout,
    swap_trains,
    rescale,
    overlay,
)
