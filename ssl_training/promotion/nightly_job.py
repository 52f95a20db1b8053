"""The nightly job: a candidate if anything is new, made live if it passes the gate."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import structlog

from models.classifier.bundle import FOLDER, Bundle, live_version, load_bundle
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from ssl_training.data.corpus import Corpus
from ssl_training.promotion import registry

log = structlog.get_logger()


@dataclass(frozen=True)
class Outcome:
    outcome: Literal["promoted", "refused", "skipped"]
    reason: str | None = None
    bundle: Bundle | None = None


def train(site: Site, store: Store, show: Callable[[float], None], force: bool = False) -> Outcome:
    if (site.state_dir / FOLDER / registry.PARTIAL).exists():
        log.warning("an earlier run was stopped while it wrote a model; the live one was not touched")
    corpus = Corpus(site, store)
    live = _live(site, corpus)
    if not force and (reason := _needless(site, store, corpus, live)):
        outcome = Outcome("skipped", reason)
    else:
        outcome = _attempt(site, corpus, live, show)
    if outcome.bundle:
        registry.shelve(site.state_dir, outcome.bundle)
        store.set_fact("trained_on", [corpus.teaching, corpus.experience, live_version(site.state_dir)])
    store.set_fact(
        "training", {"finished_at": time.time(), "outcome": outcome.outcome, "reason": outcome.reason}
    )
    return outcome


def _attempt(site: Site, corpus: Corpus, live: Bundle | None, show: Callable[[float], None]) -> Outcome:
    """These imports take seconds, which a night with nothing new is spared."""
    from models.classifier.device import describe_device, pick_device
    from ssl_training.promotion.candidate import make_candidate
    from ssl_training.training.fit_pool import OutOfTimeError, Workshop
    from ssl_training.training.loop import DivergedError

    with Workshop(pick_device(site.device), site.training.budget_minutes) as workshop:
        workshop.show, corpus.tick = show, workshop.tick
        log.info("training", device=describe_device(workshop.device))
        try:
            bundle = make_candidate(workshop, site, corpus, live)
        except (DivergedError, OutOfTimeError) as error:
            return Outcome("refused", str(error))
    return Outcome("refused" if bundle.manifest.refusal else "promoted", bundle.manifest.refusal, bundle)


def _needless(site: Site, store: Store, corpus: Corpus, live: Bundle | None) -> str | None:
    teaching, experience, left_live = store.fact("trained_on") or (None, None, None)
    version = live_version(site.state_dir)
    if teaching != corpus.teaching or (version and not live):
        return None
    if version != left_live:
        return (
            "someone has chosen which model is live, and no label or setting has changed since (see --force)"
        )
    return "no scan, label or setting is new since the last run" if experience == corpus.experience else None


def _live(site: Site, corpus: Corpus) -> Bundle | None:
    """The model to beat. One that the daemon cannot use sets no standard."""
    if (version := live_version(site.state_dir)) is None:
        return None
    try:
        bundle = load_bundle(site.state_dir, version)
    except SlabwatchError as error:
        log.warning("live model not loaded", cause=str(error))
        return None
    fits = bundle.manifest.site == site.name and bundle.manifest.fits(corpus.newest_bands, corpus.simulated)
    return bundle if fits else None
