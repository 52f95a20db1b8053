"""Stored cases, the record of their changes, and planned work."""

import json
from dataclasses import dataclass
from typing import Any, get_args

from slabwatch import events
from slabwatch.cases.case import CLOSED, Case, State
from slabwatch.cases.tally import Tally
from slabwatch.errors import SlabwatchError
from slabwatch.knowledge import Work
from slabwatch.store.database import Store
from slabwatch.store.outbox import queue

OPEN_STATES = tuple(state for state in get_args(State) if state not in CLOSED)
LINKED_M = 20.0
"""The track map and a car's mileage are each good to about 10 m."""


@dataclass(frozen=True)
class Change:
    """One line of a case's record."""

    case_id: str
    time: float
    change: str
    who: str | None
    """None for the monitor itself."""
    note: str


def save_case(store: Store, case: Case) -> None:
    body = json.dumps(vars(case), default=vars, allow_nan=False)
    store.db.execute(
        "INSERT INTO cases VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET state = ?2, body = ?4",
        (case.id, case.state, case.raised_at, body),
    )


def announce(store: Store, case: Case, change: Change, publish: bool) -> None:
    """Save a changed case, record the change and, if asked, queue its alert.

    A case from the fibre and an arch at the same place are linked, whichever came first.
    """
    partners = _unlinked_partners(store, case)
    case.linked += [partner.id for partner in partners]
    case.revision += 1
    save_case(store, case)
    event = events.alert(case, change.change, change.time, change.who)
    store.db.execute(
        "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (case.id, change.time, change.change, change.who, change.note, event),
    )
    if publish:
        queue(store, events.ALERTS, event)
    for partner in partners:
        partner.linked.append(case.id)
        announce(store, partner, Change(partner.id, change.time, "linked", None, case.id), publish)


def _unlinked_partners(store: Store, case: Case) -> list[Case]:
    if not case.can_link or case.chainage_m is None:
        return []
    query = "SELECT body FROM cases WHERE json_extract(body, '$.chainage_m') BETWEEN ?1 - ?2 AND ?1 + ?2"
    near = (_case(json.loads(body)) for (body,) in store.db.execute(query, (case.chainage_m, LINKED_M)))
    return [
        other
        for other in near
        if other.can_link and other.origin != case.origin and case.id not in other.linked
    ]


def cases(store: Store, states: tuple[str, ...] = get_args(State)) -> list[Case]:
    query = f"SELECT body FROM cases WHERE state IN ({','.join('?' * len(states))}) ORDER BY raised_at, id"
    return [_case(json.loads(body)) for (body,) in store.db.execute(query, states)]


def has_case(store: Store, case_id: str) -> bool:
    return store.db.execute("SELECT 1 FROM cases WHERE id = ?", (case_id,)).fetchone() is not None


def find_case(store: Store, name: str) -> Case:
    """The case with this id, or with this part after the site's name."""
    query = "SELECT body FROM cases WHERE id = ?1 OR substr(id, -length(?2)) = ?2"
    row = store.db.execute(query, (name, f"-{name.lower()}")).fetchone()
    if row is None:
        raise SlabwatchError(f"no case {name!r}; `slabwatch alerts list --all` shows them")
    return _case(json.loads(row[0]))


def changes(store: Store, case_id: str) -> list[Change]:
    query = "SELECT case_id, time, change, who, note FROM changes WHERE case_id = ? ORDER BY seq"
    return [Change(*row) for row in store.db.execute(query, (case_id,))]


def alerts_after(store: Store, seq: int | None) -> tuple[int, list[str]]:
    """The place reached in the record, and the alerts since `seq`; with None, only the place."""
    if seq is None:
        return store.db.execute("SELECT coalesce(max(seq), 0) FROM changes").fetchone()[0], []
    rows = store.db.execute("SELECT seq, event FROM changes WHERE seq > ? ORDER BY seq", (seq,)).fetchall()
    return (rows[-1][0] if rows else seq), [event for _, event in rows]


def add_work(store: Store, from_m: float, to_m: float, start: float, end: float, who: str, note: str) -> Work:
    row = (from_m, to_m, start, end, who, note)
    return Work(
        store.db.execute("INSERT INTO works VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0, *row
    )


def end_work(store: Store, work_id: int, time: float) -> None:
    query = 'UPDATE works SET "end" = max(start, min("end", ?)) WHERE id = ?'
    if not store.db.execute(query, (time, work_id)).rowcount:
        raise SlabwatchError(f"no planned work {work_id}; `slabwatch work list` shows it all")


def move_work(store: Store, work_id: int, from_m: float, to_m: float) -> None:
    store.db.execute("UPDATE works SET from_m = ?, to_m = ? WHERE id = ?", (from_m, to_m, work_id))


def works(store: Store) -> list[Work]:
    return [Work(*row) for row in store.db.execute("SELECT * FROM works ORDER BY start")]


def _case(fields: dict[str, Any]) -> Case:
    fields["tally"] = fields["tally"] and Tally(**fields["tally"])
    return Case(**fields)
