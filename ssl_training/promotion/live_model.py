"""Scores the live model on the scans that are stored now, so that the gate can compare a candidate
with it.
"""

from functools import cached_property

import structlog
import torch

from models.classifier.bundle import Bundle
from models.classifier.predictor import Classifier
from slabwatch.site.config import Site
from ssl_training.data.corpus import Corpus
from ssl_training.data.folds import no_hold_out
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.caveats import shows_kinds_apart
from ssl_training.evaluation.cross_validation import predict_places
from ssl_training.evaluation.metrics import ClassificationMetrics
from ssl_training.promotion import gate
from ssl_training.promotion.gate import CalibratedPredictions, RecallRecord

log = structlog.get_logger()


class LiveModelStandard:
    """The model that is live now, with the gate's checks that compare a candidate with it."""

    def __init__(self, bundle: Bundle, site: Site, corpus: Corpus, device: torch.device) -> None:
        self._site = site
        self._manifest = bundle.manifest
        design = bundle.manifest.design
        standard = bundle.manifest.evaluation["standard"]
        self._score = Classifier(bundle, device, log.warning).logits
        self._labels = corpus.labels_of_model(design)
        predictions = predict_places(self._score, self._labels.history, self._labels.places)
        self._predictions = CalibratedPredictions(
            ClassificationMetrics(design.classes, predictions, site.defect_kinds), self._manifest.calibration
        )
        # A new map moves the places, so the record then no longer says which ones the model was trained on.
        self._record: RecallRecord | None = (
            standard["record"] if standard["maps"] == corpus.maps_version else None
        )

    def refuses_trial(self, metrics: ClassificationMetrics, nameable: list[str]) -> str | None:
        """The reason to refuse a recipe on its cross-validation results alone, or None if there is none."""
        manifest, defect_kinds = self._manifest, self._site.defect_kinds
        # A stored model of version 0.1.0 may name the only kind that it has seen, which sets no standard.
        earned = manifest.nameable if shows_kinds_apart(manifest.evaluation["kinds"], defect_kinds) else []
        lost = gate.refuse_lost_kind(nameable, earned, defect_kinds)
        return lost or gate.refuse_worse_than_live(*self._gain(metrics))

    def refuses_model(self, candidate: CalibratedPredictions) -> str | None:
        """The reason to refuse a fitted candidate for missing a defect that the live model detects,
        or None.
        """
        return gate.refuse_lost_defect(
            candidate, self._predictions, lambda: self._threshold_today, self._labels.position
        )

    def next_record(self, metrics: ClassificationMetrics, record: RecallRecord) -> RecallRecord:
        """The recalls that later candidates must match if the candidate with these metrics goes live."""
        return (
            gate.keep_live_recalls(record, self._record)
            if self._record and self._gain(metrics)[0] < 0
            else record
        )

    def _gain(self, metrics: ClassificationMetrics) -> tuple[float, float]:
        return gate.gain_over_live(metrics, self._predictions, self._record) if self._record else (0, 0)

    @cached_property
    def _threshold_today(self) -> float:
        """The threshold that the live model would need to keep within the site's present false-case budget,
        on the scans that are stored now.
        """
        labels = self._labels
        manifest = self._manifest
        sample = false_cases.sample_healthy_track(self._score, labels, no_hold_out(labels).train_track)
        curve = false_cases.false_case_curve(
            sample, labels, manifest.calibration, manifest.design.classes, self._site.defect_kinds
        )
        return curve.threshold_for(self._site.training.false_cases_per_week)
