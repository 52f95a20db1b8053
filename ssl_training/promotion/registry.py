"""The model registry: saves, promotes, rolls back and prunes the bundles in a site's state folder.

Each change takes effect in one rename, so a process that is killed never leaves half a bundle.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from models.classifier.bundle import FOLDER, LIVE, Bundle, live_history, load_bundle
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.fsync import sync
from slabwatch.store.locks import folder_lock

KEPT_LIVE = 10
"""How many bundles are kept for rolling back, counting the live one."""
KEPT_OTHERS = 3
"""How many of the newest bundles are kept besides those for rolling back.

Refused candidates are among these extra bundles.
"""
PARTIAL = ".partial"
"""The folder in which a change is prepared before it is renamed into place."""


def versions(state_dir: Path) -> list[str]:
    """The versions of all stored bundles, oldest first."""
    folders = [path for path in (state_dir / FOLDER).glob("[0-9]*") if path.is_dir()]
    return [path.name for path in sorted(folders, key=lambda path: (path.name[:8], path.stat().st_mtime_ns))]


def find(site: Site, version: str) -> Bundle:
    """Load the bundle with a version that a user typed, or say that there is no such model."""
    if version not in versions(site.state_dir):
        raise SlabwatchError(f"no model {version!r}; `slabwatch models list` shows them")
    return load_bundle(site.state_dir, version)


def add_bundle(state_dir: Path, bundle: Bundle) -> None:
    """Store a candidate's bundle, make it live unless the gate refused it, and delete old bundles."""
    with _changing(state_dir) as partial:
        partial.mkdir()
        for name, content in bundle.files().items():
            _write(partial / name, content)
        sync(partial)
        _rename(partial, bundle.version)
        if bundle.manifest.refusal is None:
            _set_history(partial, [bundle.version, *live_history(state_dir)])
        others = [version for version in versions(state_dir) if version not in live_history(state_dir)]
        for version in others[:-KEPT_OTHERS]:
            shutil.rmtree(state_dir / FOLDER / version)


def promote(site: Site, version: str, force: bool) -> None:
    """Make a stored bundle live. A bundle that the gate refused needs `force`."""
    with _changing(site.state_dir) as partial:
        manifest = find(site, version).manifest
        if manifest.site != site.name:
            raise SlabwatchError(f"model {version} belongs to the site {manifest.site!r}")
        if manifest.refusal and not force:
            raise SlabwatchError(
                f"the gate refused {version}, because {manifest.refusal}. Add --force to make it live anyway"
            )
        _set_history(partial, [version, *live_history(site.state_dir)])


def roll_back(state_dir: Path) -> str | None:
    """Make the previous undamaged live model live again, and return its version, or None if there is none."""
    with _changing(state_dir) as partial:
        if not (history := live_history(state_dir)):
            raise SlabwatchError("no model is live, so there is nothing to roll back")
        earlier = [version for version in history[1:] if _is_intact(state_dir, version)]
        _set_history(partial, earlier)
        return next(iter(earlier), None)


def _is_intact(state_dir: Path, version: str) -> bool:
    try:
        load_bundle(state_dir, version)
    except SlabwatchError:
        return False
    return True


@contextmanager
def _changing(state_dir: Path) -> Iterator[Path]:
    """Lock the registry, clear what a killed process left, and yield the path at which to prepare a
    change.
    """
    with folder_lock(state_dir, "models", wait=True):
        partial = state_dir / FOLDER / PARTIAL / "next"
        shutil.rmtree(partial.parent, ignore_errors=True)
        partial.parent.mkdir(parents=True)
        try:
            yield partial
        finally:
            shutil.rmtree(partial.parent)


def _set_history(partial: Path, history: list[str]) -> None:
    _write(partial, "".join(f"{version}\n" for version in list(dict.fromkeys(history))[:KEPT_LIVE]).encode())
    _rename(partial, LIVE)


def _write(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    sync(path)


def _rename(partial: Path, name: str) -> None:
    sync(partial.replace(partial.parents[1] / name).parent)
