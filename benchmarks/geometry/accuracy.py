"""Measures how many arches are found, how many are false, and how exactly the runs are aligned.

    python -m benchmarks.geometry.accuracy lines [--seeds 400 405] [--km 315] [--track rough]
        [--diversions 30]
    python -m benchmarks.geometry.accuracy slow_car [--seeds 500 520] [--km 25]
    python -m benchmarks.geometry.accuracy sizes
    python -m benchmarks.geometry.accuracy windows
    python -m benchmarks.geometry.accuracy real REFERENCE INSPECTION

An arch is found if one is reported within 5 m of it, and a report with no true arch within 5 m is false.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.signal import coherence, welch

from geometry_batch.alignment.agreement import agreement
from geometry_batch.alignment.align import METHODS, Alignment, align
from geometry_batch.detection.cnn import load_model
from geometry_batch.detection.detect import PAPERS_GROWTH_MM, SAME_ARCH_M, ArchFindings, detect
from geometry_batch.run_files import read_runs
from geometry_batch.signals import runs_of, samples
from geometry_batch.training.examples import balanced, examples_of
from geometry_batch.training.planted_arches import SHAPES, PlantedArch, plant
from geometry_batch.training.train import scores
from simulator.arching_model import simulated_examples
from simulator.geometry import TRACKS, SimulatedPair, simulate_pair
from slabwatch.arrays import F64, Bools
from slabwatch.tables.inspections import ColumnOptions

WITHIN_M = 5.0
PAPERS_WAVELENGTH_M = 10.0
SLOW_CAR_LINES = (("1.5 to 4 mm", 1, (1.5, 4.0)), ("1.5 mm", 1, (1.5, 1.5)), ("no arches", 0, (0.0, 0.0)))
"""Each kind of slow-car line: its name, its arches a kilometre, and their range of growth."""
SIZES_MM = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5)


def by_rule(alignment: Alignment) -> F64:
    """Return the chainages that a simple rule reports: any rise of over 1 mm in a wave shorter than 10 m."""
    rise = np.nan_to_num(np.fmax(*(alignment.level_mm - alignment.reference.grid_mm)))
    crests = np.array([a + rise[a:b].argmax() for a, b in runs_of(rise > PAPERS_GROWTH_MM)], np.int64)
    # At half its height, a wave is half its length wide.
    half = samples(PAPERS_WAVELENGTH_M / 2)
    width = (
        rise.take(crests[:, None] + np.arange(-half, half + 1), mode="clip") > rise[crests, None] / 2
    ).sum(axis=1)
    found_m: F64 = alignment.chainage_m[crests[width <= half + samples(1)]]
    return found_m[np.diff(found_m, prepend=-np.inf) >= SAME_ARCH_M]


def judged(arches: list[PlantedArch], reported_m: F64) -> tuple[Bools, int]:
    """Return which true arches were found, and how many of the reported ones are false."""
    near = np.abs(reported_m[:, None] - [arch.chainage_m for arch in arches]) <= WITHIN_M
    return np.asarray(near.any(axis=0)), int((~near.any(axis=1)).sum())


def places(findings: ArchFindings) -> F64:
    """Return the chainage of each reported arch."""
    return np.array([arch.chainage_m for arch in findings.arches])


def within(chainage_m: F64, stretches: list[tuple[float, float]]) -> Bools:
    """Mark which of the chainages, given in increasing order, lie in any of the stretches (from, to)."""
    inside = np.zeros(len(chainage_m), bool)
    for ends_m in stretches:
        inside[slice(*np.searchsorted(chainage_m, ends_m))] = True
    return inside


def simulated(
    options: argparse.Namespace, seed: int, count: int, growth_mm: tuple[float, float]
) -> SimulatedPair:
    """Simulate the line that the command's options describe, with `count` arches."""
    conditions = replace(TRACKS[options.track], diversions=options.diversions)
    return simulate_pair(seed, options.km * 1000, count, conditions, growth_mm)


def lines(options: argparse.Namespace) -> None:
    """Print the arches found, the false arches and the position error on each of several simulated lines."""
    for seed in range(*options.seeds):
        pair = simulated(options, seed, round(400 * options.km / 315), (1.2, 4.0))
        alignment = align(pair.winter, pair.summer, options.method)
        findings = detect(alignment, load_model())
        error_m = alignment.recorded_m - np.interp(alignment.chainage_m, pair.true_m, pair.summer.chainage_m)
        for name, reported_m in (("detect", places(findings)), ("rule", by_rule(alignment))):
            found, false = judged(pair.arches, reported_m)
            print(f"seed {seed} {name}: {found.sum()} of {len(found)} found, {false} false", end="; ")
        away = within(alignment.chainage_m, pair.diversions)
        left_out = within(alignment.chainage_m, [(each.from_m, each.to_m) for each in findings.unassessed])
        listed = f", of the diversions {left_out[away].mean():.2%}" if away.any() else ""
        print(
            f"mean position error {np.nanmean(np.abs(error_m)):.3f} m;"
            f" unassessed {1 - findings.compared_m / options.km / 1000:.2%}{listed}"
        )


