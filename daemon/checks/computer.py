"""Checks of the computer: its store and disk, and the processor or GPU that runs the model."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from daemon.checks.report import CheckResult
from daemon.service.self_report import read_report
from slabwatch.cache_folder import nearest_existing
from slabwatch.cases.case import OPEN_STATES
from slabwatch.cases.system_faults import STORE_LOST
from slabwatch.site.config import Site
from slabwatch.store.cases import system_cases
from slabwatch.store.database import Store
from slabwatch.store.facts import NEW_STORE
from slabwatch.store.loss import RESTORE
from slabwatch.store.pruning import used_bytes

SPARE_BYTES = 2e9
"""The free space that is needed for SQLite's write-ahead log, the models and training's scratch files."""
MAX_STORE_OVER_LIMIT = 1.1
"""The disk check warns only when the store is over this multiple of its size limit, since old scans are
deleted only once an hour.
"""
NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")


def store_file(site: Site) -> Iterator[CheckResult]:
    """Check that the site has not lost its store, and that no page or index of the store is corrupt."""
    with Store(site.state_dir, read_only=True) as store:
        [finding] = store.db.execute("PRAGMA integrity_check(1)").fetchone()
        if finding != "ok":
            yield CheckResult("store", "fail", f"the store is damaged ({finding.splitlines()[-1]})", RESTORE)
        elif _replaces_lost_store(store):
            yield CheckResult("store", "fail", "this site lost its store, and a new one was started", RESTORE)
        else:
            yield CheckResult("store", "ok", "no page is corrupt" if store.exists else "none yet")


def _replaces_lost_store(store: Store) -> bool:
    new = NEW_STORE.read(store)
    reported = any(case.kind == STORE_LOST for case in system_cases(store, OPEN_STATES))
    return reported or bool(new and new.replaces_lost)


def disk(site: Site) -> Iterator[CheckResult]:
    """Check that the state folder is writable, has room to grow, and holds no other user's files."""
    folder = nearest_existing(site.state_dir)
    limit = site.retention.max_bytes
    with Store(site.state_dir, read_only=True) as store, tempfile.TemporaryFile(dir=folder):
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
    if not site.state_dir.exists():
        return
    owner = folder.stat().st_uid
    if foreign_files := [path.name for path in folder.iterdir() if path.lstat().st_uid != owner]:
        found = f"another user owns {', '.join(foreign_files[:3])}, which the daemon may be unable to write"
        yield CheckResult("state folder", "warn", found, f"chown -R --reference={folder} {folder}")


def device(site: Site) -> Iterator[CheckResult]:
    """Check that the configured processor or GPU works, by running one small convolution on it.

    If the daemon is running, the device that counts is the one that the daemon found.
    """
    import torch

    from models.classifier.device import describe_device, pick_device

    chosen = pick_device(site.device)
    try:
        torch.nn.Conv2d(1, 1, 3).to(chosen)(torch.ones(1, 1, 4, 4, device=chosen)).cpu()
    except RuntimeError as error:
        yield CheckResult(
            "device", "fail", str(error).partition("\n")[0], "repair the GPU's driver, or set `device: cpu`"
        )
        return
    here, report = describe_device(chosen), read_report(site.state_dir)
    if report and report.device != here:
        found = f"the daemon is running on the {report.device}, although this command finds a {here}"
        advice = "see that the daemon's user may open /dev/nvidia-uvm and /dev/nvidia0, and restart it"
        yield CheckResult("device", "warn", found, advice)
    elif site.device == "auto" and chosen.type == "cpu" and NVIDIA_DRIVER.exists():
        found = f"{here}, because PyTorch {torch.__version__} cannot use this computer's NVIDIA GPU"
        yield CheckResult("device", "warn", found, "docs/deploying.md names the driver; or set `device: cpu`")
    else:
        yield CheckResult("device", "ok", f"the daemon is running on the {here}" if report else here)
