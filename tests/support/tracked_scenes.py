"""Runs the tracker over a simulated scene, and matches its passages to the true trains."""

from dataclasses import dataclass

from ingest.envelope.frames import Envelope
from ingest.rows import Layout, Rows
from ingest.tracking.tracker import Tracker
from simulator.line import Line
from simulator.rows import simulate_rows
from simulator.traffic import Scene, Train
from slabwatch.observations.passage import Passage
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.site.config import Trains

START, SECONDS = 1_800_000_000.0, 100


def track_scene(
    line: Line, scene: Scene, seconds: float, *, mapped: bool = True, rate_hz: float = 500.0, **options
) -> list:
    """Return everything that the tracker reports, each paired with the data's time when it was reported.

    `options` go to `simulate_rows`.
    """
    envelope, tracker = Envelope(), Tracker(Trains())
    layout = Layout(rate_hz, line.fibre_m)
    track_map = TrackMap(line.ties) if mapped else UNMAPPED
    found = [
        (frame.time, observation)
        for start_ns, samples in simulate_rows(
            line, scene, START, seconds, rate_hz=rate_hz, seed=line.seed, **options
        )
        for frame in envelope.push(Rows(layout, start_ns, samples))
        for observation in tracker.push(frame, track_map)
    ]
    return found + [(START + seconds, observation) for observation in tracker.finish()]


@dataclass(frozen=True)
class Match:
    """The passage that the tracker reported for one true train, and how good it was."""

    passage: Passage
    speed_error: float
    """The error of the reported speed, as a share of the true speed."""
    delay_s: float
    """The time from the train's tail leaving the track until the passage was reported."""


def matched(
    found: list, trains: tuple[Train, ...], track_m: float
) -> tuple[list[Match | None], list[Passage]]:
    """Return each train's match (None if it was missed), and the passages that match no train."""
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
