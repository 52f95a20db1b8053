"""The training loop that every algorithm shares.

The training loop needs only torch, numpy, scipy and numba.
"""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.classifier import images
from models.classifier.bundle import Design
from models.classifier.cuda_graphs import CudaGraphFunction
from models.classifier.device import has_bfloat16
from models.classifier.model import Model
from slabwatch.arrays import Ints
from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.dataset import Dataset
from ssl_training.training import augment
from ssl_training.training.algorithms import METHODS, cross_entropy
from ssl_training.training.ctaugment import CTAugment
from ssl_training.training.optimisers import DEFAULT_LEARNING_RATE, new_optimiser
from ssl_training.training.task import Task
from ssl_training.training.tri_training import TriTraining

BATCH = 64
"""How many labelled images each training step takes."""
PROBES = 16
"""How many of a step's labelled images are also strongly augmented, for CTAugment to learn from."""
WARM_UP_SHARE = 0.08
"""The share of the steps over which the learning rate rises from 0 at the start."""
RAMP = (0.25, 0.45)
"""The shares of the steps between which the weight of the unlabelled loss rises from 0 to 1.

Unlabelled images are ignored early in training, when the network's predictions are too poor to learn from.
"""
AVERAGED_SHARE = 0.08
"""The final weights are a moving average over about this share of the steps."""
UNLABELLED_HEALTHY_SHARE = 0.3
"""The assumed share of healthy images in an unlabelled batch, most of which comes from changed places."""
ROUND_SHARE = 0.125
"""Tri-training offers each network new pseudo-labels after every such share of the steps."""
POOL_SIZE = 2048
"""How many unlabelled images tri-training draws at the start, to label anew in each round."""
CHECK_EVERY = 25
"""The loss is checked for divergence once in this many steps, because each check waits for the GPU."""

_SEEDING = threading.Lock()


class DivergedError(SlabwatchError):
    """Training diverged: the loss or a weight became infinite or NaN."""

    def __init__(self) -> None:
        super().__init__(
            "training became unstable (its error stopped being a number); lower `training.learning_rate`"
        )


@dataclass(frozen=True)
class FittedModel:
    """A trained model, with a measure of how much it learned from unlabelled images."""

    model: Model
    unlabelled_used: float | None
    """The share of the unlabelled images or places that the last steps used, or None if they used none."""


