"""Simulated defects and assets: how each kind changes the fibre's signal, and where they are placed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from simulator.randomness import RESOLUTION_M, stream
from slabwatch.arrays import F64
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

HOTTEST_HOUR = 14.0
"""The hour of the day, in UTC, at which the simulated track is hottest."""
MAX_GROWTH_DB = 15.0
"""A growing defect stops growing when it has gained or lost this many dB."""
CLEARANCE_M = 25.0
"""The least distance from a randomly placed feature to any other, so that their signals stay apart."""
SLAB_M = 6.45
ONE_RAIL_SHARE = 0.4
"""The share of defects that lie under one rail only."""
ONE_RAIL_BANDS = (0.85, 0.75, 0.65)
"""A defect under one rail keeps this share of its gain in each band. It is struck by half of the wheels, and
rocks the slab, which is a slow motion.
"""
_STEP_M = 0.1
"""The step of the grid on which a feature's shape is drawn and blurred."""


@dataclass(frozen=True)
class TypicalSignature:
    """How one kind of feature typically changes the vibration along the track.

    `bands` weighs the gain in the low, middle and high bands. The shape is a sum of boxes, the `lobes`, each
    given as (centre_m, width_m, height) before the optical blur. `heat_share` is the part of the gain that
    comes and goes with the day's heat. A defect covers any length within the range `slabs`, and its `lobes`
    are drawn for a length of `length_m`.
    """

    peak_db: float
    bands: tuple[float, float, float]
    lobes: tuple[tuple[float, float, float], ...]
    heat_share: float = 0.0
    length_m: float = 0.0
    slabs: tuple[float, float] | None = None


SIGNATURES = {
    "crevice": TypicalSignature(5.5, (0.7, 1.1, 1.4), ((0, 2, 1),), length_m=2, slabs=(0.3, 1.5)),
    "beam_gap": TypicalSignature(
        5.0, (1.2, 0.9, 0.6), ((-5.5, 3, 1), (5.5, 3, 0.9)), length_m=11, slabs=(1.5, 3)
    ),
    "cracking": TypicalSignature(
        4.5, (0.6, 1.1, 1.6), ((0, 15, 0.8), (2, 4, 0.3)), length_m=15, slabs=(1.5, 4)
    ),
    "bulge": TypicalSignature(
        6.0,
        (1.3, 0.8, 0.3),
        ((0, SLAB_M, 1), (-7.5, 5, -0.5), (7.5, 5, -0.5)),
        heat_share=0.6,
        length_m=SLAB_M,
        slabs=(1, 3),
    ),
    "switch": TypicalSignature(6.5, (0.9, 1.1, 1.1), ((-10, 3, 0.6), (0, 3, 0.5), (10, 3, 1), (0, 22, 0.1))),
    "highway_below": TypicalSignature(4.5, (1.4, 0.5, -0.4), ((0, 26, 1),)),
}
"""The typical change in vibration that each kind of defect or asset causes. All these signatures are made up,
because no public recording has labelled defects.
"""
DEFECT_KINDS = ("crevice", "beam_gap", "cracking", "bulge")
PLAIN = "plain"
"""The kind of a box-shaped defect, whose width and gain a test chooses exactly."""

TABLE_1_M = {
    "crevice": (120, 790, 830, 1010, 1270),
    "beam_gap": tuple(range(400, 1401, 100)),
    "cracking": (100, 480, 650, 1050),
    "bulge": (420, 560, 730, 1030, 1420),
    "switch": (200, 350, 450, 1350),
    "highway_below": (300, 750, 1250),
}
"""The chainages of each kind of feature in the DAS paper, which gives them to the nearest 10 m.

The source is Table 1 of "Semi-Supervised Deep Learning in High-Speed Railway Track Detection Based on
Distributed Fiber Acoustic Sensing".
"""


def heat(time: float) -> float:
    """Return the day's heat at a Unix time: 1 in the early afternoon, and 0 from evening to early morning."""
    phase = 2 * np.pi * (time / DAY_S - HOTTEST_HOUR / 24)
    return max(0.0, (math.cos(phase) + 0.3) / 1.3)


def tapered_box(offset_m: F64, width_m: float, taper_m: float) -> F64:
    """Return a box of height 1 around offset 0, whose ends are raised cosines that are `taper_m` long."""
    inside = np.clip((width_m / 2 - np.abs(offset_m)) / taper_m, -0.5, 0.5)
    return np.asarray(0.5 + 0.5 * np.sin(np.pi * inside))


