"""Makes and restores backups.

A backup is a plain folder that holds `state/`, the site's configuration and tables in `site/`, and their
checksums.
"""

import hashlib
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.site.users import USERS_FILE
from slabwatch.store.cases import cases, save_case
from slabwatch.store.database import BUSY_TIMEOUT_S, FILE_NAME, Store
from slabwatch.store.facts import NEW_STORE
from slabwatch.store.fsync import sync
from slabwatch.store.locks import folder_lock
from slabwatch.store.upgrade import is_current, migrate

MANIFEST, STATE, SITE = "backup.json", "state", "site"
RECORDINGS, REPLACED = "recordings", "replaced-"
LEFT_OUT = shutil.ignore_patterns(
    f"{FILE_NAME}*", USERS_FILE, "*.lock", ".*", "tmp*", "replay-*", RECORDINGS, f"{REPLACED}*"
)
REVISION_LEAP = 1000
"""A restore raises each case's revision by at least this number, so that no alert's id is used twice."""
WRITERS = {
    "monitor": "`slabwatch run` or `replay`",
    "train": "`slabwatch train`",
    "models": "`slabwatch models`",
    "inbox": "`slabwatch geometry`",
    "geometry": "`slabwatch geometry`",
}
"""The commands that write to the store, by the name of their lock.

No command that writes to the store may run during a restore, because it would go on writing to the old store.
"""


class BackupManifest(BaseModel):
    """The contents of backup.json: which site was backed up, when, and each file's checksum."""

    format: Literal[1] = 1
    site: str
    made_at: float
    sha256: dict[str, str]
    """Each file's checksum, by its path within the backup."""


def _site_files(site: Site, config: Path) -> dict[str, Path]:
    """Return the site's configuration and tables, by their names in a backup. Secrets are left out."""
    files = {"site.yaml": config, "ledger": site.ledger, "track_map": site.track_map}
    return {f"{Path(name).stem}{path.suffix}": path for name, path in files.items() if path}


def _paths_outside_state(site: Site, config: Path) -> set[Path]:
    """Return the site's paths that must not be treated as stored state, even if they lie in the state folder,
    as they do with `state_dir: .`.
    """
    paths = [*_site_files(site, config).values(), site.geometry.inbox]
    for section in filter(None, (site.http, site.redis)):
        paths += [value for _, value in section if isinstance(value, Path)]
    return {path.resolve() for path in paths if path}


def has_store(site: Site) -> bool:
    """Whether the site has a store that is not an empty file."""
    path = site.state_dir / FILE_NAME
    return path.exists() and path.stat().st_size > 0


def back_up(site: Site, config: Path, folder: Path) -> BackupManifest:
    """Back up a site into a new folder, which appears only when the backup is complete."""
    if folder.exists():
        raise SlabwatchError(f"{folder} exists already; name a new folder")
    if not has_store(site):
        raise SlabwatchError(f"{site.state_dir} holds no store, so there is nothing to back up")
    if folder.resolve().is_relative_to(site.state_dir.resolve()):
        raise SlabwatchError(f"{folder} is inside the state folder; name one outside it")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        partial = Path(scratch, "backup")
        partial.mkdir(0o700)
        (partial / STATE).mkdir()
        _copy_state(site.state_dir, partial / STATE, _paths_outside_state(site, config))
        (partial / SITE).mkdir()
        for name, path in _site_files(site, config).items():
            shutil.copy(path, partial / SITE / name)
        manifest = BackupManifest(site=site.name, made_at=time.time(), sha256=dict(_checksums(partial)))
        (partial / MANIFEST).write_text(manifest.model_dump_json(indent=2))
        _flush(partial)
        partial.rename(folder)
    sync(folder.parent)
    return manifest


