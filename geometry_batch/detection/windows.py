"""Cuts aligned runs into 20 m windows, and draws each as an image for training, detection and export."""

import numpy as np

from geometry_batch.signals import filled, samples
from slabwatch.arrays import F32, Ints

WINDOW = samples(20)
"""The length of a window, in samples, as in the arching paper."""
STRIDE = samples(10)
"""The distance between the starts of neighbouring windows, in samples."""
RANGE_MM = 4.0
"""An image shows levels up to this far above and below zero."""
EXPORT_SIZE = (250, 100)
"""The width and height, in pixels, of an image that is saved for people to look at."""
INPUT_SIZE = (60, 60)
"""The width and height, in pixels, of an image that the network is given."""
LINE_WIDTH_MM = 0.16
"""The thickness of a drawn line, on the scale of the levels."""
INKS = 1 - np.array([[31, 119, 180], [255, 127, 14]], np.float32) / 255
"""The red, green and blue (indexed by run and colour) that each run's line subtracts from a white image, so
that the reference is drawn blue and the inspection orange.
"""


def window_count(sample_count: int) -> int:
    """Return the number of windows that cover a run of `sample_count` samples."""
    return max((sample_count - WINDOW + STRIDE - 1) // STRIDE + 1, 1)


def window_of(sample: Ints, sample_count: int) -> Ints:
    """Return, for each sample, the index of the window that has the sample in its middle half."""
    return ((sample - STRIDE // 2) // STRIDE).clip(0, window_count(sample_count) - 1)


def cut(reference_mm: F32, inspection_mm: F32, rails: Ints, windows: Ints) -> F32:
    """Return both runs' levels (indexed by window, run and sample) in the given 20 m windows of the given
    rails; run 0 is the reference.

    A hole is filled by interpolating the difference between the runs, so that it never looks like a change.
    """
    at = (windows[:, None] * STRIDE + np.arange(WINDOW + 1)).clip(None, reference_mm.shape[1] - 1)
    reference, inspection = reference_mm[rails[:, None], at], inspection_mm[rails[:, None], at]
    whole = filled(reference)
    return np.stack([whole, whole + filled(inspection - reference)], axis=1)


def draw(levels_mm: F32, size: tuple[int, int] = INPUT_SIZE) -> F32:
    """Draw levels (indexed by window, run and sample) as anti-aliased images (indexed by window, row, column
    and colour).

    Each pixel's value is how much darker than white it is, so the background is 0.
    """
    width, height = size
    edges = np.linspace(0, WINDOW, 2 * width + 1)
    below = np.minimum(edges.astype(np.int64), WINDOW - 1)
    part = (edges - below).astype(np.float32)
    level = levels_mm[..., below] * (1 - part) + levels_mm[..., below + 1] * part
    rows = (RANGE_MM - level) * np.float32(height / (2 * RANGE_MM))
    # In each column, the line covers the rows between its highest and lowest point there.
    spans = np.stack([rows[..., :-1:2], rows[..., 1::2], rows[..., 2::2]])[:, :, :, None]
    half, row = (
        np.float32(LINE_WIDTH_MM * height / (4 * RANGE_MM)),
        np.arange(height, dtype=np.float32)[:, None],
    )
    cover = np.minimum(spans.max(axis=0) + half, row + 1) - np.maximum(spans.min(axis=0) - half, row)
    cover.clip(0, 1, out=cover)
    cover[:, 0] *= 1 - cover[:, 1]
    ink: F32 = np.tensordot(cover, INKS, (1, 0))
    return ink
