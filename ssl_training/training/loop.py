"""The one training loop. It needs only torch, numpy, scipy and numba."""

import copy
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from models.classifier import images
from models.classifier.bundle import Design
from models.classifier.cuda_graphs import Graphed
from models.classifier.device import has_bfloat16
from models.classifier.model import Model
from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.dataset import Lessons
from ssl_training.training import augment
from ssl_training.training.algorithms import METHODS, cross_entropy
from ssl_training.training.ctaugment import CTAugment
from ssl_training.training.optimisers import USUAL_RATE, new_optimiser

BATCH, PROBES = 64, 16
WARM_UP_SHARE = 0.08
RAMP = (0.25, 0.45)
"""The shares of the steps between which the unlabelled weight rises from 0 to 1. Earlier guesses mislead."""
AVERAGED_SHARE = 0.08
"""The weights that are kept are a moving average over about this share of the steps."""
UNLABELLED_HEALTHY_SHARE = 0.3
"""The prior of an unlabelled batch, most of which is drawn from changed places."""
CHECK_EVERY = 25

_SEEDING = threading.Lock()


class DivergedError(SlabwatchError):
    def __init__(self) -> None:
        super().__init__("the loss stopped being a number; lower `training.learning_rate`")


@dataclass(frozen=True)
class Fitted:
    model: Model
    unlabelled_used: float | None
    """The share of unlabelled images that counted, towards the end."""


