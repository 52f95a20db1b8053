"""Runs the tracker over the real recordings of a tram line and a main line."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ingest.envelope.frames import Envelope
from ingest.rows import Layout, Rows
from ingest.tracking.tracker import Tracker
from slabwatch.observations.passage import DIRECTIONS, Passage
from slabwatch.position.track_map import UNMAPPED
from slabwatch.site.config import Trains

TRAM_SPACING_M, PICKED_CHANNEL = 5.1065, 28


def _tracked(blocks: Iterable[Rows]) -> list:
    envelope, tracker = Envelope(), Tracker(Trains())
    found = [
        each for rows in blocks for frame in envelope.push(rows) for each in tracker.push(frame, UNMAPPED)
    ]
    return found + tracker.finish()


def trams(data: Path, first_row: int = 0) -> list:
    """Return everything that the tracker reports for the tram recording, starting at `first_row`."""
    rows = np.concatenate([np.load(path) for path in sorted((data / "trams").glob("part-*.npy"))])
    return _tracked([Rows(Layout.even(625, rows.shape[1], TRAM_SPACING_M), 0, rows[first_row:])])


def speed_errors(data: Path, found: list) -> tuple[list[float | None], int]:
    """Return each listed tram's relative speed error (None if missed), and the number of other passages."""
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
    """Return everything that the tracker reports for the main-line recording.

    That recording holds only levels, 11.5 times a second, so they are multiplied by noise to make rows.
    """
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
