"""What the geometry commands have in common."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from geometry_batch.site.inbox import files_of
from slabwatch.commands.output import plain, send_queued
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.site.ledger import Entry
from slabwatch.store.database import Store, folder_lock

if TYPE_CHECKING:
    from geometry_batch.detection.cnn import Model
    from geometry_batch.runs import Run
    from geometry_batch.site.archive import Archive, Dating

OptionalConfig = Annotated[Path | None, Parameter(name=["--config", "-c"], help="A site's configuration.")]
Reference = Annotated[Path, Parameter(help="The winter run: a file, or a folder with its parts.")]
Method = Annotated[
    Literal["continuous", "paper"],
    Parameter(help="One continuous map, or the paper's warp of each 100 m with its ends pinned."),
]
Date = Annotated[str | None, Parameter(help="The inspection's; by default, from its preamble or its name.")]
TrackName = Annotated[
    str | None, Parameter(help="Which of the site's tracks; by default, the one that matches.")
]
Unassessed = Annotated[Path | None, Parameter(help="Write the stretches that were not compared, as CSV.")]


@Parameter(name="*", group="Reading the files")
@dataclass(frozen=True, kw_only=True)
class Reading:
    chainage_column: str | None = None
    """The heading of the mileage, where it is none of the usual ones."""
    left_column: str | None = None
    """The heading of the left rail's longitudinal level."""
    right_column: str | None = None
    """The heading of the right rail's."""
    chainage_unit: Literal["m", "km"] | None = None
    """Where the heading gives none."""
    level_unit: Literal["mm", "cm", "m", "um", "in"] | None = None
    """Where the heading gives none."""
    ties: Path | None = None
    """Corrects the reference's mileage: a table of recorded_chainage_m and the ledger's chainage_m."""

    def runs(self, *sources: Sequence[Path], others: bool = False) -> list["Run"]:
        """The first is the reference."""
        from geometry_batch.runs import read_runs
        from slabwatch.tables.inspections import Layout, read_ties

        if not all(sources):
            raise SlabwatchError("give the reference and then the inspection")
        ties = read_ties(self.ties) if self.ties else None
        layout = Layout(**{name: value or "" for name, value in vars(self).items() if name != "ties"})
        first, *rest = read_runs(sources, layout, others)
        return [first if ties is None else first.tied(ties), *rest]

    def inspection(self, source: Path) -> "Run":
        """A run to compare with a site's own reference."""
        if self.ties:
            raise SlabwatchError("--ties corrects a reference; give it to `slabwatch geometry reference`")
        return self.runs([source])[0]

    def pair(self, reference: Path, parts: Sequence[Path], others: bool = False) -> tuple["Run", "Run"]:
        first, second = self.runs([reference], parts, others=others)
        return first, second


AS_HEADED = Reading()


def tell(line: str) -> None:
    print(plain(line), file=sys.stderr)


def check_outputs(inputs: Sequence[Path | None], *outputs: Path | None) -> None:
    """Before the work is done, and so that a slip never overwrites a run."""
    read = [path for each in filter(None, inputs) for path in files_of(each) if path.exists()]
    for path in filter(None, outputs):
        if not path.absolute().parent.is_dir():
            raise SlabwatchError(f"{path}: there is no folder {path.parent}")
        if path.exists() and any(map(path.samefile, read)):
            raise SlabwatchError(f"{path} is one of the inputs; write to another file")


def site_model(site: Site) -> Path:
    return site.state_dir / "geometry" / "model.safetensors"


def chosen_model(path: Path | None, site: Site | None) -> "Model":
    """The one named, or else the site's own, or else the one that is shipped."""
    from geometry_batch.detection.cnn import SHIPPED, load_model

    return load_model(path or (site_model(site) if site and site_model(site).exists() else SHIPPED))


def ledger_of(site: Site) -> Knowledge:
    """A faulty edit of the ledger must not keep an inspection's arches from being raised."""
    ledger: tuple[Entry, ...] = ()
    if site.ledger:
        from slabwatch.tables.ledger import read_ledger

        try:
            ledger = read_ledger(site.ledger, site.kinds)
        except SlabwatchError as error:
            tell(f"The ledger's repairs are not taken in: {error}")
    return Knowledge(ledger, [], (), site.defect_kinds)


def tell_if_undated(name: str, date: "Dating") -> None:
    if not date.known:
        tell(f"{name} has no date in its preamble or its name, so the file's is taken and it clears no case.")


@contextmanager
def opened(site: Site) -> Iterator[tuple[Store, "Archive"]]:
    """One geometry command works on a site at a time. Its alerts are sent when it has finished."""
    from geometry_batch.site.archive import Archive

    with Store(site.state_dir) as store, folder_lock(site.state_dir, "geometry", wait=True):
        yield store, Archive(site, store)
        send_queued(site, store)
