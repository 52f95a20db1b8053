"""A simple model that a network ought to beat: logistic regression on the mean of an image's three trains."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from slabwatch.arrays import F32
from ssl_training.data.dataset import Dataset
from ssl_training.evaluation.cross_validation import ABSENT_LOGIT, ScoreFunction
from ssl_training.training import augment


def fit_linear(dataset: Dataset) -> ScoreFunction:
    """Fit the regression to the same labelled images as the network, shifted and reversed in the same way."""
    labelled = dataset.labelled
    rng = augment.TensorRng(torch.Generator().manual_seed(0))
    strips = augment.crop(augment.weak(torch.from_numpy(labelled.strips), rng, augment.SHIFT_M)).numpy()
    present = np.unique(labelled.classes)
    regression = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000)
    if len(present) > 1:
        regression.fit(_features(strips), labelled.classes)

    def score(strips: NDArray[np.floating]) -> F32:
        logits = np.full((len(strips), len(dataset.classes)), ABSENT_LOGIT, np.float32)
        logits[:, present] = (
            regression.predict_log_proba(_features(strips)).clip(ABSENT_LOGIT) if len(present) > 1 else 0
        )
        return logits

    return score


def _features(strips: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.asarray(np.nan_to_num(strips.astype(np.float64)).mean(axis=1).reshape(len(strips), -1) / 5)
