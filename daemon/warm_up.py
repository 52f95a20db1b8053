"""Compiles and imports all that the stages need, so that the first train does not wait for it."""

import numpy as np

from ingest.envelope import NATIVE_TYPES, Envelope, Frame
from ingest.rows import Layout, Rows
from ingest.tracker import Tracker
from models.watch import Watch
from slabwatch.config import Trains
from slabwatch.knowledge import Context
from slabwatch.scan import Scan
from slabwatch.track_map import UNMAPPED


def warm_up() -> None:
    layout = Layout.even(2000.0, 60, 5.0)
    for dtype in NATIVE_TYPES:
        Envelope().push(Rows(layout, 0, np.ones((200, layout.channels), dtype)))
    tracker, sightings = Tracker(Trains()), []
    for step in range(150):
        under_train = np.abs(layout.fibre_m - 6.0 * (step - 60)) < 60
        energy = np.tile(np.where(under_train, 1000, 1).astype(np.float32), (3, 1))
        sightings += tracker.push(Frame(layout, step / 10, energy), UNMAPPED)
    for scan in sightings:
        if isinstance(scan, Scan):
            Watch(scan.section, len(scan.level_db)).step(scan, Context(), None, (), 0)
