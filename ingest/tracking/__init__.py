"""The tracker turns frames into passages and scans: it finds each train, follows it and measures it.

docs/tracking.md explains the tracker's steps. The tracker's modules share these words:

- A *cell* is about 5 m of track, whose channels are averaged.
- The *waterfall* is the level of every cell in every recent frame. A moving vehicle draws a line on it.
- *Slowness* is that line's slope in frames per metre, negative towards decreasing chainage. *Pace* is
  slowness without its sign.
- A *pulse* is the rise and fall of one cell's level as a vehicle passes. A *pick* is the time at which the
  pulse begins (the vehicle's head) or ends (its tail).
- A *segment* is a vehicle's path through one 250 m window. Linked segments make its *trajectory*.
- A segment is *precise* when its picks lie within about 5 m of straight lines.
"""
