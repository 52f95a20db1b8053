"""Reads the site's live stream for commands other than `run`, without taking rows from a running daemon."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from ingest.rows import Rows
from ingest.stream.subscriber import Subscriber
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.locks import monitor_running

CHECK_S = 0.2
"""How often a command that reads live rows checks whether a daemon has started.

A new daemon takes its lock seconds before it connects, so the command notices before it can take the daemon's
rows.
"""
GRACE_S = 2.0
"""The extra time allowed for the requested rows to arrive."""


def live_rows(site: Site, seconds: float, stop: threading.Event) -> Iterator[Rows]:
    """Yield `seconds` of live rows. The rows end early if `stop` is set, or if they come too slowly."""
    _refuse_if_daemon_pulls(site)
    began = checked = time.monotonic()
    left_s, deadline, heard = seconds, inf, False
    with Subscriber(site.source) as subscriber:
        while not stop.is_set() and (now := time.monotonic()) < deadline:
            if now > checked + CHECK_S:
                checked = now
                _refuse_if_daemon_pulls(site)
            for rows in subscriber.receive():
                if not heard:
                    heard, deadline = True, now + seconds + GRACE_S
                wanted = round(min(left_s * rows.layout.rate_hz, len(rows.samples) + 1))
                if wanted > 0:
                    yield replace(rows, samples=rows.samples[:wanted])
                if wanted <= len(rows.samples):
                    return
                left_s -= len(rows.samples) / rows.layout.rate_hz
            if not heard and now > began + site.source.silence_s:
                dropped = subscriber.last_rejection
                raise SlabwatchError(
                    f"no rows from {site.source.endpoint} in {site.source.silence_s:g} s"
                    f"{f', only messages that were dropped ({dropped})' if dropped else ''}; check `source`"
                )


def _refuse_if_daemon_pulls(site: Site) -> None:
    if site.source.socket == "pull" and monitor_running(site.state_dir) is not False:
        raise SlabwatchError(
            "a PULL source shares its rows out among its readers, so this would take them from"
            " `slabwatch run`; stop that first, or have the interrogator publish (socket: sub)"
        )
