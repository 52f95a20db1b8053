"""Fits a candidate from the store and the ledger, and makes it live if it passes the gate."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import safetensors.torch
import structlog
import torch

from models import images
from models.bundle import Bundle, Manifest, make_live, save_bundle
from models.classifier import Classifier, new_network
from models.device import describe_device, pick_device
from models.recognition import THRESHOLD
from models.views import MIN_TRAINS
from slabwatch.config import Site
from slabwatch.errors import SlabwatchError
from slabwatch.site_state import SiteState
from slabwatch.store import scans
from slabwatch.store.database import Store
from slabwatch.times import rfc3339
from ssl_training import gate, labels
from ssl_training.batches import Batches
from ssl_training.history import History, build_history
from ssl_training.loop import fit

log = structlog.get_logger()


@dataclass(frozen=True)
class Outcome:
    version: str | None
    refusal: str | None
    """Why the candidate did not go live, if it did not."""
    manifest: Manifest | None


def train(site: Site, store: Store, advance: Callable[[float], None]) -> Outcome:
    state = SiteState(site, store)
    if not state.knowledge.labels():
        raise SlabwatchError(
            "no labels to train on: list known defects in the site's `ledger`, or confirm a case"
        )
    history, simulated = _history(site, store, state)
    places, healthy = labels.places(history, state.knowledge), labels.healthy(history, state.knowledge)
    if not places:
        raise SlabwatchError(
            "no listed place has been seen by enough trains: check that the ledger's chainages lie on the"
            " monitored track, and that trains have passed between its `found` and `repaired` dates"
        )
    newest = gate.held_back(history)[:, None]
    batches = Batches(history, places, healthy & ~newest, site.training.seed)
    device = pick_device(site.device)
    log.info("training", device=describe_device(device), scans=len(history.time), places=len(places))
    torch.manual_seed(site.training.seed)
    network = new_network(history.bands, len(batches.classes))
    if not fit(network, batches, site.training.steps, device, advance):
        return Outcome(None, "its loss stopped being a number", None)

    manifest = Manifest(
        site=site.name,
        simulated=simulated,
        classes=batches.classes,
        nameable=sorted({place.kind for place in places if place.signature is not None}),
        bands=history.bands,
        interval=site.training.interval,
        trained_at=rfc3339(time.time()),
        threshold=THRESHOLD,
        evaluation={},
    )
    weights = safetensors.torch.save(network.cpu().state_dict())
    candidate = Classifier(Bundle(manifest, weights), device)
    trial = gate.try_out(candidate, history, places, healthy & newest, site.defect_kinds)
    bundle = Bundle(replace(manifest, evaluation=asdict(trial)), weights)
    if trial.refusal is None:
        save_bundle(site.state_dir, bundle)
        make_live(site.state_dir, bundle.version)
    return Outcome(bundle.version, trial.refusal, bundle.manifest)


def _history(site: Site, store: Store, state: SiteState) -> tuple[History, bool]:
    """The scans that are of a kind with the newest, and whether they are simulated."""
    bands, simulated = scans.latest_kind(store) or (1, False)
    bands, simulated = 1 if scans.has_one_band(store) else bands, simulated or site.simulated
    alike = (
        scan for scan in scans.read_scans(store, state.maps) if scan.suits(bands, simulated, site.simulated)
    )
    history = build_history(alike, state.knowledge, bands, site.training.interval, site.state_dir)
    needed = images.trains_needed(site.training.interval) + MIN_TRAINS + labels.MIN_IMAGES
    if history is None or (history.merged[:, 0] >= 0).sum() < MIN_TRAINS + labels.MIN_IMAGES:
        raise SlabwatchError(
            f"too few trains to train on: with `training.interval` {site.training.interval} it takes"
            f" {needed} in one direction; run or replay more first"
        )
    return history, simulated
