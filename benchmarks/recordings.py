"""The tracker and the change detector on the real recordings: python -m benchmarks.recordings FOLDER."""

import csv
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ingest.envelope import Envelope
from ingest.rows import Layout, Rows
from ingest.tracker import Tracker
from models.baseline import Baseline, side
from models.change import ChangeDetector, features
from models.grid import origin_m
from models.views import Viewer
from slabwatch.config import Trains
from slabwatch.knowledge import Context
from slabwatch.passage import DIRECTIONS, Passage
from slabwatch.scan import Scan
from slabwatch.track_map import UNMAPPED

TRAM_SPACING_M, PICKED_CHANNEL = 5.1065, 28


def _tracked(blocks: Iterable[Rows]) -> list:
    envelope, tracker = Envelope(), Tracker(Trains())
    found = [
        each for rows in blocks for frame in envelope.push(rows) for each in tracker.push(frame, UNMAPPED)
    ]
    return found + tracker.finish()


def trams(data: Path, first_row: int = 0) -> list:
    rows = np.concatenate([np.load(path) for path in sorted((data / "trams").glob("part-*.npy"))])
    return _tracked([Rows(Layout.even(625, rows.shape[1], TRAM_SPACING_M), 0, rows[first_row:])])


def speed_errors(data: Path, found: list) -> tuple[list[float | None], int]:
    """For each picked tram, and the number of other passages."""
    passages, errors = [each for each in found if isinstance(each, Passage)], []

    def time_at_pick(p: Passage) -> float:
        ahead_m = PICKED_CHANNEL * TRAM_SPACING_M - (p.from_m + p.to_m) / 2
        return (p.start + p.end) / 2 + p.direction * ahead_m / (p.speed_kmh / 3.6)

    with (data / "trams" / "picks.csv").open() as file:
        for pick in csv.DictReader(file):
            same_way = [p for p in passages if DIRECTIONS[p.direction] == pick["direction"]]
            near = [p for p in same_way if abs(time_at_pick(p) - float(pick["seconds_at_channel_28"])) < 2]
            errors.append(near[0].speed_kmh / float(pick["speed_kmh"]) - 1 if near else None)
            passages = [p for p in passages if p not in near[:1]]
    return errors, len(passages)


def main_line(data: Path) -> list:
    """The recording is a level, 11.5 times a second, so it is multiplied by noise to make rows."""
    level, rng = np.load(data / "mainline" / "envelope.npz")["level"], np.random.default_rng(0)
    layout, noise = (
        Layout.even(460, level.shape[1], 4.3),
        rng.standard_normal((4040, level.shape[1]), np.float32),
    )
    starts = rng.integers(4000, size=len(level))
    return _tracked(
        Rows(layout, round(at / 11.5 * 1e9), noise[start : start + 40] * level[at])
        for at, start in enumerate(starts)
    )


def strongest_change_m(scans: list[Scan], channel: int, first: int, gain_db: float) -> float:
    """Where the change detector's rise is largest, with a gain planted on two channels from one tram on.

    Seven trams are too few to arm it, so this reads its measure with a baseline of as little as one.
    """
    bands = len(scans[0].level_db)
    viewer, detector, rises = Viewer(0, Baseline.empty(bands)), ChangeDetector.empty(bands), []
    for index, scan in enumerate(scans):
        level_db = scan.level_db.copy()
        level_db[:, channel : channel + 2] += gain_db * (index >= first)
        view = viewer.view(replace(scan, level_db=level_db), Context())
        values = features(view, viewer.baseline.frozen[side(scan.direction)])
        if index >= first:
            rises.append(detector.measure(view, values, least_trains=1).change_db[-1])
        else:
            viewer.learn(view, Context())
            detector.step(0, view, values, Context())
    return origin_m(0) + float(np.nansum(rises, axis=0).argmax())


def planted(found: list, gain_db: float) -> tuple[int, int]:
    """How many plantings, from the fifth tram on, are the strongest change; and how many were tried."""
    scans = sorted((each for each in found if isinstance(each, Scan)), key=lambda scan: scan.time)
    scans = [scan for scan in scans if scan.time > 30]  # the cars before the first tram
    heard = np.isfinite([scan.level_db[0] for scan in scans]).sum(axis=0) >= len(scans) - 2
    channels = np.flatnonzero(heard[:-1] & heard[1:])
    hits = [abs(strongest_change_m(scans, c, 4, gain_db) - (c + 0.5) * TRAM_SPACING_M) <= 6 for c in channels]
    return sum(hits), len(hits)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    seen = trams(folder)
    errors, others = speed_errors(folder, seen)
    print(
        "trams' speed errors:",
        [error and f"{error:+.0%}" for error in errors],
        f"and {others} other passages",
    )
    # How much of a tram among cars is masked depends on where the frames fall, and so do these.
    shifted = [trams(folder, first_row) for first_row in range(0, 320, 40)]
    for gain in (4, 6):
        hits, tried = np.sum([planted(each, gain) for each in shifted], axis=0)
        print(f"{gain} dB planted on two channels is the strongest change in {hits} of {tried} plantings")
    for passage in main_line(folder):
        if isinstance(passage, Passage):
            print(
                "main line:", passage.start, passage.from_m, passage.to_m, passage.speed_kmh, passage.length_m
            )
