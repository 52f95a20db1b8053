"""The demo's simulated line. When run as a program, this module publishes that line's rows."""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace

from simulator.effects import STILL
from simulator.features import Feature, random_features
from simulator.line import Line, make_line, new_defects
from simulator.publisher import Publisher
from simulator.rows import Block, simulate_rows
from simulator.scans import Scans, simulate_scans
from simulator.traffic import ordinary_scene, timetable
from slabwatch.times import DAY_S

SEED = 7
CHANNELS = 1500
RATE_HZ = 2000.0
HISTORY_DAYS = 12
"""The days of scans that the demo replays before the live rows begin."""
HISTORY_END = 20_000 * DAY_S
"""The midnight at which the simulated history ends, before it is moved to the present date."""
HEADWAY_S = 35.0
"""The time between the demo's trains."""
DURATION_S = 6 * 3600.0
"""The length of the live data, after which the demo ends."""
PACE = 15.0
"""The multiple of real time at which the demo sends rows until they have caught up with the clock."""
HEAD_START_S = 420.0
"""The live rows begin this long before the demo does, so that they can be sent fast without overtaking the
computer's clock, by which verdicts are dated. The defect is found within about this time.
"""
HEALTHY_S = 80.0
"""The seconds of live rows that pass before the new defect appears."""
SUBSCRIBER_TIMEOUT_S = 300.0
"""How long to wait for the daemon, which may first have to compile its code."""


def known_line(now: float, channels: int = CHANNELS) -> Line:
    """Return the demo's line as its ledger knows it: two assets, and two recent defects of each kind.

    The line has no weather or seasons, so that the demo takes the same course on any date. Its defects
    have their typical sizes, because two places cannot show how much a kind varies.
    """
    line = make_line(SEED, channels=channels, effects=STILL)
    line = line.with_features(random_features(SEED, line.length_m, 1, kinds=("switch", "highway_below")))
    onset = (_midnight(now) - 9 * DAY_S, _midnight(now) - 6 * DAY_S)
    defects = new_defects(line, SEED, onset, per_kind=2, clearance_m=50)
    return line.with_features([*line.features, *(replace(each, typical_size=True) for each in defects)])


def history(now: float) -> Scans:
    """Return the scans of the whole days before `now`.

    The simulator draws each date's trains afresh. The demo's small model would then pass its checks on some
    dates and hours and not on others, so the same days are always simulated, and moved to the present.
    """
    trains = timetable(SEED, HISTORY_END - HISTORY_DAYS * DAY_S, HISTORY_DAYS)
    scans = simulate_scans(known_line(HISTORY_END), trains, SEED)
    return replace(scans, time=scans.time + (_midnight(now) - HISTORY_END))


def _midnight(now: float) -> float:
    return now // DAY_S * DAY_S


def new_defect(now: float) -> Feature:
    """Return the cracking that appears shortly after `now`, which the demo is to find."""
    [defect] = new_defects(known_line(now), SEED + 1, (now, now), kinds=("cracking",), clearance_m=60)
    return replace(defect, onset=now + HEALTHY_S, strength=1.3, typical_size=True)


def publish(endpoint: str, now: float) -> None:
    """Publish rows at `PACE` from the time `now` until they reach the present, and then in real time."""
    line = known_line(now)
    line = line.with_features([*line.features, new_defect(now)])
    scene = ordinary_scene(line, SEED, now, DURATION_S, HEADWAY_S)
    with Publisher(
        endpoint, channels=CHANNELS, rate_hz=RATE_HZ, spacing_m=line.spacing_m, timeout_s=SUBSCRIBER_TIMEOUT_S
    ) as publisher:
        blocks = simulate_rows(line, scene, now, DURATION_S, rate_hz=RATE_HZ, seed=SEED)
        publisher.publish(_until_the_present(blocks), PACE)
        publisher.publish(blocks)


def _until_the_present(blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        first_ns, rows = block
        if first_ns / 1e9 + 2 * len(rows) / RATE_HZ > time.time():  # the next block has yet to end
            return


if __name__ == "__main__":
    publish(sys.argv[1], float(sys.argv[2]))
