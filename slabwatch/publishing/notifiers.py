"""The heartbeat that each `slabwatch notify` leaves in Redis, by which others can tell how it is doing."""

import json
from typing import Any, Literal

import redis

from slabwatch.publishing.events import ALERTS

GROUP_PREFIX = "slabwatch:notifier:"
"""With a notifier's name, this names both its consumer group and the key of its heartbeat."""
HEARTBEAT_S = 30
"""A heartbeat expires after this many seconds, unless it is renewed."""

NotifierState = Literal["working", "failing", "stopped"]


def claim(client: Any, name: str, own: str, failing: list[str]) -> str | None:
    """Renew a notifier's heartbeat, or return the computer and folder of another that holds its name.

    Two notifiers of one name would each read only some of the alerts.
    """
    held = client.get(GROUP_PREFIX + name)
    if held and (holder := json.loads(held)["at"]) != own:
        return str(holder)
    heartbeat = json.dumps({"at": own, "failing": failing})
    try:
        is_own = client.set(GROUP_PREFIX + name, heartbeat, ex=HEARTBEAT_S, nx=held is None)
    except redis.exceptions.OutOfMemoryError:  # a full Redis can still be read
        return None
    return None if is_own else claim(client, name, own, failing)


def notifier_states(client: Any) -> dict[str, NotifierState]:
    """Return the state of each notifier that has read from this Redis, by its name."""
    states: dict[str, NotifierState] = {}
    try:
        for group in client.xinfo_groups(ALERTS):
            if group["name"].startswith(GROUP_PREFIX):
                held = client.get(group["name"])
                states[group["name"].removeprefix(GROUP_PREFIX)] = (
                    "stopped" if held is None else "failing" if json.loads(held)["failing"] else "working"
                )
    except redis.ResponseError:  # there is no stream yet, or an access rule hides its groups
        return {}
    return states
