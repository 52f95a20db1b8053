"""From the loudest line in a window to a piece of a vehicle's trace, if there is a vehicle on it."""

from dataclasses import dataclass

import numpy as np

from ingest.tracking import slant_stack
from ingest.tracking.slant_stack import EDGE_DB, TOLERANCE_M, Claims
from ingest.tracking.trajectory import Trajectory
from slabwatch.arrays import F32, F64, Bools

MIN_PIECE_M = 70.0
MIN_PICKS = 6
BESIDE_M = 100.0
"""A pulse that stays level this far from another vehicle is no skirt of that one."""
LONGEST_M = 900.0
DIP_M = 12.0
"""A dip shorter than this lies between bogies, not behind the train."""
SHOULDER_DB, SHOULDER_M = 13.0, 120.0
"""A locomotive or a flat wheel may be this much louder than a train that is at least this long."""
FLAT_DB = 3.5
FLANK_M = 25.0
MIN_FALL_DB = 9.0
"""A vehicle's level has fallen this much a flank's length from its end; a distant source's has not."""
MAX_BRAKING = 2.5
"""The most by which the tail's speed over a place may differ from the head's."""
MIN_LOUD_SHARE = 0.6
CRISP = 0.87
"""Picks are crisp when their mean weight on the line is this high: within about 5 m of it."""
SHORT_M = 100.0
"""The stack alone gives a shorter vehicle's speed; a longer one holds lines of many speeds."""


