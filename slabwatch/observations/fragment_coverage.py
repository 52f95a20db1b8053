"""The states of coverage that the scorer records for each fragment."""

from enum import IntEnum


class FragmentState(IntEnum):
    """Whether a fragment is monitored and, if not, why. The numbers are stored, so they must not change."""

    MONITORED = 0
    WARMING_UP = 1
    NOT_HEARD = 2
    UNLIKE = 3
    LESS_SENSITIVE = 4
    """The fragment is monitored, but less sensitively for a few trains, while the detector learns a change of
    the whole line, as after rain or a restart of the interrogator.
    """
    NO_TRAIN_YET = 5
    SPARSE = 6
    """The fragment is scored, but a defect could lie between two channels and show on neither."""


REASONS = {
    FragmentState.NOT_HEARD: "trains are not heard: deaf fibre, slack, clipping, a crossing or a gap",
    FragmentState.UNLIKE: "the fibre no longer resembles its baseline",
    FragmentState.NO_TRAIN_YET: "no train has been scanned on this track yet",
    FragmentState.SPARSE: "the channels are over 10 m apart, so a defect between two of them can go unseen",
}
MAX_SPACING_M = 10.5
"""The widest spacing of channels on monitored track: 10 m, or the 10.2 m that some interrogators call so."""
MISSED_TRAINS = 6
"""A place is not monitored once this many trains have given no usable scan of it, with too few between.

Two trains crossing, or a gap in the data, spoils only one or two scans, and so does not make a place
unmonitored.
"""
