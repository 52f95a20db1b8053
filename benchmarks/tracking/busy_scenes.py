"""Measures the tracker on simulated scenes with crossings, braking, slack, gaps and every nuisance.

python -m benchmarks.tracking.busy_scenes [FIRST_SEED STOP_SEED]
"""

import sys

import numpy as np

from ingest.tracking.cut_detector import Cut
from simulator.effects import STILL
from simulator.line import make_line
from simulator.traffic import busy_scene
from tests.support.tracked_scenes import SECONDS, START, matched, track_scene


def main() -> None:
    for mapped in (True, False):
        matches, others, cuts = [], 0, 0
        for seed in range(*map(int, sys.argv[1:] or (100, 150))):
            line = make_line(seed, channels=800, features=(), effects=STILL)
            scene = busy_scene(line, seed, START, SECONDS)
            found = track_scene(line, scene, SECONDS, mapped=mapped)
            of_trains, extra = matched(found, scene.trains, line.length_m)
            matches, others = matches + of_trains, others + len(extra)
            cuts += sum(isinstance(each, Cut) for _, each in found)
            if extra or not all(m and abs(m.speed_error) <= 0.02 and m.delay_s <= 2 for m in of_trains):
                print(
                    f"  seed {seed}:",
                    [m and f"{m.speed_error:+.1%} {m.delay_s:.1f} s" for m in of_trains],
                    extra,
                )
        errors, delays = np.array([(abs(m.speed_error), m.delay_s) for m in matches if m]).T
        print(f"mapped {mapped}: {len(errors)} of {len(matches)} trains, {others} others, {cuts} cuts")
        print(f"  speed error median {np.median(errors):.2%}, largest {errors.max():.1%}")
        print(f"  delay median {np.median(delays):.1f} s, largest {delays.max():.1f} s")


if __name__ == "__main__":
    main()
