"""Checks that harmless disturbances raise no defect's case, and that fibre faults raise a system case.

python -m benchmarks.detection.disturbances [--seeds 100 110] [--bands 1 3] [--only NAME ...]
"""

import argparse
import tempfile
from pathlib import Path

from tests.support.disturbances import DAYS, DISTURBANCES
from tests.support.simulated_weeks import Weeks, quiet_logs, replayed, site_in


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 110))
    parser.add_argument("--bands", type=int, nargs="+", default=(1, 3))
    parser.add_argument("--only", nargs="+", default=DISTURBANCES, choices=DISTURBANCES)
    options = parser.parse_args()
    quiet_logs()
    for name in options.only:
        for bands in options.bands:
            defects, faults = [], []
            for seed in range(*options.seeds):
                with tempfile.TemporaryDirectory() as folder:
                    cases = replayed(
                        site_in(Path(folder)), DISTURBANCES[name](Weeks.healthy(seed, DAYS, bands))
                    )
                defects += [f"{seed}@{case.chainage_m:.0f}" for case in cases if case.origin == "das"]
                faults += [
                    f"{seed}:{case.kind}@{case.chainage_m:.0f}"
                    + (f"{case.detail['added_m']:+}" if case.detail else "")
                    for case in cases
                    if case.origin == "system"
                ]
            print(f"{name}, {bands} band(s): defect cases {defects}; system cases {faults}", flush=True)


if __name__ == "__main__":
    main()