class Trainer:
    """The model's logits are likelihoods: each loss adds the log of its own batch's prior to them."""

    def __init__(self, model: Model, recipe: Recipe, lessons: Lessons, device: torch.device) -> None:
        self._model, self._recipe, self._lessons = model.to(device).train(), recipe, lessons
        self.average = copy.deepcopy(model).requires_grad_(False).eval()
        self._averaged, self._current = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.average, model)
        )
        self._rng = np.random.default_rng(recipe.seed)
        # Only a GPU's default generator moves on when a graph is replayed.
        generator = (
            torch.cuda.default_generators[torch.cuda.current_device()]
            if device.type == "cuda"
            else torch.Generator()
        )
        self._dice = augment.Dice(generator.manual_seed(recipe.seed))
        self._strong = CTAugment(self._dice)
        self._loss = METHODS[recipe.algorithm].unlabelled_loss if lessons.unlabelled else None
        self.mixed_precision = has_bfloat16(device)

        pool, classes, members = lessons.labelled, len(lessons.classes), len(model.members)
        self._pool = [torch.tensor(array, device=device) for array in vars(pool).values()]
        counts = np.maximum(np.bincount(pool.classes, minlength=classes), 1)
        shares = [UNLABELLED_HEALTHY_SHARE, *[(1 - UNLABELLED_HEALTHY_SHARE) / (classes - 1)] * (classes - 1)]
        # Several members each learn from a bootstrap sample, given as how often it holds each image.
        copies = (
            self._rng.poisson(1, (members, len(pool.classes)))
            if members > 1
            else np.ones((1, len(pool.classes)))
        )
        self._labelled_prior, self._unlabelled_prior, self._copies = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (np.log(counts), np.log(shares), copies)
        )
        self._rate, self.used = torch.zeros((), device=device), torch.zeros((), device=device)
        self._optimiser = new_optimiser(model, recipe, self._rate)
        self.steps: dict[bool, Callable[..., Tensor]] = {
            each: Graphed(self.update, device) for each in (False, True)
        }

    def step(self, done: float) -> Tensor:
        """One step, that share of the way through training. Gives the loss."""
        recipe, lessons = self._recipe, self._lessons
        rate = (recipe.learning_rate or USUAL_RATE[recipe.optimiser]) * math.cos(7 * math.pi * done / 16)
        weight = min((done - RAMP[0]) / (RAMP[1] - RAMP[0]), 1.0)
        drawn = [
            np.array([rate * min(done / WARM_UP_SHARE, 1), weight], np.float32),
            lessons.healthy(self._rng, BATCH),
        ]
        if semi_supervised := bool(self._loss and weight > 0):
            assert lessons.unlabelled
            drawn.append(lessons.unlabelled(self._rng, BATCH * recipe.unlabelled_ratio))
        return self.steps[semi_supervised](*map(torch.from_numpy, drawn))

    def update(self, schedule: Tensor, hosts: Tensor, unlabelled: Tensor | None = None) -> Tensor:
        rate, weight = schedule
        picks = self._dice.integers(len(self._lessons.labelled.classes), BATCH)
        strips, classes, signatures, movable = (tensor[picks] for tensor in self._pool)
        strips = augment.labelled(strips, signatures, movable, hosts.float().nan_to_num(), self._dice)
        if unlabelled is not None:
            guess, strong = self._guess(unlabelled.float().nan_to_num(), strips[:PROBES], classes[:PROBES])
            strips = torch.cat([strips, strong])

        logits = self._logits(strips)
        loss = (
            self._copies[:, picks] * cross_entropy(logits[:, :BATCH] + self._labelled_prior, classes)
        ).mean(1)
        if unlabelled is not None:
            assert self._loss
            losses, used = self._loss(
                guess + self._unlabelled_prior, logits[:, BATCH:] + self._unlabelled_prior
            )
            loss = loss + weight * (losses * used).mean(dim=1)
            self.used.lerp_(used.float().mean(), 0.1)

        self._rate.copy_(rate)
        self._optimiser.zero_grad()
        torch.autograd.backward(total := loss.sum())
        self._optimiser.step()
        torch._foreach_lerp_(
            self._averaged, self._current, min(1.0, 1 / (AVERAGED_SHARE * self._recipe.steps))
        )
        return total.detach()

    @torch.no_grad()
    def _guess(self, unlabelled: Tensor, probes: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the images' weak views, and their strong views. The probes teach CTAugment."""
        weak = augment.weak(unlabelled, self._dice)
        strong, choices = self._strong(torch.cat([weak, probes]), PROBES)
        self._model.eval()
        logits = self._logits(torch.cat([weak, strong[-PROBES:]]))
        self._model.train()
        right = (-cross_entropy(logits[:, -PROBES:] + self._labelled_prior, classes)).exp().mean(dim=0)
        self._strong.learn(choices[-PROBES:], right)
        return logits[:, :-PROBES], strong[:-PROBES]

    def _logits(self, strips: Tensor) -> Tensor:
        with torch.autocast(strips.device.type, torch.bfloat16, self.mixed_precision, cache_enabled=False):
            return self._model.each(augment.crop(strips))


def new_model(recipe: Recipe, lessons: Lessons) -> Model:
    strips, scaling = lessons.labelled.strips, None
    if images.FORMS[recipe.image].raw:
        level_db = strips[:, :, images.COUPLED]
        heard_db = level_db[level_db != 0] if level_db.any() else level_db  # masked points read as 0
        scaling = [10 ** (float(heard_db.min()) / 20), 10 ** ((float(heard_db.max()) + 1e-3) / 20)]
    members = METHODS[recipe.algorithm].members
    design = Design(
        lessons.classes, recipe.network, members, recipe.image, strips.shape[3], recipe.interval, scaling
    )
    with _SEEDING:  # layers draw from the process's one generator
        torch.manual_seed(recipe.seed)
        return Model(design)


def fit(recipe: Recipe, lessons: Lessons, device: torch.device, advance: Callable[[float], None]) -> Fitted:
    """`advance` is given each step's share of the work, and may raise to stop it."""
    trainer = Trainer(new_model(recipe, lessons), recipe, lessons, device)
    for step in range(1, recipe.steps + 1):
        loss = trainer.step(step / recipe.steps)
        if step % CHECK_EVERY == 0 and not loss.isfinite():
            raise DivergedError
        advance(1 / recipe.steps)
    if not all(tensor.isfinite().all() for tensor in trainer.average.state_dict().values()):
        raise DivergedError
    return Fitted(trainer.average.cpu(), float(trainer.used) or None)
