"""Gives libraries a cache folder that they can write, for a user who has no home folder."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

SERVICE_USERS_CACHE = Path("var/cache/slabwatch/.commands")
"""Where commands that are run as the services' user keep their caches. `slabwatch install` makes it."""


def ensure_cache_folder() -> None:
    """Point the environment at another cache folder, if the user's own cannot be written.

    DASCore cannot read any file without a cache for its units, and Matplotlib complains. The folder is never
    a shared one, because the cache of units is made of pickles.
    """
    own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    if own.is_absolute() and os.access(nearest_existing(own), os.W_OK | os.X_OK):
        return
    folder = Path("/", SERVICE_USERS_CACHE)
    if not (os.access(folder, os.W_OK) and folder.stat().st_uid == os.geteuid()):
        folder = Path(tempfile.mkdtemp(prefix="slabwatch-cache-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["XDG_CACHE_HOME"] = str(folder)
    os.environ.setdefault("MPLCONFIGDIR", str(folder / "matplotlib"))


def nearest_existing(path: Path) -> Path:
    """Return the path if it exists, and otherwise the nearest folder above it that does."""
    return next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))
