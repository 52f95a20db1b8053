"""Replays a simulated line's rows, with faults in the stream, through the commands that a user would call."""

import numpy as np

from ingest.files.recorder import Recorder
from ingest.rows import Layout, Rows
from simulator.folded_fibre import folded_rows
from simulator.traffic import Scene, Train

START, RATE_HZ, TRAIN_S, HEADWAY_S = 1_800_000_000.0, 500, 16, 600


def recorded(folder, line, trains, *, legs=1, gauge_m=None, direction=None, **options):
    """Record the rows around each of these numbered trains, and return the files.

    Trains run in turn each way, unless `direction` is given. `options` go to `simulate_rows`.
    """
    fibre_m = np.arange(legs * line.channels) * line.spacing_m
    layout = Layout(RATE_HZ, fibre_m, simulated=True, gauge_m=gauge_m)
    with Recorder(folder, 10**9) as recorder:
        for number in trains:
            start = START + HEADWAY_S * number
            scene = Scene((Train(start + 4, direction or (-1) ** number, 300, 200),))
            blocks = list(folded_rows(line, scene, start, TRAIN_S, legs=legs, rate_hz=RATE_HZ, **options))
            recorder.add(Rows(layout, blocks[0][0], np.concatenate([rows for _, rows in blocks])))
    return recorder.paths


def defect_outcome(cases, coverage, chainage_m):
    """Say whether a defect was "raised", is on track shown as "not monitored", or was "missed".

    `cases` and `coverage` are what `alerts list --json` and `coverage --json` printed.
    """
    if any(case["origin"] == "das" and abs(case["chainage_m"] - chainage_m) < 20 for case in cases):
        return "raised"
    there = [each for each in coverage["stretches"] if each["from_m"] <= chainage_m <= each["to_m"]]
    return "missed" if all(each["state"] == "monitored" for each in there) else "not monitored"
