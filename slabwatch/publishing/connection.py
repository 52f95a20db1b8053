"""Connects to the site's Redis, directly or through Sentinel, and puts its errors into words."""

from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel, SentinelConnectionPool

from slabwatch.errors import SlabwatchError, describe
from slabwatch.site.config import Redis, host_and_port
from slabwatch.site.secret_files import read_secret

TIMEOUT_S = 2.0
NO_CLUSTER = (
    "Redis Cluster is not supported, because an alert and the open cases are written in one transaction;"
    " use a single Redis, or Sentinel"
)
NO_PRIMARY = (
    "no sentinel names a working primary; unless a failover is under way, check redis.sentinels, their"
    " password, and the primary's name in redis.url"
)


def connect(settings: Redis, timeout_s: float = TIMEOUT_S) -> redis.Redis:
    """Make a Redis client that times out and does not retry, because the outbox keeps events for retrying."""
    options = {
        "socket_timeout": timeout_s,
        "socket_connect_timeout": TIMEOUT_S,
        "retry": Retry(NoBackoff(), 0),
        "decode_responses": True,
        "encoding_errors": "replace",
        "protocol": 2,
        **_certificates(settings),
    }
    login = {"password": read_secret(settings.password_file)} if settings.password_file else {}
    try:
        client: redis.Redis = (
            _through_sentinel(settings, options, login)
            if settings.sentinels
            else redis.Redis.from_url(settings.url, **options, **login)
        )
        client.connection_pool.make_connection()  # opens nothing, but is the first to see the URL's options
    except (ValueError, TypeError) as error:
        raise SlabwatchError(f"redis.url: {error}") from None
    return client


def _through_sentinel(settings: Redis, options: dict[str, Any], login: dict[str, str]) -> Any:
    """Make a client that asks the sentinels for the primary whose name stands as the URL's host."""
    in_url: dict[str, Any] = parse_url(settings.url)  # type: ignore[no-untyped-call]
    for_sentinels = options = options | {"ssl": settings.url.startswith("rediss:")}
    if settings.sentinel_password_file:
        for_sentinels = options | {"password": read_secret(settings.sentinel_password_file)}
    sentinels: Any = Sentinel(list(map(host_and_port, settings.sentinels)), sentinel_kwargs=for_sentinels)
    in_url = {key: value for key, value in in_url.items() if key not in ("host", "port", "connection_class")}
    return sentinels.master_for(settings.primary_name, **options | login | in_url)


def _certificates(settings: Redis) -> dict[str, Any]:
    files = {
        "ssl_ca_certs": settings.ca_file,
        "ssl_certfile": settings.cert_file,
        "ssl_keyfile": settings.key_file,
    }
    for path in filter(None, files.values()):
        path.open("rb").close()  # OpenSSL would not say which file it could not read
    return {name: str(path) for name, path in files.items() if path}


def follow_primary(client: redis.Redis) -> None:
    """If the client uses Sentinel, ask for the primary again, and leave a server that has been replaced.

    A replaced primary goes on taking writes for some seconds, and then throws them away.
    """
    if isinstance(pool := client.connection_pool, SentinelConnectionPool):
        pool.get_master_address()  # type: ignore[no-untyped-call]


def cause(error: Exception) -> str:
    """Describe an error without the command arguments that Redis may quote, which could hold the password."""
    cluster_errors = redis.exceptions.AskError, redis.exceptions.ClusterCrossSlotError
    if isinstance(error, (*cluster_errors, redis.exceptions.ClusterError)) or "cluster mode" in str(error):
        return NO_CLUSTER
    if isinstance(error, MasterNotFoundError):  # its text lists every option of each sentinel's connection
        return NO_PRIMARY
    return describe(error).partition(", with args")[0]
