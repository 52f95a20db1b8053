"""`slabwatch rehearse`: writes the tutorial's simulated files, like those that a new site would have."""

import time
from dataclasses import replace
from pathlib import Path

from simulator.commands import new_files
from slabwatch.errors import SlabwatchError

SEED = 7
CHANNELS = 750
RATE_HZ = 500.0
TAPS = 7
"""The number of places at which the simulated crew knocks."""
HISTORY_DAYS = 12
"""The days of scans before the new defect appears."""
LATER_DAYS = 3
"""The days of scans in each of the two files that follow the history."""
FILES = "taps", "taps.csv", "ledger.csv", "history.npz", "new-defect.npz", "afterwards.npz"


def rehearse(folder: Path = Path()) -> None:
    """Write a simulated tap test, a ledger, and 18 days of scans in which a new defect appears.

    Args:
        folder: Where to write; it must not hold these files yet.
    """
    import numpy as np

    from ingest.files.recorder import Recorder
    from ingest.rows import Layout, Rows
    from simulator.demo.interrogator import known_line, new_defect
    from simulator.rows import simulate_rows
    from simulator.scans import simulate_scans
    from simulator.tapping import tap_scene
    from simulator.traffic import timetable
    from slabwatch.position.chainage import EVEN_POSTS, format_position
    from slabwatch.times import DAY_S

    taps, taps_table, ledger, *parts = new_files(folder, *FILES)
    onset = (time.time() // DAY_S - 2 * LATER_DAYS) * DAY_S
    start = onset - HISTORY_DAYS * DAY_S
    line = known_line(onset, CHANNELS)

    places_m = np.linspace(10, line.length_m - 10, TAPS).round().tolist()
    scene, seconds = tap_scene(line, SEED, start, places_m)
    layout = replace(Layout.even(RATE_HZ, CHANNELS, line.spacing_m), simulated=True)
    with Recorder(taps, 1 << 30) as recorder:
        for first_ns, rows in simulate_rows(line, scene, start, seconds, rate_hz=RATE_HZ, seed=SEED):
            recorder.add(Rows(layout, first_ns, rows))
    if recorder.full:
        raise SlabwatchError(f"{taps}: {recorder.full}")
    taps_table.write_text("".join(f"{cell}\n" for cell in ("chainage_m", *places_m)))

    line.write_ledger(ledger, until=onset)
    defect = replace(new_defect(onset), track=-1)
    line = line.with_features([*line.features, defect])
    for path, days in zip(parts, (HISTORY_DAYS, LATER_DAYS, LATER_DAYS), strict=True):
        simulate_scans(line, timetable(SEED, start, days), SEED).write(path)
        start += days * DAY_S
    where = format_position(defect.chainage_m, True, EVEN_POSTS)
    print(f"Wrote {', '.join(FILES)}. All are simulated. The new defect is {defect.kind} at {where}.")
