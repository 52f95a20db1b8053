"""Sends the outbox's events to Redis in order, one batch at a time.

An event may be sent twice, but then keeps its id.
"""

import json
import socket
from collections.abc import Callable
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from slabwatch.cases.case import CLOSED, OPEN_STATES
from slabwatch.errors import SlabwatchError, describe
from slabwatch.publishing.events import ALERTS, FIELD, OPEN, SITE
from slabwatch.site.config import Redis
from slabwatch.site.secret_files import read_secret
from slabwatch.store import outbox
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock

TIMEOUT_S = 2.0
BATCH = 200
"""The most events that are sent in one Redis transaction."""
CLAIM_S = 30
"""A site's claim to its name in Redis expires after this many seconds, unless it is renewed."""


def connect(settings: Redis, timeout_s: float = TIMEOUT_S) -> redis.Redis:
    """Make a Redis client that times out and does not retry, because the outbox keeps events for retrying."""
    try:
        client: redis.Redis = redis.Redis.from_url(
            settings.url,
            socket_timeout=timeout_s,
            socket_connect_timeout=TIMEOUT_S,
            retry=Retry(NoBackoff(), 0),
            decode_responses=True,
            encoding_errors="replace",
            protocol=2,
            **_credentials(settings),
        )
        client.connection_pool.make_connection()  # opens nothing, but is the first to see the URL's options
    except (ValueError, TypeError) as error:
        raise SlabwatchError(f"redis.url: {error}") from None
    return client


def _credentials(settings: Redis) -> dict[str, Any]:
    files = {
        "ssl_ca_certs": settings.ca_file,
        "ssl_certfile": settings.cert_file,
        "ssl_keyfile": settings.key_file,
    }
    options = {name: str(path) for name, path in files.items() if path}
    for path in filter(None, files.values()):
        path.open("rb").close()  # OpenSSL would not say which file it could not read
    if settings.password_file:
        options["password"] = read_secret(settings.password_file)
    return options


def cause(error: Exception) -> str:
    """Describe an error without the command arguments that Redis may quote, which could hold the password."""
    return describe(error).partition(", with args")[0]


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
        with client.pipeline(transaction=True) as pipeline:
            for _, stream, event in batch:
                pipeline.xadd(stream, {FIELD: event}, maxlen=settings.max_entries, approximate=True)
                if stream == ALERTS:
                    pipeline.publish(ALERTS, event)
                    _mirror(pipeline, json.loads(event)["data"])
            pipeline.execute()
        forget(store, batch[-1][0])
        return len(batch)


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


def mirror_open_cases(store: Store, client: redis.Redis, site: str) -> None:
    """Make this site's entries in Redis's hash of open cases match the store, in case Redis lost them."""
    with folder_lock(store.folder, "outbox") as locked:
        if not locked or outbox.backlog(store):
            return
        wanted = {case.id: case.as_json() for case in cases(store, OPEN_STATES)}
        mirrored = [name for name, _ in client.hscan_iter(OPEN) if name.rpartition("-")[0] == site]
        with client.pipeline(transaction=True) as pipeline:
            for name in set(mirrored) - wanted.keys():
                pipeline.hdel(OPEN, name)
            for case in wanted.values():
                _mirror(pipeline, case)
            pipeline.execute()


def _mirror(pipeline: Any, case: dict[str, Any]) -> None:
    if case["state"] in CLOSED:
        pipeline.hdel(OPEN, case["id"])
    else:
        pipeline.hset(OPEN, case["id"], json.dumps(case))
