"""Applies scans, faults and repairs to the site's cases, and queues an alert for each change."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import structlog

from models.section_scorer import Assessment
from slabwatch.cases import defect_rules
from slabwatch.cases.case import UNKNOWN, Case, case_id
from slabwatch.cases.defect_rules import Finding
from slabwatch.cases.lifecycle import is_shelved_at, transition
from slabwatch.cases.system_faults import Fault
from slabwatch.cases.tally import CLEAN_TRAINS_TO_CLEAR, TrainEvidence
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import SECTION_M
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Context
from slabwatch.site.state import SiteState
from slabwatch.site.tracks import share_a_track
from slabwatch.store.cases import Change, announce, has_case, last_told, save_case
from slabwatch.store.database import Store

log = structlog.get_logger()

CREW_HAS_BEEN_TRAINS = 3.0
"""A repair dated with no hour closes its case at the day's end, or once this many trains show it done."""


class CaseUpdater:
    """Raises, revises and closes cases, and must be called inside a transaction of the store."""

    def __init__(self, site: Site, store: Store, state: SiteState, publish: bool) -> None:
        self._site, self._store, self._state, self.publish = site, store, state, publish
        self._terms = site.terms
        self._unsaved: dict[int, Case] = {}
        self.changes: Counter[str] = Counter()

    def known_system_cases(self, kind: str) -> list[Case]:
        """Return the system cases of this kind that are open, or closed but still of consequence."""
        return [
            case
            for case in self._state.knowledge.active_cases
            if case.origin == "system" and case.kind == kind
        ]

    def open(self, kind: str) -> list[Case]:
        """Return the system cases of this kind that are open."""
        return [case for case in self.known_system_cases(kind) if case.is_open]

    def sole_open(self, kind: str) -> Case | None:
        """Return the open case of a kind that can have only one, such as a cut fibre."""
        return next(iter(self.open(kind)), None)

    def raise_fault(self, fault: Fault) -> None:
        """Open a system case for a fault of the monitoring."""
        track_map = self._state.maps.at(fault.time)
        case = fault.as_case(self._site.name, track_map.mapped, track_map.version)
        if fault.chainage_m is not None:
            case.fibre_m = float(track_map.fibre(np.array(fault.chainage_m)))
        case.structure = self._state.knowledge.structure_of(case)
        self._raise(case)

    def revise_fault(self, case: Case, fault: Fault) -> None:
        """Update a system case with the fault's latest position and description."""
        case.chainage_m, case.from_m, case.to_m = fault.chainage_m, fault.from_m, fault.to_m
        case.uncertainty_m, case.track = fault.uncertainty_m, fault.track
        case.summary, case.detail, case.updated_at = fault.summary, fault.detail, fault.time
        if fault.chainage_m is not None:
            case.fibre_m = float(self._state.maps.at(fault.time).fibre(np.array(fault.chainage_m)))
        else:
            case.fibre_m = None
        self._announce(case, "revised")

    def clear(self, case: Case, time: float) -> None:
        """Close a case because its problem has gone, and queue the alert that says so."""
        transition(case, "cleared", time)
        self._announce(case, "cleared")

    def follow_time(self, time: float) -> None:
        """Close the cases of listed repairs and of assets, and bring back those whose shelving has ended."""
        for case in self._state.knowledge.active_cases:
            if not case.is_open:
                continue
            if case.origin == "das":
                self._follow_ledger(case, time)
            if case.is_open and case.confirmed and self._site.kinds.get(case.kind) == "asset":
                transition(case, "found_to_be_asset", time)
                self._announce(case, "dismissed", f"A {case.kind} is an asset.")
            if change := defect_rules.wake(case, time):
                self._announce(case, change)

    def announce_new_terms(self) -> None:
        """Announce each open case to which an edit of site.yaml has given another priority or track name."""
        for case in [case for case in self._state.knowledge.active_cases if case.is_open]:
            told = last_told(self._store, case.id)
            if told.get("track", name := self._terms.track_name(case)) != name:
                self._announce(case, "revised", f"Its track is now called {name}.")
            elif case.state != "shelved" and told.get("priority") not in (None, self._terms.priority(case)):
                self._announce(case, "reprioritised", "The table of priorities has changed.")

    def shelved_faults(self, time: float) -> list[Case]:
        """Return the system cases whose shelving has ended by `time`."""
        shelved = (case for case in self._state.knowledge.active_cases if case.state == "shelved")
        return [case for case in shelved if case.origin == "system" and not is_shelved_at(case, time)]

    def wake_faults(self, time: float) -> None:
        """Bring back shelved system cases by this computer's `time`, as a fault may stop the data's clock."""
        for case in self.shelved_faults(time):
            transition(case, "unshelved", case.shelved_until or time)
            self._announce(case, "unshelved")

    def _follow_ledger(self, case: Case, time: float) -> None:
        entry = self._state.knowledge.listed_repair(case, time)
        if not (entry and entry.repaired is not None and entry.repaired_by is not None and case.tally):
            return
        if time < entry.repaired_by and case.tally.clean_run() < CREW_HAS_BEEN_TRAINS:
            return
        if entry.unknown_track and case.tally.clean_run() < CLEAN_TRAINS_TO_CLEAR:
            return  # only the trains can tell whether the row is about this case's track
        if entry.track and case.track is None and not self._site.tracks.is_single:
            defect_rules.keep_to_track(case, -entry.track)
            self._announce(case, "revised", "The ledger lists the other track as repaired.")
            return
        transition(case, "repaired", time, until=entry.repaired_by)
        if case.repair and case.raised_at > entry.repaired and (case.repair.before_db or 0) < 0:
            case.repair.before_db = None  # the drop is the repair's own effect
        self._announce(case, "repaired", "The ledger lists the repair.")

    def follow_scan(self, scan: Scan, assessment: Assessment, context: Context, model: str | None) -> None:
        """Raise a case for each new finding, and count the scan for or against the cases of its track."""
        track = assessment.train.scan.track
        defects = [
            case
            for case in self._state.knowledge.active_cases
            if case.origin == "das" and (case.is_open or case.is_being_checked)
        ]
        here = [
            case
            for case in defects
            if (case.chainage_m or 0) // SECTION_M == scan.section and share_a_track(case.sole_track, track)
        ]
        for finding in assessment.findings:
            near = [case for case in defects if defect_rules.belongs_to_case(finding, case.stretch)]
            if own := [case for case in near if share_a_track(case.sole_track, track)]:
                case = min(own, key=lambda case: abs((case.chainage_m or 0) - finding.chainage_m))
                if case.is_open:
                    defect_rules.merge_finding(case, finding)
                    self._record_versions(case, scan, model)
                continue
            near += self._dismissed_near(finding, -track)
            trains = defect_rules.own_track_trains(finding, track) if near else finding.trains
            if not trains:
                continue
            if same := next((case for case in near if defect_rules.is_same_defect(case, trains)), None):
                self._widen(same, finding, trains, scan, model)
                continue
            kind = defect_rules.listed_kind(finding.chainage_m, context.on(track).listed)
            site, track_map = self._site, scan.track_map
            case = defect_rules.raise_case(
                site.name, finding, trains, kind, track_map.mapped, track_map.version, site.timezone
            )
            if site.tracks.is_single:
                case.track = None
            elif near:
                defect_rules.keep_to_track(case, track)
            defect_rules.revise_kind(case, site.defect_kinds)
            self._record_versions(case, scan, model)
            self._raise(case)
            defects.append(case)
        for case in here:
            if case.kind == UNKNOWN and case.is_open and not case.confirmed:
                self._take_listed_kind(case, context.on(track))
            self._count_train(case, scan, assessment, model)

    def _take_listed_kind(self, case: Case, context: Context) -> None:
        """Name a case by a row that was added to the ledger after the case was raised."""
        assert case.tally and case.chainage_m is not None
        if (kind := defect_rules.listed_kind(case.chainage_m, context.listed)) != UNKNOWN:
            case.kind, case.tally.named_by_model = kind, False
            self._terms.revise_priority(case)
            if case.state != "shelved":
                self._announce(case, "revised", "The ledger gives the kind.")

    def _dismissed_near(self, finding: Finding, track: int) -> list[Case]:
        """Return the dismissed cases of only this track that lie at a finding's place."""
        return [
            case
            for case in self._state.knowledge.cases
            if case.state == "dismissed" and case.origin == "das" and case.sole_track == track
            if defect_rules.belongs_to_case(finding, case.stretch)
        ]

    def _widen(
        self, case: Case, finding: Finding, trains: Sequence[TrainEvidence], scan: Scan, model: str | None
    ) -> None:
        defect_rules.merge_finding(case, finding)
        change = defect_rules.widen_to_both_tracks(case, trains)
        self._terms.revise_priority(case)
        self._record_versions(case, scan, model)
        self._announce(case, change, "The other track's trains show the defect too.")

    def _count_train(self, case: Case, scan: Scan, assessment: Assessment, model: str | None) -> None:
        assert case.tally and case.chainage_m is not None
        evidence, note = assessment.evidence_at(case.chainage_m, case.tally.band), ""
        if case.is_open:
            change = defect_rules.count_train(
                case, evidence, self._site.defect_kinds, is_single_track=self._site.tracks.is_single
            )
        elif (change := defect_rules.check_repair(case, evidence)) and case.repair:
            verdict = "The repair failed" if case.is_open else "Trains bear the repair out"
            note = ": ".join(filter(None, (verdict, case.repair.levels))) + "."
        if case.is_open and case.state != "shelved" and self._terms.revise_priority(case):
            change = change or "reprioritised"
        self._record_versions(case, scan, model)
        if change:
            self._announce(case, change, note)

    def save_without_alert(self, case: Case) -> None:
        """Have the next `save` store the case, for a change that is too small to send an alert."""
        self._unsaved[id(case)] = case

    def save(self) -> None:
        """Store the cases that were passed to `save_without_alert`."""
        for case in self._unsaved.values():
            save_case(self._store, case)
        self._unsaved.clear()

    def _record_versions(self, case: Case, scan: Scan, model: str | None) -> None:
        case.model_version, case.map_version = model, scan.track_map.version
        case.structure = self._state.knowledge.structure_of(case)
        if scan.by_fibre:
            case.fibre_m = float(scan.track_map.fibre(np.array(case.chainage_m)))
        self.save_without_alert(case)

    def _raise(self, case: Case) -> None:
        while has_case(self._store, case.id):  # a stuck or reset clock can produce the same id twice
            case.id = case_id(case.site, case.id)
        self._state.knowledge.add_case(case)
        self._announce(case, "raised")

    def _announce(self, case: Case, change: str, note: str = "") -> None:
        record = Change(case.id, case.updated_at, change, None, note)
        for partner in announce(self._store, case, record, self.publish, self._terms):
            self._state.knowledge.replace_case(partner)
        self.changes[change] += 1
        log.info(
            f"case {change}",
            id=case.id,
            origin=case.origin,
            kind=case.kind,
            position=self._terms.position(case),
        )
