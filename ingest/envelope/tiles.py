"""The size of the pieces in which the compiled loops work through a block of rows."""

GROUP = 5
"""Each channel's filter state is loaded from memory once for this many averaged rows. A group of five suits
messages of ten rows, which are averaged in twos.
"""
TILE = 2064
"""The filters run on this many channels at a time (one *tile*), so that their state stays in the CPU's cache.
The tile's size is no power of two, because that would make the state's variables compete for the same cache
lines.
"""
