"""Another site's model on a line that it was not trained for, to measure what scoring costs there."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from models.classifier import images
from models.classifier.bundle import FOLDER, live_version, load_bundle
from simulator.scans import Scans
from simulator.traffic import Train
from slabwatch.observations.scores import Scores
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from tests.support.processes import write_site
from tests.support.simulated_weeks import replayed

HELP = "a simulated site's folder, whose live model is to score the line; see benchmarks.daemon"
SPARE_TRAINS, HEADWAY_S = 8, 3600


def site_with_model(
    folder: Path, lender: Path | None, start: float, scans_of: Callable[[list[Train]], Scans]
) -> Path:
    """A site.yaml. With a lender, enough trains have passed before `start` for the next to make images."""
    if lender is None:
        return write_site(folder)
    state_dir = load_site(lender / "site.yaml").state_dir
    manifest = load_bundle(state_dir, live_version(state_dir) or "").manifest
    config = write_site(folder, name=manifest.site, simulated=True)
    count = 2 * (images.trains_needed(manifest.design.interval) + SPARE_TRAINS)
    trains = [Train(start - HEADWAY_S * (count - number), (-1) ** number, 300) for number in range(count)]
    site = load_site(config)
    replayed(site, scans_of(trains))
    shutil.copytree(state_dir / FOLDER, site.state_dir / FOLDER)
    return config


def images_scored(store: Store) -> int:
    rows = store.db.execute("SELECT scores FROM scans WHERE scores IS NOT NULL")
    return sum(int(np.isfinite(Scores.unpack(packed).defect).sum()) for (packed,) in rows)
