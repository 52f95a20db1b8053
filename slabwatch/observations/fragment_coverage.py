"""What the trains are showing of one fragment."""

from enum import IntEnum


class Cover(IntEnum):
    """The values are stored."""

    MONITORED = 0
    WARMING_UP = 1
    NOT_HEARD = 2
    UNLIKE = 3


REASONS = {
    Cover.NOT_HEARD: "trains are not heard: deaf fibre, slack, a crossing or a gap",
    Cover.UNLIKE: "the fibre no longer resembles its baseline",
}
MISSED_TRAINS = 6
"""In a row, before a place is not monitored. A crossing or a gap takes one or two."""
