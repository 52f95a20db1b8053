"""Measures how high `slabwatch survey` ranks ringing spots and old defects, on simulated and tram data.

python -m benchmarks.detection.survey [LINES]
"""

import subprocess
import sys
import tempfile
import time
from itertools import combinations, count
from pathlib import Path

import numpy as np

from simulator.features import DEFECT_KINDS
from simulator.line import make_line
from slabwatch.store.database import Store
from slabwatch.store.passages import passages
from tests.support.external_paths import DATA
from tests.support.simulated_weeks import quiet_logs
from tests.support.surveys import TRAM_SPOT_M, first_day, rank_of, site_with_scans, site_with_trams, surveyed

FIRST_SEED = 1000
"""The survey's method was chosen on seeds 0 to 11, so it is measured on fresh seeds from this one up."""
FIRST_ROWS = (0, 1, 17, 333, 2500, 5000, 12_345, 20_000, 31_000, 45_000)
_FOLDER_NUMBERS = count()


def new_folder(scratch: Path) -> Path:
    return scratch / str(next(_FOLDER_NUMBERS))


def simulated_lines(scratch: Path, lines: int, bands: int, trains: int | None) -> None:
    """Print how often a survey ranks a simulated line's ringing spot and old defects near the top."""
    ranks, found, by_chance = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + lines):
        line = make_line(seed, channels=1000)
        places, without_defects = (
            surveyed(site_with_scans(new_folder(scratch), first_day(each, bands, trains)))
            for each in (line, line.with_features(()))
        )
        ranks.append(rank_of(places, line.ringing_m[0]))
        for defect in (feature for feature in line.features if feature.kind in DEFECT_KINDS):
            found.append(rank_of(places, defect.chainage_m) <= 10)
            by_chance.append(rank_of(without_defects, defect.chainage_m) <= 10)
    print(
        f"{bands} band(s), {trains or 'a day of'} trains: the ringing spot is first on {ranks.count(1)} of"
        f" {lines} lines, and in the top 3 on {sum(rank <= 3 for rank in ranks)}; {np.mean(found):.0%} of old"
        f" defects are in the top 10, against {np.mean(by_chance):.0%} of the same places with no defect",
        flush=True,
    )


def long_line(scratch: Path) -> None:
    """Time a survey of a simulated 50 km line, and print how many of its ringing spots lead the list."""
    line = make_line(FIRST_SEED, length_m=50_000, channels=25_000, features=())
    config = site_with_scans(new_folder(scratch), first_day(line))
    began = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "slabwatch", "survey", "-c", config], check=True, capture_output=True
    )
    seconds = time.monotonic() - began
    places, spots = surveyed(config), len(line.ringing_m)
    leading = sum(rank_of(places, at_m) <= spots for at_m in line.ringing_m)
    print(
        f"50 km, a day of trains: {seconds:.1f} s; {leading} of {spots} ringing spots are in the top {spots}"
    )


def real_trams(scratch: Path) -> None:
    """Print whether the known ringing spot ranks first in various excerpts of the real tram recording."""
    cuts = [(range(5), first_row) for first_row in FIRST_ROWS]
    cuts += [(range(first, end), 0) for first, end in combinations(range(6), 2) if end - first < 5]
    for parts, first_row in cuts:
        config = site_with_trams(new_folder(scratch), DATA, parts, first_row)
        with Store(config.parent / "state") as store:
            trains = len(list(passages(store)))
        places = surveyed(config) if trains else []
        is_first = bool(places) and TRAM_SPOT_M[0] <= places[0]["chainage_m"] <= TRAM_SPOT_M[1]
        leading = [(place["chainage_m"], place["score"]) for place in places[:2]]
        print(f"trams, parts {list(parts)} from row {first_row}, {trains} trains: {is_first=}, {leading}")


def main() -> None:
    quiet_logs()
    with tempfile.TemporaryDirectory() as scratch:
        if DATA.is_dir():
            real_trams(Path(scratch))
        for bands, trains in ((3, None), (3, 5), (1, None)):
            simulated_lines(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30, bands, trains)
        long_line(Path(scratch))


if __name__ == "__main__":
    main()