@dataclass(frozen=True)
class Feature:
    """One defect or asset on the track.

    Times are Unix seconds, and a feature with no onset has always been there. `strength` multiplies the
    typical gain of its kind. `width_m` and `gain_db` apply to the kind "plain", which is a box with the same
    gain in all bands; a negative gain is a drop. Each end of a "plain" feature fades over `taper_m`.
    `heat_share` is the part of the gain that comes and goes with the day's heat, and defaults to that of the
    kind. A feature with a `track`, +1 or -1, shows only under the trains on that track. A defect of a named
    kind has a random length and may lie under one rail only, unless it has `typical_size`.
    """

    kind: str
    chainage_m: float
    onset: float | None = None
    strength: float = 1.0
    growth_db_per_day: float = 0.0
    repaired: float | None = None
    width_m: float = 7.0
    gain_db: float = 6.0
    heat_share: float | None = None
    taper_m: float = 0.0
    track: int | None = None
    typical_size: bool = False

    def __post_init__(self) -> None:
        if self.kind not in (*SIGNATURES, PLAIN):
            raise SlabwatchError(f'unknown kind "{self.kind}"; expected {", ".join(SIGNATURES)} or {PLAIN}')
        if self.growth_db_per_day and self.onset is None:
            raise SlabwatchError(f"the {self.kind} at {self.chainage_m:g} m grows, so it needs an onset")
        if self.track not in (None, -1, 1):
            raise SlabwatchError(f"the {self.kind} at {self.chainage_m:g} m needs a track of +1, -1 or None")
        if not 0 <= self.taper_m <= self.width_m:
            raise SlabwatchError(f"the {self.kind} at {self.chainage_m:g} m needs a taper_m of 0 to width_m")

    @cached_property
    def typical(self) -> TypicalSignature:
        return SIGNATURES.get(self.kind) or TypicalSignature(self.gain_db, (1, 1, 1), ((0, self.width_m, 1),))

    def peak_db(self, time: float) -> float:
        """Return the feature's nominal gain at a time, which `signature` spreads over bands and metres."""
        age_days = 0.0 if self.onset is None else (time - self.onset) / DAY_S
        if age_days < 0 or (self.repaired is not None and time >= self.repaired):
            return 0.0
        typical = self.typical
        grown_db = max(-MAX_GROWTH_DB, min(self.growth_db_per_day * age_days, MAX_GROWTH_DB))
        gain_db = self.strength * typical.peak_db + grown_db
        share = typical.heat_share if self.heat_share is None else self.heat_share
        return gain_db * (1 - share + share * heat(time)) if share else gain_db

    def signature(self, seed: int, chainage_m: F64) -> F64:
        """Return the gain (indexed by band and point) that each dB of `peak_db` causes at the given
        chainages.

        Width, height and bands are varied at random, so that no two features of a kind are quite alike.
        """
        rng = stream(seed, self.kind, self.chainage_m)
        lobes = np.array(self.typical.lobes, dtype=float)
        bands = np.array(self.typical.bands, dtype=float)
        if self.kind != PLAIN:
            stretch = rng.uniform(0.8, 1.25)
            lobes[:, 0] *= rng.choice((-1, 1))
            lobes[:, 2] *= rng.uniform(0.75, 1.25, len(lobes))
            bands = (bands + rng.normal(0, 0.15, 3)) * rng.uniform(0.8, 1.2)
            if self.typical.slabs and not self.typical_size:
                _lengthen(lobes, SLAB_M * rng.uniform(*self.typical.slabs) - self.typical.length_m)
                bands *= ONE_RAIL_BANDS if rng.random() < ONE_RAIL_SHARE else 1
            else:
                lobes[:, :2] *= stretch
        reach_m = np.abs(lobes[:, :2]).sum(axis=1).max() + RESOLUTION_M
        offset_m = np.arange(-reach_m, reach_m, _STEP_M)
        if self.kind == PLAIN and self.taper_m:
            shape = tapered_box(offset_m, self.width_m, self.taper_m)
        else:
            shape = lobes[:, 2] @ (np.abs(offset_m - lobes[:, :1]) < lobes[:, 1:2] / 2)
        shape = uniform_filter1d(shape, round(RESOLUTION_M / _STEP_M), mode="constant")
        return np.outer(bands, np.interp(chainage_m - self.chainage_m, offset_m, shape / shape.max(), 0, 0))


def _lengthen(lobes: F64, by_m: float) -> None:
    """Insert `by_m` of track in the middle of a shape: lobes there widen, and the others move outwards."""
    in_middle = lobes[:, 0] == 0
    lobes[in_middle, 1] += by_m
    lobes[:, 0] += np.sign(lobes[:, 0]) * by_m / 2


def table_1(seed: int, length_m: float) -> tuple[Feature, ...]:
    """Return those of the DAS paper's features that fit on the line, each within 5 m of its listed place.

    They have their typical sizes, because some lie too close together for longer ones.
    """
    return tuple(
        Feature(kind, place + stream(seed, "table", place).uniform(-5, 5), typical_size=True)
        for kind, places in TABLE_1_M.items()
        for place in places
        if place + 5 < length_m
    )


def random_features(
    seed: int,
    length_m: float,
    per_kind: int = 4,
    onset: tuple[float, float] | None = None,
    *,
    kinds: Sequence[str] = tuple(SIGNATURES),
    avoid_m: Iterable[float] = (),
    clearance_m: float = CLEARANCE_M,
) -> tuple[Feature, ...]:
    """Place `per_kind` features of each kind at random, clear of each other, the line's ends and `avoid_m`.

    Each defect appears at a random time within the span `onset`, if one is given. Assets have always been
    there.
    """
    rng = stream(seed, "layout")
    free_m = np.arange(clearance_m, length_m - clearance_m, 0.37)  # 0.37 m does not divide a 5 m fragment
    for place in avoid_m:
        free_m = free_m[np.abs(free_m - place) >= clearance_m]
    features = []
    for kind in list(kinds) * per_kind:
        if not free_m.size:
            raise SlabwatchError(
                f"no room for {per_kind * len(kinds)} features {clearance_m:g} m apart on {length_m:g} m; "
                "ask for fewer, or for a longer line"
            )
        place = float(rng.choice(free_m))
        free_m = free_m[np.abs(free_m - place) >= clearance_m]
        starts = rng.uniform(*onset) if onset and kind in (*DEFECT_KINDS, PLAIN) else None
        features.append(Feature(kind, place, starts))
    return tuple(features)
