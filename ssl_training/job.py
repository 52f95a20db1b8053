"""The nightly job: a candidate if anything is new, made live if it passes the gate."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import structlog
import torch

from models.bundle import FOLDER, Bundle, live_version, load_bundle
from models.classifier import Classifier
from models.device import describe_device, pick_device
from slabwatch.config import Site
from slabwatch.errors import SlabwatchError
from slabwatch.store.database import Store
from ssl_training import shelf
from ssl_training.candidate import make_candidate
from ssl_training.corpus import Corpus
from ssl_training.loop import DivergedError
from ssl_training.workshop import OutOfTimeError, Workshop

log = structlog.get_logger()


@dataclass(frozen=True)
class Outcome:
    outcome: Literal["promoted", "refused", "skipped"]
    reason: str | None = None
    bundle: Bundle | None = None


def train(site: Site, store: Store, show: Callable[[float], None], force: bool = False) -> Outcome:
    device = pick_device(site.device)
    if (site.state_dir / FOLDER / shelf.PARTIAL).exists():
        log.warning("an earlier run was stopped while it wrote a model; the live one was not touched")
    with Workshop(device, site.training.budget_minutes) as workshop:
        workshop.show = show
        corpus = Corpus(site, store, tick=workshop.tick)
        basis = f"{corpus.fingerprint} {site.name} {site.training}"
        live = _live(site, corpus, device)
        sound = live or live_version(site.state_dir) is None
        if basis == store.fact("trained_on") and sound and not force:
            outcome = Outcome("skipped", "no scan, label or setting is new since the last run")
        else:
            log.info("training", device=describe_device(device))
            try:
                bundle = make_candidate(workshop, site, corpus, live)
            except (DivergedError, OutOfTimeError) as error:
                outcome = Outcome("refused", str(error))
            else:
                shelf.shelve(site.state_dir, bundle)
                store.set_fact("trained_on", basis)
                outcome = Outcome(
                    "refused" if bundle.manifest.refusal else "promoted", bundle.manifest.refusal, bundle
                )
    store.set_fact(
        "training", {"finished_at": time.time(), "outcome": outcome.outcome, "reason": outcome.reason}
    )
    return outcome


def _live(site: Site, corpus: Corpus, device: torch.device) -> Classifier | None:
    """The model to beat. One that the daemon cannot use sets no standard."""
    if (version := live_version(site.state_dir)) is None:
        return None
    try:
        bundle = load_bundle(site.state_dir, version)
        if bundle.manifest.site == site.name and bundle.manifest.fits(corpus.bands, corpus.simulated):
            return Classifier(bundle, device, log.warning)
    except SlabwatchError as error:
        log.warning("live model not loaded", cause=str(error))
    return None
