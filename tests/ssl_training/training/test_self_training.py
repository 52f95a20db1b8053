from dataclasses import replace

import numpy as np
import torch

from slabwatch.site.training_recipe import Recipe
from ssl_training.training import self_training
from tests.support.toy_dataset import toy_dataset


def test_each_kind_takes_its_surest_places_first_and_a_doubtful_place_is_never_labelled():
    probabilities = np.array([[0, 0.99, 0.01], [0, 0.98, 0.02], [0, 0.2, 0.8], [0, 0.45, 0.55], [0, 0, 0]])
    assert self_training.pseudo_labels(probabilities, 0.5).tolist() == [1, 0, 2, 0, 0]
    assert self_training.pseudo_labels(probabilities, 1).tolist() == [1, 1, 2, 0, 0]


def test_unlisted_places_are_labelled_rightly_and_then_trained_on(monkeypatch):
    dataset, other = toy_dataset(bands=1)
    # A halved signature marks the unlisted places' images.
    places = [other.part(np.flatnonzero(other.classes == kind)[:30]) for kind in (2, 1)]
    unlisted = [replace(each, classes=0 * each.classes, signatures=each.signatures / 2) for each in places]
    taught, strip_task = [], self_training.loop.strip_task
    monkeypatch.setattr(
        self_training.loop, "strip_task", lambda model, data: taught.append(data) or strip_task(model, data)
    )
    done = []
    dataset = replace(dataset, unlisted=unlisted, listed_places=[1, 1])
    fitted = self_training.fit(Recipe(network="lenet", steps=200), dataset, torch.device("cpu"), done.append)
    last = taught[-1].labelled
    peaks = {(int(kind), float(each.max())) for kind, each in zip(last.classes, last.signatures, strict=True)}
    assert peaks == {(0, 0), (1, 5), (1, 2.5), (2, 4), (2, 2)} and fitted.unlabelled_used == 1
    assert np.bincount(last.classes).tolist() == np.bincount(dataset.labelled.classes).tolist()
    assert round(sum(done), 6) == 1
