"""How soon, and how exactly, a cut is seen in simulated rows.

python -m benchmarks.tracking.cuts [FIRST LAST]
"""

import sys

from tests.support.fibre_cuts import reported

if __name__ == "__main__":
    for look in ("dead", "noise", "loud"):
        for seed in range(*map(int, sys.argv[1:] or (100, 110))):
            print(
                look, seed, [f"{delay_s:.1f} s, {miss_m:+.1f} m" for delay_s, miss_m in reported(seed, look)]
            )
