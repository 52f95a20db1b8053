"""The demo's line. Run as a module, this is the demo's interrogator."""

import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace

from simulator.features import Feature, random_features
from simulator.line import Line, make_line, new_defects
from simulator.publisher import Publisher
from simulator.rows import Block, simulate_rows
from simulator.traffic import ordinary_scene
from slabwatch.times import DAY_S

SEED, CHANNELS, RATE_HZ = 7, 1500, 2000.0
HISTORY_DAYS = 12
HEADWAY_S, SECONDS, PACE = 35.0, 6 * 3600.0, 15.0
HEALTHY_S = 80.0
"""Of live rows, before the new defect appears."""
WAIT_S = 300.0


def known_line(now: float, channels: int = CHANNELS) -> Line:
    """A line with two assets, on which two defects of each kind appeared during the history."""
    line = make_line(SEED, channels=channels)
    line = line.with_features(random_features(SEED, line.length_m, 1, kinds=("switch", "highway_below")))
    onset = (now - 9 * DAY_S, now - 6 * DAY_S)
    return line.with_features(line.features + new_defects(line, SEED, onset, per_kind=2, clearance_m=50))


def new_defect(now: float) -> Feature:
    [defect] = new_defects(known_line(now), SEED + 1, (now, now), kinds=("cracking",), clearance_m=60)
    return replace(defect, onset=now + HEALTHY_S, strength=1.3)


def publish(endpoint: str, now: float) -> None:
    """At speed until SIGUSR1 says that the defect has been found, and from then on in real time."""
    found = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: found.set())
    line = known_line(now)
    line = line.with_features([*line.features, new_defect(now)])
    scene = ordinary_scene(line, SEED, now, SECONDS, HEADWAY_S)
    with Publisher(
        endpoint, channels=CHANNELS, rate_hz=RATE_HZ, spacing_m=line.spacing_m, timeout_s=WAIT_S
    ) as publisher:
        blocks = simulate_rows(line, scene, now, SECONDS, rate_hz=RATE_HZ, seed=SEED)
        publisher.publish(_until(found, blocks), PACE)
        publisher.publish(blocks)


def _until(event: threading.Event, blocks: Iterator[Block]) -> Iterator[Block]:
    while not event.is_set() and (block := next(blocks, None)):
        yield block


if __name__ == "__main__":
    publish(sys.argv[1], float(sys.argv[2]))
