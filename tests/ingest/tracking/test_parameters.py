"""Tests that the parameters given to a tracker reach each of its stages, the compiled ones included."""

from dataclasses import replace

import pytest

from ingest.envelope.frames import Envelope
from ingest.rows import Layout, Rows
from ingest.tracking.cut_detector import Cut
from ingest.tracking.parameters import DEFAULT_PARAMETERS
from ingest.tracking.tracker import Tracker
from simulator.line import make_line
from simulator.nuisances import FibreCut
from simulator.rows import simulate_rows
from simulator.traffic import Scene, Train
from slabwatch.observations.passage import Passage
from slabwatch.observations.scan import Scan
from slabwatch.position.track_map import UNMAPPED
from slabwatch.site.config import Trains
from tests.support.tracked_scenes import START

RATE_HZ = 400


@pytest.fixture(scope="module")
def frames():
    """One braking train over a line with a slack loop, and then a cut."""
    line = make_line(5, channels=400, features=())
    scene = Scene((Train(START + 5, 1, 250, 200, 0, -0.5, 40),), (FibreCut(900, START + 42, "dead"),))
    envelope, layout = Envelope(), Layout(RATE_HZ, line.fibre_m)
    blocks = simulate_rows(line, scene, START, 52, rate_hz=RATE_HZ, seed=5)
    return [frame for start_ns, samples in blocks for frame in envelope.push(Rows(layout, start_ns, samples))]


def results(frames, parameters):
    """Return the passages, the cuts and the scans' levels, in a form that can be compared."""
    tracker = Tracker(Trains(), parameters)
    found = [each for frame in frames for each in tracker.push(frame, UNMAPPED)] + tracker.finish()
    return {
        "passages": [each for each in found if isinstance(each, Passage)],
        "cuts": [each for each in found if isinstance(each, Cut)],
        "scans": [each.level_db.tobytes() for each in found if isinstance(each, Scan)],
    }


@pytest.mark.parametrize(
    ("stage", "values", "changed"),
    [
        ("noise_floor", {"warm_up_intervals": 0, "max_above_quietest_db": 90.0}, "passages"),
        ("waterfall", {"loud_db": 90.0}, "passages"),
        ("search", {"hidden_penalty_db": -500.0}, "passages"),
        ("profile", {"edge_db": 10.0}, "passages"),
        ("segment", {"pick_tolerance_m": 0.5}, "passages"),
        ("linking", {"max_pace_ratio": 1.0}, "passages"),
        ("speed", {"max_length_error_m": 0.0}, "passages"),
        ("slack", {"side_picks": 1000}, "passages"),
        ("train_filter", {"max_road_kmh": 500.0, "shortest_extra_db": 200.0}, "passages"),
        ("scan", {"trim_share": 0.4}, "scans"),
        ("cut", {"agreeing_s": 6}, "cuts"),
        ("timing", {"max_gap_s": -1.0}, "passages"),
    ],
)
def test_a_changed_parameter_changes_the_result_of_that_tracker_only(frames, stage, values, changed):
    usual = results(frames, DEFAULT_PARAMETERS)
    assert (len(usual["passages"]), len(usual["cuts"])) == (1, 1)
    group = replace(getattr(DEFAULT_PARAMETERS, stage), **values)
    assert results(frames, replace(DEFAULT_PARAMETERS, **{stage: group}))[changed] != usual[changed]
    assert results(frames, DEFAULT_PARAMETERS) == usual
