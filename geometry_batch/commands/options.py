"""The options, and the steps before and after the work, that the geometry commands share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from geometry_batch.site.inbox import files_of
from slabwatch.commands.options import Flag
from slabwatch.commands.output import plain, send_queued
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.site.ledger import Entry, separate_structures
from slabwatch.site.tracks import share_a_track
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock

if TYPE_CHECKING:
    from geometry_batch.detection.cnn import ArchingModel
    from geometry_batch.runs import GeometryRun
    from geometry_batch.site.archive import Archive, Dating

OptionalConfig = Annotated[Path | None, Parameter(name=["--config", "-c"], help="A site's configuration.")]
Reference = Annotated[Path, Parameter(help="The winter run: one file, or a folder of its files.")]
Method = Annotated[
    Literal["continuous", "paper"],
    Parameter(help="Align the whole run continuously, or each 100 m by itself as the arching paper does."),
]
Date = Annotated[
    str | None,
    Parameter(
        help="The inspection's date. By default it is read from above the header, or from the file's name."
    ),
]
TrackName = Annotated[
    str | None,
    Parameter(help="The site's name for the track. The default is the track whose reference matches."),
]
Unassessed = Annotated[Path | None, Parameter(help="Write the stretches that were not compared, as CSV.")]


@Parameter(name="*", group="Reading the files")
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options that say how to read a run's files, where their headings are not enough."""

    chainage_column: str | None = None
    """The heading of the mileage column, if it is not one of the usual headings."""
    left_column: str | None = None
    """The heading of the left rail's longitudinal level."""
    right_column: str | None = None
    """The heading of the right rail's longitudinal level."""
    chainage_unit: Literal["m", "km"] | None = None
    """The unit of the mileage, if its heading gives none."""
    level_unit: Literal["mm", "cm", "m", "um", "in"] | None = None
    """The unit of the levels, if their headings give none."""
    ties: Path | None = None
    """A table that corrects the reference's mileage, with columns recorded_chainage_m and chainage_m."""
    ignore_route: Flag = False
    """Disregard the line and track that are named above the header, and go by the levels alone."""
    site: Annotated[Site | None, Parameter(parse=False)] = field(default=None, compare=False)

    def at(self, site: Site | None) -> "ReadOptions":
        """Return the options for a site, whose kilometres, time zone and encoding then apply to the files."""
        return replace(self, site=site)

    def runs(self, *sources: Sequence[Path], others: bool = False) -> list["GeometryRun"]:
        """Read one run from each list of paths. The first run is the reference, to which `--ties` applies."""
        from geometry_batch.run_files import read_runs
        from slabwatch.tables.inspections import ColumnOptions, read_ties
        from slabwatch.tables.run_notes import Route

        if not all(sources):
            raise SlabwatchError("give the reference and then the inspection")
        named = {each.name for each in fields(ColumnOptions)}
        given: dict[str, Any] = {name: value or "" for name, value in vars(self).items() if name in named}
        layout = ColumnOptions(**given)
        if site := self.site:
            layout = replace(layout, posts=site.posts, zone=site.timezone, encoding=site.encoding)
        ties = read_ties(self.ties, layout.posts) if self.ties else None
        runs = read_runs(sources, layout, others)
        first, *rest = (replace(run, route=Route()) if self.ignore_route else run for run in runs)
        return [first if ties is None else first.tied(ties), *rest]

    def inspection(self, source: Path) -> "GeometryRun":
        """Read an inspection that will be compared with a site's stored reference."""
        if self.ties:
            raise SlabwatchError("--ties corrects a reference; give it to `slabwatch geometry reference`")
        return self.runs([source])[0]

    def pair(
        self, reference: Path, parts: Sequence[Path], others: bool = False
    ) -> tuple["GeometryRun", "GeometryRun"]:
        """Read a reference, and an inspection from its parts."""
        first, second = self.runs([reference], parts, others=others)
        return first, second


DEFAULT_READ_OPTIONS = ReadOptions()
"""The default reading options, under which the files' own headings decide everything."""


def print_note(line: str) -> None:
    """Print a line for the user on standard error, which leaves standard output for results."""
    print(plain(line), file=sys.stderr)


def check_outputs(inputs: Sequence[Path | None], *outputs: Path | None) -> None:
    """Refuse, before any work is done, an output that has no folder or would overwrite an input."""
    read = [path for each in filter(None, inputs) for path in files_of(each) if path.exists()]
    for path in filter(None, outputs):
        if not path.absolute().parent.is_dir():
            raise SlabwatchError(f"{path}: there is no folder {path.parent}")
        if path.exists() and any(map(path.samefile, read)):
            raise SlabwatchError(f"{path} is one of the inputs; write to another file")


def site_model(site: Site) -> Path:
    """Return the path at which a site keeps the model that was trained on its own runs."""
    return site.state_dir / "geometry" / "model.safetensors"


def chosen_model(path: Path | None, site: Site | None) -> "ArchingModel":
    """Load the model at `path`, or else the site's own model, or else the shipped one."""
    from geometry_batch.detection.cnn import SHIPPED, load_model

    return load_model(path or (site_model(site) if site and site_model(site).exists() else SHIPPED))


def ledger_of(site: Site) -> Knowledge:
    """Read the site's ledger.

    A faulty ledger is reported and treated as empty, so that it cannot keep an inspection's arches from being
    raised.
    """
    ledger: tuple[Entry, ...] = ()
    if site.ledger:
        from slabwatch.tables.ledger import read_ledger

        try:
            ledger = read_ledger(site.ledger, site, print_note)
        except SlabwatchError as error:
            print_note(f"The ledger cannot be read, so its repairs are not taken in: {error}")
    ledger, structures = separate_structures(ledger, site.kinds)
    return Knowledge(ledger, [], (), site.defect_kinds, structures=structures)


def listed_switches_m(site: Site, knowledge: Knowledge, track: str) -> list[float]:
    """Return the chainages of the ledger's switches that may be on a track, every 20 m along a range."""
    number = site.tracks.number_if_known(track)
    return [
        min(entry.stretch[0] + along_m, entry.stretch[1])
        for entry in knowledge.ledger
        if entry.kind == "switch" and share_a_track(entry.track, number)
        for along_m in range(0, ceil(entry.length_m) + 20, 20)
    ]


def warn_if_undated(name: str, date: "Dating") -> None:
    """Warn the user if a run had no written date, so that its file's time was used."""
    if not date.known:
        print_note(
            f"{name} has no date above its header or in its name, so the time of the file is used."
            " That time may be wrong, so this run clears no case."
        )


@contextmanager
def locked_store(site: Site) -> Iterator[Store]:
    """Open a site's store, locked against other geometry commands, and send queued alerts at the end."""
    from geometry_batch.site.references import with_other_posts
    from slabwatch.store.inspections import tracks
    from slabwatch.store.renumbering import follow_kilometres

    with Store(site.state_dir) as store, folder_lock(site.state_dir, "geometry", wait=True):
        follow_kilometres(store, site)
        if with_other_posts(site.state_dir / "geometry", tracks(store), site.posts):
            from geometry_batch.site.archive import Archive

            Archive(site, store).renumber()
        yield store
        send_queued(site, store)


@contextmanager
def open_archive(site: Site) -> Iterator[tuple[Store, "Archive"]]:
    """Open a site's locked store together with its archive, whose alignment code is slow to import."""
    from geometry_batch.site.archive import Archive

    with locked_store(site) as store:
        yield store, Archive(site, store)
