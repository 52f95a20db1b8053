"""A simulated tap test among trains and nuisances, without the hours of walking between its places."""

from collections.abc import Sequence
from dataclasses import replace

from simulator.line import Line
from simulator.nuisances import Jolt, Knocks, Machine, Nuisance, random_gap, random_road_vehicle
from simulator.randomness import stream
from simulator.traffic import Scene, Train, as_run, random_train

MACHINE_CLEARANCE_M = 250.0
"""The least distance between the tapping crew and a working machine or other nuisance."""


def tap_scene(
    line: Line, seed: int, start: float, places_m: Sequence[float], trains: int = 3
) -> tuple[Scene, float]:
    """Return the scene of a tap test, and its length in seconds.

    The crew knocks at each place in turn, and waits while each train passes.
    """
    rng = stream(seed, "tap test")
    time = start + 3
    train_before_place = rng.integers(len(places_m), size=trains).tolist()
    passing: list[Train] = []
    nuisances: list[Nuisance] = []
    for index, place_m in enumerate(places_m):
        for _ in range(train_before_place.count(index)):
            train = as_run(line, random_train(rng, time + 4, (-1) ** len(passing)))
            passing.append(train)
            nuisances.append(random_gap(rng, rng.uniform(time, train.leave_time(line.length_m))))
            time = train.leave_time(line.length_m) + 4
        knocks = Knocks(place_m, time, int(rng.integers(5, 8)), rng.uniform(0.6, 1.2))
        knocks = replace(knocks, level_db=rng.uniform(-4, 6), offset_m=rng.uniform(1, 4))
        elsewhere_m = (
            place_m + rng.uniform(MACHINE_CLEARANCE_M, line.length_m - MACHINE_CLEARANCE_M)
        ) % line.length_m
        others = (
            Machine(elsewhere_m, time, knocks.seconds, rng.uniform(-2, 5), beat_hz=rng.uniform(0.5, 3)),
            random_road_vehicle(rng, time + 3, elsewhere_m),
            Jolt(time + rng.uniform(0, knocks.seconds), rng.uniform(0.2, 1.0), rng.uniform(-6, 4)),
            Knocks(elsewhere_m, time + 1, count=int(rng.integers(1, 3))),  # a dropped tool
        )
        nuisances += [knocks, others[rng.integers(len(others))]]
        time += knocks.seconds + 2
    return Scene(tuple(passing), tuple(nuisances)), time + 3 - start
