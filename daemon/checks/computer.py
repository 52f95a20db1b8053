"""Checks of the PC: its disk, and the device that scores."""

import shutil
import tempfile
from collections.abc import Iterator

from daemon.checks.report import Report
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.pruning import used_bytes

SPARE_BYTES = 2e9
"""For the write-ahead log, the models and training's scratch files."""
OVERSHOOT = 1.1


def disk(site: Site) -> Iterator[Report]:
    folder, limit = site.state_dir, site.retention.max_bytes
    with Store(folder) as store, tempfile.TemporaryFile(dir=folder):
        used, free = used_bytes(store), shutil.disk_usage(folder).free
    found = f"the store holds {used / 1e9:.2f} of {limit / 1e9:g} GB; {free / 1e9:,.1f} GB are free"
    if free < SPARE_BYTES:
        yield Report("disk", "fail", found, f"free some of the disk that holds {folder}")
    elif free < limit - used + SPARE_BYTES:
        yield Report(
            "disk", "warn", found, "the disk would fill before pruning began; lower retention.max_gb"
        )
    elif used > OVERSHOOT * limit:
        yield Report("disk", "warn", found, "if a running daemon does not prune it, raise retention.max_gb")
    else:
        yield Report("disk", "ok", found)
    owner = folder.stat().st_uid
    if strays := [path.name for path in folder.iterdir() if path.lstat().st_uid != owner]:
        found = f"another user owns {', '.join(strays[:3])}, which the daemon may be unable to write"
        yield Report("state folder", "warn", found, f"chown -R --reference={folder} {folder}")


def device(site: Site) -> Iterator[Report]:
    import torch

    from models.classifier.device import describe_device, pick_device

    chosen = pick_device(site.device)
    try:
        torch.nn.Conv2d(1, 1, 3).to(chosen)(torch.ones(1, 1, 4, 4, device=chosen)).cpu()
    except RuntimeError as error:
        yield Report("device", "fail", str(error).partition("\n")[0], "mend the driver, or set `device: cpu`")
    else:
        yield Report("device", "ok", describe_device(chosen))
