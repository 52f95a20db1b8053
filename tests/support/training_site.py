"""A small line with a ledger, and a recipe small enough for tests."""

from functools import cache

from simulator.features import Feature
from tests.support.processes import write_site
from tests.support.simulated_weeks import Weeks, day

TRAINING_DAYS = 6
TRAINING = {"network": "lenet", "interval": 5, "steps": 150}
LISTED = [
    Feature(kind, at_m, day(2.2), strength=1.3, typical_size=True)
    for kind, places in (("crevice", (100, 450, 900, 1400)), ("cracking", (40, 200, 550, 1100)))
    for at_m in places
]
LATER = [
    Feature(kind, at_m, day(TRAINING_DAYS + 0.3), strength=1.3, typical_size=True)
    for kind, at_m in (("crevice", 700), ("beam_gap", 970), ("cracking", 1300))
]
KNOWN = Weeks.healthy(21, TRAINING_DAYS + 2, bands=1).plus(*LISTED)


@cache
def scans():
    return KNOWN.plus(*LATER).scans()


def configure(folder, **training):
    return write_site(folder, ledger="ledger.csv", training=TRAINING | training)
