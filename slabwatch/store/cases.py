"""Stored cases, and the record of their changes."""

import json
from dataclasses import astuple, dataclass
from math import inf
from typing import Any, NamedTuple, get_args

from slabwatch.cases.case import OPEN_STATES, Case, State
from slabwatch.cases.repair import Repair
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import HOLD_REASONS
from slabwatch.cases.tally import Tally
from slabwatch.errors import SlabwatchError
from slabwatch.publishing import events
from slabwatch.site.knowledge import Stretch
from slabwatch.site.tracks import share_a_track
from slabwatch.store.database import Store
from slabwatch.store.json_form import JsonForm, Key
from slabwatch.store.outbox import queue
from slabwatch.times import parse_zone, rfc3339

UNCLEARED_STATES = (*OPEN_STATES, "dismissed", "repaired")
"""The states in which a case still affects how its place is monitored: all but `cleared`."""
LINKED_M = 20.0
"""A case from the fibre and an arch are linked if they are within this many metres.

The distance allows for the track map and the geometry car's chainage each being accurate to about 10 m.
"""

NOTED = "noted"
"""The change in a case's record that only adds a person's note. It is the one change that is no alert."""

CHANGE_COLUMNS = "case_id, time, change, who, note, found_at, without_visit"
KNOWN_AT = "coalesce(found_at, time)"
"""`Change.known_at` in SQL, written as its index has it."""

TALLY_FORM = JsonForm(
    Tally, "detectors", "band", Key("seen", "trains_seen"), Key("supporting", "trains_supporting"),
    Key("clean", "clean_trains"), "trains_for", "trains_against", "last_train_at", "track_db", "track_trains",
    Key("days", "daily_change"), Key("votes", "mean_probabilities"), Key("ballots", "prediction_count"),
    Key("voted", "named_by_model"), "announced_db", "announced_lesser_db", "announced_width_m",
    "rated_db", "rated_db_per_day", "sharpness", Key("zone", load=parse_zone, dump=str),
)  # fmt: skip
REPAIR_FORM = JsonForm(
    Repair, "claimed_at", "finished_at", "before_db", "after_db", "outcome", "judged_at", "shown_db",
    "excess_db", "trains_by_hours",
)  # fmt: skip
CASE_FORM = JsonForm(
    Case, "id", "site", "origin", "kind", "raised_at", "updated_at", "chainage_m", "from_m", "to_m",
    "uncertainty_m", "mapped", "map_version", "state", "closed_at", "shelved_until", "confirmed",
    "model_version", "fibre_m", "summary", "detail", TALLY_FORM.under("tally"), "linked", "revision",
    "track", "is_other_track_healthy", "is_track_settled", "needs_attention", REPAIR_FORM.under("repair"),
    "structure",
)  # fmt: skip


@dataclass(frozen=True)
class Change:
    """One entry in a case's record: what changed, when, and who changed it."""

    case_id: str
    time: float
    change: str
    who: str | None
    """The person who made the change, or None if Slabwatch made it."""
    note: str
    found_at: float | None = None
    """When Slabwatch found a change that is dated by an inspection, which may be weeks older."""
    without_visit: bool = False
    """Whether this is a dismissal for which nobody went to look."""

    @property
    def known_at(self) -> float:
        """The time from which people could know of the change."""
        return self.time if self.found_at is None else self.found_at


class Standing(NamedTuple):
    """One entry in a case's record, and how the case stood after it."""

    case_id: str
    time: float
    change: str
    who: str | None
    without_visit: bool
    state: str
    origin: str
    kind: str
    repair: str | None
    """The outcome so far of the last repair that was claimed."""


def with_record(case: Case, record: list[Change], terms: SiteTerms) -> dict[str, Any]:
    """Return a case with its record of changes, as `alerts show --json` prints it."""
    lines = [
        {"time": rfc3339(each.time), "change": each.change, "by": each.who, "note": each.note}
        | ({"without_visit": True} if each.without_visit else {})
        for each in record
    ]
    return case.as_json(terms) | {"record": lines}


def save_case(store: Store, case: Case) -> None:
    """Save the case without recording a change or sending an alert."""
    body = CASE_FORM.dumps(case)
    store.db.execute(
        "INSERT INTO cases VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET state = ?2, body = ?4",
        (case.id, case.state, case.raised_at, body),
    )


