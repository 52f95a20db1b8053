"""Measures, on simulated lines, the error of a tap test's map at taps that it was not made from.

    python -m benchmarks.tracking.tap_test [--first-seed 100] [--seeds 20] [--spacing-m 2] [--trains 3]

Each simulated line is 1.5 km long, with a 40 m coil of spare fibre, a deaf stretch, a ringing spot and bad
channels. The crew knocks at 13 places some 120 m apart, clear of the deaf stretch and 15 m clear of the coil.
The first, third and other odd-numbered taps make the map, and the even-numbered taps are kept back to check
it. The coil's place and length are not given to the calibration, which must find them from the recorded
trains.
"""

import argparse
from dataclasses import replace

import numpy as np

from daemon.commissioning.map_fit import calibrate
from daemon.commissioning.tap_listener import TapListener
from ingest.rows import Layout, Rows
from simulator.line import make_line
from simulator.randomness import stream
from simulator.rows import simulate_rows
from simulator.tapping import tap_scene
from slabwatch.arrays import F64
from slabwatch.position.slack_loops import proposed_loops
from slabwatch.site.config import Trains

START, RATE_HZ = 1_800_000_000.0, 500.0
COIL_M, CLEAR_M, TAPS = 40.0, 15.0, 13


def trial(seed: int, spacing_m: float, trains: int) -> tuple[F64, F64] | None:
    """Return the errors in m of the held-out taps and of the channels, or None if the tap count is wrong."""
    rng = stream(seed, "calibration")
    line = make_line(seed, channels=round((1500 + COIL_M) / spacing_m))
    coil_m = line.loops[0][0]
    line = replace(line, loops=((coil_m, COIL_M),))
    places_m = np.linspace(40, 1460, TAPS) + rng.uniform(-20, 20, TAPS)
    for from_m, to_m in (*line.deaf, (coil_m, coil_m)):
        inside = (places_m > from_m - CLEAR_M) & (places_m < to_m + CLEAR_M)
        places_m[inside] = np.where(2 * places_m[inside] < from_m + to_m, from_m - CLEAR_M, to_m + CLEAR_M)
    places_m = places_m[:: rng.choice((-1, 1))]
    scene, seconds = tap_scene(line, seed, START, places_m.tolist(), trains)
    listener, layout = TapListener(Trains()), Layout(RATE_HZ, line.fibre_m)
    for start_ns, samples in simulate_rows(line, scene, START, seconds, rate_hz=RATE_HZ, seed=seed):
        listener.push(Rows(layout, start_ns, samples))
    listener.finish()
    heard_m = np.array([tap.fibre_m for tap in listener.taps()])
    if len(heard_m) != TAPS:
        print(f"seed {seed}: heard {len(heard_m)} taps of {TAPS}")
        return None
    loops = proposed_loops([], listener.passages)
    result = calibrate(list(zip(heard_m[::2].tolist(), places_m[::2].tolist(), strict=True)), loops)
    held_out_m = np.abs(result.track_map.chainage(heard_m[1::2]) - places_m[1::2])
    that_day = line.at(START)  # a map is right at the fibre's temperature during its tap test
    track_m = np.abs(result.track_map.chainage(line.fibre_m) - that_day.chainage_m)[~that_day.in_slack]
    track_m = track_m[np.isfinite(track_m)]
    middle_m = coil_m + COIL_M / 2 + line.drift_m(START, coil_m)
    shown = [(round(at_m - middle_m, 1), length_m) for at_m, length_m in loops]
    print(
        f"seed {seed}: worst held-out tap {held_out_m.max():.1f} m, worst channel {track_m.max():.1f} m,"
        f" loops (m off, m long) {shown}, {len(result.unexplained)} flagged"
    )
    return held_out_m, track_m


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--spacing-m", type=float, default=2.0)
    parser.add_argument("--trains", type=int, default=3)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    done = [errors for seed in seeds if (errors := trial(seed, options.spacing_m, options.trains))]
    print(f"{len(done)} of {len(seeds)} tests heard exactly the taps made")
    for name, each in zip(
        ("held-out taps", "channels beside the track"), zip(*done, strict=True), strict=False
    ):
        errors_m = np.concatenate(each)
        print(
            f"{len(errors_m)} {name}: median {np.median(errors_m):.1f} m, worst {errors_m.max():.1f} m,"
            f" {np.mean(errors_m <= 5):.1%} within 5 m"
        )


if __name__ == "__main__":
    main()
