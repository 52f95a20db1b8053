"""Class balancing: the DAS paper's five ways to give rare kinds as many training samples as common ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from imblearn.under_sampling import EditedNearestNeighbours, TomekLinks

from slabwatch.arrays import F32, Bools, Ints
from slabwatch.site.training_recipe import Balancer
from ssl_training.data.oversampling import NEIGHBOURS, mwmote, safe_level

Oversampler = Callable[[F32, Bools, int, np.random.Generator], F32]
"""Makes new samples of one class, given all samples, a mask of that class and how many are wanted."""

MIN_KEPT_SHARE = 0.5
"""Cleaning, which drops samples that lie among another class, is skipped for a class unless at least this
share of the class would survive it.

A class that would lose most of its samples to cleaning is faint rather than mislabelled, so its samples are
kept.
"""


def _from_library(sampler: Any) -> Oversampler:
    def oversample(samples: F32, in_class: Bools, count: int, rng: np.random.Generator) -> F32:
        size = int(in_class.sum())
        made, _ = sampler(
            sampling_strategy={1: size + count},
            k_neighbors=min(NEIGHBOURS, size - 1),
            random_state=rng.integers(2**31),
        ).fit_resample(samples, in_class.astype(int))
        return np.asarray(made[len(samples) :], np.float32)

    return oversample


def _edited_neighbours() -> Any:
    """The cleaner that drops a sample if most of its neighbours are of another class.

    The default of imbalanced-learn is not used, because it drops a sample if any neighbour is of another
    class, which erases whole classes from noisy data.
    """
    return EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")


BALANCERS: dict[Balancer, tuple[Oversampler | None, Callable[[], Any] | None]] = {
    "s_enn": (_from_library(SMOTE), _edited_neighbours),
    "smote_tl": (_from_library(SMOTE), lambda: TomekLinks(sampling_strategy="all")),
    "borderline_1": (_from_library(BorderlineSMOTE), None),
    "mwmote": (mwmote, None),
    "safe_level": (safe_level, None),
    "none": (None, None),
}
"""Each balancer's oversampler, and the cleaner that afterwards drops samples that lie among another class."""


def balance(
    name: Balancer,
    samples: F32,
    classes: Ints,
    size: int,
    rng: np.random.Generator,
    compared: slice = slice(None),
) -> tuple[F32, Ints]:
    """Oversample each class of samples (sample, feature) towards `size`, clean them, and return their
    classes.

    A class stays smaller than `size` if the method finds no sample to start from. Cleaning compares every
    sample with every other, so to save time it looks only at the `compared` columns.
    """
    oversample, cleaner = BALANCERS[name]
    parts = [(samples, classes)]
    for number, count in enumerate(np.bincount(classes).tolist()):
        if oversample and 1 < count < size:
            made = oversample(samples, classes == number, size - count, rng)
            parts.append((made, np.full(len(made), number)))
    samples = np.concatenate([part[0] for part in parts])
    classes = np.concatenate([part[1] for part in parts])
    if cleaner is None or len(np.unique(classes)) < 2:
        return samples, classes
    kept = np.zeros(len(classes), bool)
    cleaning = cleaner()
    cleaning.fit_resample(samples[:, compared], classes)
    kept[cleaning.sample_indices_] = True
    collapsed = np.bincount(classes, kept) < MIN_KEPT_SHARE * np.bincount(classes)
    kept |= collapsed[classes]
    return samples[kept], classes[kept]
