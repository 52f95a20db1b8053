"""Searches random mixes of stream faults for a 12 dB defect that is missed on track shown as monitored.

python -m benchmarks.tracking.stream_faults [FIRST_SEED STOP_SEED]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.simulated_weeks import quiet_logs
from tests.support.stream_mixes import random_mix, trial

if __name__ == "__main__":
    quiet_logs()
    counts: Counter[str] = Counter()
    for seed in range(*map(int, sys.argv[1:] or (100, 140))):
        with tempfile.TemporaryDirectory() as folder:
            result = trial(mix := random_mix(seed), Path(folder))
        counts.update([result.outcome, *result.system_kinds, *["false case"] * len(result.elsewhere)])
        print(
            f"{result.outcome}: {result.passages} passages, {len(result.at_defect)} cases at the defect and"
            f" {len(result.elsewhere)} elsewhere, system cases {result.system_kinds},"
            f" {result.coverage.total_m('monitored')} m monitored; {mix}",
            flush=True,
        )
    print(dict(counts))
