"""The live model on today's history: the standard that a candidate must meet."""

from functools import cached_property

import structlog
import torch

from models.classifier import images
from models.classifier.bundle import Bundle
from models.classifier.predictor import Classifier
from slabwatch.site.config import Site
from ssl_training.data.corpus import Corpus
from ssl_training.data.folds import whole
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.cross_validation import answers_at
from ssl_training.evaluation.metrics import Marks
from ssl_training.promotion import gate
from ssl_training.promotion.gate import Record, Witness

log = structlog.get_logger()


class Incumbent:
    def __init__(self, bundle: Bundle, site: Site, corpus: Corpus, device: torch.device) -> None:
        self._site, self._manifest = site, bundle.manifest
        design, standard = bundle.manifest.design, bundle.manifest.evaluation["standard"]
        self._score = Classifier(bundle, device, log.warning).logits
        self._labels = corpus.labels_for(design.bands, images.FORMS[design.image].raw, design.interval)
        answers = answers_at(self._score, self._labels.history, self._labels.places)
        self._witness = Witness(Marks(design.classes, answers, site.defect_kinds), self._manifest.calibration)
        # A new map has moved the places, so that the record no longer says which of them it was taught.
        self._record: Record | None = standard["record"] if standard["maps"] == corpus.maps_version else None

    def refuses_trial(self, marks: Marks, nameable: list[str]) -> str | None:
        """Judges a recipe by its answers on unseen places, before it is fitted to all of them."""
        lost = gate.loses_a_kind(nameable, self._manifest.nameable, self._site.defect_kinds)
        return lost or gate.worse_than_live(*self._gain(marks))

    def refuses_model(self, candidate: Witness) -> str | None:
        return gate.loses_a_defect(candidate, self._witness, lambda: self._doubt_today)

    def handed_on(self, marks: Marks, record: Record) -> Record:
        """The record that the next candidate must meet, if this one goes live."""
        return gate.carried_on(record, self._record) if self._record and self._gain(marks)[0] < 0 else record

    def _gain(self, marks: Marks) -> tuple[float, float]:
        return gate.gain_over_live(marks, self._witness, self._record) if self._record else (0, 0)

    @cached_property
    def _doubt_today(self) -> float:
        """What today's history and budget would ask of it."""
        labels, manifest = self._labels, self._manifest
        survey = false_cases.survey(self._score, labels, whole(labels).open)
        exposure = false_cases.exposure(
            survey, labels, manifest.calibration, manifest.design.classes, self._site.defect_kinds
        )
        return exposure.doubt_for(self._site.training.false_cases_per_week)
