"""Feeds Redis from the outbox: at least once, in order, with stable ids."""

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
CLAIM_S = 30


def connect(settings: Redis, timeout_s: float = TIMEOUT_S) -> redis.Redis:
    """A client that never hangs and never retries by itself: the outbox does that."""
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
    """Without the arguments that Redis quotes of a command it does not know, since that may be AUTH."""
    return describe(error).partition(", with args")[0]


def deliver(
    store: Store, client: redis.Redis, settings: Redis, forget: Callable[[Store, int], None] = outbox.forget
) -> int:
    """Send the oldest batch, and say how many events that was. Raises `redis.RedisError` and keeps them."""
    if not outbox.oldest(store, 1):
        return 0
    with folder_lock(store.folder, "outbox") as ours:
        batch = outbox.oldest(store, BATCH) if ours else []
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


def namesake(store: Store, client: redis.Redis, site: str, *, claim: bool = False) -> str | None:
    """The computer and folder of another running site that has this one's name on this Redis."""
    key, own = f"{SITE}:{site}", f"{socket.gethostname()}:{store.folder.resolve()}"
    holder = client.get(key)
    if holder not in (None, own):
        return str(holder)
    if claim:
        client.set(key, own, ex=CLAIM_S, nx=holder is None)
    return None


def mirror_open_cases(store: Store, client: redis.Redis, site: str) -> None:
    """Make the site's part of the hash equal the store, as after Redis came back empty."""
    with folder_lock(store.folder, "outbox") as ours:
        if not ours or outbox.backlog(store):
            return
        wanted = {case.id: case.as_json() for case in cases(store, OPEN_STATES)}
        held = [name for name, _ in client.hscan_iter(OPEN) if name.rpartition("-")[0] == site]
        with client.pipeline(transaction=True) as pipeline:
            for name in set(held) - wanted.keys():
                pipeline.hdel(OPEN, name)
            for case in wanted.values():
                _mirror(pipeline, case)
            pipeline.execute()


def _mirror(pipeline: Any, case: dict[str, Any]) -> None:
    if case["state"] in CLOSED:
        pipeline.hdel(OPEN, case["id"])
    else:
        pipeline.hset(OPEN, case["id"], json.dumps(case))
