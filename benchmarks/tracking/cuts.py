"""Measures how soon, and how accurately, a cut fibre is reported in simulated rows.

python -m benchmarks.tracking.cuts [FIRST_SEED STOP_SEED]
"""

import sys

from tests.support.fibre_cuts import cut_report_errors

if __name__ == "__main__":
    for look in ("dead", "noise", "loud"):
        for seed in range(*map(int, sys.argv[1:] or (100, 110))):
            print(
                look,
                seed,
                [f"{delay_s:.1f} s, {miss_m:+.1f} m" for delay_s, miss_m in cut_report_errors(seed, look)],
            )
