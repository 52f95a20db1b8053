"""Checks of Redis: that it would take events, and would keep them."""

from collections.abc import Iterator
from typing import Any

import redis

from daemon.checks.report import Report
from slabwatch.publishing.redis_delivery import cause, connect, namesake
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.outbox import backlog


def redis_server(site: Site) -> Iterator[Report]:
    if site.redis is None:
        yield Report(
            "redis", "warn", "none, so alerts stay in the store", "add a `redis` section to send them"
        )
        return
    with connect(site.redis) as client, Store(site.state_dir) as store:
        try:
            client.ping()
            yield Report("redis", "ok", f"it answers; {backlog(store):,} events wait for it")
            if other := namesake(store, client, site.name):
                yield Report(
                    "redis", "fail", f"the site at {other} has this one's name", "rename one of them"
                )
            yield from _keeping(client.info())
        except redis.AuthenticationError:
            yield Report(
                "redis", "fail", "it refuses the password", "put the right one in redis.password_file"
            )
        except redis.exceptions.NoPermissionError as error:
            yield Report(
                "redis", "warn", f"not all could be checked: {cause(error)}", "grant the ACL in the manual"
            )
        except redis.RedisError as error:
            advice = "start Redis, or mend redis.url; for TLS it begins rediss://, and may need a ca_file"
            yield Report("redis", "fail", cause(error), advice)


def _keeping(info: Any) -> Iterator[Report]:
    if info.get("role") == "slave":
        yield Report(
            "redis", "fail", "it is a replica, which takes no events", "name the primary in redis.url"
        )
    if not info.get("aof_enabled"):
        found = "a restart of Redis would lose alerts that nobody has read"
        yield Report("persistence", "warn", found, "set `appendonly yes` in redis.conf")
    elif info.get("aof_last_write_status") != "ok":
        yield Report("persistence", "fail", "Redis cannot write its append-only file", "look at its disk")
    else:
        yield Report("persistence", "ok", "Redis keeps an append-only file")
    if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys"):
        found = "when Redis is full it may drop a whole stream"
        yield Report("persistence", "warn", found, "set `maxmemory-policy noeviction` in redis.conf")
