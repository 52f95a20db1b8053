"""How soon the change detector raises new defects, and how often it raises none that is there.

    python -m benchmarks.detection.delay [--seeds 100 110] [--bands 1 3] [--thresholds 9 12 15 20]
        [--plot FILE]

Each seed is a simulated line of 1.5 km with 54 trains a day. Nothing is in its ledger, and it has no model.
"""

import argparse
import multiprocessing
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from daemon.pipeline import scoring
from models.parameters import DEFAULTS
from models.section_scorer import SectionScorer
from simulator.line import new_defects
from tests.support.simulated_weeks import Weeks, day, quiet_logs, replayed, site_in

DAYS = 35
NEAR_M = 10.0
GROWTH_DB_PER_DAY = 0.2


def false_cases(seed: int, bands: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        return len(replayed(site_in(Path(folder)), Weeks.healthy(seed, DAYS, bands).scans()))


def delays(seed: int, bands: int, growth: bool) -> dict[str, list[float]]:
    """Trains until each new 7 m defect is raised, or for one that grows, its size by then; inf if never."""
    weeks = Weeks.healthy(seed, DAYS if growth else 11, bands)
    places = new_defects(weeks.line, seed, (day(4), day(7)), kinds=("plain",), per_kind=9, clearance_m=60)
    sorts = {"6 dB": {"gain_db": 6}, "4 dB": {"gain_db": 4}, "6 dB in the heat": {"heat_share": 1.0}}
    if growth:
        sorts = {"growing": {"gain_db": 0, "growth_db_per_day": GROWTH_DB_PER_DAY}}
        places = places[::3]
    planted = [
        (name, replace(place, **sort))
        for place, (name, sort) in zip(places, 9 * list(sorts.items()), strict=False)
    ]
    with tempfile.TemporaryDirectory() as folder:
        cases = replayed(site_in(Path(folder)), weeks.plus(*(defect for _, defect in planted)).scans())
    found: dict[str, list[float]] = {name: [] for name in sorts} | {"miss in m": []}
    for name, defect in planted:
        near = [
            c
            for c in cases
            if abs(c.chainage_m - defect.chainage_m) <= NEAR_M and c.raised_at >= defect.onset
        ]
        if not near:
            found[name].append(np.inf)
            continue
        raised_at = near[0].raised_at
        found[name].append(
            defect.peak_db(raised_at) if growth else weeks.trains_between(defect.onset, raised_at)
        )
        found["miss in m"].append(abs(near[0].chainage_m - defect.chainage_m))
    return found


def measure(seeds: range, bands: int, growth: bool) -> tuple[list[int], dict[str, list[float]]]:
    found: dict[str, list[float]] = {}
    jobs = [(seed, bands, grows) for seed in seeds for grows in {False, growth}]
    with multiprocessing.get_context("fork").Pool(2) as pool:  # forked, so that they see the threshold
        for each in pool.starmap(delays, jobs, 1):
            for name, values in each.items():
                found.setdefault(name, []).extend(values)
        return pool.starmap(false_cases, [(seed, bands) for seed in seeds], 1), found


def plot(curves: dict[int, list], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for (bands, points), style in zip(curves.items(), ("o-", "s--"), strict=False):
        false = [max(np.mean(counts), 0.05) for _, counts, _ in points]
        for name, colour in (("4 dB", "C1"), ("6 dB", "C0")):
            means = [np.median(found[name]) for _, _, found in points]
            axes.plot(false, means, style, color=colour, label=f"{name}, {bands} band{'s' * (bands > 1)}")
            for (threshold, _, _), x, y in (
                zip(points, false, means, strict=True) if name == "4 dB" and bands > 1 else ()
            ):
                axes.annotate(f"{threshold:g}", (x, y), xytext=(5, 4), textcoords="offset points", fontsize=8)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.1)
    axes.set(
        xlabel=f"false cases in {DAYS} days on 1.5 km (budget: 1)",
        ylabel="median trains until raised",
        ylim=0,
    )
    axes.set_title("Delay against false cases, by threshold (simulated lines)")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 110))
    parser.add_argument("--bands", type=int, nargs="+", default=(1, 3))
    parser.add_argument("--thresholds", type=float, nargs="+", default=(DEFAULTS.change.threshold,))
    parser.add_argument("--plot", type=Path)
    options, default = parser.parse_args(), DEFAULTS.change.threshold
    quiet_logs()
    curves: dict[int, list] = {}
    for bands in options.bands:
        for threshold in options.thresholds:
            parameters = replace(DEFAULTS, change=replace(DEFAULTS.change, threshold=threshold))
            scoring.SectionScorer = partial(SectionScorer, parameters=parameters)
            counts, found = measure(range(*options.seeds), bands, growth=default == threshold)
            curves.setdefault(bands, []).append((threshold, counts, found))
            print(f"{bands} band(s), threshold {threshold:g}: false cases in {DAYS} days {counts}")
            for name, values in found.items():
                median, most = np.median(values), sorted(values)[-4:]
                print(
                    f"  {name:18} n={len(values):3} median {median:5.1f}, largest {np.round(most, 1)}",
                    flush=True,
                )
    if options.plot:
        plot(curves, options.plot)


if __name__ == "__main__":
    main()
