"""Searches random mixes of stream faults for a 12 dB defect that is missed on track shown as monitored.

python -m benchmarks.tracking.stream_faults [FIRST_SEED STOP_SEED]
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from simulator.effects import STILL
from simulator.line import Feature, make_line
from simulator.stream_faults import StreamFaults
from tests.support.faulty_streams import defect_outcome, recorded
from tests.support.processes import SLABWATCH, write_site

HEALTHY_TRAINS, DEFECTIVE_TRAINS = 60, 16
"""The trains before and after the defect appears, on both tracks together."""


def random_faults(rng: np.random.Generator) -> StreamFaults:
    """Draw a mix in which each fault is present two times in five."""
    sizes = {
        "hum_db": rng.uniform(5, 35),
        "common_mode_db": rng.uniform(5, 30),
        "axle_load_turns": rng.uniform(0.3, 3),
        "slip_size": 10 ** rng.uniform(0, 1.7),
        "gain_db": rng.uniform(5, 30),
        "wraps": 1,
    }
    present = {name: round(size, 1) for name, size in sizes.items() if rng.random() < 0.4}
    return StreamFaults(hum_hz=float(rng.choice((16.7, 50, 60))), **present)


def printed(config: Path, *command: object) -> list[dict]:
    arguments = [*SLABWATCH, *map(str, command), "-c", str(config), "--json"]
    return list(
        map(json.loads, subprocess.run(arguments, capture_output=True, check=True).stdout.splitlines())
    )


def trial(seed: int, folder: Path) -> str:
    """Replay one line whose faults begin with its defect or were always there, and return the outcome."""
    rng = np.random.default_rng(seed)
    line = make_line(seed, length_m=600, channels=150, features=(), slack=False, deaf=False, effects=STILL)
    at_m, faults, always = float(rng.uniform(60, 540)), random_faults(rng), rng.random() < 0.5
    defective = line.with_features([Feature("plain", at_m, width_m=12, gain_db=12)])
    files = recorded(folder / "rows", line, range(HEALTHY_TRAINS), faults=faults if always else None)
    files += recorded(folder / "rows", defective, HEALTHY_TRAINS + np.arange(DEFECTIVE_TRAINS), faults=faults)
    config = write_site(folder)
    [summary] = printed(config, "replay", *files)
    cases, [coverage] = printed(config, "alerts", "list"), printed(config, "coverage")
    outcome = defect_outcome(cases, coverage, at_m)
    false_cases = sum(case["origin"] == "das" and abs(case["chainage_m"] - at_m) >= 20 for case in cases)
    print(
        f"seed {seed}: {outcome}; {summary['passages']} passages, {false_cases} false cases,"
        f" {coverage['monitored_m']} m monitored; {'always' if always else 'with the defect'}:",
        {name: value for name, value in vars(faults).items() if value},
        flush=True,
    )
    return outcome


if __name__ == "__main__":
    outcomes: Counter[str] = Counter()
    for seed in range(*map(int, sys.argv[1:] or (100, 140))):
        with tempfile.TemporaryDirectory() as folder:
            outcomes[trial(seed, Path(folder))] += 1
    print(dict(outcomes))
