"""Sends the outbox's events to Redis in order, one batch at a time.

An event may be sent twice, but then keeps its id.
"""

import json
import socket
from collections.abc import Callable
from typing import Any

import redis

from slabwatch.cases.case import CLOSED, OPEN_STATES
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import STORE_LOST
from slabwatch.publishing.connection import follow_primary
from slabwatch.publishing.events import ALERTS, FIELD, OPEN, PASSAGES, SITE
from slabwatch.site.config import Redis
from slabwatch.store import outbox
from slabwatch.store.cases import cases, has_case
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock

BATCH = 200
"""The most events that are sent in one Redis transaction."""
CLAIM_S = 30
"""A site's claim to its name in Redis expires after this many seconds, unless it is renewed."""


def deliver(
    store: Store, client: redis.Redis, settings: Redis, forget: Callable[[Store, int], None] = outbox.forget
) -> int:
    """Send the oldest batch of events and return their number.

    If `redis.RedisError` is raised, the events stay in the outbox.
    """
    if not outbox.oldest(store, 1):
        return 0
    with folder_lock(store.folder, "outbox") as locked:
        batch = outbox.oldest(store, BATCH) if locked else []
        if not batch:
            return 0
        follow_primary(client)
        with client.pipeline(transaction=True) as pipeline:
            for _, stream, event in batch:
                _add_event(pipeline, settings, stream, event)
            pipeline.execute()
        forget(store, batch[-1][0])
        return len(batch)


def _add_event(pipeline: Any, settings: Redis, stream: str, event: str) -> None:
    pipeline.xadd(stream, {FIELD: event}, maxlen=settings.max_entries, approximate=True)
    if stream == ALERTS:
        pipeline.publish(ALERTS, event)
        _mirror(pipeline, json.loads(event)["data"])


def try_delivery(client: redis.Redis, settings: Redis) -> None:
    """Send every command that `deliver` uses, in a transaction that is then abandoned, so nothing is written.

    Redis checks each command as it queues it, so this raises the `redis.RedisError` that a real event
    would meet from an access rule, a replica, a full memory or a failing disk.
    """
    pipeline: Any = client.pipeline(transaction=True)
    _add_event(pipeline, settings, PASSAGES, "{}")
    for state in (OPEN_STATES[0], CLOSED[0]):
        _add_event(pipeline, settings, ALERTS, json.dumps({"data": {"id": "trial", "state": state}}))
    connection: Any = client.connection_pool.get_connection()
    try:
        # The first, empty transaction tries EXEC. Each reply is read before the next command is sent.
        for command in (("MULTI",), ("EXEC",), ("MULTI",), *(args for args, _ in pipeline.command_stack)):
            connection.send_command(*command)
            connection.read_response()
    finally:
        connection.disconnect()
        client.connection_pool.release(connection)
    for key, wanted in ((ALERTS, "stream"), (PASSAGES, "stream"), (OPEN, "hash")):
        if (found := client.type(key)) not in (wanted, "none"):
            raise redis.ResponseError(f"the key {key} holds a {found!s}, and not a {wanted}")


def site_with_same_name(store: Store, client: redis.Redis, site: str, *, claim: bool = False) -> str | None:
    """Return the computer and folder of another running site that uses this name on this Redis, if any.

    With `claim`, a name that is free is reserved for this site.
    """
    key, own = f"{SITE}:{site}", f"{socket.gethostname()}:{store.folder.resolve()}"
    holder = client.get(key)
    if holder not in (None, own):
        return str(holder)
    if claim:
        client.set(key, own, ex=CLAIM_S, nx=holder is None)
    return None


def forgotten_cases(store: Store, client: redis.Redis, site: str) -> set[str]:
    """Return the ids of this site's open cases in Redis that the store does not have at all."""
    return {name for name in _mirrored(client, site) if not has_case(store, name)}


def _mirrored(client: redis.Redis, site: str) -> set[str]:
    return {name for name, _ in client.hscan_iter(OPEN) if name.rpartition("-")[0] == site}


def mirror_open_cases(store: Store, client: redis.Redis, site: str, terms: SiteTerms) -> None:
    """Make this site's entries in Redis's hash of open cases match the store, in case Redis lost them.

    While the case of a lost store is open, no entry is removed, because Redis may hold the only copy.
    """
    with folder_lock(store.folder, "outbox") as locked:
        if not locked or outbox.backlog(store):
            return
        wanted = {case.id: case.as_json(terms) for case in cases(store, OPEN_STATES)}
        is_lost = any(case["kind"] == STORE_LOST for case in wanted.values())
        stale = set() if is_lost else _mirrored(client, site) - wanted.keys()
        with client.pipeline(transaction=True) as pipeline:
            for name in stale:
                pipeline.hdel(OPEN, name)
            for case in wanted.values():
                _mirror(pipeline, case)
            pipeline.execute()


def _mirror(pipeline: Any, case: dict[str, Any]) -> None:
    if case["state"] in CLOSED:
        pipeline.hdel(OPEN, case["id"])
    else:
        pipeline.hset(OPEN, case["id"], json.dumps(case))
