"""The lock files in a state folder, by which processes keep out of each other's way."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOCKS = Path("/proc/locks")


@contextmanager
def folder_lock(folder: Path, name: str, *, wait: bool = False) -> Iterator[bool]:
    """Hold one of the folder's locks, and say whether it was free. A killed process lets it go."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held


def monitor_running(state_dir: Path) -> bool | None:
    """Whether a `run` or `replay` holds the folder's lock; None if the system does not say.

    It reads the kernel's list: to try the lock, however briefly, could turn a starting daemon away.
    """
    lock = state_dir / "monitor.lock"
    if not lock.exists():
        return False
    try:
        status, held = lock.stat(), [line.split() for line in LOCKS.read_text().splitlines()]
    except OSError:
        return None
    # proc_locks(5): number, class, ADVISORY, WRITE, pid, major:minor:inode.
    device = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:"
    return any(
        fields[5].startswith(device) or _has_open(fields[4], lock)
        for fields in held
        if fields[1] == "FLOCK" and fields[5].endswith(f":{status.st_ino}")
    )


def _has_open(pid: str, path: Path) -> bool:
    """For Btrfs and overlays, where `stat` gives another device than the list does."""
    try:
        return any(fd.exists() and fd.samefile(path) for fd in Path("/proc", pid, "fd").iterdir())
    except OSError:
        return True  # another user's process, with a lock on a file of the same number
