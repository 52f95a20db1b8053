"""Copies another site's trained model to a benchmark's simulated site, so that scoring can be timed without
training first.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from models.classifier import images
from models.classifier.bundle import FOLDER, live_version, load_bundle
from models.parameters import DEFAULTS
from simulator.scans import Scans
from simulator.traffic import Train
from slabwatch.observations.scores import Scores
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from tests.support.processes import write_site
from tests.support.simulated_weeks import replayed

HELP = "the folder of a simulated site whose live model scores the line; see benchmarks.daemon.cpu_cost"
SPARE_TRAINS = 8
"""The number of extra trains replayed in each direction, beyond the fewest that the model needs to score."""
HEADWAY_S = 3600


def site_with_model(
    folder: Path, model_site: Path | None, start: float, scans_of: Callable[[list[Train]], Scans]
) -> Path:
    """Write a site that uses the live model of `model_site`, if one is given, and return its site.yaml.

    Enough trains are replayed before `start` that the model can score the very next train.
    """
    if model_site is None:
        return write_site(folder)
    state_dir = load_site(model_site / "site.yaml").state_dir
    manifest = load_bundle(state_dir, live_version(state_dir) or "").manifest
    config = write_site(folder, name=manifest.site, simulated=True)
    count = 2 * (
        images.trains_needed(manifest.design.interval) + DEFAULTS.baseline.warm_up_trains + SPARE_TRAINS
    )
    trains = [Train(start - HEADWAY_S * (count - number), (-1) ** number, 300) for number in range(count)]
    site = load_site(config)
    replayed(site, scans_of(trains))
    shutil.copytree(state_dir / FOLDER, site.state_dir / FOLDER)
    return config


def images_scored(store: Store) -> int:
    """Return how many images the model has scored, to show that a benchmark really ran it."""
    rows = store.db.execute("SELECT scores FROM scans WHERE scores IS NOT NULL")
    return sum(int(np.isfinite(Scores.unpack(packed).defect).sum()) for (packed,) in rows)