class Trainer:
    """The state of one fit: the networks, their moving average, the optimiser and the random generators.

    Each loss adds the log of its batch's class prior to the logits (logit adjustment). With logit adjustment
    the model learns likelihoods, which do not depend on how common each class was in training.
    """

    def __init__(self, networks: nn.ModuleList, recipe: Recipe, task: Task, device: torch.device) -> None:
        self._networks = networks.to(device).train()
        self._recipe = recipe
        self._task = task
        self.average = copy.deepcopy(networks).requires_grad_(False).eval()
        self._averaged, self._current = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.average, networks)
        )
        self._rng = np.random.default_rng(recipe.seed)
        # On a GPU, only the default generator gives new numbers each time that a CUDA graph is replayed.
        generator = (
            torch.cuda.default_generators[torch.cuda.current_device()]
            if device.type == "cuda"
            else torch.Generator()
        )
        self._tensor_rng = augment.TensorRng(generator.manual_seed(recipe.seed))
        self._strong = CTAugment(task.strong, self._tensor_rng)
        self._loss = METHODS[recipe.algorithm].unlabelled_loss if task.unlabelled else None
        self.mixed_precision = has_bfloat16(device)

        classes = task.labelled[1]
        shares = task.unlabelled_shares
        members = len(networks)
        self._labelled = [torch.tensor(array, device=device) for array in task.labelled]
        counts = np.maximum(np.bincount(classes, minlength=len(shares)), 1)
        # Each of tri-training's networks begins on its own bootstrap sample, held as a count for each image.
        copies = self._rng.poisson(1, (members, len(classes))) if members > 1 else np.ones((1, len(classes)))
        self._labelled_prior, self._unlabelled_prior, self._copies = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (np.log(counts), np.log(shares), copies)
        )
        self._rounds = None
        if recipe.algorithm == "tri_training" and task.unlabelled:
            self._rounds = TriTraining(POOL_SIZE, self._rng)
            self._pool = task.unlabelled(self._rng, POOL_SIZE)
            self._next_round_at = RAMP[0]
        self._rate = torch.zeros((), device=device)
        self.used = torch.zeros((), device=device)
        self._optimiser = new_optimiser(networks, recipe, self._rate)
        self.steps: dict[bool, Callable[..., Tensor]] = {
            each: CudaGraphFunction(self.update, device) for each in (False, True)
        }

    def step(self, done: float) -> Tensor:
        """Take one training step and return its loss. `done` is the share of training that is over."""
        recipe = self._recipe
        peak_rate = recipe.learning_rate or DEFAULT_LEARNING_RATE[recipe.optimiser]
        rate = peak_rate * math.cos(7 * math.pi * done / 16)  # FixMatch's cosine decay
        weight = min((done - RAMP[0]) / (RAMP[1] - RAMP[0]), 1.0)
        drawn = [
            np.array([rate * min(done / WARM_UP_SHARE, 1), weight], np.float32),
            self._task.hosts(self._rng, BATCH),
        ]
        if semi_supervised := bool(self._loss and weight > 0):
            drawn += self._draw_unlabelled(done, BATCH * recipe.unlabelled_ratio)
        return self.steps[semi_supervised](*map(torch.from_numpy, drawn))

    def _draw_unlabelled(self, done: float, count: int) -> list[NDArray[Any]]:
        """Draw unlabelled images and, for tri-training, their pseudo-labels."""
        assert self._task.unlabelled
        if not self._rounds:
            return [self._task.unlabelled(self._rng, count)]
        if self._next_round_at <= done < 1:
            self._next_round_at += ROUND_SHARE
            labelled, classes, *_ = self._task.labelled
            updated = self._rounds.next_round(
                self._predict(labelled, self._labelled_prior),
                classes,
                self._predict(self._pool, self._unlabelled_prior),
            )
            self._copies[updated] = 1  # a network with pseudo-labels learns from all the labelled images
        picks = self._rng.integers(POOL_SIZE, size=count)
        return [self._pool[picks], self._rounds.pseudo_labels[:, picks]]

    @torch.no_grad()
    def _predict(self, batch: NDArray[np.floating], prior: Tensor) -> Ints:
        """The class that each network gives to each image, as (member, image)."""
        self._networks.eval()
        logits = self._logits(torch.tensor(batch, device=prior.device).float().nan_to_num())
        self._networks.train()
        return (logits + prior).argmax(dim=-1).cpu().numpy()

    def update(
        self,
        schedule: Tensor,
        hosts: Tensor,
        unlabelled: Tensor | None = None,
        pseudo_labels: Tensor | None = None,
    ) -> Tensor:
        """Update the weights from one batch, and return the loss. On a GPU this method becomes a CUDA graph.

        `schedule` holds the learning rate and the weight of the unlabelled loss.
        """
        rate, weight = schedule
        picks = self._tensor_rng.integers(self._copies.shape[1], BATCH)
        batch, classes, *further = (tensor[picks] for tensor in self._labelled)
        batch = self._task.augment_labelled(batch, *further, hosts.float().nan_to_num(), self._tensor_rng)
        if unlabelled is not None:
            weak_logits, strong = self._weak_and_strong_views(
                unlabelled.float().nan_to_num(), batch[:PROBES], classes[:PROBES]
            )
            batch = torch.cat([batch, strong])

        logits = self._logits(batch)
        loss = (
            self._copies[:, picks] * cross_entropy(logits[:, :BATCH] + self._labelled_prior, classes)
        ).mean(1)
        if unlabelled is not None:
            assert self._loss
            targets = weak_logits + self._unlabelled_prior if pseudo_labels is None else pseudo_labels
            losses, used = self._loss(targets, logits[:, BATCH:] + self._unlabelled_prior)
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
    def _weak_and_strong_views(
        self, unlabelled: Tensor, probes: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits of the unlabelled images after weak augmentation, and the same images after strong
        augmentation.

        The `probes`, which are labelled images, are strongly augmented too, so that CTAugment learns which
        strengths are safe.
        """
        weak = self._task.weak(unlabelled, self._tensor_rng)
        strong, choices = self._strong(torch.cat([weak, probes]), PROBES)
        self._networks.eval()
        logits = self._logits(torch.cat([weak, strong[-PROBES:]]))
        self._networks.train()
        right = (-cross_entropy(logits[:, -PROBES:] + self._labelled_prior, classes)).exp().mean(dim=0)
        self._strong.learn(choices[-PROBES:], right)
        return logits[:, :-PROBES], strong[:-PROBES]

    def _logits(self, batch: Tensor) -> Tensor:
        """The logits of each network, as (member, image, class)."""
        inputs = self._task.network_input(batch)
        with torch.autocast(batch.device.type, torch.bfloat16, self.mixed_precision, cache_enabled=False):
            return torch.stack([network(inputs) for network in self._networks]).float()


def train(
    networks: nn.ModuleList,
    recipe: Recipe,
    task: Task,
    device: torch.device,
    advance: Callable[[float], None],
) -> float | None:
    """Train the networks in place, and return the share of unlabelled images that the last steps used.

    `advance` is called with each step's share of the work, and may raise to stop training.
    """
    trainer = Trainer(networks, recipe, task, device)
    for step in range(1, recipe.steps + 1):
        loss = trainer.step(step / recipe.steps)
        if step % CHECK_EVERY == 0 and not loss.isfinite():
            raise DivergedError
        advance(1 / recipe.steps)
    if not all(tensor.isfinite().all() for tensor in trainer.average.state_dict().values()):
        raise DivergedError
    networks.load_state_dict(trainer.average.state_dict())
    networks.requires_grad_(False).eval().zero_grad()
    return float(trainer.used) or None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Within this block, new layers get first weights that depend only on the seed."""
    with _SEEDING:  # layers draw from the process's one generator
        torch.manual_seed(seed)
        yield


def strip_task(model: Model, dataset: Dataset) -> Task:
    """The task of naming what a site's strips of track show."""
    kinds = len(dataset.classes) - 1
    return Task(
        labelled=dataset.labelled.arrays(),
        hosts=dataset.healthy,
        augment_labelled=augment.labelled,
        unlabelled=dataset.unlabelled,
        unlabelled_shares=[UNLABELLED_HEALTHY_SHARE, *[(1 - UNLABELLED_HEALTHY_SHARE) / kinds] * kinds],
        weak=augment.weak,
        strong=augment.STRONG,
        network_input=lambda strips: model.image(augment.crop(strips)),
    )


def new_model(recipe: Recipe, dataset: Dataset) -> Model:
    """An untrained model for the recipe and dataset, whose first weights depend only on the recipe's seed."""
    strips = dataset.labelled.strips
    scaling = None
    if images.FORMS[recipe.image].raw:
        level_db = strips[:, :, images.COUPLED]
        heard_db = level_db[level_db != 0] if level_db.any() else level_db  # masked points read as 0
        scaling = [10 ** (float(heard_db.min()) / 20), 10 ** ((float(heard_db.max()) + 1e-3) / 20)]
    members = METHODS[recipe.algorithm].members
    design = Design(
        dataset.classes, recipe.network, members, recipe.image, strips.shape[3], recipe.interval, scaling
    )
    with seeded(recipe.seed):
        return Model(design)


def fit(
    recipe: Recipe, dataset: Dataset, device: torch.device, advance: Callable[[float], None]
) -> FittedModel:
    """Train a site's model on its dataset."""
    model = new_model(recipe, dataset).to(device)
    used = train(model.members, recipe, strip_task(model, dataset), device, advance)
    return FittedModel(model.cpu().eval(), used or dataset.pseudo_labelled_share)
