"""Rises that people already know of, from the ledger or a dismissal. Only a further rise raises a case."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from models.parameters import ChangeParameters
from slabwatch.arrays import F32
from slabwatch.cases.tally import time_of_day_bin


def rise_to_accept_db(rises: Iterable[tuple[float, int, F32]], parameters: ChangeParameters) -> F32 | float:
    """The recent rise in the direction, and at the time of day, in which it is largest; and never below 0.

    `rises` gives each recent train's time, direction and (feature, point) rise over the frozen baseline.
    """
    groups = defaultdict(list)
    for time, direction, rise_db in sorted(rises, key=lambda rise: rise[0]):
        for group in ((direction, time_of_day_bin(time)), (direction, None)):
            groups[group].append(rise_db)
    largest_db: F32 | float = 0.0
    for group_db in groups.values():
        last_db = np.array(group_db[-parameters.accepted_trains :])
        seen = (~np.isnan(last_db)).sum(axis=0)
        mean_db = np.nansum(last_db, axis=0) / np.maximum(seen, 1)
        largest_db = np.maximum(largest_db, np.where(seen >= parameters.least_accepted_trains, mean_db, 0))
    return largest_db
