"""Plants a gain in the scans of the real trams, and asks the change detector where it is."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from models.change.cells import chainage_of
from models.parameters import DEFAULTS
from models.section_scorer import SectionScorer
from slabwatch.observations.scan import Scan
from slabwatch.site.knowledge import Context
from tests.support.real_recordings import TRAM_SPACING_M


def strongest_change_m(scans: list[Scan], channel: int, first: int, gain_db: float) -> float:
    """Where the change detector's rise is largest, with a gain planted on two channels from one tram on.

    Seven trams are too few to arm it, so this reads its measure with a baseline of as little as one.
    """
    parameters = replace(DEFAULTS, baseline=replace(DEFAULTS.baseline, warm_up_trains=1))
    scorer, rises = SectionScorer(0, len(scans[0].level_db), parameters=parameters), []
    for scan in scans[:first]:
        scorer.step(scan, Context())
    for scan in scans[first:]:
        level_db = scan.level_db.copy()
        level_db[:, channel : channel + 2] += gain_db
        assessment = deepcopy(scorer).step(replace(scan, level_db=level_db), Context())
        rises.append(assessment.train.outputs["change"].local_db[-1])
    return chainage_of(0, np.nansum(rises, axis=0).argmax())


def planted(found: list, gain_db: float) -> tuple[int, int]:
    """How many plantings, from the fifth tram on, are the strongest change; and how many were tried."""
    scans = sorted((each for each in found if isinstance(each, Scan)), key=lambda scan: scan.time)
    scans = [scan for scan in scans if scan.time > 30]  # the cars before the first tram
    heard = np.isfinite([scan.level_db[0] for scan in scans]).sum(axis=0) >= len(scans) - 2
    channels = np.flatnonzero(heard[:-1] & heard[1:])
    hits = [abs(strongest_change_m(scans, c, 4, gain_db) - (c + 0.5) * TRAM_SPACING_M) <= 6 for c in channels]
    return sum(hits), len(hits)
