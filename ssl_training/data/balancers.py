"""The DAS paper's five ways to bring every kind up to the commonest one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from imblearn.under_sampling import EditedNearestNeighbours, TomekLinks

from slabwatch.arrays import F32, Bools, Ints
from slabwatch.site.training_recipe import Balancer
from ssl_training.data.oversampling import NEIGHBOURS, mwmote, safe_level

Oversampler = Callable[[F32, Bools, int, np.random.Generator], F32]

LEAST_KEPT_SHARE = 0.5
"""A cleaning that would leave less of a class is refused for that class: it is faint, not mislabelled."""


def _from_library(sampler: Any) -> Oversampler:
    def oversample(samples: F32, own: Bools, count: int, rng: np.random.Generator) -> F32:
        size = int(own.sum())
        made, _ = sampler(
            sampling_strategy={1: size + count},
            k_neighbors=min(NEIGHBOURS, size - 1),
            random_state=rng.integers(2**31),
        ).fit_resample(samples, own.astype(int))
        return np.asarray(made[len(samples) :], np.float32)

    return oversample


def _edited_neighbours() -> Any:
    """By majority. The default, unanimity, erases whole classes from noisy data."""
    return EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")


BALANCERS: dict[Balancer, tuple[Oversampler | None, Callable[[], Any] | None]] = {
    "s_enn": (_from_library(SMOTE), _edited_neighbours),
    "smote_tl": (_from_library(SMOTE), lambda: TomekLinks(sampling_strategy="all")),
    "borderline_1": (_from_library(BorderlineSMOTE), None),
    "mwmote": (mwmote, None),
    "safe_level": (safe_level, None),
    "none": (None, None),
}


def balance(
    name: Balancer,
    samples: F32,
    classes: Ints,
    size: int,
    rng: np.random.Generator,
    compared: slice = slice(None),
) -> tuple[F32, Ints]:
    """Bring each class up to `size`, as far as the method finds anything to start from.

    Cleaning sets every sample against every other, so it looks only at the `compared` columns.
    """
    oversample, cleaner = BALANCERS[name]
    parts = [(samples, classes)]
    for number, count in enumerate(np.bincount(classes).tolist()):
        if oversample and 1 < count < size:
            made = oversample(samples, classes == number, size - count, rng)
            parts.append((made, np.full(len(made), number)))
    samples, classes = (
        np.concatenate([part[0] for part in parts]),
        np.concatenate([part[1] for part in parts]),
    )
    if cleaner is None or len(np.unique(classes)) < 2:
        return samples, classes
    kept = np.zeros(len(classes), bool)
    (cleaning := cleaner()).fit_resample(samples[:, compared], classes)
    kept[cleaning.sample_indices_] = True
    collapsed = np.bincount(classes, kept) < LEAST_KEPT_SHARE * np.bincount(classes)
    kept |= collapsed[classes]
    return samples[kept], classes[kept]
