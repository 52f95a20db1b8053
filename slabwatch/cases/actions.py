"""What a person can do to a case, whichever interface they use. Each action is one transaction."""

import time
from dataclasses import dataclass
from typing import get_args

from slabwatch.cases.case import ARCHING, OPEN_STATES, UNKNOWN, Case
from slabwatch.cases.defect_rules import is_same_problem
from slabwatch.cases.lifecycle import Verdict, is_allowed, transition
from slabwatch.cases.system_faults import SPLICE
from slabwatch.errors import SlabwatchError
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Site
from slabwatch.store.cases import (
    NOTED,
    Change,
    add_to_record,
    announce,
    cases,
    changes,
    find_case,
    system_cases,
)
from slabwatch.store.database import Store
from slabwatch.store.facts import LEARNING_BASIS
from slabwatch.store.maps import add_splice, read_maps
from slabwatch.store.passages import data_time
from slabwatch.store.scan_index import train_began
from slabwatch.tables.kinds import Kinds
from slabwatch.times import with_zone

MAP_LEAD_S = 1.0
"""The map that follows a splice takes effect this long before the first train that showed the splice."""


@dataclass(frozen=True)
class AcceptedSplice:
    """The closed case of a splice, the map that now allows for it, and the time from which that map holds."""

    case: Case
    track_map: TrackMap
    since: float


def possible_verdicts(case: Case) -> list[Verdict]:
    """Return the verdicts that suit a case's origin and state, which are those for an interface to offer."""
    unsuited = {"confirmed"} if case.origin == "system" else set()
    if is_splice(case):
        unsuited |= {"repaired", "reopened"} if case.state == "repaired" else {"repaired"}
    return [each for each in get_args(Verdict) if is_allowed(case, each) and each not in unsuited]


def is_splice(case: Case) -> bool:
    return (case.origin, case.kind) == ("system", SPLICE)