def announce(store: Store, case: Case, change: Change, publish: bool, terms: SiteTerms) -> list[Case]:
    """Save a changed case, record the change and, if asked, queue its alert in the site's `terms`.

    A case from the fibre and an arch at the same place on the same track are linked, whichever came first.
    They are unlinked if either later proves to be elsewhere, or is closed. A closed case keeps its own list
    of links as a record. The other cases that have changed in this way are returned.
    """
    others = _possible_partners(store, case)
    partners = [other.id for other in others if _belong_together(case, other, terms)]
    if case.is_open:
        case.linked = partners
    _record(store, case, change, publish, terms)
    relinked = [other for other in others if (other.id in partners) != (case.id in other.linked)]
    for other in relinked:
        if other.id in partners:
            what, other.linked = "linked", [*other.linked, case.id]
        else:
            what, other.linked = "unlinked", [each for each in other.linked if each != case.id]
        # An old inspection must not date a link before the other case was raised.
        link = Change(other.id, max(change.time, other.raised_at), what, None, case.id, change.found_at)
        _record(store, other, link, publish, terms)
    return relinked


def _record(store: Store, case: Case, change: Change, publish: bool, terms: SiteTerms) -> None:
    case.revision += 1
    save_case(store, case)
    event = add_to_record(store, case, change, terms)
    if publish:
        queue(store, events.ALERTS, event)


def add_to_record(store: Store, case: Case, change: Change, terms: SiteTerms) -> str:
    """Add a change to a case's record, with the event that shows the case as it now is, and return that."""
    event = events.alert(case, change.change, change.time, change.who, terms)
    store.db.execute(
        f"INSERT INTO changes ({CHANGE_COLUMNS}, event) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (*astuple(change), event),
    )
    return event


def _possible_partners(store: Store, case: Case) -> list[Case]:
    """Return the open cases from the other source that are near this case, or are linked with it."""
    if case.origin == "system":
        return []
    test = f"""{_among(OPEN_STATES)} AND (json_extract(body, '$.chainage_m') BETWEEN ? - ? AND ? + ?
        OR id IN (SELECT value FROM json_each(?)))"""
    near = _cases_where(store, test, *OPEN_STATES, *(case.chainage_m, LINKED_M) * 2, json.dumps(case.linked))
    return [other for other in near if other.origin not in (case.origin, "system")]


def _belong_together(case: Case, other: Case, terms: SiteTerms) -> bool:
    # An estimate that wanders by a metre must not make and break a link by turns.
    reach_m = LINKED_M * (2 if other.id in case.linked else 1)
    is_near = abs((other.chainage_m or 0) - (case.chainage_m or 0)) <= reach_m
    return (
        case.can_link and other.can_link and is_near and share_a_track(terms.track(case), terms.track(other))
    )


def cases(store: Store, states: tuple[str, ...] = get_args(State)) -> list[Case]:
    """Return the cases that are in any of these states, oldest first."""
    return _cases_where(store, _among(states), *states)


def cases_of_consequence(store: Store) -> list[Case]:
    """Return the cases that affect how scans are read, which is all but cleared faults that held no track.

    A fibre cut that has been mended still spoiled its days, for relearning as for training.
    """
    holding = ", ".join("?" * len(HOLD_REASONS))
    test = f"""state != 'cleared' OR json_extract(body, '$.origin') != 'system'
        OR json_extract(body, '$.kind') IN ({holding})"""
    return _cases_where(store, test, *HOLD_REASONS)


def system_cases(store: Store, states: tuple[str, ...]) -> list[Case]:
    """Return the system cases that are in any of these states, oldest first."""
    return _cases_where(store, f"{_among(states)} AND json_extract(body, '$.origin') = 'system'", *states)


def cases_on(store: Store, stretch: Stretch, since: float, until: float) -> list[Case]:
    """Return the cases that touch a stretch and were open at some time between `since` and `until`."""
    test = """raised_at < ?4 AND coalesce(json_extract(body, '$.closed_at'), ?3) >= ?3
        AND coalesce(json_extract(body, '$.from_m'), ?2) <= ?2
        AND coalesce(json_extract(body, '$.to_m'), ?1) >= ?1"""
    return _cases_where(store, test, *stretch, since, until)


def has_case(store: Store, case_id: str) -> bool:
    return store.db.execute("SELECT 1 FROM cases WHERE id = ?", (case_id,)).fetchone() is not None


