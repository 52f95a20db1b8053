"""`slabwatch backup` and `slabwatch restore`."""

from pathlib import Path

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json
from slabwatch.commands.output import print_json
from slabwatch.site.config import load_site
from slabwatch.store import backups
from slabwatch.times import rfc3339, with_zone
from slabwatch.wording import counted


def backup(folder: Path, *, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """Copy the store, the models, site.yaml and the site's tables. The daemon may be running.

    Args:
        folder: The folder to create for the backup.
    """
    manifest = backups.back_up(load_site(config), config, folder)
    size = sum((folder / name).stat().st_size for name in manifest.sha256)
    if json:
        return print_json([{"folder": str(folder), "files": len(manifest.sha256), "bytes": size}])
    return print(
        f"Backed up {manifest.site} to {folder}:"
        f" {counted(len(manifest.sha256), 'file')}, {size / 1e6:,.1f} MB."
    )


def restore(
    folder: Path, *, config: Config = DEFAULT_CONFIG, replace: Flag = False, json: Json = False
) -> None:
    """Bring back a site's state, and whichever of site.yaml and its tables are missing.

    Args:
        folder: A folder that `slabwatch backup` made. Its checksums are tested first.
        replace: Restore even if the site has a store. The old one is set aside in the state folder.
    """
    manifest, aside = backups.restore(folder, config, replace)
    if json:
        made = {"site": manifest.site, "made_at": rfc3339(manifest.made_at)}
        return print_json([made | {"set_aside": aside and str(aside)}])
    before = f" What was there is in {aside}." if aside else ""
    made_at = with_zone(manifest.made_at, load_site(config).timezone)
    return print(f"Restored {manifest.site} as it was at {made_at}.{before}")
