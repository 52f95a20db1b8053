"""Checks that Redis would accept the site's events, and would keep them through a restart."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import redis

from daemon.checks.report import CheckResult
from slabwatch.publishing.connection import cause, connect
from slabwatch.publishing.notifiers import notifier_states
from slabwatch.publishing.outbox_batches import site_with_same_name, try_delivery
from slabwatch.site.config import Redis, Site
from slabwatch.store.database import Store
from slabwatch.store.outbox import backlog

ACL_ADVICE = "give the Redis user the ACL in docs/deploying.md"


def redis_server(site: Site) -> Iterator[CheckResult]:
    """Check that Redis would take an alert, that it keeps its data, and that no other site has this name."""
    if site.redis is None:
        yield CheckResult(
            "redis",
            "warn",
            "no Redis is configured, so alerts stay in the store",
            "add a `redis` section to send them",
        )
        return
    with connect(site.redis) as client, Store(site.state_dir, read_only=True) as store:
        try:
            if refusal := _refusal(client, site.redis):
                yield refusal
                return
            yield CheckResult("redis", "ok", f"Redis takes events; {backlog(store):,} waiting to be sent")
            if other := site_with_same_name(store, client, site.name):
                yield CheckResult(
                    "redis",
                    "fail",
                    f"the site at {other} has the same name as this one",
                    "rename one of them",
                )
            yield from _notifiers(client)
            yield from _persistence(client.info())
        except redis.AuthenticationError:
            yield CheckResult(
                "redis", "fail", "Redis refuses the password", "put the right one in redis.password_file"
            )
        except redis.exceptions.NoPermissionError as error:
            yield CheckResult(
                "persistence",
                "warn",
                f"some checks were not allowed: {cause(error)}",
                ACL_ADVICE,
            )
        except redis.RedisError as error:
            advice = "start Redis, or correct redis.url; TLS needs a rediss:// URL, and perhaps redis.ca_file"
            yield CheckResult("redis", "fail", cause(error), advice)


def _refusal(client: redis.Redis, settings: Redis) -> CheckResult | None:
    """Try the real write without carrying it out, and return a failure if Redis refuses it."""
    mode = None
    with suppress(redis.ResponseError):  # an access rule may forbid INFO and still allow delivery
        info: Any = client.info("server")
        mode = info.get("redis_mode") or info.get("server_mode")
    if mode == "sentinel":
        found = "redis.url names a sentinel, which holds no data"
        return CheckResult("redis", "fail", found, "list it in redis.sentinels, as docs/deploying.md shows")
    try:
        if mode == "cluster":
            raise redis.exceptions.ClusterError
        try_delivery(client, settings)
    except (redis.ResponseError, redis.exceptions.ClusterError) as error:
        advice_by_error: dict[type, str] = {
            redis.exceptions.NoPermissionError: ACL_ADVICE,
            redis.ReadOnlyError: "this Redis is a replica; name the primary in redis.url",
            redis.OutOfMemoryError: "raise Redis's `maxmemory`, or lower redis.max_entries",
        }
        advice = advice_by_error.get(type(error), "mend that on the server, or name another in redis.url")
        return CheckResult("redis", "fail", f"Redis would refuse an alert: {cause(error)}", advice)
    return None


def _notifiers(client: redis.Redis) -> Iterator[CheckResult]:
    """Check that each notifier that has ever read from this Redis is running, and reaches its recipients."""
    for name, state in notifier_states(client).items():
        found = f"the notifier {name!r} is {state}"
        if state == "working":
            yield CheckResult("notifier", "ok", found)
        else:
            yield CheckResult("notifier", "fail", found, "read `journalctl -u slabwatch-notify` on its PC")


def _persistence(info: Any) -> Iterator[CheckResult]:
    """Check the server's INFO for settings under which Redis would lose events."""
    if not info.get("aof_enabled"):
        found = "a restart of Redis would lose alerts that nobody has read"
        yield CheckResult("persistence", "warn", found, "set `appendonly yes` in redis.conf")
    elif info.get("aof_last_write_status") != "ok":
        yield CheckResult(
            "persistence", "fail", "Redis cannot write its append-only file", "check Redis's disk"
        )
    else:
        yield CheckResult("persistence", "ok", "Redis keeps an append-only file")
    if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys"):
        found = "when Redis is full it may drop a whole stream"
        yield CheckResult("persistence", "warn", found, "set `maxmemory-policy noeviction` in redis.conf")
