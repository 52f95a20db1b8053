from typing import get_args

import numpy as np
import pytest
import torch

from models.classifier.inference import InferenceModel
from slabwatch.site.training_recipe import Algorithm, Image, Network, Optimiser, Recipe
from ssl_training.training import algorithms, augment
from ssl_training.training.ctaugment import BINS, CTAugment
from ssl_training.training.fit_pool import FitPool
from ssl_training.training.loop import fit
from ssl_training.training.tri_training import NO_LABEL
from tests.support import digits
from tests.support.toy_dataset import toy_dataset

CPU = torch.device("cpu")
DEVICES = [CPU, *[torch.device("cuda")] * torch.cuda.is_available()]
DATASET, TEST = toy_dataset(bands=1)
STRIPS = torch.from_numpy(TEST.strips)


def seeded_rng():
    return augment.TensorRng(torch.Generator().manual_seed(0))


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize(
    "choice",
    [
        *({"algorithm": each} for each in get_args(Algorithm) if each != "label_propagation"),
        *({"optimiser": each, "algorithm": "supervised"} for each in get_args(Optimiser)[1:]),
        *({"image": each, "algorithm": "supervised"} for each in get_args(Image)[:4]),
    ],
    ids=lambda choice: next(iter(choice.values())),
)
def test_every_choice_learns(choice, device):
    fitted = fit(Recipe(network="lenet", steps=100, **choice), DATASET, device, lambda share: None)
    called = InferenceModel(fitted.model, device)(augment.crop(STRIPS).numpy()).argmax(axis=1)
    assert np.mean(called == TEST.classes) > (0.5 if choice.get("image") in ("paper", "fragment") else 0.85)
    assert (fitted.unlabelled_used is None) == (choice["algorithm"] == "supervised")


@pytest.mark.parametrize("network", get_args(Network))
def test_every_network_trains_all_its_weights(network, monkeypatch):
    monkeypatch.setattr("ssl_training.training.loop.BATCH", 4)
    monkeypatch.setattr("ssl_training.training.loop.PROBES", 2)
    still, moved = (
        fit(
            Recipe(network=network, steps=1, learning_rate=rate, weight_decay=0),
            DATASET,
            CPU,
            lambda share: None,
        )
        for rate in (1e-6, 1)
    )
    pairs = zip(still.model.named_parameters(), moved.model.parameters(), strict=True)
    assert [name for (name, one), other in pairs if one.dim() > 1 and torch.equal(one, other)] == []


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_seed_repeats_even_with_fits_side_by_side(device):
    with FitPool(device) as fit_pool:
        fits = [
            fit_pool.fit(
                Recipe(network="lenet", steps=12, seed=seed), lambda: DATASET, lambda fitted: fitted.model
            )
            for seed in (1, 2, 1)
        ]
        one, other, again = (torch.cat([w.flatten() for w in each.result().parameters()]) for each in fits)
    assert torch.equal(one, again) and not torch.equal(one, other)


def test_unlabelled_digits_remove_a_quarter_of_the_errors():
    control, fixmatch = (
        digits.error(Recipe(algorithm=algorithm, steps=500, seed=1), labels_per_class=3)
        for algorithm in ("supervised", "fixmatch")
    )
    assert fixmatch < 0.75 * control and control < 0.15


def test_unlabelled_losses_follow_their_papers():
    guess = torch.tensor([[[0.97, 0.03], [0.85, 0.15], [0.4, 0.6]]]).log()
    logits = torch.tensor([0.5, 0.5]).log().expand_as(guess)
    loss, used = algorithms.fixmatch(guess, logits)
    assert used.tolist() == [[True, False, False]] and loss[0, 0] == pytest.approx(np.log(2))
    loss, used = algorithms.uda(guess, logits)
    sharp = np.array([0.85, 0.15]) ** 2.5 / (0.85**2.5 + 0.15**2.5)
    assert used.tolist() == [[True, True, False]] and loss[0, 1] == pytest.approx(
        sharp @ np.log(2 * sharp), 1e-4
    )
    assert algorithms.consistency(guess, logits)[0][0, 2] == pytest.approx(0.02, 1e-4)
    loss, used = algorithms.tri_training(torch.tensor([[NO_LABEL, 1, 0]]), guess)
    assert used.tolist() == [[False, True, True]] and loss[0, 2] == pytest.approx(-np.log(0.4))


@pytest.mark.parametrize("operation", augment.STRONG)
def test_a_strong_operation_changes_only_the_images_that_it_is_given_strength_for(operation):
    changed = operation(STRIPS[:8], torch.tensor([0.0, 1.0] * 4), seeded_rng())
    assert torch.isclose(changed, STRIPS[:8], atol=1e-4).flatten(1).all(dim=1).tolist() == [True, False] * 4


def test_ctaugment_gives_up_the_strengths_that_lose_the_class():
    strong, noise = CTAugment(augment.STRONG, seeded_rng()), augment.STRONG.index(augment.noise)
    for _ in range(40):
        _, choices = strong(STRIPS[:256], probes=256)
        assert (choices.sum(dim=(1, 2)) == 2).all()
        strong.learn(choices, 1 - choices[:, noise, BINS // 2 :].sum(dim=1))
    used = strong(STRIPS, probes=0)[1].sum(dim=0) > 0
    assert not used[noise, BINS // 2 :].any() and used.sum() == used.numel() - BINS // 2


def test_a_defect_that_appeared_moves_to_other_coupling_and_an_old_one_keeps_its_own(monkeypatch):
    monkeypatch.setattr(augment, "DRIFT_DB", 0)
    own, hosts = torch.zeros(2, 64, 3, 2, 1, 48)
    own[:, :, 0], hosts[:, :, 0] = 7.0, -3.0
    movable = torch.arange(64) < 32
    coupling = augment.labelled(own, torch.zeros(64, 3, 1, 48), movable, hosts, seeded_rng())[:, :, 0].mean(
        dim=(1, 2, 3)
    )
    assert coupling.tolist() == pytest.approx([-3] * 32 + [7] * 32, abs=1e-4)