def find_case(store: Store, name: str) -> Case:
    """Find a case by its id, or by the part of its id after the site's name."""
    found = _cases_where(store, "id = ?", name)
    if not (found := found or _cases_where(store, "substr(id, -length(?1)) = ?1", f"-{name.lower()}")):
        raise SlabwatchError(f"no case {name!r}; `slabwatch alerts list --all` shows them")
    return found[0]


def changes(store: Store, case_id: str) -> list[Change]:
    """Return a case's record of changes, in the order in which they were made."""
    query = f"SELECT {CHANGE_COLUMNS} FROM changes WHERE case_id = ? ORDER BY seq"
    return [Change(*row) for row in store.db.execute(query, (case_id,))]


def closing_time(store: Store, case: Case) -> float:
    """Return when a closed case was closed, as people should read it.

    `closed_at` is on the data's clock, which at night still stands at the evening's last train.
    """
    query = """SELECT time FROM changes WHERE case_id = ?
        AND change IN ('cleared', 'dismissed', 'repaired', 'confirmed') ORDER BY seq DESC LIMIT 1"""
    row = store.db.execute(query, (case.id,)).fetchone()
    return float(row[0]) if row else case.closed_at or case.updated_at


def last_told(store: Store, case_id: str, before: float = inf) -> dict[str, Any]:
    """Return a case as its last alert before a time showed it, or nothing if it had had no alert."""
    query = (
        "SELECT event FROM changes WHERE case_id = ? AND change != ? AND time < ? ORDER BY seq DESC LIMIT 1"
    )
    row = store.db.execute(query, (case_id, NOTED, before)).fetchone()
    return dict(json.loads(row[0])["data"]) if row else {}


def standings(store: Store, until: float) -> list[Standing]:
    """Return the records of all the cases up to a time, case by case and in the order of their changes.

    A verdict is timed by the computer's clock and the rest by the data's, so no time is allowed to go back.
    """
    names = "state", "origin", "kind", "repair.outcome"
    fields = ", ".join(f"json_extract(event, '$.data.{name}')" for name in names)
    query = f"""SELECT case_id, latest, change, who, without_visit, {fields} FROM changes
        JOIN (SELECT seq, max(time) OVER (PARTITION BY case_id ORDER BY seq) AS latest FROM changes)
        USING (seq) WHERE latest < ? ORDER BY case_id, seq"""
    return [Standing(*row) for row in store.db.execute(query, (until,))]


def changed_since(store: Store, time: float) -> set[str]:
    """Return the ids of the cases whose record has a change that became known at or after this time."""
    query = f"SELECT case_id FROM changes WHERE {KNOWN_AT} >= ?"
    return {name for (name,) in store.db.execute(query, (time,))}


def changes_since(store: Store, time: float) -> list[tuple[Change, bool]]:
    """Return the changes that became known since a time, each with whether it made its case more urgent."""
    query = f"""SELECT {CHANGE_COLUMNS}, json_extract(event, '$.data.priority') < (
            SELECT json_extract(event, '$.data.priority') FROM changes
            WHERE case_id = this.case_id AND seq < this.seq ORDER BY seq DESC LIMIT 1)
        FROM changes AS this WHERE {KNOWN_AT} >= ? ORDER BY +seq"""  # the plus makes SQLite use the index
    return [(Change(*row), bool(is_more_urgent)) for *row, is_more_urgent in store.db.execute(query, (time,))]


def alerts_after(store: Store, seq: int | None) -> tuple[int, list[str]]:
    """Return the newest alert's sequence number, and the alerts that came after number `seq`.

    With `seq` None, no alerts are returned, so that a watcher can start from the present.
    """
    if seq is None:
        return store.db.execute("SELECT coalesce(max(seq), 0) FROM changes").fetchone()[0], []
    query = "SELECT seq, event FROM changes WHERE seq > ? AND change != ? ORDER BY seq"
    rows = store.db.execute(query, (seq, NOTED)).fetchall()
    return (rows[-1][0] if rows else seq), [event for _, event in rows]


def _among(states: tuple[str, ...]) -> str:
    return f"state IN ({','.join('?' * len(states))})"


def _cases_where(store: Store, test: str, *values: object) -> list[Case]:
    """Return the cases that meet an SQL condition, oldest first."""
    rows = store.db.execute(f"SELECT body FROM cases WHERE {test} ORDER BY raised_at, id", values)
    return [CASE_FORM.loads(body) for (body,) in rows]
