"""Self-training by place: the network labels the unlisted defects, and then learns from them.

The other algorithms guess a label for each image. But all of a place's trains show one defect, so here one
pseudo-label rests on the mean of many trains, whose noise cancels. The defect's change is measured like
that of a listed one, so augmentation can move it onto other track.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.special import softmax

from models.classifier.inference import InferenceModel
from models.classifier.mean_image import mean_image
from models.classifier.model import Model
from slabwatch.arrays import F64, Ints
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.dataset import Dataset, LabelledImages
from ssl_training.data.labelled_places import evenly_spaced
from ssl_training.training import loop
from ssl_training.training.loop import FittedModel

ROUNDS = ((0.4, 0.0), (0.25, 0.6), (0.35, 1.0))
"""Each round's share of the steps, and the share of each kind's confident pseudo-labels that it learns from.

The surest places come first, because they lead the network on to those that are less like a listed one.
"""
CONFIDENCE = 0.7
"""A place is pseudo-labelled only if one kind gets this share of its probability of a defect."""
LISTED_WEIGHT = 2
"""A listed place counts as much as this many pseudo-labelled ones."""


def fit(
    recipe: Recipe, dataset: Dataset, device: torch.device, advance: Callable[[float], None]
) -> FittedModel:
    """Train a site's model by any algorithm. Self-training with no unlisted place is supervised training."""
    if recipe.algorithm != "self_training" or not dataset.unlisted:
        return loop.fit(recipe, dataset, device, advance)
    model, taught = loop.new_model(recipe, dataset).to(device), dataset
    for number, (step_share, place_share) in enumerate(ROUNDS):
        if place_share:
            classes = pseudo_labels(_mean_probabilities(model, dataset, device), place_share)
            taught = replace(dataset, labelled=_with_pseudo_labelled(dataset, classes))
        steps = max(1, round(step_share * recipe.steps))
        loop.train(
            model.members.requires_grad_(True),
            replace(recipe, steps=steps, seed=(recipe.seed + number) % 2**31),
            loop.strip_task(model, taught),
            device,
            lambda share, of=step_share: advance(share * of),  # type: ignore[misc]
        )
    return FittedModel(model.cpu().eval(), float(np.mean(classes > 0)) or None)


def _mean_probabilities(model: Model, dataset: Dataset, device: torch.device) -> F64:
    """The prediction (place, class) for each unlisted place's mean image, or zeros if it shows no rise."""
    score, probabilities = (
        InferenceModel(model, device),
        np.zeros((len(dataset.unlisted), len(dataset.classes))),
    )
    for row, place in zip(probabilities, dataset.unlisted, strict=True):
        if mean := mean_image(np.concatenate(list(place.strips))):
            row[:] = softmax(score(mean.strip[None])[0])
    return probabilities


def pseudo_labels(probabilities: F64, share: float) -> Ints:
    """Return each place's class, or 0 for a place that gets no pseudo-label.

    Each kind takes the same `share` of its confident places, so that an easy kind crowds out no other.
    """
    kinds = probabilities[:, 1:] / np.maximum(probabilities[:, 1:].sum(axis=1, keepdims=True), 1e-12)
    calls, confidence = 1 + kinds.argmax(axis=1), kinds.max(axis=1)
    classes = np.zeros(len(calls), np.int64)
    for kind in np.unique(calls):
        sure = np.flatnonzero((calls == kind) & (confidence >= CONFIDENCE))
        classes[sure[np.argsort(-confidence[sure])][: int(np.ceil(share * len(sure)))]] = kind
    return classes


def _with_pseudo_labelled(dataset: Dataset, classes: Ints) -> LabelledImages:
    """Replace a share of each kind's images by its pseudo-labelled places', keeping the classes' balance."""
    labelled = dataset.labelled
    parts = [labelled.part(np.flatnonzero(labelled.classes == 0))]
    for kind, listed in enumerate(dataset.listed_places, start=1):
        own, places = np.flatnonzero(labelled.classes == kind), np.flatnonzero(classes == kind)
        each = len(own) // max(LISTED_WEIGHT * listed + len(places), 1)
        parts.append(labelled.part(evenly_spaced(own, len(own) - each * len(places))))
        for place in (dataset.unlisted[at] for at in places.tolist()):
            chosen = place.part(np.arange(each) * len(place.classes) // max(each, 1))
            parts.append(replace(chosen, classes=np.full(each, kind)))
    return LabelledImages.joined(parts)
