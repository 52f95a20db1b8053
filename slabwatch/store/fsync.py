"""Makes what has been written outlast a power cut."""

import errno
import os
from pathlib import Path


def sync(path: Path) -> None:
    """A file's content, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # as some network shares answer for a folder
            raise
    finally:
        os.close(descriptor)