def slow_car(options: argparse.Namespace) -> None:
    """Print the totals over slow-car lines with one arch a kilometre and with none, with and without the
    runs' speeds and marks. An arch on unassessed track counts as missed.
    """
    totals: dict[tuple[str, str], F64] = defaultdict(lambda: np.zeros(5))
    for seed in range(*options.seeds):
        for line, count, growth_mm in SLOW_CAR_LINES:
            pair = simulate_pair(
                seed, options.km * 1000, round(count * options.km), TRACKS["slow-car"], growth_mm
            )
            noted = align(pair.winter, pair.summer)
            winter, summer = (
                replace(run, switches_m=np.empty(0), crawls_m=np.empty(0))
                for run in (pair.winter, noted.inspection)
            )
            bare = replace(noted, reference=winter, inspection=summer)
            for columns, alignment in (("speed and marks", noted), ("levels alone", bare)):
                findings = detect(alignment, load_model())
                found, false = judged(pair.arches, places(findings))
                totals[line, columns] += (
                    found.sum(),
                    len(found),
                    false,
                    findings.expected_false,
                    findings.compared_m,
                )
    km = options.km * len(range(*options.seeds))
    for (line, columns), (hits, arches, wrong, expected, compared_m) in totals.items():
        print(
            f"{line}, {columns}: {hits:.0f} of {arches:.0f} found; {wrong:.0f} false in {km:.0f} km,"
            f" {expected:.1f} expected; {compared_m / 1000 / km:.1%} assessed"
        )


def sizes(options: argparse.Namespace) -> None:
    """Print the share of simulated arches that are found, for each range of growth."""
    pair = simulated(options, options.seeds[0], round(4 * options.km), (SIZES_MM[0], SIZES_MM[-1]))
    alignment = align(pair.winter, pair.summer)
    size = np.digitize([arch.growth_mm for arch in pair.arches], SIZES_MM) - 1
    print("from mm", *SIZES_MM[:-1], "\narches", *np.bincount(size))
    for name, reported_m in (
        ("detect", places(detect(alignment, load_model()))),
        ("rule", by_rule(alignment)),
    ):
        found, false = judged(pair.arches, reported_m)
        print(
            name,
            *(f"{share:.0%}" for share in np.bincount(size, found) / np.bincount(size)),
            f"{false} false",
        )


def windows(options: argparse.Namespace) -> None:
    """Print the network's own precision, recall and F1 on balanced sets of simulated windows."""
    rng = np.random.default_rng(0)
    pair = simulated(options, options.seeds[0], round(4 * options.km), (1.0, 4.0))
    listed_m = np.array([arch.chainage_m for arch in pair.arches])
    for name, examples in (
        ("one line, 1 to 4 mm", examples_of(align(pair.winter, pair.summer), listed_m, np.empty(0), 0, rng)),
        ("20 lines of every kind, 0.7 to 4.5 mm", simulated_examples(20, options.seeds[0])),
    ):
        test = balanced(examples.where(~examples.hard), rng, flip=False)
        print(f"{name}: {len(test)} balanced windows,", scores(load_model(), test))


def real(options: argparse.Namespace) -> None:
    """Print how well two real runs agree, and how many made-up arches are found after adding some to them."""
    reference, inspection = read_runs([[path] for path in options.files], ColumnOptions())
    for method in METHODS:
        print(method, *agreement(align(reference, inspection, method)), sep="\n  ")
    alignment, rng = align(reference, inspection), np.random.default_rng(options.seeds[0])
    both = np.isfinite(reference.grid_mm + alignment.level_mm).all(axis=0)
    levels_mm = reference.grid_mm[:, both], alignment.level_mm[:, both]
    power, shared = welch(levels_mm[0])[1], coherence(*levels_mm)[1]
    print(
        "the best correlation that any filter could give:",
        np.sqrt((shared * power).sum(1) / power.sum(1)).round(3),
    )
    print(
        f"as they are: {len(detect(alignment, load_model()).arches)} arches; rule {len(by_rule(alignment))}"
    )
    for growth_mm in (1.5, 1.2, 1.0, 0.8):
        found: list[bool] = []
        false = 0
        for shape in [*SHAPES] * 2:
            at_m = np.arange(
                reference.chainage_m[0] + rng.uniform(30, 130), reference.chainage_m[-1] - 30, 100
            )
            arches = [PlantedArch(each_m, growth_mm, rng.uniform(5, 10), shape) for each_m in at_m]
            level_mm = plant(inspection.level_mm, alignment.carried(inspection.chainage_m), arches)
            findings = detect(align(reference, replace(inspection, level_mm=level_mm)), load_model())
            some, wrong = judged(arches, places(findings))
            found, false = [*found, *some], false + wrong
        print(f"{growth_mm} mm, planted before alignment: {sum(found)} of {len(found)} found, {false} false")


def main() -> None:
    trials = {trial.__name__: trial for trial in (lines, slow_car, sizes, windows, real)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seeds", nargs=2, type=int, default=(400, 405))
    parser.add_argument("--km", type=float, default=315)
    parser.add_argument("--track", choices=TRACKS, default="ordinary")
    parser.add_argument("--diversions", type=int, default=0)
    parser.add_argument("--method", choices=METHODS, default="continuous")
    options = parser.parse_args()
    trials[options.trial](options)


if __name__ == "__main__":
    main()
