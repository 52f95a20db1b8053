"""The gain, in dB, that weather, seasons, restarts and the kind of train add along a simulated line.

A field is a fixed random pattern along the track, and its size is its standard deviation. The sizes of the
gains in this module are assumed, not measured. `simulator.effects.Effects` gives a factor by which each size
is multiplied.
"""

from functools import lru_cache

import numpy as np

from simulator.climate import season, slow_noise
from simulator.events import Rain, Restart
from simulator.features import heat, tapered_box
from simulator.line import Line
from simulator.randomness import band_fields, smooth_field, stream
from slabwatch.arrays import F32, F64

RAIN_DB = 2.0
"""The standard deviation of the pattern of gain along the track that fully wet ground adds, which is the same
for every rain.
"""
RAIN_VARIATION_DB = 1.0
"""The standard deviation of a further pattern of gain along the track, which differs from one rain to the
next.
"""
RAIN_TILT_DB = np.array([0.5, 0.0, -1.5], dtype=np.float32)
"""The gain that fully wet ground adds, equally at every place, to low, middle and high frequencies."""
RAIN_NOISE_DB = 15.0
"""How far the heaviest rain lifts the noise floor."""
RESTART_DB = 1.5
"""The standard deviation of the fine pattern of gain that each restart of the interrogator draws afresh. The
pattern comes from the optics, so it is the same in all frequency bands.
"""
STOCK_DB = 2.5
"""The standard deviation of the pattern of gain along the track that each type of train adds, other than the
usual type.
"""
SLOW_DB = 2.5
"""The standard deviation of the pattern of gain along the track that a slow train adds."""
SLOW_RANGE_KMH = (120.0, 200.0)
"""The pattern of gain that slow trains add applies fully up to the first of these speeds, and fades to
nothing at the second.
"""
SEASON_DB = 1.5
"""The standard deviation, at midsummer, of the pattern of gain along the track that the seasons add. At
midwinter the seasons' pattern has the opposite sign.
"""
VIADUCT_DB = 1.0
"""The standard deviation of the pattern of gain along a viaduct in the afternoon's heat, as its deck
expands.
"""
VIADUCT_TILT_DB = np.array([1.0, 0.3, 0.0], dtype=np.float32)
"""The gain that the afternoon's heat adds, equally all along a viaduct, to low, middle and high
frequencies.
"""
TUNNEL_DB = 1.0
"""The root-mean-square size over time of the pattern of gain that groundwater adds in a tunnel."""
TUNNEL_DAYS = 20.0
"""How long the groundwater in a tunnel takes to change."""
PORTAL_M = 20.0
"""The distance over which an effect fades at the end of a tunnel or viaduct."""
FIELD_BROAD = 0.15
"""The weight of long-range smoothing in the random patterns of gain, which makes them smooth over about 10
m.
"""
BAND_MIXING = 1.06
"""The factor by which each random pattern of gain is enlarged, so that a scan shows it at its stated size.

A pattern of gain needs enlarging because each band of a scan mixes frequency ranges whose patterns partly
differ, which averages some of it away.
"""


class LineChanges:
    """The gains that a line's `effects` add, indexed by band and grid point on a 1 m grid of chainage."""

    def __init__(self, line: Line, grid_m: F64) -> None:
        self._line = line
        self._points = len(grid_m)
        self._in_tunnel = _share_inside(line.tunnels, grid_m)
        self._on_viaduct = _share_inside(line.viaducts, grid_m)
        self.open_air: F32 = 1 - self._in_tunnel
        """How much each metre of the track is exposed to rain, from 0 in a tunnel to 1."""
        self._field = lru_cache(maxsize=24)(self._draw_field)

    def _draw_field(self, purpose: str, key: float = 0) -> F32:
        rng = stream(self._line.seed, f"{purpose} field", key)
        if purpose == "restart":
            return smooth_field(rng, 1, self._points, 0)
        return BAND_MIXING * band_fields(rng, self._points, FIELD_BROAD)

    def at_time_db(self, time: float) -> F32:
        """Return the gain that applies to every source of vibration at a time."""
        line = self._line
        sizes = line.effects
        events = line.events_affecting(time)
        gain_db = np.zeros((3, self._points), dtype=np.float32)
        wetness = {event: event.wetness(time) for event in events if isinstance(event, Rain)}
        if wettest := max(wetness.values(), default=0.0):
            gain_db += wettest * sizes.rain * RAIN_DB * self._field("rain")
            gain_db += wettest * sizes.rain_tilt * RAIN_TILT_DB[:, None]
            for rain, wet in wetness.items():
                if wet:
                    gain_db += (
                        wet * sizes.rain_variation * RAIN_VARIATION_DB * self._field("one rain", rain.start)
                    )
            gain_db *= self.open_air
        restarts = (event.start for event in events if isinstance(event, Restart) and event.start <= time)
        gain_db += sizes.restarts * RESTART_DB * self._field("restart", max(restarts, default=-1))
        gain_db += sizes.seasons * SEASON_DB * season(time) * self._field("season")
        viaduct_db = VIADUCT_DB * self._field("viaduct") + VIADUCT_TILT_DB[:, None]
        gain_db += sizes.viaducts * heat(time) * self._on_viaduct * viaduct_db
        groundwater = slow_noise(line.seed, "groundwater", time, TUNNEL_DAYS)
        gain_db += sizes.tunnels * TUNNEL_DB * groundwater * self._in_tunnel * self._field("tunnel")
        return gain_db

    def of_train_db(self, vehicle: int, speed_kmh: F64) -> F32:
        """Return the gain that is due to a train's type and to its speed at each grid point."""
        sizes = self._line.effects
        slowness = np.interp(speed_kmh, SLOW_RANGE_KMH, (1, 0)).astype(np.float32)
        gain_db: F32 = sizes.slow_trains * SLOW_DB * slowness * self._field("slow")
        if vehicle:
            gain_db += sizes.stock * STOCK_DB * self._field("stock", vehicle)
        return gain_db

    def rain_noise_db(self, time: float) -> float:
        """Return how far rain lifts the noise floor in the open air at a time."""
        line = self._line
        falling = (event.falling(time) for event in line.events_affecting(time) if isinstance(event, Rain))
        return line.effects.rain_noise * RAIN_NOISE_DB * max(falling, default=0.0)


def _share_inside(stretches_m: tuple[tuple[float, float], ...], grid_m: F64) -> F32:
    """Return 1 at the grid points within any of the stretches and 0 elsewhere, with smooth ends."""
    inside = np.zeros(len(grid_m), dtype=np.float32)
    for from_m, to_m in stretches_m:
        inside += tapered_box(grid_m - (from_m + to_m) / 2, to_m - from_m, PORTAL_M)
    return np.minimum(inside, 1)
