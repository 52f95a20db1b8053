"""The chainage axis that the plots of the geometry reports share."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from slabwatch.position.chainage import Posts, format_position


def along_the_line(panel: Axes, from_m: float, to_m: float, posts: Posts) -> None:
    """Set a panel's x axis, which is in kilometres, to a stretch of the line."""
    panel.set_xlim(from_m / 1000, to_m / 1000)
    if posts.lengths_m:
        ticks_m = posts.round_places(from_m, to_m, MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values)
        panel.set_xticks(
            [at_m / 1000 for at_m in ticks_m], [format_position(at_m, True, posts) for at_m in ticks_m]
        )
    else:
        panel.ticklabel_format(axis="x", useOffset=False)
    panel.spines[["top", "right"]].set_visible(False)
