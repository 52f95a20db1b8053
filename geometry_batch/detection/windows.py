"""The paper's windows, and the one rasteriser that draws them for training, detection and export."""

import numpy as np

from geometry_batch.signals import filled, samples
from slabwatch.arrays import F32, Ints

WINDOW, STRIDE = samples(20), samples(10)
RANGE_MM = 4.0
EXPORTED, SEEN = (250, 100), (60, 60)
"""Width and height in pixels: of a saved image, and of the network's input."""
LINE_MM = 0.16
INKS = 1 - np.array([[31, 119, 180], [255, 127, 14]], np.float32) / 255
"""What blue, for the reference, and orange, for the inspection, take from white."""


def window_count(sample_count: int) -> int:
    return max((sample_count - WINDOW + STRIDE - 1) // STRIDE + 1, 1)


def window_of(sample: Ints, sample_count: int) -> Ints:
    """The window that has each sample in its middle half."""
    return ((sample - STRIDE // 2) // STRIDE).clip(0, window_count(sample_count) - 1)


def cut(reference_mm: F32, inspection_mm: F32, rails: Ints, windows: Ints) -> F32:
    """[window, run, sample]. A hole is bridged in the difference, so that it never looks like a change."""
    at = (windows[:, None] * STRIDE + np.arange(WINDOW + 1)).clip(None, reference_mm.shape[1] - 1)
    reference, inspection = reference_mm[rails[:, None], at], inspection_mm[rails[:, None], at]
    whole = filled(reference)
    return np.stack([whole, whole + filled(inspection - reference)], axis=1)


def draw(levels_mm: F32, size: tuple[int, int] = SEEN) -> F32:
    """[window, row, column, colour] of ink from [window, run, sample]: 0 is white, and edges are smooth."""
    width, height = size
    edges = np.linspace(0, WINDOW, 2 * width + 1)
    below = np.minimum(edges.astype(np.int64), WINDOW - 1)
    part = (edges - below).astype(np.float32)
    level = levels_mm[..., below] * (1 - part) + levels_mm[..., below + 1] * part
    rows = (RANGE_MM - level) * np.float32(height / (2 * RANGE_MM))
    # In each column, the line covers the rows between its highest and lowest point there.
    spans = np.stack([rows[..., :-1:2], rows[..., 1::2], rows[..., 2::2]])[:, :, :, None]
    half, row = np.float32(LINE_MM * height / (4 * RANGE_MM)), np.arange(height, dtype=np.float32)[:, None]
    cover = np.minimum(spans.max(axis=0) + half, row + 1) - np.maximum(spans.min(axis=0) - half, row)
    cover.clip(0, 1, out=cover)
    cover[:, 0] *= 1 - cover[:, 1]
    ink: F32 = np.tensordot(cover, INKS, (1, 0))
    return ink
