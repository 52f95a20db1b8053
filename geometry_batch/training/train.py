"""Trains the arching network, scores it on kilometres that it has not seen, and sets its threshold."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.cnn import ArchingModel
from geometry_batch.detection.detect import change_of, weighed_crests
from geometry_batch.signals import STEP_M
from geometry_batch.training.examples import GUARD_M, Examples, balanced, held_out, split
from geometry_batch.training.networks import CHOSEN, ArchingNetwork, Architecture, fit
from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError

FALSE_PER_KM = 1 / 150
"""The number of false arches per kilometre that the threshold is set to allow."""
FEWEST_WINDOWS = 10
"""The least number of windows of each class that training and validation each need."""


def fitted(
    examples: Examples,
    epochs: int,
    seed: int,
    device: torch.device,
    architecture: Architecture = CHOSEN,
    start: ArchingModel | None = None,
    advance: Callable[[float], None] = lambda _: None,
) -> ArchingModel:
    """Train one network on the examples, starting from the weights of `start` or from random ones."""
    torch.manual_seed(seed)
    network = ArchingNetwork(architecture)
    if start:
        network.load_weights(start)
    fit(network, examples.levels_mm, examples.arching, epochs, device, advance)
    return network.to_model()


def scores(model: ArchingModel, examples: Examples) -> dict[str, float]:
    """Return precision, recall and F1 for the class "arching" (the arching paper's equations 7 to 9)."""
    predicted = model.log_odds(examples.levels_mm) > 0
    hits = int((predicted & examples.arching).sum())
    precision, recall = hits / max(int(predicted.sum()), 1), hits / examples.count(True)
    f1 = 2 * precision * recall / (precision + recall) if hits else 0.0
    return {"precision": round(precision, 4), "recall": round(recall, 4), "f1": round(f1, 4)}


def require_enough(*sides: Examples) -> None:
    """Refuse to go on if any of the sets has too few arching or too few normal windows."""
    if (fewest := min(side.count(arching) for side in sides for arching in (True, False))) < FEWEST_WINDOWS:
        raise SlabwatchError(
            f"too few examples: training and its check each need {FEWEST_WINDOWS} of arched and of normal"
            f" track, and one has only {fewest};"
            " give longer runs or more arches, or plant some with --planted"
        )


def train(
    examples: Examples,
    epochs: int,
    seed: int,
    device: torch.device,
    in_use: ArchingModel | None,
    afresh: bool,
    advance: Callable[[float], None],
) -> ArchingModel:
    """Train a model, and put its scores on the held-out kilometres in its record.

    If there is a model in use, its F1 on the same windows is recorded as `f1_before`.
    """
    rng = np.random.default_rng(seed)
    training, validation = split(examples, held_out(examples.chainage_m, examples))
    require_enough(training, validation)
    training, validation = balanced(training, rng, flip=True), balanced(validation, rng, flip=False)
    model = fitted(training, epochs, seed, device, start=None if afresh else in_use, advance=advance)
    record = {"training_windows": len(training), "held_out_windows": len(validation), "epochs": epochs}
    before = {"f1_before": scores(in_use, validation)["f1"]} if in_use else {}
    return replace(model, record=record | scores(model, validation) | before)


def with_threshold(
    model: ArchingModel, pairs: Sequence[tuple[Alignment, Bools]], arches_m: F64
) -> ArchingModel:
    """Return the model with its threshold raised, if need be, to keep false arches within `FALSE_PER_KM`.

    Each alignment comes with a mask of the samples in which false arches are counted. A crest counts as a
    false arch if it is away from all the true arches in `arches_m`.
    """
    odds, length_km = [], 0.0
    for alignment, judged in pairs:
        crests, crest_odds, sure = weighed_crests(alignment, change_of(alignment), model)
        away = (np.abs(alignment.chainage_m[crests.sample, None] - arches_m) > GUARD_M).all(axis=1)
        odds += crest_odds[away & judged[crests.sample] & (sure.is_arch > 0.5)].tolist()
        length_km += (judged & np.isfinite(alignment.place)).sum() * STEP_M / 1000
    over_budget = sorted(odds, reverse=True)[int(length_km * FALSE_PER_KM) :]
    increase = max(0.0, over_budget[0] + 1e-3) if over_budget else 0.0
    return replace(model, threshold=model.threshold + increase)
