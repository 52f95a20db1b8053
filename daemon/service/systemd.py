"""The daemon's side of systemd's notify socket, as sd_notify(3) describes it."""

import os
import socket
import threading

import structlog

from daemon.service.health import BEAT_S, Health

log = structlog.get_logger()

PINGS = 4
"""In each of the watchdog's periods."""


def notify(*assignments: str) -> None:
    """Tell systemd, if it is listening."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(BEAT_S)
            sender.sendto(
                "\n".join(assignments).encode(), "\0" + address[1:] if address[0] == "@" else address
            )
    except OSError as error:
        log.warning("systemd was not told", cause=str(error))


def feed_watchdog(health: Health, stop: threading.Event) -> None:
    """Ping for as long as every stage is getting on. Without a watchdog it returns at once."""
    period_s = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6
    if not period_s or os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return
    told: list[str] = []
    while not stop.wait(period_s / PINGS):
        stuck = health.stuck(max(period_s / PINGS, 2 * BEAT_S))
        if not stuck:
            notify("WATCHDOG=1")
        elif stuck != told:
            log.warning("the watchdog is not fed until these stages get on", stages=stuck)
        told = stuck
