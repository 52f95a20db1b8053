"""`slabwatch alerts`: the sub-commands that list, show and watch cases."""

import json as json_module
import sys
import time
from collections.abc import Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from slabwatch.cases.case import OPEN_STATES, Case
from slabwatch.cases.orders import sort_key
from slabwatch.commands import case_actions
from slabwatch.commands.options import (
    DEFAULT_CONFIG,
    DEFAULT_CONFIGS,
    Config,
    Configs,
    Flag,
    Json,
    Track,
    load_sites,
    typed_span,
)
from slabwatch.commands.output import plain, print_json, print_table
from slabwatch.publishing.events import ALERTS, FIELD
from slabwatch.reporting.csv_output import write_csv
from slabwatch.site.config import Redis, Site, load_site
from slabwatch.site.tracks import share_a_track
from slabwatch.store.cases import alerts_after, cases, changed_since, changes, find_case, with_record
from slabwatch.store.database import FILE_NAME, Store
from slabwatch.store.facts import NEW_STORE
from slabwatch.store.loss import REPLACED, had_store, no_store
from slabwatch.store.site_store import site_store
from slabwatch.times import parse_time, to_the_minute, with_zone

app = App(name="alerts", help="List, watch and act on cases.")
for action in (
    case_actions.acknowledge,
    case_actions.shelve,
    case_actions.confirm,
    case_actions.dismiss,
    case_actions.repaired,
    case_actions.reopen,
    case_actions.note,
):
    app.command(action)

POLL_S = 0.5
WORK_LIST = (
    "position", "chainage_m", "uncertainty_m", "kind", "state", "direction", "change_db", "trend_db_per_day",
    "confidence", "trains_for", "trains_against", "raised_at", "origin", "summary", "id", "track", "priority",
    "structure", "raised_local", "site",
)  # fmt: skip
"""The columns of the work list, in order. New columns go last, as spreadsheets may count on the others."""
Order = Annotated[
    Literal["oldest", "worst", "priority", "chainage"],
    Parameter(help="The order of the cases. `worst` and `priority` both mean by priority, and then by size."),
]


@app.command(name="list")
def list_cases(
    *,
    config: Config = DEFAULT_CONFIG,
    all: Flag = False,
    since: str | None = None,
    track: Track = None,
    sort: Order = "oldest",
    json: Json = False,
) -> None:
    """List the open cases.

    Args:
        all: List closed cases too.
        since: Only the cases that were raised, or have had an alert, from this local date or time on.
    """
    site = load_site(config)
    first, _ = typed_span(since, None, site.timezone)
    with site_store(site, read_only=True) as store:
        _warn_if_replaced(store)
        found = _chosen(cases(store) if all else cases(store, OPEN_STATES), site, track, sort)
        if since:
            changed = changed_since(store, first)
            found = [case for case in found if case.raised_at >= first or case.id in changed]
    if not store.exists:
        return print(no_store(store.folder), file=sys.stderr)
    terms = site.terms
    if json:
        return print_json(case.as_json(terms) for case in found)
    keys = ("id", "priority", "track", "position", "kind", "state", "change_db", "confidence")
    rows = (
        (*(line[key] for key in keys), to_the_minute(case.raised_at, site.timezone), line["summary"])
        for case in found
        for line in [case.as_json(terms)]
    )
    empty = f"No {'' if all else 'open '}cases{' match' if since or track else ''}."
    advice = "" if all else " `slabwatch coverage` says what is monitored."
    return print_table((*keys, f"raised ({site.timezone})", "summary"), rows, empty + advice)


def _warn_if_replaced(store: Store) -> None:
    """Say that the store replaces a lost one, until the daemon has started and raised a case for that."""
    if (new := NEW_STORE.read(store)) and new.replaces_lost:
        print(REPLACED, file=sys.stderr)


def _chosen(found: list[Case], site: Site, track: str | None, order: str) -> list[Case]:
    """Keep the cases that concern a track, which a system case always does, and put them in order."""
    terms, number = site.terms, site.tracks.number(track or "")
    own = (case for case in found if share_a_track(terms.track(case), number))
    return sorted(own, key=sort_key(order, terms))


@app.command
def show(case: str, *, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """Show one case, with its evidence and its record.

    Args:
        case: The case's id, or the part after the site's name.
    """
    site = load_site(config)
    with site_store(site, read_only=True) as store:
        found = find_case(store, case)
        record = changes(store, found.id)
    if json:
        return print_json([with_record(found, record, site.terms)])
    shown = found.as_json(site.terms)
    shown["why_unknown"] = found.why_unknown
    shown |= {f"repair_{key}": value for key, value in (shown.pop("repair") or {}).items()}
    for key, value in shown.items():
        if value not in (None, "", [], {}):
            text = with_zone(parse_time(value), site.timezone) if key.endswith(("_at", "_until")) else value
            print(f"{key:17} {plain(', '.join(text) if isinstance(text, list) else text)}")
    print()
    rows = (
        (
            to_the_minute(c.time, site.timezone),
            c.change + " without a visit" * c.without_visit,
            c.who or "slabwatch",
            c.note,
        )
        for c in record
    )
    return print_table((str(site.timezone), "change", "by", "note"), rows, "")


@app.command
def worklist(
    *,
    config: Configs = DEFAULT_CONFIGS,
    out: Path | None = None,
    track: Track = None,
    sort: Order = "chainage",
) -> None:
    """Write the places worth a visit as CSV, for one site or several. Shelved cases are left out.

    Args:
        out: The CSV file to write; by default, the list goes to standard output.
    """
    listed: list[tuple[Site, Case]] = []
    for site in load_sites(config):
        with site_store(site, read_only=True) as store:
            _warn_if_replaced(store)
            found = [case for case in cases(store, OPEN_STATES) if (case.shelved_until or 0) <= time.time()]
        if not store.exists:
            print(no_store(store.folder), file=sys.stderr)
        listed += [(site, case) for case in _chosen(found, site, track, sort)]
    if sort != "chainage":  # sites may be on different lines, whose chainages must not be interleaved
        listed.sort(key=lambda each: sort_key(sort, each[0].terms)(each[1]))
    lines = (
        case.as_json(site.terms) | {"raised_local": with_zone(case.raised_at, site.timezone)}
        for site, case in listed
    )
    rows = [[line[key] for key in WORK_LIST] for line in lines]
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
        print(event if json else describe_alert(json_module.loads(event), site.timezone), flush=True)


def describe_alert(event: dict[str, Any], zone: tzinfo = UTC) -> str:
    """Summarise an alert event in one line for a terminal."""
    case = event["data"]
    # Another site on the same Redis may run a release whose cases have no priority, and no summary.
    priority = f", priority {case['priority']}" if case.get("priority") else ""
    summary = case["summary"] or f"{case['kind']} at {case['position']}."
    return plain(
        f"{with_zone(parse_time(event['time']), zone)}  {case['id']} {case['change']}{priority}. {summary}"
    )


def _from_store(site: Site) -> Iterator[str]:
    seq = None
    # The daemon may have yet to start for the first time.
    while not ((site.state_dir / FILE_NAME).exists() or had_store(site.state_dir)):
        seq = 0
        time.sleep(POLL_S)
    with site_store(site, read_only=True) as store:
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
