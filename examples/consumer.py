"""Reads Slabwatch's alerts as one member of a consumer group. It needs only redis-py.

python examples/consumer.py redis://127.0.0.1:6379/0 GROUP NAME
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import redis

STREAM = "slabwatch:alerts"
BATCH = 100
ABANDONED_MS = 60_000
REMEMBERED_S = 30 * 86_400


def consume(client: Any, group: str, name: str, handle: Callable[[dict[str, Any]], None]) -> None:
    """Hand each event to `handle`, for ever. It comes again only if this stops in the middle of it."""
    while True:
        try:
            _read(client, group, name, handle)
        except redis.RedisError as error:  # it is away, or full, or has come back with no group
            print(f"waiting for Redis: {error}", file=sys.stderr)
            time.sleep(1)


def _read(client: Any, group: str, name: str, handle: Callable[[dict[str, Any]], None]) -> None:
    try:
        client.xgroup_create(STREAM, group, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise
    while True:
        # First what was taken and never acknowledged, by this member or by one that has gone; then news.
        client.xautoclaim(STREAM, group, name, ABANDONED_MS, justid=True)
        for start in ("0", ">"):
            for _, entries in client.xreadgroup(group, name, {STREAM: start}, BATCH, block=1000):
                for entry, fields in entries:
                    if fields:  # none if the stream was trimmed while the entry was pending
                        event = json.loads(fields["event"])
                        seen = f"{group}:seen:{event['id']}"  # an event sent twice has the same id
                        if not client.exists(seen):
                            handle(event)
                            client.set(seen, 1, ex=REMEMBERED_S)
                    client.xack(STREAM, group, entry)


def show(event: dict[str, Any]) -> None:
    case = event["data"]
    print(f"{case['id']} {case['change']}: {case['kind']} at {case['position']}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    url, group, name = sys.argv[1:]
    consume(
        redis.Redis.from_url(url, decode_responses=True, socket_timeout=10, protocol=2), group, name, show
    )
