"""Times `slabwatch geometry detect` against the arching paper's correlation step alone.

    python -m benchmarks.geometry.speed [--km 315 1318] [--repeats 3]

The command is timed whole, in a process of its own. The paper's correlation step slides each 100 m of one
rail point by point along the other run, over ±100 m, with `numpy.corrcoef`; every segment costs the same, so
200 of them are timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SEGMENT, TIMED_SEGMENTS = 400, 200
SLABWATCH = [sys.executable, "-m", "slabwatch"]


def papers_step_s(km: float) -> float:
    """Return the CPU seconds that the paper's correlation step would take on a line of `km` kilometres."""
    reference, inspection = np.random.default_rng(0).standard_normal((2, (TIMED_SEGMENTS + 2) * SEGMENT))
    started = time.thread_time()
    for start in range(SEGMENT, (TIMED_SEGMENTS + 1) * SEGMENT, SEGMENT):
        segment = reference[start : start + SEGMENT]
        shifts = range(start - SEGMENT, start + SEGMENT + 1)
        max(np.corrcoef(segment, inspection[shift : shift + SEGMENT])[0, 1] for shift in shifts)
    return (time.thread_time() - started) * km * 10 / TIMED_SEGMENTS


def command_cost(folder: Path, **environment: str) -> tuple[float, float, float]:
    """Return the CPU seconds, the seconds on the clock and the peak megabytes of one `detect` command."""
    command = [
        *SLABWATCH,
        "geometry",
        "detect",
        str(folder / "winter.csv"),
        str(folder / "summer.csv"),
        "--json",
    ]
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--km", nargs="+", type=float, default=[315])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for km in options.km:
        with tempfile.TemporaryDirectory() as name:
            line = ["--km", str(km), "--arches", str(round(400 * km / 315)), "--seed", "200"]
            subprocess.run([*SLABWATCH, "simulate", "geometry", name, *line], check=True)
            cache = {"NUMBA_CACHE_DIR": f"{name}/cache"}
            first = command_cost(Path(name), **cache)
            later = min(command_cost(Path(name), **cache) for _ in range(options.repeats))
        paper_s = papers_step_s(km)
        print(f"{km:g} km: the paper's step takes {paper_s:.1f} CPU s")
        for when, (cpu_s, wall_s, megabytes) in (("first run, which compiles", first), ("later runs", later)):
            print(f"  {when}: {cpu_s:.1f} CPU s ({paper_s / cpu_s:.1f}×), {wall_s:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
