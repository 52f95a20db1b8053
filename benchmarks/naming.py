"""Whether the trained network names defects that appear later, at new places, and raises nothing else.

    python -m benchmarks.naming [--seeds 100 103] [--bands 1 3]

Each line's ledger has three dated places of each kind. The model is trained on 14 days, and scores 10 more.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.lines import Weeks, day, part, quiet_logs, replayed, site_in
from simulator.line import new_defects
from slabwatch.store.database import Store
from ssl_training.job import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 103))
    parser.add_argument("--bands", type=int, nargs="+", default=(1, 3))
    options = parser.parse_args()
    quiet_logs()
    for bands in options.bands:
        for seed in range(*options.seeds):
            weeks = Weeks.healthy(seed, 24, bands)
            weeks = weeks.plus(*new_defects(weeks.line, seed, (day(3), day(7)), per_kind=3, clearance_m=40))
            later = new_defects(weeks.line, seed + 1, (day(15), day(19)), per_kind=1, clearance_m=40)
            scans = weeks.plus(*later).scans()
            with tempfile.TemporaryDirectory() as folder:
                weeks.line.write_ledger(Path(folder) / "ledger.csv")
                site = site_in(Path(folder), ledger="ledger.csv")
                replayed(site, part(scans, end=day(14)))
                with Store(site.state_dir) as store:
                    outcome = train(site, store, lambda share: None)
                cases = replayed(site, part(scans, start=day(14)))
            named = []
            for defect in later:
                near = [case for case in cases if abs(case.chainage_m - defect.chainage_m) <= 10]
                cases = [case for case in cases if case not in near]
                named.append(f"{defect.kind}: {'+'.join(case.kind for case in near) or 'missed'}")
            others = [
                f"{case.kind}@{case.chainage_m:.0f} {case.tally and case.tally.detectors}" for case in cases
            ]
            print(
                f"{bands} band(s), seed {seed}, {outcome.refusal or 'live'}: {named}; other cases {others}",
                flush=True,
            )


if __name__ == "__main__":
    main()
