"""What people have told a site: its ledger, maps, verdicts and planned work, as they stand now."""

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
from slabwatch.store.cases import STANDING_STATES, cases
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
from slabwatch.store.maps import follow_file, read_maps
from slabwatch.store.planned_work import works
from slabwatch.tables.ledger import read_ledger

log = structlog.get_logger()

DENSE_M = 1.0
"""Closer channels are averaged to the detectors' points, so their spacing makes little difference."""
SAMPLED_CHANNELS = 500
SAME_SPACING, SAME_ON_OTHER_AXIS = 0.01, 0.1
"""A scans file gives chainage, which runs a little shorter than the fibre."""


class SiteState:
    knowledge: Knowledge

    def __init__(self, site: Site, store: Store, *, unattended: bool = False) -> None:
        """An `unattended` reader stores each good ledger, so that a bad edit cannot stop its next start."""
        self._site, self._store, self._unattended = site, store, unattended
        self._stamps = self._file_stamps()
        stored = LAST_GOOD_LEDGER.read(store) if unattended else None
        self._ledger = stored.entries if stored and site.ledger else ()
        self.refusals: list[str] = []
        """Why a table, as it is now, has not been taken in."""
        self._read_files(
            ledger_stands=stored is not None, ties_stand=unattended and bool(TIE_TABLE.read(store))
        )
        self._read_store()

    def follow_files(self) -> None:
        """Take in an edited ledger or tie table. A faulty edit is logged, and the last good one stands."""
        if (stamps := self._file_stamps()) != self._stamps:
            self._stamps = stamps
            self._read_files(ledger_stands=True, ties_stand=True)
            self._read_store()

    def follow_store(self) -> None:
        """Take in what other processes have written."""
        if self._store.changed_elsewhere() != self._seen:
            self._read_store()

    def follow_spacing(self, scan: Scan) -> None:
        """Note a new spacing at its first train, so that a setting undone before then costs nothing."""
        if len(scan.axis_m) < 2:
            return
        steps_m = np.sort(np.abs(np.diff(scan.axis_m[:SAMPLED_CHANNELS])))
        spacing_m = max(float(steps_m[len(steps_m) // 2]), DENSE_M)
        if before := self._spacings.get((scan.section, scan.direction)):
            tolerance = SAME_SPACING if before.by_fibre == scan.by_fibre else SAME_ON_OTHER_AXIS
            if not isclose(spacing_m, before.spacing_m, rel_tol=tolerance):
                self._spacings.clear()
                self.knowledge = replace(self.knowledge, respaced=(*self.knowledge.respaced, scan.time))
                SPACING_CHANGES.write(self._store, SpacingChanges(self.knowledge.respaced))
                log.warning("the channels' spacing has changed, so the baselines start afresh")
            elif before.by_fibre == scan.by_fibre:
                return
        spacing = BaselineSpacing(scan.section, scan.direction, spacing_m, scan.by_fibre)
        self._spacings[scan.section, scan.direction] = spacing
        BASELINE_SPACINGS.write(self._store, BaselineSpacings(tuple(self._spacings.values())))

    def on_map(self, found: Iterable[Case]) -> list[Case]:
        """Without the defects beyond the ties, whose fibre distance must not pass for chainage."""
        return [case for case in found if case.mapped or case.origin != "das" or not self.maps.current.mapped]

    def _read_files(self, *, ledger_stands: bool, ties_stand: bool) -> None:
        refusals = []
        for read, last_stands in ((self._read_ledger, ledger_stands), (self._read_ties, ties_stand)):
            try:
                read()
            except (SlabwatchError, OSError) as error:
                if not last_stands:
                    raise
                refusals.append(describe(error))
                log.error("edit not taken in", cause=refusals[-1])
        self.refusals = refusals

    def _read_ledger(self) -> None:
        if self._site.ledger:
            self._ledger = read_ledger(self._site.ledger, self._site.kinds)
            if self._unattended and LAST_GOOD_LEDGER.read(self._store) != LastGoodLedger(self._ledger):
                LAST_GOOD_LEDGER.write(self._store, LastGoodLedger(self._ledger))

    def _read_ties(self) -> None:
        follow_file(self._store, self._site.track_map)

    def _read_store(self) -> None:
        self._seen = self._store.changed_elsewhere()
        self.maps = read_maps(self._store)
        changes, stored = SPACING_CHANGES.read(self._store), BASELINE_SPACINGS.read(self._store)
        self._spacings = {(each.section, each.direction): each for each in stored.spacings} if stored else {}
        self.knowledge = Knowledge(
            self._ledger,
            self.on_map(cases(self._store, STANDING_STATES)),
            tuple(works(self._store)),
            self._site.defect_kinds,
            changes.times if changes else (),
        )

    def _file_stamps(self) -> list[tuple[int, int] | None]:
        return [_stamp(path) for path in (self._site.ledger, self._site.track_map) if path]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
