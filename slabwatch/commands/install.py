"""`slabwatch install`: sets sites up as systemd services."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import slabwatch
from slabwatch.cache_folder import SERVICE_USERS_CACHE
from slabwatch.commands.init import NOTIFY_TEMPLATE, computer_zone, template
from slabwatch.commands.options import Flag
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import HTTP_PORT, load_site
from slabwatch.store.backups import has_store

USER = "slabwatch"
SITES, UNITS = Path("var/lib/slabwatch"), Path("etc/systemd/system")
SYSUSERS, COMMAND = Path("etc/sysusers.d/slabwatch.conf"), Path("usr/local/bin/slabwatch")
BACKUPS = Path("var/backups/slabwatch")
NOTIFIER, NOTIFIER_UNIT = Path("var/lib/slabwatch-notify"), "slabwatch-notify.service"
JOBS = "train", "geometry"
MONITORING = Path("usr/local/share/slabwatch/monitoring")
HOME_FOLDERS = "/home", "/root", "/run/user"
"""The folders that systemd's ProtectHome setting hides from all the services."""
HIDDEN = *HOME_FOLDERS, "/tmp", "/var/tmp"
"""The folders that are hidden from training and the geometry job, which have PrivateTmp too."""


def install(*names: str, notify: Flag = False, upgrade: Flag = False, root: Path = Path("/")) -> None:
    """Install the units, and make and enable each site named. Run it as root, and again after an upgrade.

    Args:
        names: Each site gets the folder /var/lib/slabwatch/NAME, with a site.yaml unless it has one.
        notify: Also enable the notifier, with its notify.yaml in /var/lib/slabwatch-notify.
        upgrade: Back up every site first, and afterwards restart the services that are running.
        root: Install under this folder, as for a disk image.
    """
    root = root.resolve()
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
            raise SlabwatchError(f"{name[:40]!r} cannot name a unit; use letters, digits, '-', '_' and '.'")
    if root == Path("/"):
        _require_a_system_install()
    previous = (root / COMMAND).resolve()
    sites = sorted(config.parent for config in (root / SITES).glob("*/site.yaml")) if upgrade else []
    backups = _back_up(root, sites)
    _copy_files(root)
    _call("systemd-sysusers", f"--root={root}", str(root / SYSUSERS))
    _make_folders(root, SERVICE_USERS_CACHE)
    for name in names:
        _make_site(root, name)
        _call("systemctl", f"--root={root}", "enable", f"slabwatch@{name}.service")
    if notify:
        _make_notifier(root)
    if (root / "run/systemd/system").is_dir():
        _call("systemctl", "daemon-reload")
        for site in sites:
            # A job of the older version would hold the store open, and so keep it from being upgraded.
            _call("systemctl", "stop", *(f"slabwatch-{job}@{site.name}.service" for job in JOBS))
            _call("systemctl", "try-restart", "--no-block", f"slabwatch@{site.name}.service")
        if upgrade:
            _call("systemctl", "try-restart", "--no-block", NOTIFIER_UNIT)
    print(f"Installed the units in /{UNITS}, and the Prometheus and Grafana files in /{MONITORING}.")
    if sites and previous != (root / COMMAND).resolve():
        print(_way_back(previous, backups))
    for name in names:
        config = f"/{SITES / name}/site.yaml"
        print(f"\nSet source.endpoint and check timezone in {config}, then:")
        print(f"  sudo -u {USER} slabwatch check -c {config}\n  sudo systemctl start slabwatch@{name}")
    if notify:
        config = f"/{NOTIFIER}/notify.yaml"
        print(f"\nList the recipients in {config}, then:")
        print(f"  sudo -u {USER} slabwatch notify --test -c {config}")
        print("  sudo systemctl start slabwatch-notify")


