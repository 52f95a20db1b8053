"""The daemon's side of systemd's notify socket, as sd_notify(3) describes it."""

import os
import socket
import threading

import structlog

from daemon.service.health import BEAT_S, Health

log = structlog.get_logger()

PINGS_PER_PERIOD = 4
"""The watchdog is pinged this many times within its timeout, so that one late ping does no harm."""


def notify(*assignments: str) -> None:
    """Send assignments such as `READY=1` to systemd. Nothing is sent if systemd did not start the daemon."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(BEAT_S)
            sender.sendto(
                "\n".join(assignments).encode(), "\0" + address[1:] if address[0] == "@" else address
            )
    except OSError as error:
        log.warning("systemd could not be notified", cause=str(error))


def feed_watchdog(health: Health, stop: threading.Event) -> None:
    """Ping systemd's watchdog while every stage makes progress. Return at once if there is no watchdog."""
    period_s = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6
    if not period_s or os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return
    logged: list[str] = []
    while not stop.wait(period_s / PINGS_PER_PERIOD):
        stuck = health.stuck(max(period_s / PINGS_PER_PERIOD, 2 * BEAT_S))
        if not stuck:
            notify("WATCHDOG=1")
        elif stuck != logged:
            log.warning("the watchdog is not fed until these stages make progress", stages=stuck)
        logged = stuck
