"""Trains the arching model that is shipped with Slabwatch, on simulated runs alone."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from geometry_batch.alignment.align import align
from geometry_batch.detection.cnn import ArchingModel
from geometry_batch.training.examples import Examples, examples_of, joined
from geometry_batch.training.train import train, with_threshold
from simulator.geometry import TRACKS, random_conditions, simulate_pair
from simulator.randomness import stream

FIRST_SEED = 10_000
"""The seed of the first training line. Lower seeds are kept for tests and benchmarks, so they are never
trained on."""
LINE_M = 13_000
"""The length of each training line."""
PLANTED_PER_LINE = 160
THRESHOLD_LINE_M = 315_000
"""The length of each line without arches on which the model's threshold is set."""
THRESHOLD_TRACKS = (TRACKS["ordinary"], TRACKS["rough"])
"""A slow car's false arches look like true ones, so a higher threshold would not remove them."""
NO_ARCHES = np.empty(0)


def simulated_examples(lines: int, first_seed: int = FIRST_SEED) -> Examples:
    """Make labelled windows from lines of random conditions, laid end to end so that none overlap."""
    parts = []
    for line in range(lines):
        rng = stream(first_seed + line, "examples")
        pair = simulate_pair(first_seed + line, LINE_M, 0, random_conditions(rng), start_m=line * LINE_M)
        parts.append(
            examples_of(align(pair.winter, pair.summer), NO_ARCHES, NO_ARCHES, PLANTED_PER_LINE, rng)
        )
    return joined(parts)


def make_model(
    lines: int, epochs: int, device: torch.device, advance: Callable[[float], None]
) -> ArchingModel:
    """Train a model on `lines` simulated lines, and set its threshold on other lines with no arches."""
    model = train(simulated_examples(lines), epochs, FIRST_SEED, device, None, True, advance)
    healthy = (simulate_pair(FIRST_SEED + lines, THRESHOLD_LINE_M, 0, track) for track in THRESHOLD_TRACKS)
    alignments = [align(pair.winter, pair.summer) for pair in healthy]
    model = with_threshold(model, [(each, np.isfinite(each.place)) for each in alignments], NO_ARCHES)
    return replace(model, record=model.record | {"simulated": True})
