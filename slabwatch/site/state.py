"""Keeps a program's view of a site's ledger, track maps, cases and planned work up to date."""

from collections.abc import Iterable
from dataclasses import replace
from math import isclose
from pathlib import Path

import numpy as np
import structlog

from slabwatch.cases.case import Case
from slabwatch.errors import SlabwatchError, describe
from slabwatch.observations.scan import Scan
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.site.ledger import separate_structures
from slabwatch.store.cases import cases_of_consequence
from slabwatch.store.database import Store
from slabwatch.store.facts import (
    BASELINE_SPACINGS,
    LAST_GOOD_LEDGER,
    SPACING_CHANGES,
    TIE_TABLE,
    BaselineSpacing,
    BaselineSpacings,
    LastGoodLedger,
    SpacingChanges,
)
from slabwatch.store.maps import read_maps
from slabwatch.store.planned_work import works
from slabwatch.store.renumbering import follow_site
from slabwatch.tables.ledger import read_ledger

log = structlog.get_logger()

MIN_SPACING_M = 1.0
"""Any channel spacing below this many metres is treated as this spacing, because the detectors average
channels to 1 m points.
"""
SAMPLED_CHANNELS = 500
"""A scan's spacing is the median over this many of its first channels, which is quicker than over all."""
SPACING_TOLERANCE = 0.01
"""Two channel spacings count as the same if they differ by no more than this fraction."""
SPACING_TOLERANCE_ACROSS_AXES = 0.1
"""The fraction by which the channel spacings of a scans file and of live rows may differ and count as the
same.

The tolerance is wider than `SPACING_TOLERANCE` because a scans file gives chainage, which runs a little
shorter than the fibre.
"""


class SiteState:
    """A site's current `knowledge` and `maps`, which the `follow_` methods refresh."""

    knowledge: Knowledge

    def __init__(self, site: Site, store: Store, *, unattended: bool = False) -> None:
        """Read the site's tables and store.

        With `unattended`, each readable ledger is copied to the store, so that a faulty edit of the ledger
        cannot stop the program's next start.
        """
        self._site = site
        self._store = store
        self._unattended = unattended
        self._stamps = self._file_stamps()
        stored = LAST_GOOD_LEDGER.read(store) if unattended else None
        self._ledger = stored.entries if stored and site.ledger else ()
        self.refusals: list[str] = []
        """The reason for each table whose present contents could not be read."""
        self._read_files(
            keep_last_ledger=stored is not None, keep_last_ties=unattended and bool(TIE_TABLE.read(store))
        )
        self._read_store()

    def follow_files(self) -> None:
        """Read the ledger and tie table again if edited.

        A faulty edit is logged, and the last readable table stays in use.
        """
        if (stamps := self._file_stamps()) != self._stamps:
            self._stamps = stamps
            self._read_files(keep_last_ledger=True, keep_last_ties=True)
            self._read_store()

    def follow_store(self) -> None:
        """Read the store again if another process has written to it."""
        if self._store.changed_elsewhere() != self._seen:
            self._read_store()

    def follow_spacing(self, scan: Scan) -> None:
        """Restart the baselines if this scan's channel spacing differs from the one they were learned with.

        The spacing is checked only when a train is scanned, so that the baselines survive a setting that is
        changed and put back between trains.
        """
        if len(scan.axis_m) < 2:
            return
        steps_m = np.sort(np.abs(np.diff(scan.axis_m[:SAMPLED_CHANNELS])))
        spacing_m = max(float(steps_m[len(steps_m) // 2]), MIN_SPACING_M)
        if before := self._spacings.get((scan.section, scan.direction)):
            tolerance = (
                SPACING_TOLERANCE if before.by_fibre == scan.by_fibre else SPACING_TOLERANCE_ACROSS_AXES
            )
            if not isclose(spacing_m, before.spacing_m, rel_tol=tolerance):
                self._spacings.clear()
                self.knowledge = replace(
                    self.knowledge, spacing_changes=(*self.knowledge.spacing_changes, scan.time)
                )
                SPACING_CHANGES.write(self._store, SpacingChanges(self.knowledge.spacing_changes))
                log.warning("the channels' spacing has changed, so the baselines start afresh")
            elif before.by_fibre == scan.by_fibre:
                return
        spacing = BaselineSpacing(scan.section, scan.direction, spacing_m, scan.by_fibre)
        self._spacings[scan.section, scan.direction] = spacing
        BASELINE_SPACINGS.write(self._store, BaselineSpacings(tuple(self._spacings.values())))

    def on_map(self, found: Iterable[Case]) -> list[Case]:
        """Leave out the defects that lie beyond the map's ties, whose positions are not chainages."""
        return [case for case in found if case.mapped or case.origin != "das" or not self.maps.current.mapped]

    def _read_files(self, *, keep_last_ledger: bool, keep_last_ties: bool) -> None:
        refusals = []
        for read, keep_last in ((self._read_ledger, keep_last_ledger), (self._read_ties, keep_last_ties)):
            try:
                read()
            except (SlabwatchError, OSError) as error:
                if not keep_last:
                    raise
                refusals.append(describe(error))
                log.error("edit not taken in", cause=refusals[-1])
        self.refusals = refusals

    def _read_ledger(self) -> None:
        if self._site.ledger:
            self._ledger = read_ledger(self._site.ledger, self._site, log.warning)
            if self._unattended and LAST_GOOD_LEDGER.read(self._store) != LastGoodLedger(self._ledger):
                LAST_GOOD_LEDGER.write(self._store, LastGoodLedger(self._ledger))

    def _read_ties(self) -> None:
        follow_site(self._store, self._site)

    def _read_store(self) -> None:
        self._seen = self._store.changed_elsewhere()
        self.maps = read_maps(self._store)
        changes, stored = SPACING_CHANGES.read(self._store), BASELINE_SPACINGS.read(self._store)
        self._spacings = {(each.section, each.direction): each for each in stored.spacings} if stored else {}
        ledger, structures = separate_structures(self._ledger, self._site.kinds)
        self.knowledge = Knowledge(
            ledger,
            self.on_map(cases_of_consequence(self._store)),
            tuple(works(self._store)),
            self._site.defect_kinds,
            changes.times if changes else (),
            structures,
            zone=self._site.timezone,
        )

    def _file_stamps(self) -> list[tuple[int, int] | None]:
        return [_stamp(path) for path in (self._site.ledger, self._site.track_map) if path]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
