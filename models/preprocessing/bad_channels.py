"""Finds the channels that do not show the track: noisy ones, and those at the end of a slack loop.

A bad channel differs from its neighbours far more abruptly than the other channels of the same fibre do.
A channel's fault comes and goes with the loudness of the trains and with the fibre's drift, which would read
as a change of the track. A channel that has shown a fault a few times is therefore masked for every train.
"""

import numpy as np

from models.change.spread import robust_spread
from models.parameters import BadChannelParameters
from models.preprocessing.grid import POINTS, origin_m
from models.saved_state import Arrays
from slabwatch.arrays import F32, F64, Bools
from slabwatch.jit import compiled
from slabwatch.observations.scan import Scan


class BadChannels:
    """Remembers one section's bad channels by the metre that they lie in, before any drift is undone."""

    def __init__(self, section: int, parameters: BadChannelParameters) -> None:
        self._section, self._parameters = section, parameters
        self._sightings = np.zeros(POINTS, np.float32)
        """How many trains have shown a bad channel in each metre, with older trains counting for less."""

    def state(self) -> Arrays:
        return {"bad_channel_sightings": self._sightings}

    def faults(self, scan: Scan, drift_m: float) -> Bools:
        """By point: the metres in which this scan shows a noisy channel or the end of a slack loop."""
        tuning, level_db = self._parameters, np.ascontiguousarray(scan.level_db[0])
        least_db = tuning.roughness_sd * _roughness_db(level_db)
        return _faults(
            scan.chainage_m - origin_m(self._section),
            level_db,
            (tuning.dense_spacing_m, max(tuning.spike_db, least_db)),
            (
                abs(drift_m) + tuning.slack_margin_m,
                tuning.slack_edge_db,
                max(tuning.slack_depth_db, least_db),
            ),
        )

    def masked(self, faults: Bools) -> Bools:
        """An array by point: the metres whose channels are unusable, being bad in this scan or in several
        before.
        """
        return np.asarray(faults | (self._sightings >= self._parameters.least_trains))

    def learn(self, faults: Bools) -> None:
        """Count the bad channels that one scan has shown, and let the older counts fade."""
        self._sightings *= np.float32(1 - 1 / self._parameters.memory_trains)
        self._sightings += faults


def _roughness_db(level_db: F32) -> float:
    """Return the robust standard deviation of a channel's level about the mean of its two neighbours."""
    apart_db = level_db[1:-1] - (level_db[:-2] + level_db[2:]) / np.float32(2)
    return float(robust_spread(apart_db[np.isfinite(apart_db)], 2.0))


@compiled(inline=True)
def _sharp_step_db(level_db: F32, channel: int) -> float:
    """Return the step into a channel, less the part of it that is the slope of the channels around.

    Weather can make a deep dip too, but the optics smooth its edges over several channels.
    """
    step_db = level_db[channel] - level_db[channel - 1]
    before_db = level_db[channel - 1] - level_db[max(channel - 2, 0)]
    after_db = level_db[min(channel + 1, len(level_db) - 1)] - level_db[channel]
    slope_db = (before_db + after_db) / 2
    return float(step_db - min(max(slope_db, min(step_db, 0)), max(step_db, 0)))


@compiled()
def _faults(
    offset_m: F64, level_db: F32, spike: tuple[float, float], dip: tuple[float, float, float]
) -> Bools:
    dense_spacing_m, spike_db = spike
    widest_m, edge_db, depth_db = dip
    marked, count = np.zeros(POINTS, np.bool_), len(level_db)
    for first in range(1, count - 1):
        stop, step_db = first, level_db[first] - level_db[first - 1]
        if step_db > spike_db:
            is_dense = abs(offset_m[first] - offset_m[first - 1]) < dense_spacing_m
            stop += is_dense and level_db[first] - level_db[first + 1] > spike_db
        elif _sharp_step_db(level_db, first) < -edge_db:
            for after in range(first + 1, count):
                if not abs(offset_m[after] - offset_m[first]) <= widest_m:
                    break
                if _sharp_step_db(level_db, after) > edge_db:
                    if (level_db[first - 1] + level_db[after]) / 2 - level_db[first:after].mean() > depth_db:
                        stop = after
                    break
        for channel in range(first, stop):
            if 0 <= offset_m[channel] < POINTS:
                marked[int(offset_m[channel])] = True
    return marked
