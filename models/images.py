"""The network's input: one fragment, with 30 m around it, as three trains saw it."""

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, Bools, Ints

TRAINS = 3
VIEWS = 2
OFFSETS = np.arange(-14, 16)
"""An image's points, from the one at the fragment's middle."""
CENTRE = slice(11, 19)
MIN_SEEN_SHARE = 0.5
UNIT_DB = 5.0
LIMIT = 5.0


def merged_trains(newest: Ints, interval: int) -> Ints:
    """(image, 3): trains of one direction, oldest first, with `interval` skipped between them."""
    return np.asarray(newest[:, None] + (interval + 1) * np.arange(1 - TRAINS, 1))


def trains_needed(interval: int) -> int:
    return (TRAINS - 1) * (interval + 1) + 1


def cut(planes: NDArray[np.floating], trains: Ints, points: Ints) -> F32:
    """(image, train, plane, point) in dB, from (train, plane, point) planes. Masked points stay NaN."""
    windows = np.lib.stride_tricks.sliding_window_view(planes, len(OFFSETS), axis=2)
    return np.asarray(windows[trains, :, points[:, None] + OFFSETS[0]], np.float32)


def usable(strips: F32) -> Bools:
    """Whether all three trains saw the fragment itself, and most of what is around it."""
    seen = ~np.isnan(strips[:, :, -1])
    return np.asarray(seen[..., CENTRE].all(axis=(1, 2)) & (seen.mean(axis=2) >= MIN_SEEN_SHARE).all(axis=1))


def fold(strips: F32) -> F32:
    """(image, train × plane, 5, 6), row-major. Masked surroundings read as no difference."""
    scaled: F32 = np.clip(np.nan_to_num(strips / np.float32(UNIT_DB), copy=False), -LIMIT, LIMIT)
    return scaled.reshape(len(strips), strips.shape[1] * strips.shape[2], 5, 6)
