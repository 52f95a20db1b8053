"""`slabwatch alerts`: the sub-commands that list, show and watch cases."""

import json as json_module
import sys
import time
from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import Any

from cyclopts import App

from slabwatch.cases.case import OPEN_STATES, Case
from slabwatch.commands import case_actions
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json
from slabwatch.commands.output import plain, print_json, print_table
from slabwatch.publishing.events import ALERTS, FIELD
from slabwatch.reporting.csv_output import write_csv
from slabwatch.site.config import Redis, Site, load_site
from slabwatch.store.cases import alerts_after, cases, changes, find_case, with_record
from slabwatch.store.database import FILE_NAME, Store
from slabwatch.store.loss import had_store, no_store
from slabwatch.times import to_the_minute

app = App(name="alerts", help="List, watch and act on cases.")
for action in (
    case_actions.acknowledge,
    case_actions.shelve,
    case_actions.confirm,
    case_actions.dismiss,
    case_actions.repaired,
    case_actions.reopen,
):
    app.command(action)

POLL_S = 0.5
WORK_LIST = (
    "position", "chainage_m", "uncertainty_m", "kind", "state", "direction", "change_db", "trend_db_per_day",
    "confidence", "trains_for", "trains_against", "raised_at", "origin", "summary", "id",
)  # fmt: skip
"""The columns of the work list, in order."""


@app.command(name="list")
def list_cases(*, config: Config = DEFAULT_CONFIG, all: Flag = False, json: Json = False) -> None:
    """List the open cases, oldest first.

    Args:
        all: List closed cases too.
    """
    with Store(load_site(config).state_dir, read_only=True) as store:
        found = [case.as_json() for case in (cases(store) if all else cases(store, OPEN_STATES))]
    if not store.exists:
        return print(no_store(store.folder), file=sys.stderr)
    if json:
        return print_json(found)
    keys = ("id", "position", "kind", "state", "change_db", "confidence", "raised_at", "summary")
    empty = "No open cases. `slabwatch coverage` says what is monitored."
    return print_table(keys, ([case[key] for key in keys] for case in found), "No cases." if all else empty)


@app.command
def show(case: str, *, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """Show one case, with its evidence and its record.

    Args:
        case: The case's id, or the part after the site's name.
    """
    with Store(load_site(config).state_dir, read_only=True) as store:
        found = find_case(store, case)
        record = changes(store, found.id)
    if json:
        return print_json([with_record(found, record)])
    for key, value in found.as_json().items():
        if value not in (None, "", [], {}):
            print(f"{key:17} {plain(', '.join(value) if isinstance(value, list) else value)}")
    print()
    rows = ((to_the_minute(c.time), c.change, c.who or "slabwatch", c.note) for c in record)
    return print_table(("UTC", "change", "by", "note"), rows, "")


@app.command
def worklist(*, config: Config = DEFAULT_CONFIG, out: Path | None = None) -> None:
    """Write the places worth a visit as CSV, in chainage order. Shelved cases are left out.

    Args:
        out: The CSV file to write; by default, the list goes to standard output.
    """
    with Store(load_site(config).state_dir, read_only=True) as store:
        found = [case for case in cases(store, OPEN_STATES) if (case.shelved_until or 0) <= time.time()]
    if not store.exists:
        print(no_store(store.folder), file=sys.stderr)
    found.sort(key=lambda case: -inf if case.chainage_m is None else case.chainage_m)
    rows = [[line[key] for key in WORK_LIST] for line in map(Case.as_json, found)]
    if out is None:
        return write_csv(sys.stdout, WORK_LIST, rows)
    with out.open("w", newline="", encoding="utf-8-sig") as file:
        return write_csv(file, WORK_LIST, rows)


@app.command
def watch(*, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """Print each alert as it comes.

    With Redis the command shows every site's alerts, and without Redis only this site's.
    """
    site = load_site(config)
    for event in _from_redis(site.redis) if site.redis else _from_store(site):
        print(event if json else describe_alert(json_module.loads(event)), flush=True)


def describe_alert(event: dict[str, Any]) -> str:
    """Summarise an alert event in one line for a terminal."""
    case = event["data"]
    rise = f", {case['change_db']:+.1f} dB" if case["change_db"] is not None else ""
    text = f"{event['time']}  {case['id']} {case['change']}: {case['kind']} at {case['position']}{rise}"
    return plain(f"{text}. {case['summary']}".rstrip())


def _from_store(site: Site) -> Iterator[str]:
    seq = None
    # The daemon may have yet to start for the first time.
    while not ((site.state_dir / FILE_NAME).exists() or had_store(site.state_dir)):
        seq = 0
        time.sleep(POLL_S)
    with Store(site.state_dir, read_only=True) as store:
        while True:
            seq, events = alerts_after(store, seq)
            yield from events
            time.sleep(POLL_S)


def _from_redis(settings: Redis) -> Iterator[str]:
    """Yield new alerts from Redis. Reading resumes at the last one seen, so a lost connection loses none."""
    import redis

    from slabwatch.publishing.connection import connect

    client: Any = connect(settings)
    last, reachable = None, True
    while True:
        try:
            last = last or next((entry for entry, _ in client.xrevrange(ALERTS, count=1)), "0")
            for _, entries in client.xread({ALERTS: last}, block=round(POLL_S * 1000)):
                last = entries[-1][0]
                yield from (fields[FIELD] for _, fields in entries if FIELD in fields)
            reachable = True
        except redis.RedisError as error:
            if reachable:
                print(f"Waiting for Redis: {error}", file=sys.stderr)
            reachable = False
            client.connection_pool.disconnect()  # the address may lead to another server by now
            time.sleep(POLL_S)
