"""The lock files in a state folder, by which processes keep out of each other's way."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOCKS = Path("/proc/locks")


@contextmanager
def folder_lock(folder: Path, name: str, *, wait: bool = False) -> Iterator[bool]:
    """Take one of a folder's locks, and yield whether that succeeded. A killed process releases its locks."""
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

    The answer comes from the kernel's list of locks, because taking the lock to test it, however briefly,
    could make a starting daemon refuse to run.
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
    """Whether a process has a file open.

    Looking at a process's open files is needed to find a lock's holder on Btrfs and overlay file systems,
    where `stat` and /proc/locks name different devices.
    """
    try:
        return any(fd.exists() and fd.samefile(path) for fd in Path("/proc", pid, "fd").iterdir())
    except OSError:
        return True  # another user's process, with a lock on a file of the same number