def _copy_state(state_dir: Path, copy: Path, others: set[Path]) -> None:
    """Copy the state folder while the daemon runs on.

    Geometry and training jobs are made to wait, so that their files agree with the store.
    """

    def left_out(folder: str, names: list[str]) -> set[str]:
        return LEFT_OUT(folder, names) | {name for name in names if Path(folder, name).resolve() in others}

    with folder_lock(state_dir, "geometry", wait=True), folder_lock(state_dir, "models", wait=True):
        # The store is copied as it is, so that a backup can be taken ahead of an upgrade.
        with (
            folder_lock(state_dir, "schema", wait=True),
            closing(sqlite3.connect(state_dir / FILE_NAME, BUSY_TIMEOUT_S)) as db,
        ):
            db.execute("VACUUM INTO ?", (str(copy / FILE_NAME),))
        shutil.copytree(state_dir, copy, ignore=left_out, dirs_exist_ok=True)


def verify(folder: Path) -> BackupManifest:
    """Check every file of a backup against its checksum, and return the backup's manifest."""
    try:
        manifest = BackupManifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        raise SlabwatchError(f"{folder} is no backup, or one from a newer Slabwatch") from None
    found = dict(_checksums(folder))
    if damaged := [name for name, digest in manifest.sha256.items() if found.get(name) != digest]:
        raise SlabwatchError(f"{folder / damaged[0]} is missing or damaged; use another backup")
    return manifest


def restore(folder: Path, config: Path, replace: bool) -> tuple[BackupManifest, Path | None]:
    """Restore a backup without overwriting any file.

    Return the backup's manifest, and the folder to which any existing state was moved.
    """
    manifest = verify(folder)
    if not config.exists():
        config.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(next((folder / SITE).glob("site*")), config)
    site = load_site(config)
    if site.name != manifest.site:
        raise SlabwatchError(f"{folder} is of the site {manifest.site!r}, and {config} of {site.name!r}")
    with ExitStack() as locks:
        for lock, writer in WRITERS.items():
            if not locks.enter_context(folder_lock(site.state_dir, lock)):
                raise SlabwatchError(f"{site.state_dir} is in use by {writer}; stop it first")
        if has_store(site) and not replace:
            raise SlabwatchError(f"{site.state_dir} has a store; --replace sets it aside and restores anyway")
        with tempfile.TemporaryDirectory(dir=site.state_dir) as scratch:
            staged = Path(scratch, STATE)
            # Copy only the verified files, without their permissions: a backup is often read-only.
            for name in manifest.sha256:
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / name, Path(scratch, name))
            _prepare_restored_store(staged, manifest)
            aside = _swap_in(staged, site.state_dir)
        sync(site.state_dir)
    for name, path in _site_files(site, config).items():
        if (folder / SITE / name).exists() and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / SITE / name, path)
    return manifest, aside


def _prepare_restored_store(staged: Path, manifest: BackupManifest) -> None:
    with closing(sqlite3.connect(staged / FILE_NAME, isolation_level=None)) as copy:
        copy.execute("PRAGMA journal_mode = WAL")
        if not is_current(copy, staged / FILE_NAME):
            migrate(copy)  # the backup itself is the copy that an upgrade would keep
    # Consumers have seen revisions made since the backup, and would drop alerts that took those ids again.
    leap = REVISION_LEAP + max(0, round(time.time() - manifest.made_at))
    with Store(staged) as store, store.transaction():
        NEW_STORE.clear(store)
        for case in cases(store):
            case.revision += leap
            save_case(store, case)
    _flush(staged)


def _swap_in(staged: Path, state_dir: Path) -> Path | None:
    """Move the restored state into place, and return the folder to which the old state was moved."""
    new = [path for path in staged.iterdir() if path.suffix != ".lock"]
    names = {path.name for path in new} | {f"{FILE_NAME}-wal", f"{FILE_NAME}-shm", "models", "geometry"}
    old = [state_dir / name for name in names if (state_dir / name).exists()]
    aside = None
    if old:
        aside = Path(tempfile.mkdtemp(dir=state_dir, prefix=REPLACED))
        for path in old:
            path.rename(aside / path.name)
    for path in new:
        path.rename(state_dir / path.name)
    return aside


def _checksums(folder: Path) -> Iterator[tuple[str, str]]:
    for path in filter(Path.is_file, sorted(folder.rglob("*"))):
        with path.open("rb") as file:
            yield path.relative_to(folder).as_posix(), hashlib.file_digest(file, "sha256").hexdigest()


def _flush(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync(path)
