"""Measures whether defects that appear after training, at new places, are given the right kind, and what
other cases are raised.

    python -m benchmarks.training.naming [--seeds 311 315] [--bands 1 3] [--without KIND] [--processes 1]

Each 3 km line's ledger has six dated places of each kind. `train` runs on the first 14 days. Over the 35 days
after training, 16 more defects appear, 0.6 to 1.5 times as strong as those in the ledger. `--without` leaves
a kind out of the ledger, so that cases of that kind ought to stay `unknown`. `--training '{network: lenet}'`
changes the training settings, here for a quick run.
"""

import argparse
import itertools
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import yaml

from benchmarks.training.parallel import in_parallel
from simulator.features import DEFECT_KINDS
from slabwatch.store.database import Store
from ssl_training.promotion.nightly_job import train
from tests.support.labelled_sites import appearing, empty_line
from tests.support.simulated_weeks import day, part, replayed, site_in

TRAINED_DAY, LAST_DAY = 14, 49
NEAR_M = 15


def one_line(
    bands: int, seed: int, without: str | None, training: dict
) -> tuple[str, list[tuple[str, float, str]], list[str]]:
    """Simulate one line, and return how training ended, each later defect's true kind, strength and last
    predicted kind, and the other cases.
    """
    weeks = empty_line(seed, LAST_DAY, bands, 3000)
    weeks = weeks.plus(*appearing(weeks, seed, 6, (3, 6), kinds=[k for k in DEFECT_KINDS if k != without]))
    later = appearing(weeks, seed + 1, 4, (TRAINED_DAY + 1, LAST_DAY - 10), (0.6, 1.5))
    scans = weeks.plus(*later).scans()
    with tempfile.TemporaryDirectory() as folder:
        weeks.line.write_ledger(Path(folder) / "ledger.csv")
        site = site_in(Path(folder), ledger="ledger.csv", training=training)
        earlier = replayed(site, part(scans, end=day(TRAINED_DAY)))
        with Store(site.state_dir) as store:
            done = train(site, store, lambda share: None)
        cases = replayed(site, part(scans, start=day(TRAINED_DAY)))[len(earlier) :]
    named = []
    for defect in later:
        own = [
            c
            for c in cases
            if abs(c.chainage_m - defect.chainage_m) <= NEAR_M and c.updated_at > defect.onset
        ]
        cases = [case for case in cases if case not in own]
        named.append((defect.kind, round(defect.strength, 2), own[-1].kind if own else "missed"))
    manifest = done.bundle.manifest
    ending = f"{done.reason or manifest.recipe['algorithm']}, threshold {manifest.calibration.threshold:.1f}"
    return (
        ending,
        named,
        [f"{case.chainage_m:.0f} m by {case.tally and case.tally.detectors}" for case in cases],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(311, 315))
    parser.add_argument("--bands", type=int, nargs="+", default=(1, 3))
    parser.add_argument("--without", choices=DEFECT_KINDS)
    parser.add_argument("--training", type=yaml.safe_load, default={})
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    lines = list(
        itertools.product(options.bands, range(*options.seeds), [options.without], [options.training])
    )
    endings: dict[str, Counter[str]] = defaultdict(Counter)
    for (bands, seed, *_), (ending, named, others) in zip(
        lines, in_parallel(one_line, lines, options.processes), strict=True
    ):
        due = {kind: kind for kind in DEFECT_KINDS} | {options.without: "unknown"}
        wrong = [f"{kind} × {strength}: {name}" for kind, strength, name in named if name != due[kind]]
        print(f"{bands} band(s), seed {seed}, {ending}: {wrong}; false cases {others}", flush=True)
        for kind, strength, name in named:
            result = "right" if name == due[kind] else name if name in ("missed", "unknown") else "wrong"
            for row in [f"unlisted {kind}"] if kind == options.without else ["all", f"× {strength}"]:
                endings[f"{bands} band(s), {row}"][result] += 1
    for row, counts in sorted(endings.items()):
        print(f"{row}: {counts['right'] / counts.total():.1%} right; {dict(counts)}")


if __name__ == "__main__":
    main()
