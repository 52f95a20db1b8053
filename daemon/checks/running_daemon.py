"""Checks what the running daemon says of itself, since its sandbox can hide what a shell can reach."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from daemon.checks.report import CheckResult
from daemon.service.self_report import read_report
from slabwatch.commands.install import HOME_FOLDERS
from slabwatch.site.config import Site

RESTART = "restart it with `systemctl restart slabwatch@NAME`"


def running_daemon(site: Site) -> Iterator[CheckResult]:
    """Check that the daemon, if it is running, gets rows, reaches Redis and is up to date."""
    yield from _hidden_sockets(site)
    if not (report := read_report(site.state_dir)):
        yield CheckResult("daemon", "ok", "not running, or still starting; check again once it has started")
        return
    faults = []
    if not report.receiving:
        advice = "if the stream's checks pass, the daemon's sandbox keeps it from the source; read its log"
        faults.append(CheckResult("daemon", "fail", f"it gets no rows from {report.endpoint}", advice))
    if report.redis_error:
        found = f"Redis is not taking its events: {report.redis_error}"
        faults.append(CheckResult("daemon", "fail", found, f"if the checks of Redis pass, {RESTART}"))
    if report.endpoint != site.source.endpoint:
        faults.append(CheckResult("daemon", "warn", f"it still listens to {report.endpoint}", RESTART))
    if report.version != version("slabwatch"):
        faults.append(CheckResult("daemon", "warn", f"it is still version {report.version}", RESTART))
    yield from faults or [CheckResult("daemon", "ok", f"it is receiving rows from {report.endpoint}")]


def _hidden_sockets(site: Site) -> Iterator[CheckResult]:
    for address in (site.source.endpoint, site.redis.url if site.redis else ""):
        scheme, _, rest = address.partition("://")
        path = Path(rest.rpartition("@")[2].partition("?")[0])
        if scheme in ("ipc", "unix") and any(path.is_relative_to(folder) for folder in HOME_FOLDERS):
            found = f"systemd hides home folders from the service, so it could not reach {path}"
            yield CheckResult("sockets", "warn", found, "move the socket to /run or /tmp")
