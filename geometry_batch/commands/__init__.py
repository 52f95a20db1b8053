"""The `slabwatch geometry` commands. Each command imports its libraries when called, so that `--help` is
quick.
"""

from collections.abc import Callable

from cyclopts import App

from geometry_batch.commands import compare, corrections, season, site, train

app = App(name="geometry", help="Find slab arching in the geometry car's inspections.")
COMMANDS: tuple[Callable[..., None], ...] = (
    compare.detect, compare.align, compare.images, site.reference, site.inbox, site.arches, site.inspections,
    season.season, corrections.withdraw, corrections.remove_track, corrections.rename_track, train.train,
)  # fmt: skip
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)
