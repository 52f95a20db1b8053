"""Flushes files to disk, so that they survive a power cut."""

import errno
import os
from pathlib import Path


def sync(path: Path) -> None:
    """Flush a file's contents, or a folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # as some network shares answer for a folder
            raise
    finally:
        os.close(descriptor)
