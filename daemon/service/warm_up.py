"""Compiles the numba functions at start-up, so that the first real train does not wait for the compiler."""

import numpy as np

from ingest.envelope.frames import NATIVE_TYPES, Envelope, Frame
from ingest.rows import Layout, Rows
from ingest.tracking.tracker import Tracker
from models.section_scorer import SectionScorer
from slabwatch.observations.scan import Scan
from slabwatch.position.track_map import UNMAPPED
from slabwatch.site.config import Trains
from slabwatch.site.knowledge import Context


def warm_up() -> None:
    """Run a made-up train through the envelope, the tracker and the scorer, and discard the results."""
    layout = Layout.even(2000.0, 60, 5.0)
    for dtype in NATIVE_TYPES:
        Envelope().push(Rows(layout, 0, np.ones((200, layout.channels), dtype)))
    tracker, observations = Tracker(Trains()), []
    for step in range(150):
        under_train = np.abs(layout.fibre_m - 6.0 * (step - 60)) < 60
        energy = np.tile(np.where(under_train, 1000, 1).astype(np.float32), (3, 1))
        observations += tracker.push(Frame(layout, step / 10, energy), UNMAPPED)
    for scan in observations:
        if isinstance(scan, Scan):
            SectionScorer(scan.section, len(scan.level_db)).step(scan, Context())
