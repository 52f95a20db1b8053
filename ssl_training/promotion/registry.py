"""The state folder's bundles: saving, promoting, rolling back and pruning. Each change is one rename."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from models.classifier.bundle import FOLDER, LIVE, Bundle, live_history, load_bundle
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.database import folder_lock
from slabwatch.store.fsync import sync

KEPT_LIVE, KEPT_OTHERS = 10, 3
"""The live model and those before it; and the newest of the rest, such as refused candidates."""
PARTIAL = ".partial"


def versions(state_dir: Path) -> list[str]:
    """Oldest first."""
    folders = [path for path in (state_dir / FOLDER).glob("[0-9]*") if path.is_dir()]
    return [path.name for path in sorted(folders, key=lambda path: (path.name[:8], path.stat().st_mtime_ns))]


def find(site: Site, version: str) -> Bundle:
    if version not in versions(site.state_dir):
        raise SlabwatchError(f"no model {version!r}; `slabwatch models list` shows them")
    return load_bundle(site.state_dir, version)


def shelve(state_dir: Path, bundle: Bundle) -> None:
    """Keep a candidate, make it live unless the gate refused it, and prune."""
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
    with _changing(site.state_dir) as partial:
        manifest = find(site, version).manifest
        if manifest.site != site.name:
            raise SlabwatchError(f"model {version} belongs to the site {manifest.site!r}")
        if manifest.refusal and not force:
            raise SlabwatchError(
                f"the gate refused {version}, because {manifest.refusal}. --force overrules it"
            )
        _set_history(partial, [version, *live_history(site.state_dir)])


def roll_back(state_dir: Path) -> str | None:
    """Go back to the last whole model that was live before this one, or to none. Says which."""
    with _changing(state_dir) as partial:
        if not (history := live_history(state_dir)):
            raise SlabwatchError("no model is live, so there is nothing to roll back")
        earlier = [version for version in history[1:] if _is_whole(state_dir, version)]
        _set_history(partial, earlier)
        return next(iter(earlier), None)


def _is_whole(state_dir: Path, version: str) -> bool:
    try:
        load_bundle(state_dir, version)
    except SlabwatchError:
        return False
    return True


@contextmanager
def _changing(state_dir: Path) -> Iterator[Path]:
    """Gives the name under which a change is prepared, cleared of what a killed process left there."""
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