@dataclass(frozen=True)
class Ridge:
    """The mean cross-section of the image along a line."""

    level_db: float
    before: float
    after: float
    """Frames from the line to where the level has fallen by 6 dB; `before` is negative."""
    falls_db: tuple[float, float]
    """How far the level has fallen a flank's length beyond each of those; NaN where that is hidden."""

    @classmethod
    def along(cls, image: F32, claims: Claims, line: F64, slowness: float) -> "Ridge":
        pace, dip = abs(slowness), _dip_frames(slowness)
        flank = round(FLANK_M * pace)
        centre = min(2 * image.shape[1], round(LONGEST_M * pace)) + flank
        levels = slant_stack.profile(image, claims, line - centre, 2 * centre + 1)
        near = np.nan_to_num(levels[centre - dip : centre + dip + 1], nan=-np.inf)
        crest, level_db = centre - dip + int(near.argmax()), float(near.max())
        if level_db < EDGE_DB:
            return cls(0.0, 0.0, 0.0, (np.nan, np.nan))
        shoulder = max(level_db - SHOULDER_DB, level_db / 2)
        first, last = (round(slant_stack.walk(levels, crest, step, shoulder, dip)[0]) for step in (-1, 1))
        if last - first > SHOULDER_M * pace:
            body = np.sort(levels[first : last + 1][~np.isnan(levels[first : last + 1])])
            if body[len(body) * 3 // 4] - body[len(body) // 4] < FLAT_DB:
                level_db = min(level_db, body[len(body) * 3 // 4])
        # Bogies leave dips that a train's ends must be sought beyond; a mean dips only between vehicles.
        before, after = (
            slant_stack.walk(levels, crest, step, level_db - EDGE_DB, dip // 2)[0] for step in (-1, 1)
        )
        ahead, behind = levels[np.clip([round(before) - flank, round(after) + flank], 0, 2 * centre)]
        return cls(level_db, before - centre, after - centre, (level_db - ahead, level_db - behind))

    @property
    def frames(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class _Edge:
    """The line of a vehicle's heads, or of its tails."""

    support: float
    slowness: float
    line: F64
    on_line: Bools


def _dip_frames(slowness: float) -> int:
    return max(2, round(DIP_M * abs(slowness)))


def _edge(x: F64, picks: F64, least: float, most: float) -> _Edge:
    support, frame, slowness = slant_stack.fit_edge(x, picks, least, most)
    line = frame + slowness * x
    return _Edge(support, slowness, line, np.abs(picks - line) < TOLERANCE_M * abs(slowness))


def _best_edges(x: F64, pulses: F64, slowness: float, ridge: Ridge, paces: F64) -> tuple[_Edge, _Edge]:
    """The lines of heads and tails, among the slownesses that would stay inside the ridge."""
    heard = x[~np.isnan(pulses[2])]
    leeway = 1.3 * ridge.frames / (heard[-1] - heard[0]) + 0.1 * abs(slowness)
    low, high = slowness - leeway, slowness + leeway
    both_ways = [
        (_edge(x, pulses[0], *limits), _edge(x, pulses[1], *limits))
        for limits in (
            (max(low, paces[0]), min(high, paces[-1])),
            (max(low, -paces[-1]), min(high, -paces[0])),
        )
    ]
    return max(both_ways, key=lambda edges: edges[0].support + edges[1].support)


@dataclass(frozen=True)
class _Picks:
    edges: F64
    """(head and tail, cell); NaN in a cell with neither."""
    seen: Bools
    slowness: float


def _by_edges(pulses: F64, head: _Edge, tail: _Edge, needed: int) -> _Picks | None:
    """The picks that lie on the lines. Where one end is hidden, it follows from the other."""
    stronger = int(tail.support > head.support)
    strong, weak = (head, tail) if stronger == 0 else (tail, head)
    # A machine, a jolt or a slack loop starts and stops everywhere at once.
    if (
        strong.on_line.sum() < needed
        or slant_stack.fit_still(pulses[stronger], strong.slowness) >= strong.support
    ):
        return None
    seen, duration = np.array([head.on_line, tail.on_line]), tail.line - head.line
    if (
        weak.on_line.sum() >= needed / 2
        and 1 / MAX_BRAKING < weak.slowness / strong.slowness < MAX_BRAKING
        and duration[seen.any(axis=0)].min() > 0
    ):
        slowness = (head.slowness * head.support + tail.slowness * tail.support) / (
            head.support + tail.support
        )
    elif np.isnan(pulses[1 - stronger, strong.on_line]).mean() > 0.5:
        seen[1 - stronger] = False
        duration[:] = np.sort(pulses[3, strong.on_line])[strong.on_line.sum() // 2]
        slowness = strong.slowness
    else:
        return None
    edges = np.where(seen, pulses[:2], np.nan)
    return _Picks(np.where(seen, edges, [edges[1] - duration, edges[0] + duration]), seen, slowness)


def _by_stack(pulses: F64, line: F64, slowness: float, ridge: Ridge) -> _Picks | None:
    """The ridge's own ends. Among road traffic a tram is ragged cell by cell, and clear in the stack."""
    loud = pulses[2] >= ridge.level_db / 3
    if loud.mean() < MIN_LOUD_SHARE:
        return None
    edges = np.where(loud, [line + ridge.before, line + ridge.after], np.nan)
    return _Picks(edges, np.zeros(edges.shape, bool), slowness)


def find_piece(
    image: F32, claims: Claims, cell_m: F64, line: F64, slowness: float, ridge: Ridge, paces: F64
) -> Trajectory | None:
    """The vehicle whose ridge this is, in the image's frames. `paces` are the slownesses searched, rising."""
    x = cell_m - cell_m.mean()
    needed = max(MIN_PICKS, len(x) // 4)
    middle = line + (ridge.before + ridge.after) / 2
    half, beside = max(1.0, 0.3 * ridge.frames), BESIDE_M * abs(slowness)
    pulses = slant_stack.pulses(
        image, claims, middle, half, _dip_frames(slowness), slant_stack.body(-slowness), beside
    )
    if np.count_nonzero(~np.isnan(pulses[2])) < needed:
        return None
    # What is left of a pulse beside a hole may be only its skirt.
    pulses[:2, np.isnan(pulses[0] + pulses[1]) & (pulses[2] < ridge.level_db - 1.5 * EDGE_DB)] = np.nan
    head, tail = _best_edges(x, pulses, slowness, ridge, paces)
    crisp = head.support + tail.support >= CRISP * (head.on_line.sum() + tail.on_line.sum())
    short = ridge.frames < SHORT_M * abs(slowness) and not np.isnan(ridge.falls_db).any()
    picks = _by_edges(pulses, head, tail, needed) if crisp or not short else None
    if picks is None and short and abs(slowness) > paces[0]:
        picks = _by_stack(pulses, line, slowness, ridge)
    if picks is None:
        return None

    picked, slowness = ~np.isnan(picks.edges[0]), picks.slowness
    first, last = np.flatnonzero(picked)[[0, -1]]
    if x[last] - x[first] < min(MIN_PIECE_M, 0.6 * (x[-1] - x[0])) or picked[first:last].mean() < 0.5:
        return None
    edges, span = picks.edges[:, picked], slice(first, last + 1)
    crest = slowness * x[span] + np.mean(edges - slowness * x[picked])
    ridge = Ridge.along(image[span], claims[span], crest, slowness)
    if not np.fmax(*ridge.falls_db) >= MIN_FALL_DB:
        return None
    whole = not np.isnan(ridge.falls_db).any()
    length_m = (ridge.frames if whole else np.mean(edges[1] - edges[0])) / abs(slowness)
    ridges = np.repeat([[ridge.level_db], [length_m], [whole]], picked.sum(), axis=1)
    return Trajectory(cell_m[picked], edges, picks.seen[:, picked] & crisp, ridges, slowness)