class CaseActions:
    """Records one person's verdicts, and queues the alert for each.

    Verdicts can be recorded while the daemon runs.

    A case is named by its id, or by the part of the id after the site's name. A refused action raises
    `SlabwatchError` and changes nothing.

    `seen_revision` is the revision of the case that the person was looking at. If it is given, a verdict on a
    case that has changed since is refused, so that nobody overrules a colleague or a worsening unawares.
    """

    def __init__(self, site: Site, store: Store, by: str, seen_revision: int | None = None) -> None:
        self._site, self._store, self._by, self._seen_revision = site, store, by, seen_revision

    def add_note(self, name: str, note: str) -> Case:
        """Add a note to the record of any case. The case does not change, and no alert is sent."""
        if not note.strip():
            raise SlabwatchError("the note is empty")
        with self._store.transaction():
            case = find_case(self._store, name)
            change = Change(case.id, time.time(), NOTED, self._by, note)
            add_to_record(self._store, case, change, self._site.terms)
        return case

    def acknowledge(self, name: str, note: str = "") -> Case:
        """Record that a person has seen the case. The case stays open, and alerts again if it worsens."""
        with self._store.transaction():
            return self._record(self._find(name), "acknowledged", note)

    def shelve(self, name: str, until: float, note: str = "") -> Case:
        """Stop the case's alerts until a time, which is compared with the time of the newest scan.

        Trains go on adding evidence to the case meanwhile.
        """
        with self._store.transaction():
            case = self._find(name)
            if until <= max(data_time(self._store), case.updated_at):
                raise SlabwatchError(f"{with_zone(until, self._site.timezone)} has already passed")
            return self._record(case, "shelved", note, until=until)

    def confirm(self, name: str, kind: str, note: str = "") -> Case:
        """Say what was found. The kind is any word that the ledger takes, or empty for an arch.

        An asset needs no repair, so its case is closed, and its present level is accepted.
        """
        kinds = Kinds(self._site)
        with self._store.transaction():
            case = self._find(name)
            if case.origin == "geometry" and kind.strip().lower() in ("", ARCHING):
                kind = ARCHING
            else:
                kind = kinds.of_a_case(kind)
            return self._record(case, "confirmed", note, kind=kind)

    def dismiss(self, name: str, note: str = "", *, without_visit: bool = False) -> Case:
        """Close a case at which nothing was found, or which is not worth a visit."""
        with self._store.transaction():
            return self._record(self._find(name), "dismissed", note, without_visit=without_visit)

    def mark_repaired(self, name: str, note: str = "") -> Case:
        """Close a case as repaired, which trains then check. A splice's case is closed by `accept_splice`."""
        with self._store.transaction():
            case = self._find(name)
            if is_splice(case):
                raise SlabwatchError(
                    "a splice's case is closed by `slabwatch map accept`, which corrects the map"
                )
            return self._record(case, "repaired", note)

    def reopen(self, name: str, note: str = "") -> Case:
        """Take back a dismissal or a repair. The case gets back its id, its label and its baseline."""
        store = self._store
        with store.transaction():
            case = self._find(name)
            if not case.is_open:
                self._check_can_reopen(case)
            if case.state == "dismissed" and case.confirmed:
                # It had been taken for an asset.
                case.kind, case.confirmed = ARCHING if case.origin == "geometry" else UNKNOWN, False
            elif case.state == "dismissed":
                was_confirmed = any(each.change == "confirmed" for each in changes(store, case.id))
                case.confirmed = was_confirmed and case.kind in (*self._site.defect_kinds, ARCHING)
            elif case.state == "repaired" and case.origin == "das" and not case.is_being_checked:
                LEARNING_BASIS.clear(store)  # the level since the repair has become the baseline, so relearn
            return self._record(case, "reopened", note)

    def _check_can_reopen(self, case: Case) -> None:
        if is_splice(case) and case.state == "repaired":
            raise SlabwatchError(f"the splice of case {case.id} is in the track map; correct the map instead")
        for other in cases(self._store, OPEN_STATES):
            if is_same_problem(case, other):
                raise SlabwatchError(f"case {other.id} is open for the same problem; act on that one")

    def accept_splice(self, note: str = "", name: str | None = None) -> AcceptedSplice:
        """Add the open, or the named, splice case's length of fibre to the track map, and close the case."""
        store = self._store
        with store.transaction():
            found = system_cases(store, OPEN_STATES) if name is None else [self._find(name)]
            case = next((case for case in found if is_splice(case) and case.is_open), None)
            if case is None or case.fibre_m is None:
                raise SlabwatchError("no splice case is open, so there is nothing to accept")
            began = train_began(store, case.detail["since"])
            since = max(began - MAP_LEAD_S, read_maps(store).starts[-1] + MAP_LEAD_S)
            source = f"{case.id}, accepted by {self._by}"
            track_map = add_splice(store, since, case.fibre_m, case.detail["added_m"], source)
            self._record(case, "repaired", f"Accepted as map {track_map.version}. {note}".rstrip())
        return AcceptedSplice(case, track_map, since)

    def _find(self, name: str) -> Case:
        case = find_case(self._store, name)
        if self._seen_revision not in (None, case.revision):
            last = [each for each in changes(self._store, case.id) if each.change != NOTED][-1]
            what = last.change.replace("_", " ") + (f" by {last.who}" if last.who else "")
            raise SlabwatchError(
                f"the case has changed since you looked at it: {what} at"
                f" {with_zone(last.time, self._site.timezone)}"
            )
        return case

    def _record(
        self,
        case: Case,
        verdict: Verdict,
        note: str,
        kind: str | None = None,
        until: float | None = None,
        without_visit: bool = False,
    ) -> Case:
        transition(case, verdict, data_time(self._store), kind=kind, until=until)
        if verdict == "confirmed" and self._site.kinds.get(case.kind) == "asset":
            transition(case, "found_to_be_asset", case.updated_at)
        change = Change(case.id, time.time(), verdict, self._by, note, without_visit=without_visit)
        announce(self._store, case, change, self._site.redis is not None, self._site.terms)
        return case
