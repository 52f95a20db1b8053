"""Times `slabwatch replay`, with no model, on 1,869 simulated scans of 9,000 points and on ten times as many.

The smaller run has the size of the data set in the DAS paper (see docs/glossary.md).

python -m benchmarks.detection.replay_speed [BANDS ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCANS, POINTS = 1869, 9000


def write(folder: Path, bands: int, times: int) -> None:
    """Write a site into `folder`, with a file of simulated scans that are repeated `times` times."""
    import numpy as np

    from simulator.line import make_line
    from simulator.scans import Scans, simulate_scans
    from simulator.traffic import timetable
    from slabwatch.times import DAY_S
    from tests.support.simulated_weeks import START

    line = make_line(100, channels=POINTS, slack=False)
    once = simulate_scans(line, timetable(100, START, 35)[:SCANS], 100, bands)
    time = np.concatenate([once.time + 35 * DAY_S * repeat for repeat in range(times)])
    amplitude, direction = (np.concatenate([each] * times) for each in (once.amplitude, once.direction))
    Scans(amplitude, once.chainage_m, time, direction).write(folder / "scans.npz")
    line.write_ledger(folder / "ledger.csv")
    (folder / "site.yaml").write_text("name: benchmark\nledger: ledger.csv\n")


def main() -> None:
    for bands in map(int, sys.argv[1:] or (1, 3)):
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                # The scans are made in another process, or the replay would inherit that peak memory.
                code = "from benchmarks.detection.replay_speed import *\n"
                code += f"write(Path({folder!r}), {bands}, {times})"
                subprocess.run([sys.executable, "-c", code], check=True)
                began = time.monotonic()
                command = [sys.executable, "-m", "slabwatch", "replay", "scans.npz"]
                process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
                _, _, usage = os.wait4(process.pid, 0)
                seconds = time.monotonic() - began
                print(f"  {bands} band(s): {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
