"""What people have told a site: its ledger, maps, verdicts and planned work, as they stand now."""

from collections.abc import Iterable
from dataclasses import astuple, replace
from math import isclose
from pathlib import Path

import numpy as np
import structlog

from slabwatch.cases.case import Case
from slabwatch.errors import SlabwatchError, describe
from slabwatch.observations.scan import Scan
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.site.ledger import Entry
from slabwatch.store.cases import STANDING_STATES, cases
from slabwatch.store.database import Store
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
        stored = store.fact("ledger") if unattended else None
        self._ledger = tuple(Entry(*fields) for fields in stored or ()) if site.ledger else ()
        self.refusals: list[str] = []
        """Why a table, as it is now, has not been taken in."""
        self._read_files(
            ledger_stands=stored is not None, ties_stand=unattended and bool(store.fact("track_map_file"))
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
        spacings, baseline = self._store.fact("spacings") or {}, f"{scan.section} {scan.direction:+}"
        if baseline in spacings:
            before_m, by_fibre = spacings[baseline]
            tolerance = SAME_SPACING if by_fibre == scan.by_fibre else SAME_ON_OTHER_AXIS
            if not isclose(spacing_m, before_m, rel_tol=tolerance):
                spacings.clear()
                self.knowledge = replace(self.knowledge, respaced=(*self.knowledge.respaced, scan.time))
                self._store.set_fact("respaced", self.knowledge.respaced)
                log.warning("the channels' spacing has changed, so the baselines start afresh")
            elif by_fibre == scan.by_fibre:
                return
        self._store.set_fact("spacings", spacings | {baseline: (spacing_m, scan.by_fibre)})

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
            rows = [list(astuple(entry)) for entry in self._ledger]
            if self._unattended and rows != self._store.fact("ledger"):
                self._store.set_fact("ledger", rows)

    def _read_ties(self) -> None:
        follow_file(self._store, self._site.track_map)

    def _read_store(self) -> None:
        self._seen = self._store.changed_elsewhere()
        self.maps = read_maps(self._store)
        self.knowledge = Knowledge(
            self._ledger,
            self.on_map(cases(self._store, STANDING_STATES)),
            tuple(works(self._store)),
            self._site.defect_kinds,
            tuple(self._store.fact("respaced") or ()),
        )

    def _file_stamps(self) -> list[tuple[int, int] | None]:
        return [_stamp(path) for path in (self._site.ledger, self._site.track_map) if path]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
