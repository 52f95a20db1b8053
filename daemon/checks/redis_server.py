"""Checks that Redis would accept the site's events, and would keep them through a restart."""

from collections.abc import Iterator
from typing import Any

import redis

from daemon.checks.report import CheckResult
from slabwatch.publishing.outbox_batches import cause, connect, site_with_same_name
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.outbox import backlog


def redis_server(site: Site) -> Iterator[CheckResult]:
    """Check that Redis answers, that no other site on that server has this site's name, and that it keeps its
    data.
    """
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
            client.ping()
            yield CheckResult("redis", "ok", f"Redis answers; {backlog(store):,} events wait to be sent")
            if other := site_with_same_name(store, client, site.name):
                yield CheckResult(
                    "redis",
                    "fail",
                    f"the site at {other} has the same name as this one",
                    "rename one of them",
                )
            yield from _persistence(client.info())
        except redis.AuthenticationError:
            yield CheckResult(
                "redis", "fail", "Redis refuses the password", "put the right one in redis.password_file"
            )
        except redis.exceptions.NoPermissionError as error:
            yield CheckResult(
                "redis",
                "warn",
                f"some checks were not allowed: {cause(error)}",
                "give the Redis user the ACL in docs/deploying.md",
            )
        except redis.RedisError as error:
            advice = "start Redis, or correct redis.url; TLS needs a rediss:// URL, and perhaps redis.ca_file"
            yield CheckResult("redis", "fail", cause(error), advice)


def _persistence(info: Any) -> Iterator[CheckResult]:
    """Check the server's INFO for settings under which Redis would refuse or lose events."""
    if info.get("role") == "slave":
        yield CheckResult(
            "redis",
            "fail",
            "this Redis is a replica, which cannot accept events",
            "name the primary in redis.url",
        )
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
