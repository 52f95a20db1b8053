"""Measures whether defects that appear after training, at new places, are given the right kind, and what
other cases are raised.

    python -m benchmarks.training.naming [--seeds 430 442] [--bands 3] [--without KIND] [--processes 1]

Each 3 km line has every effect on, and its ledger has six dated places of each kind. `train` runs on the
first 14 days. Over the 28 days after training, 16 more defects appear, 0.6 to 1.5 times as strong as is
typical. `--without` leaves a kind out of the ledger, so that cases of that kind ought to stay `unknown`.
`--training '{network: lenet}'` changes the training settings, here for a quick run.
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import yaml

from benchmarks.training.parallel import in_parallel
from daemon.pipeline import case_updates
from simulator.features import DEFECT_KINDS, Feature
from slabwatch.cases.case import UNKNOWN, Case
from slabwatch.cases.tally import NETWORK
from slabwatch.store.cases import announce
from slabwatch.store.database import Store
from ssl_training.promotion.nightly_job import train
from tests.support.labelled_sites import appearing, empty_line
from tests.support.simulated_weeks import day, part, replayed, site_in

TRAINED_DAY, LAST_DAY, LENGTH_M = 14, 42, 3000
NEAR_M = 20


def one_line(bands: int, seed: int, without: str | None, training: dict) -> Counter[str]:
    """Simulate one line, print what went wrong on it, and count how its later defects and cases ended."""
    weeks = empty_line(seed, LAST_DAY, bands, LENGTH_M)
    weeks = weeks.plus(*appearing(weeks, seed, 6, (2, 9), kinds=[k for k in DEFECT_KINDS if k != without]))
    later = appearing(weeks, seed + 1, 4, (TRAINED_DAY + 1, LAST_DAY - 5), (0.6, 1.5))
    scans, names = weeks.plus(*later).scans(), defaultdict(set)

    def noting(store: Store, case: Case, *others) -> list[Case]:
        names[case.id] |= {case.kind} - {UNKNOWN}
        return announce(store, case, *others)

    with tempfile.TemporaryDirectory() as folder:
        weeks.line.write_ledger(Path(folder) / "ledger.csv")
        site = site_in(Path(folder), ledger="ledger.csv", training=training)
        earlier = {case.id for case in replayed(site, part(scans, end=day(TRAINED_DAY)))}
        start = time.process_time()
        with Store(site.state_dir) as store:
            done = train(site, store, lambda share: None)
        manifest = done.bundle.manifest
        print(
            f"{bands} band(s), seed {seed}: {done.reason or manifest.recipe['algorithm']} in"
            f" {time.process_time() - start:.0f} CPU s, threshold {manifest.calibration.threshold:.1f},"
            f" sharpness {manifest.calibration.sharpness:.1f}"
        )
        with patch.object(case_updates, "announce", noting):
            cases = replayed(site, part(scans, start=day(TRAINED_DAY)))
    cases = [case for case in cases if case.id not in earlier and case.origin == "das"]
    counts: Counter[str] = Counter({"km days": LENGTH_M // 1000 * (LAST_DAY - TRAINED_DAY)})
    for defect in later:
        own = [case for case in cases if is_of(case, defect)]
        due = UNKNOWN if defect.kind == without else defect.kind
        kinds = {case.kind for case in own} - {UNKNOWN} or {UNKNOWN if own else "missed"}
        ending = "right" if kinds == {due} else "wrong" if kinds & {*DEFECT_KINDS} else kinds.pop()
        counts.update(f"{row}: {ending}" for row in ("all", defect.kind, f"× {defect.strength:.1f}"))
        counts.update(
            f"names announced: {'right' if name == due else 'wrong'}" for c in own for name in names[c.id]
        )
        for case in own:
            kind, probability = max(
                case.tally.kind_probabilities().items(), key=lambda x: x[1], default=("", 0)
            )
            band = "under 0.8" if probability < 0.8 else "0.8 to 0.95" if probability < 0.95 else "over 0.95"
            if kind in DEFECT_KINDS:
                counts[f"likeliest kind at {band}: {'right' if kind == due else 'wrong'}"] += 1
            if ending != "right":
                print(f"  {defect.kind} × {defect.strength:.1f}: {case.kind} ({kind} at {probability:.2f})")
    for case in cases:
        if not any(is_of(case, defect) for defect in (*later, *weeks.line.features)):
            counts[
                f"false cases: {'network' if case.tally.detectors[0] == NETWORK else 'change detector'}"
            ] += 1
    return counts


def is_of(case: Case, defect: Feature) -> bool:
    return abs(case.chainage_m - defect.chainage_m) <= NEAR_M and case.updated_at > defect.onset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(430, 442))
    parser.add_argument("--bands", type=int, default=3)
    parser.add_argument("--without", choices=DEFECT_KINDS)
    parser.add_argument("--training", type=yaml.safe_load, default={})
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    lines = itertools.product([options.bands], range(*options.seeds), [options.without], [options.training])
    total: Counter[str] = Counter()
    for counts in in_parallel(one_line, lines, options.processes):
        total += counts
        print("So far:", "; ".join(f"{name} {count}" for name, count in sorted(total.items())), flush=True)


if __name__ == "__main__":
    main()
