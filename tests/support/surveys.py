"""Replays simulated lines and the real trams into new sites and surveys them, for tests and the benchmark."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

from daemon.commissioning.survey_command import survey
from daemon.replay import replay
from simulator.line import Line
from simulator.scans import Scans, simulate_scans
from simulator.traffic import timetable
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from tests.support.processes import json_lines, write_site
from tests.support.real_recordings import TRAM_SPACING_M
from tests.support.simulated_weeks import START

TRAM_SPOT_M = 24 * TRAM_SPACING_M - 3, 29 * TRAM_SPACING_M + 3
"""The fibre of channels 24 to 29, where the raw rows of every tram are 10 to 20 dB up above 150 Hz."""
SAME_PLACE_M = 10


def first_day(line: Line, bands: int = 3, trains: int | None = None) -> Scans:
    return simulate_scans(line, timetable(line.seed, START, 1)[:trains], line.seed, bands)


def site_with_scans(folder: Path, scans: Scans) -> Path:
    """Replay the scans into a new site in this folder, and return the path of its site.yaml."""
    config = write_site(folder)
    scans.write(folder / "scans.npz")
    return _replayed(config, folder / "scans.npz")


def site_with_trams(folder: Path, data: Path, parts: range = range(5), first_row: int = 0) -> Path:
    """Replay some of the tram recording's files into a new site, and return the path of its site.yaml."""
    config = write_site(folder)
    rows = np.concatenate([np.load(data / "trams" / f"part-{part}.npy") for part in parts])
    np.save(folder / "rows.npy", rows[first_row:])
    return _replayed(config, folder / "rows.npy", rate_hz=625, spacing_m=TRAM_SPACING_M, start=START)


def _replayed(config: Path, file: Path, **sampling) -> Path:
    site = load_site(config)
    with Store(site.state_dir) as store:
        replay(site, store, [file], **sampling)
    return config


def surveyed(config: Path, **options) -> list[dict]:
    """Return the objects that `slabwatch survey --json` prints."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        survey(config=config, json=True, **options)
    return json_lines(out.getvalue())


def rank_of(places: list[dict], chainage_m: float) -> float:
    """Return the rank of the first listed place near this chainage, or infinity if there is none."""
    ranks = (place["rank"] for place in places if abs(place["chainage_m"] - chainage_m) <= SAME_PLACE_M)
    return next(ranks, np.inf)
