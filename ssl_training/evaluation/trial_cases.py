"""Plays each held-out place as a new case, train by train, to calibrate how cases are named.

A ledger has few places, and most of them are easy. So each place is also played weaker and stronger, mirrored
and a little off centre, which shows how the model's confidence relates to its mistakes.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, log

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from models.classifier import images
from models.classifier.bundle import Calibration
from models.classifier.detector import vote
from models.classifier.mean_image import LEAST_TRAINS, mean_image
from models.classifier.predictor import calibrated
from slabwatch.arrays import F32, Ints
from slabwatch.cases.case import UNKNOWN
from slabwatch.cases.naming import NAMING_PROBABILITY, kind_probabilities
from ssl_training.data.labelled_places import TRAINING_WIDTH, LabelledPlace, evenly_spaced
from ssl_training.data.scan_history import ScanHistory

VARIANTS = ((1.0, 0, 1), (0.6, -3, -1), (1.4, 3, -1))
"""The strength, the shift in metres and the direction with which each place is played."""
JUDGED_TRAINS = (4, 8, 16, 32, 64)
"""A trial case's name is judged after each of these numbers of votes."""
MAX_PLACES = 20
"""At most this many of a fold's places are played, to bound the work."""
USUAL_SHARPNESS, SHARPNESS_LOG_SD = 2.0, 0.6
"""The median and the spread of the sharpness's log-normal prior, which holds while the places are few."""


@dataclass(frozen=True)
class TrialCase:
    """A model's logits (train, class) for the mean image of a defect of this `kind`, after each train."""

    kind: str
    logits: F32


def play_cases(
    score: Callable[[NDArray[np.floating]], F32], history: ScanHistory, places: Sequence[LabelledPlace]
) -> list[TrialCase]:
    """Score the mean image after each of a place's trains, once for each of `VARIANTS`."""
    cases, played = [], JUDGED_TRAINS[-1] + 2 * LEAST_TRAINS
    for place in (places[at] for at in evenly_spaced(np.arange(len(places)), MAX_PLACES)):
        starts = np.linspace(0, max(len(place.scans) - played, 0), len(VARIANTS)).astype(int)
        for start, (strength, shift_m, direction) in zip(starts, VARIANTS, strict=True):
            scans = place.scans[start : start + played]
            trains = np.roll(
                _with_strength(history, place, scans, strength)[..., ::direction], shift_m, axis=-1
            )
            tracks = history.track[scans]
            means = (
                mean_image(trains[:seen][tracks[:seen] == tracks[seen - 1]])
                for seen in range(1, len(scans) + 1)
            )
            cases.append(TrialCase(place.kind, score(np.array([mean.strip for mean in means if mean]))))
    return cases


def _with_strength(history: ScanHistory, place: LabelledPlace, scans: Ints, strength: float) -> F32:
    """The place's strips (train, view, band, point), with its change multiplied by `strength`."""
    points = np.full(len(scans), place.point)
    trains = images.cut(history.planes, scans[:, None], points, TRAINING_WIDTH)[:, 0].astype(np.float32)
    if place.signature is not None:
        trains += np.multiply.outer((strength - 1) * place.gain(history.time[scans]), place.signature)[
            :, None
        ]
    return trains


@dataclass(frozen=True)
class NamingTrials:
    """How a model would have named the trial cases, if it may name only the `nameable` kinds of defect."""

    cases: Sequence[TrialCase]
    classes: Sequence[str]
    calibration: Calibration
    defect_kinds: Collection[str]
    nameable: Collection[str]

    @cached_property
    def _votes(self) -> list[tuple[str, list[tuple[dict[str, float], int]]]]:
        """Each defect's right name, and its mean prediction and number of trains whenever it is judged."""
        judged = []
        for case in (case for case in self.cases if case.kind in self.defect_kinds):
            probabilities = np.exp(calibrated(case.logits, self.calibration))
            looks = [
                (
                    vote(probabilities[:trains].mean(axis=0), self.classes, self.defect_kinds, self.nameable),
                    trains,
                )
                for trains in sorted({min(trains, len(probabilities)) for trains in JUDGED_TRAINS} - {0})
            ]
            judged.append((case.kind if case.kind in self.nameable else UNKNOWN, looks))
        return judged

    @cached_property
    def sharpness(self) -> float:
        """The most probable value of `Calibration.sharpness`. All the trials of one place count as one."""

        def loss(log_ratio: float) -> float:
            sharpness = USUAL_SHARPNESS * exp(log_ratio)
            surprise = sum(
                -log(kind_probabilities(votes, trains, sharpness).get(name, 1.0)) / len(looks)
                for name, looks in self._votes
                for votes, trains in looks
            )
            return surprise / len(VARIANTS) + (log_ratio / SHARPNESS_LOG_SD) ** 2 / 2

        return USUAL_SHARPNESS * exp(minimize_scalar(loss, bounds=(-3, 2)).x)

    def as_json(self) -> dict[str, dict[str, float]]:
        """By kind, the share of trials whose first name would have been `right`, and `wrong`."""
        first_names: dict[str, list[str]] = {}
        for name, looks in self._votes:
            sure = (
                kind
                for votes, trains in looks
                for kind, probability in kind_probabilities(votes, trains, self.sharpness).items()
                if probability >= NAMING_PROBABILITY and kind != UNKNOWN
            )
            first_names.setdefault(name, []).append(next(sure, UNKNOWN))
        return {
            kind: {
                "right": names.count(kind) / len(names),
                "wrong": sum(name not in (kind, UNKNOWN) for name in names) / len(names),
            }
            for kind, names in sorted(first_names.items())
            if kind != UNKNOWN
        }
