"""The running daemon's account of itself, which `slabwatch check` reads.

Under systemd the daemon runs in a sandbox, so a GPU or a socket that works from a shell may not work for it.
The account is a small file in the state folder, so that it needs no port and no secret.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from slabwatch.store.locks import monitor_running

FILE_NAME = ".daemon.json"


class SelfReport(BaseModel):
    """What the daemon is using, and whether that works. The daemon rewrites it whenever it changes."""

    version: str
    device: str
    endpoint: str
    receiving: bool
    redis_error: str | None
    """Why Redis is not taking the daemon's events, or None if it is or if the site has no Redis."""


def write_report(state_dir: Path, report: SelfReport) -> bool:
    """Replace the report in one step, and return whether the disk allowed that."""
    partial = state_dir / f"{FILE_NAME}.partial"
    try:
        partial.write_text(report.model_dump_json())
        partial.replace(state_dir / FILE_NAME)
    except OSError:
        return False
    return True


def remove_report(state_dir: Path) -> None:
    """Remove an earlier daemon's report, so that it is not taken for that of the program now starting."""
    (state_dir / FILE_NAME).unlink(missing_ok=True)


def read_report(state_dir: Path) -> SelfReport | None:
    """Return the running daemon's report, or None if no daemon is running or it has not finished starting."""
    if monitor_running(state_dir):
        with suppress(FileNotFoundError, ValidationError):
            return SelfReport.model_validate_json((state_dir / FILE_NAME).read_bytes())
    return None
