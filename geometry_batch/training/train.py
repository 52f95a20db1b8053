"""Trains the arching network, scores it on kilometres that it has not seen, and sets its threshold."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.cnn import Model
from geometry_batch.detection.detect import change_of, log_odds
from geometry_batch.signals import STEP_M
from geometry_batch.training.examples import GUARD_M, Examples, balanced, held_out, split
from geometry_batch.training.networks import CHOSEN, Architecture, Network, fit
from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError

FALSE_PER_KM = 1 / 150
FEWEST_WINDOWS = 10
"""Of each class, on each side of the split."""


def fitted(
    examples: Examples,
    epochs: int,
    seed: int,
    device: torch.device,
    architecture: Architecture = CHOSEN,
    start: Model | None = None,
    advance: Callable[[float], None] = lambda _: None,
) -> Model:
    torch.manual_seed(seed)
    network = Network(architecture)
    if start:
        network.load_state_dict({name: torch.tensor(weight) for name, weight in start.weights.items()})
    fit(network, examples.levels_mm, examples.arching, epochs, device, advance)
    return Model(network.weights())


def scores(model: Model, examples: Examples) -> dict[str, float]:
    """The paper's equations 7 to 9, for the class "arching"."""
    called = model.log_odds(examples.levels_mm) > 0
    hits = int((called & examples.arching).sum())
    precision, recall = hits / max(int(called.sum()), 1), hits / examples.count(True)
    f1 = 2 * precision * recall / (precision + recall) if hits else 0.0
    return {"precision": round(precision, 4), "recall": round(recall, 4), "f1": round(f1, 4)}


def require_enough(*sides: Examples) -> None:
    if (fewest := min(side.count(arching) for side in sides for arching in (True, False))) < FEWEST_WINDOWS:
        raise SlabwatchError(
            f"only {fewest} windows of one class are left for training or for its check, and each needs"
            f" {FEWEST_WINDOWS}; give longer runs or more arches, or plant some with --planted"
        )


def train(
    examples: Examples,
    epochs: int,
    seed: int,
    device: torch.device,
    in_use: Model | None,
    afresh: bool,
    advance: Callable[[float], None],
) -> Model:
    """A model whose record has its scores on the held-out kilometres, beside those of the one in use."""
    rng = np.random.default_rng(seed)
    training, validation = split(examples, held_out(examples.chainage_m, examples))
    require_enough(training, validation)
    training, validation = balanced(training, rng, flip=True), balanced(validation, rng, flip=False)
    model = fitted(training, epochs, seed, device, start=None if afresh else in_use, advance=advance)
    record = {"training_windows": len(training), "held_out_windows": len(validation), "epochs": epochs}
    before = {"f1_before": scores(in_use, validation)["f1"]} if in_use else {}
    return replace(model, record=record | scores(model, validation) | before)


def with_caution(model: Model, pairs: Sequence[tuple[Alignment, Bools]], arches_m: F64) -> Model:
    """The model with its threshold raised, if need be, until false arches are within their budget.

    Each alignment comes with the samples to judge by; any crest there away from `arches_m` is false.
    """
    odds, length_km = [], 0.0
    for alignment, judged in pairs:
        crests = change_of(alignment).crests()
        away = (np.abs(alignment.chainage_m[crests.sample, None] - arches_m) > GUARD_M).all(axis=1)
        odds += log_odds(alignment, crests, model)[away & judged[crests.sample]].tolist()
        length_km += (judged & np.isfinite(alignment.place)).sum() * STEP_M / 1000
    refused = sorted(odds, reverse=True)[int(length_km * FALSE_PER_KM) :]
    return replace(model, caution=model.caution + max([0.0, *(value + 1e-3 for value in refused[:1])]))
