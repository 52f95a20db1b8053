"""Makes a recorded series of mileages continuous across long and short kilometres."""

import numpy as np

from slabwatch.arrays import F64
from slabwatch.position.chainage import Posts

NEAR_POST_M = 250.0
"""A jump belongs to a long or short kilometre if it is within this many metres of the post that ends it."""
JUMP_TOLERANCE = 0.5
"""The fraction by which a jump may differ from the kilometre's excess, as it also corrects the odometer."""
MOST_BACKWARD_SHARE = 0.1
"""If more than this share of the steps go against the rest, the rows are not in order of travel."""


def continuous(mileage_m: F64, posts: Posts, is_by_posts: bool) -> F64:
    """Convert evenly spaced mileages, in order of travel, to chainage.

    A geometry car counts on past 1000 m in a long kilometre and jumps back at the next post, or jumps
    forwards at the end of a short one. Such a jump is closed. Mileage that runs through the post without a
    jump is continuous already. If it `is_by_posts`, all of it moves as far as its first row must.
    """
    if not posts.lengths_m or len(mileage_m) < 2:
        return mileage_m
    steps_m = np.diff(mileage_m)
    if falling := (steps_m < 0).sum() > (steps_m > 0).sum():
        steps_m = -steps_m
    in_order = np.mean(steps_m < 0) <= MOST_BACKWARD_SHARE
    jumps_m = steps_m - np.median(steps_m)
    higher_row_m = mileage_m[:-1] if falling else mileage_m[1:]
    found = {}
    for km, length_m in posts.lengths_m if in_order else ():
        misfit = np.abs(jumps_m + (length_m - 1000)) - JUMP_TOLERANCE * abs(length_m - 1000)
        rows = np.flatnonzero((misfit < 0) & (np.abs(higher_row_m - (km + 1) * 1000) <= NEAR_POST_M))
        if len(rows):
            found[km] = rows[misfit[rows].argmin()] + 1
    chainage_m = mileage_m.copy()
    for km, length_m in posts.lengths_m:
        if km in found:
            chainage_m[slice(found[km]) if falling else slice(found[km], None)] += length_m - 1000
        elif is_by_posts or found:
            chainage_m += (length_m - 1000) * ((mileage_m[0] if in_order else mileage_m) >= (km + 1) * 1000)
    return chainage_m


def by_posts(chainage_m: F64, posts: Posts) -> F64:
    """Return the mileage that a car which corrects itself at every post would record at each chainage."""
    mileage_m = chainage_m.copy()
    for km, length_m in posts.lengths_m:
        mileage_m -= (length_m - 1000) * (chainage_m >= posts.post_m(km + 1))
    return mileage_m
