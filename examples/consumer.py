"""An example program that reads Slabwatch's alerts as one member of a Redis consumer group.

It needs only redis-py. Run it as:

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
"""The most entries that are read from Redis at once."""
ABANDONED_MS = 60_000
"""An entry that another member has left unacknowledged for this long is taken over."""
REMEMBERED_S = 30 * 86_400
"""How long the group remembers a handled event's id, so that it can skip a second copy."""


def consume(client: Any, group: str, name: str, handle: Callable[[dict[str, Any]], None]) -> None:
    """Call `handle` for each alert, for ever.

    An alert is handled twice only if the program stops, or loses Redis, in the middle of handling it.
    """
    while True:
        try:
            _read(client, group, name, handle)
        except redis.RedisError as error:  # Redis is unreachable or full, or has restarted without the group
            print(f"waiting for Redis: {error}", file=sys.stderr)
            client.connection_pool.disconnect()  # after a failover, the address leads to another server
            time.sleep(1)


def _read(client: Any, group: str, name: str, handle: Callable[[dict[str, Any]], None]) -> None:
    try:
        client.xgroup_create(STREAM, group, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise
    while True:
        # Claim abandoned entries, then read this member's unacknowledged ones ("0") and new ones (">").
        client.xautoclaim(STREAM, group, name, ABANDONED_MS, justid=True)
        for start in ("0", ">"):
            for _, entries in client.xreadgroup(group, name, {STREAM: start}, BATCH, block=1000):
                for entry, fields in entries:
                    if fields:  # empty if the stream was trimmed while the entry was pending
                        event = json.loads(fields["event"])
                        seen = f"{group}:seen:{event['id']}"  # an event sent twice has the same id
                        if not client.exists(seen):
                            handle(event)
                            client.set(seen, 1, ex=REMEMBERED_S)
                    client.xack(STREAM, group, entry)


def show(event: dict[str, Any]) -> None:
    """Print one line for an alert. Replace this function with your own handling."""
    case = event["data"]
    print(f"{case['id']} {case['change']}: {case['kind']} at {case['position']}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    url, group, name = sys.argv[1:]
    consume(
        redis.Redis.from_url(url, decode_responses=True, socket_timeout=10, protocol=2), group, name, show
    )
