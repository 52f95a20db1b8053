"""The nightly job: if anything is new, train a candidate model, and make it live if it passes the gate."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import structlog

from models.classifier.bundle import FOLDER, Bundle, live_version, load_bundle
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_TRAINING, TRAINING_INPUTS, LastTraining, TrainingInputs
from ssl_training.data.corpus import Corpus
from ssl_training.promotion import registry

log = structlog.get_logger()


@dataclass(frozen=True)
class TrainingOutcome:
    """How a run of the nightly job ended, why, and the candidate's bundle if one was made."""

    outcome: Literal["promoted", "refused", "skipped"]
    reason: str | None = None
    bundle: Bundle | None = None


def train(site: Site, store: Store, show: Callable[[float], None], force: bool = False) -> TrainingOutcome:
    """Run the nightly job once, and record in the store what it was based on and how it ended.

    `show` is called with each further share of the work as it is done. `force` trains even if nothing is new.
    """
    if (site.state_dir / FOLDER / registry.PARTIAL).exists():
        log.warning("an earlier run was stopped while it wrote a model; the live one was not touched")
    corpus = Corpus(site, store)
    live = _usable_live_bundle(site, corpus)
    if not force and (reason := _reason_to_skip(site, store, corpus, live)):
        outcome = TrainingOutcome("skipped", reason)
    else:
        outcome = _train_candidate(site, corpus, live, show)
    if outcome.bundle:
        registry.add_bundle(site.state_dir, outcome.bundle)
        inputs = TrainingInputs(corpus.settings_digest, corpus.data_digest, live_version(site.state_dir))
        TRAINING_INPUTS.write(store, inputs)
    LAST_TRAINING.write(store, LastTraining(time.time(), outcome.outcome, outcome.reason))
    return outcome


def _train_candidate(
    site: Site, corpus: Corpus, live: Bundle | None, show: Callable[[float], None]
) -> TrainingOutcome:
    """Train and check a candidate. Torch is imported only here, so that a skipped night is quick."""
    from models.classifier.device import describe_device, pick_device
    from ssl_training.promotion.candidate import make_candidate
    from ssl_training.training.fit_pool import FitPool, OutOfTimeError
    from ssl_training.training.loop import DivergedError

    with FitPool(pick_device(site.device), site.training.budget_minutes) as fit_pool:
        fit_pool.show = show
        corpus.check_deadline = fit_pool.check_deadline
        log.info("training", device=describe_device(fit_pool.device))
        try:
            bundle = make_candidate(fit_pool, site, corpus, live)
        except (DivergedError, OutOfTimeError) as error:
            return TrainingOutcome("refused", str(error))
    return TrainingOutcome(
        "refused" if bundle.manifest.refusal else "promoted", bundle.manifest.refusal, bundle
    )


def _reason_to_skip(site: Site, store: Store, corpus: Corpus, live: Bundle | None) -> str | None:
    last = TRAINING_INPUTS.read(store)
    version = live_version(site.state_dir)
    if last is None or last.settings_digest != corpus.settings_digest or (version and not live):
        return None
    if version != last.live_version:
        return (
            "someone has chosen which model is live, and no label or setting has changed since (see --force)"
        )
    return (
        "no scan, label or setting is new since the last run"
        if last.data_digest == corpus.data_digest
        else None
    )


def _usable_live_bundle(site: Site, corpus: Corpus) -> Bundle | None:
    """The live model that a candidate must match, or None if there is none that the daemon could use."""
    if (version := live_version(site.state_dir)) is None:
        return None
    try:
        bundle = load_bundle(site.state_dir, version)
    except SlabwatchError as error:
        log.warning("live model not loaded", cause=str(error))
        return None
    fits = bundle.manifest.site == site.name and bundle.manifest.fits(corpus.newest_bands, corpus.simulated)
    return bundle if fits else None
