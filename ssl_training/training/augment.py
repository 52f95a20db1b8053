"""What track, weather and fibre could as well have done to a strip. Whole batches, on the device.

Strips are (image, train, view, band, point), in dB. No shape or branch depends on the data, so that a step
can be recorded as a CUDA graph.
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
"""A defect may lie anywhere in its fragment, and a case's centre is a metre or two out."""
PLANTED_SHARE = 0.7
"""Of the images of a place whose own change is known, those for which it is moved onto other track."""
STRENGTH, STRETCH = (0.45, 1.55), (0.8, 1.25)
TRAIN_SD, BAND_SD, SHAPE_SD = 0.1, 0.12, 0.1
YOUNG_SHARE = 0.15
"""Of planted defects, those that the older trains came too early to see."""
DRIFT_DB, SMOOTH_M = 0.4, 3.0
"""Healthy track wanders from its frozen baseline, further over a year than any history shows."""
SHARED_BY_BANDS = 0.7
OVERLAID = 0.5
"""The most of another place's coupling that is added to a strip's own."""


class Dice:
    def __init__(self, generator: torch.Generator) -> None:
        self._generator, self.device = generator, generator.device

    def uniform(self, *shape: int, between: tuple[float, float] = (0, 1)) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(*between, generator=self._generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def integers(self, below: int, count: int) -> Tensor:
        return torch.randint(below, (count,), generator=self._generator, device=self.device)

    def signs(self, count: int) -> Tensor:
        return 2.0 * self.integers(2, count) - 1

    def field(self, images: int, trains: int, bands: int, points: int) -> Tensor:
        """(image, train, 1, band, point) of unit variance, as smooth as the optics leave things."""
        smooth = self.normal(images, trains, 1, 1 + bands, points) @ _smoothing(points, self.device)
        shared, own = smooth[:, :, :, :1], smooth[:, :, :, 1:]
        return torch.add(SHARED_BY_BANDS**0.5 * shared, own, alpha=(1 - SHARED_BY_BANDS) ** 0.5)


@cache
def _smoothing(points: int, device: torch.device) -> Tensor:
    along = torch.arange(points, device=device)
    kernel = torch.exp(-0.5 * ((along[:, None] - along) / SMOOTH_M) ** 2)
    return F.normalize(kernel * (kernel > 1e-6), dim=0)


def crop(strips: Tensor) -> Tensor:
    return strips[..., images.middle(images.WIDTH, strips.shape[-1])]


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1, 1)


def _along(strips: Tensor, matrices: Tensor) -> Tensor:
    """Apply each image's own (point, point) matrix to all its lines."""
    return (strips.flatten(1, -2) @ matrices).view_as(strips)


def moved(strips: Tensor, shift_m: Tensor, scale: Tensor) -> Tensor:
    """Shifted, and stretched about the middle. A negative scale reverses."""
    points = strips.shape[-1]
    offsets = torch.arange(points, device=strips.device) - (points - 1) / 2
    return _along(
        strips, interpolation((offsets - shift_m[:, None]) / scale[:, None] + (points - 1) / 2, points)
    )


def _coupling(strips: Tensor) -> Tensor:
    """(image, train, band, point): the place as the baseline has it."""
    return strips[:, :, COUPLED] - strips[:, :, RELATIVE]


def _with_coupling(strips: Tensor, coupling: Tensor) -> Tensor:
    return torch.stack([strips[:, :, RELATIVE] + coupling, strips[:, :, RELATIVE]], dim=2)


def _overlaid(strips: Tensor, others: Tensor, share: Tensor) -> Tensor:
    pattern = _coupling(others)
    pattern = pattern - pattern.mean(dim=-1, keepdim=True)
    return _with_coupling(strips, _coupling(strips) + share.view(-1, 1, 1, 1) * pattern)


def weak(strips: Tensor, dice: Dice, shift_m: float = 1.0) -> Tensor:
    count = len(strips)
    return moved(strips, dice.uniform(count, between=(-shift_m, shift_m)).round(), dice.signs(count))


def labelled(strips: Tensor, signatures: Tensor, movable: Tensor, hosts: Tensor, dice: Dice) -> Tensor:
    """So that the network learns the defect and not the place. `hosts` are strips of healthy track."""
    count, trains, _, bands, points = strips.shape
    change = moved(signatures, torch.zeros(count, device=dice.device), dice.uniform(count, between=STRETCH))
    age = torch.arange(trains - 1, -1, -1, device=dice.device)
    young = (dice.uniform(count, 1) < YOUNG_SHARE) & (age > dice.integers(trains - 1, count)[:, None])
    by_train = dice.uniform(count, 1, between=STRENGTH) * (1 + TRAIN_SD * dice.normal(count, trains)) * ~young
    by_band = 1 + BAND_SD * dice.normal(count, 1, bands, 1) + SHAPE_SD * dice.field(count, 1, 1, points)[:, 0]
    planted = hosts + (by_train[..., None, None] * by_band * change)[:, :, None]

    elsewhere = torch.where(
        _each(dice.uniform(count) < PLANTED_SHARE), planted, _with_coupling(strips, _coupling(hosts))
    )
    strips = torch.where(_each(movable), elsewhere, strips)
    strips = _overlaid(strips, hosts.roll(1, 0), dice.uniform(count, between=(-OVERLAID, OVERLAID)))
    return weak(strips + DRIFT_DB * dice.field(count, 1, bands, points), dice, SHIFT_M)


# The strong operations. Each takes a strength from 0, which changes nothing, to 1 for every image.


def shift(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    return moved(strips, 5 * strength * dice.signs(len(strips)), torch.ones_like(strength))


def stretch(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    return moved(strips, torch.zeros_like(strength), 1.4 ** (strength * dice.signs(len(strips))))


def blur(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    along = torch.arange(strips.shape[-1], device=dice.device)
    kernels = (1 - (along[:, None] - along).abs() / (1 + 6 * strength[:, None, None])).relu()
    return _along(strips, kernels / kernels.sum(dim=1, keepdim=True))


def noise(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    count, trains, _, bands, points = strips.shape
    return strips + 2 * _each(strength) * dice.field(count, trains, bands, points)


def dropout(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    """Up to 15 m of one train are masked."""
    count, trains, _, _, points = strips.shape
    middle = dice.uniform(count, 1, 1, between=(0, points))
    gone = (torch.arange(points, device=dice.device) - middle).abs() < 7.5 * strength[:, None, None]
    train = torch.arange(trains, device=dice.device)[:, None] == dice.integers(trains, count)[:, None, None]
    return strips * ~(gone & train)[:, :, None, None]


def swap_trains(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    return torch.where(_each(dice.uniform(len(strips)) < strength), strips.roll(1, 1), strips)


def rescale(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    """A weaker or stronger defect: what the three trains have in common is scaled."""
    common = strips[:, :, RELATIVE:].mean(dim=1, keepdim=True)
    return strips + _each(1.7 ** (strength * dice.signs(len(strips))) - 1) * common


def overlay(strips: Tensor, strength: Tensor, dice: Dice) -> Tensor:
    return _overlaid(strips, strips.roll(1, 0), strength)


STRONG: tuple[Callable[[Tensor, Tensor, Dice], Tensor], ...] = (
    shift,
    stretch,
    blur,
    noise,
    dropout,
    swap_trains,
    rescale,
    overlay,
)