def _back_up(root: Path, sites: list[Path]) -> dict[Path, Path]:
    """Back up each of these sites that has a store, and return the backups' folders by the sites' own."""
    folder, backups = BACKUPS / time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime()), {}
    for site in sites:
        if not has_store(load_site(site / "site.yaml")):
            continue
        _make_folders(root, folder)
        backups[site], owner = root / folder / site.name, site.stat()
        # As root, the backup would leave lock files that the daemon cannot open.
        command = sys.executable, "-m", "slabwatch", "backup", backups[site]
        if subprocess.run(
            command, cwd=site, user=owner.st_uid, group=owner.st_gid, extra_groups=[]
        ).returncode:
            raise SlabwatchError(f"{site} could not be backed up, so no site has been upgraded")
    return backups


def _way_back(previous: Path, backups: dict[Path, Path]) -> str:
    """Return the commands that undo an upgrade from the `previous` program."""
    restores = [
        f"sudo -u {USER} slabwatch restore {backup} --replace -c {site / 'site.yaml'}"
        for site, backup in backups.items()
    ]
    steps = "sudo systemctl stop 'slabwatch*'", f"sudo {previous} install", *restores
    return "\n  ".join(("\nTo roll back, run these and then start each site again:", *steps))


def shipped(folder: str) -> Path:
    """Return the path of the `systemd` or `monitoring` folder, in an installed package or a checkout."""
    package = Path(slabwatch.__file__).parent
    return package / "data" / folder if (package / "data").is_dir() else package.parent / folder


def _require_a_system_install() -> None:
    if os.geteuid():
        raise SlabwatchError("installing services needs root; run it with sudo")
    for path in map(Path, (sys.executable, sys.prefix, slabwatch.__file__)):
        if any(path.resolve().is_relative_to(folder) for folder in HIDDEN):
            raise SlabwatchError(
                f"the services could not read {path.resolve()}; install Slabwatch with the system's Python,"
                " in a folder such as /opt/slabwatch"
            )


def _copy_files(root: Path) -> None:
    for folder in (UNITS, SYSUSERS.parent, COMMAND.parent):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path in shipped("systemd").iterdir():
        shutil.copyfile(path, root / (SYSUSERS if path.suffix == ".conf" else UNITS / path.name))
    shutil.copytree(shipped("monitoring"), root / MONITORING, dirs_exist_ok=True)
    script = Path(sysconfig.get_path("scripts"), "slabwatch")
    if script != root / COMMAND:
        (root / COMMAND).unlink(missing_ok=True)
        (root / COMMAND).symlink_to(script)


def _make_folders(root: Path, *folders: Path) -> None:
    """Make folders that belong to the services' user."""
    lines = "".join(f"d /{folder} 0750 {USER} {USER}\n" for folder in folders)
    _call("systemd-tmpfiles", f"--root={root}", "--create", "-", stdin=lines)


def _make_site(root: Path, name: str) -> None:
    _make_folders(root, SITES / name, SITES / name / "inbox")
    settings = re.sub(r"(?m)^# (?=http:|geometry:)", "", template(name))
    settings = settings.replace(f':{HTTP_PORT}"', f':{_unused_port(root)}"')
    with suppress(FileExistsError), (root / SITES / name / "site.yaml").open("x", encoding="utf-8") as file:
        file.write(settings)


def _make_notifier(root: Path) -> None:
    _make_folders(root, NOTIFIER)
    with suppress(FileExistsError), (root / NOTIFIER / "notify.yaml").open("x", encoding="utf-8") as file:
        # The file will hold passwords, so only the services' user may read it.
        owner = (root / NOTIFIER).stat()
        os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        os.fchmod(file.fileno(), 0o600)
        file.write(NOTIFY_TEMPLATE.format(timezone=computer_zone()))
    _call("systemctl", f"--root={root}", "enable", NOTIFIER_UNIT)


def _unused_port(root: Path) -> int:
    """Return the first HTTP port that none of this computer's other sites is configured to use."""
    taken = set()
    for config in (root / SITES).glob("*/site.yaml"):
        with suppress(SlabwatchError):
            if http := load_site(config).http:
                taken.add(http.address[1])
    return next(port for port in count(HTTP_PORT) if port not in taken)


def _call(*command: str, stdin: str = "") -> None:
    if not shutil.which(command[0]):
        raise SlabwatchError(f"there is no {command[0]}; this command is for a PC that runs systemd")
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise SlabwatchError(f"{command[0]}: {done.stderr}")
