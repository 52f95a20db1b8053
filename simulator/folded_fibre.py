"""A fibre that runs along the line and back, once or more, so that each train shows on every leg."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simulator.line import Line
from simulator.rows import Block, simulate_rows
from simulator.traffic import Scene


def folded_rows(
    line: Line, scene: Scene, start: float, seconds: float, *, legs: int, seed: int = 0, **options: Any
) -> Iterator[Block]:
    """Return a scene's rows with `legs` times the line's channels. `options` go to `simulate_rows`.

    Every second leg runs backwards. The legs share the line's coupling, and each has its own noise.
    """
    each_leg = [simulate_rows(line, scene, start, seconds, seed=seed + leg, **options) for leg in range(legs)]
    if legs == 1:
        return each_leg[0]
    return (
        (blocks[0][0], np.hstack([rows[:, :: (-1) ** leg] for leg, (_, rows) in enumerate(blocks)]))
        for blocks in zip(*each_leg, strict=True)
    )


def folded_ties(line: Line, legs: int) -> tuple[tuple[float, float], ...]:
    """Return the true (fibre_m, chainage_m) pairs of the fibre whose rows `folded_rows` makes."""
    leg_m, ties = line.ties[-1][0], list(line.ties)
    for leg in range(1, legs):
        if leg % 2:  # the last channel of a leg lies one spacing short of its end
            turned_m = (leg + 1) * leg_m - line.spacing_m
            ties += [(turned_m - fibre_m, chainage_m) for fibre_m, chainage_m in line.ties[-2::-1]]
        else:
            ties += [(leg * leg_m + fibre_m, chainage_m) for fibre_m, chainage_m in line.ties]
    return tuple(ties)
