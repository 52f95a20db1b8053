"""The tracker on simulated busy scenes: crossings, braking, slack, holes and every nuisance.

python -m benchmarks.tracking [FIRST LAST]
"""

import sys
from dataclasses import dataclass

import numpy as np

from ingest.envelope import Envelope
from ingest.fibre import Cut
from ingest.rows import Layout, Rows
from ingest.tracker import Tracker
from simulator.line import Line, make_line
from simulator.rows import simulate_rows
from simulator.traffic import Scene, Train, busy_scene
from slabwatch.config import Trains
from slabwatch.passage import Passage
from slabwatch.track_map import UNMAPPED, TrackMap

START, SECONDS = 1_800_000_000.0, 100


def sightings(
    line: Line, scene: Scene, seconds: float, *, mapped: bool = True, rate_hz: float = 500.0
) -> list:
    """Each sighting, with the data's time when it was made."""
    envelope, tracker, layout = Envelope(), Tracker(Trains()), Layout(rate_hz, line.fibre_m)
    track_map = TrackMap(line.ties) if mapped else UNMAPPED
    found = [
        (frame.time, sighting)
        for start_ns, samples in simulate_rows(line, scene, START, seconds, rate_hz=rate_hz, seed=line.seed)
        for frame in envelope.push(Rows(layout, start_ns, samples))
        for sighting in tracker.push(frame, track_map)
    ]
    return found + [(START + seconds, sighting) for sighting in tracker.finish()]


@dataclass(frozen=True)
class Match:
    passage: Passage
    speed_error: float
    delay_s: float
    """From the tail leaving the track."""


def matched(
    found: list, trains: tuple[Train, ...], track_m: float
) -> tuple[list[Match | None], list[Passage]]:
    """Each train's passage, and the passages that are no train's."""
    passages = [(time, each) for time, each in found if isinstance(each, Passage)]
    matches: list[Match | None] = []
    for train in trains:
        leaves = train.leave_time(track_m)
        during = [
            (time, each)
            for time, each in passages
            if each.direction == train.direction and each.start < leaves and each.end > train.enter_time
        ]
        if not during:
            matches.append(None)
            continue
        time, passage = min(during, key=lambda each: abs(each[1].start - train.enter_time))
        passages.remove((time, passage))
        matches.append(Match(passage, passage.speed_kmh / train.mean_speed_kmh(track_m) - 1, time - leaves))
    return matches, [passage for _, passage in passages]


def main() -> None:
    for mapped in (True, False):
        matches, others, cuts = [], 0, 0
        for seed in range(*map(int, sys.argv[1:] or (100, 150))):
            line = make_line(seed, channels=800, features=())
            scene = busy_scene(line, seed, START, SECONDS)
            found = sightings(line, scene, SECONDS, mapped=mapped)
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
