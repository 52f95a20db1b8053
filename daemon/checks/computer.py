"""Checks of the computer: its disk, and the processor or GPU that runs the model."""

import shutil
import tempfile
from collections.abc import Iterator

from daemon.checks.report import CheckResult
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.pruning import used_bytes

SPARE_BYTES = 2e9
"""The free space that is needed for SQLite's write-ahead log, the models and training's scratch files."""
MAX_STORE_OVER_LIMIT = 1.1
"""The disk check warns only when the store is over this multiple of its size limit, since old scans are
deleted only once an hour.
"""


def disk(site: Site) -> Iterator[CheckResult]:
    """Check that the state folder is writable, has room to grow, and holds no other user's files."""
    folder = site.state_dir
    limit = site.retention.max_bytes
    folder.mkdir(parents=True, exist_ok=True)
    with Store(folder, read_only=True) as store, tempfile.TemporaryFile(dir=folder):
        used = used_bytes(store)
        free = shutil.disk_usage(folder).free
    found = f"the store holds {used / 1e9:.2f} of {limit / 1e9:g} GB; {free / 1e9:,.1f} GB are free"
    if free < SPARE_BYTES:
        yield CheckResult("disk", "fail", found, f"free some space on the disk that holds {folder}")
    elif free < limit - used + SPARE_BYTES:
        yield CheckResult(
            "disk", "warn", found, "the disk would fill before old scans are pruned; lower retention.max_gb"
        )
    elif used > MAX_STORE_OVER_LIMIT * limit:
        yield CheckResult(
            "disk",
            "warn",
            found,
            "if the daemon is running and the store stays this large, raise retention.max_gb",
        )
    else:
        yield CheckResult("disk", "ok", found)
    owner = folder.stat().st_uid
    if foreign_files := [path.name for path in folder.iterdir() if path.lstat().st_uid != owner]:
        found = f"another user owns {', '.join(foreign_files[:3])}, which the daemon may be unable to write"
        yield CheckResult("state folder", "warn", found, f"chown -R --reference={folder} {folder}")


def device(site: Site) -> Iterator[CheckResult]:
    """Check that the configured processor or GPU works, by running one small convolution on it."""
    import torch

    from models.classifier.device import describe_device, pick_device

    chosen = pick_device(site.device)
    try:
        torch.nn.Conv2d(1, 1, 3).to(chosen)(torch.ones(1, 1, 4, 4, device=chosen)).cpu()
    except RuntimeError as error:
        yield CheckResult(
            "device", "fail", str(error).partition("\n")[0], "repair the GPU's driver, or set `device: cpu`"
        )
    else:
        yield CheckResult("device", "ok", describe_device(chosen))
