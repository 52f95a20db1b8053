"""Installs or upgrades Slabwatch from the offline bundle that holds this file.

    sudo python3 install.py [--notify] [NAME...]

Each bundle gets an environment of its own in /opt, so the version before it stays whole, for rolling back.
Only Python's standard library is needed, and not even its `ensurepip`, which Debian packages apart.
"""

import argparse
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

MANIFEST, WHEELS = "offline-bundle.json", "wheels"
COMPLETE = "installed"
"""An environment has a file of this name once all its packages are in place."""


def this_platform() -> str:
    """Describe what compiled wheels depend on, such as `Python 3.11 on Linux x86_64`."""
    return f"Python {sys.version_info[0]}.{sys.version_info[1]} on {platform.system()} {platform.machine()}"


def checksums(bundle: Path) -> dict[str, str]:
    """Return the SHA-256 of each wheel in a bundle, by its name."""
    found = {}
    for path in sorted((bundle / WHEELS).glob("[!.]*.whl")):
        with path.open("rb") as file:
            found[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def verified_wheels(bundle: Path) -> dict[str, str]:
    """Return the bundle's checksums, or exit if it is damaged or was built for another kind of computer."""
    manifest = json.loads((bundle / MANIFEST).read_text())
    if manifest["platform"] != this_platform():
        sys.exit(f"this bundle is for {manifest['platform']}, and this is {this_platform()}; build another")
    found, wanted = checksums(bundle), dict(manifest["sha256"])
    if damaged := [name for name in wanted if found.get(name) != wanted[name]]:
        sys.exit(f"{bundle / WHEELS / damaged[0]} is missing or damaged; copy the bundle again")
    return wanted


def make_environment(bundle: Path, root: Path) -> Path:
    """Install the bundle's wheels into their own environment, unless that is done, and return its folder."""
    wheels = verified_wheels(bundle)
    own, pip = (next(name for name in wheels if name.startswith(start)) for start in ("slabwatch-", "pip-"))
    digest = hashlib.sha256(json.dumps(wheels).encode()).hexdigest()[:8]
    folder = root / "opt" / f"slabwatch-{own.split('-')[1]}-{digest}"
    if (folder / COMPLETE).exists():
        return folder
    print(f"Installing {len(wheels)} packages into {folder}.", flush=True)
    venv.create(folder, clear=True, symlinks=True)
    options = "--isolated", "install", "--quiet", "--no-index", "--no-deps", "--ignore-installed"
    paths = [bundle / WHEELS / name for name in wheels]
    if subprocess.run([folder / "bin/python", bundle / WHEELS / pip / "pip", *options, *paths]).returncode:
        shutil.rmtree(folder)
        sys.exit("pip could not install the packages, so nothing has changed")
    (folder / COMPLETE).touch()
    return folder


def main() -> None:
    """Make the new environment, and have its `slabwatch install` back up the sites and switch them to it."""
    parser = argparse.ArgumentParser(description="Install or upgrade Slabwatch, backing up each site first.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a site to make; an upgrade needs none")
    parser.add_argument("--notify", action="store_true", help="also enable the notifier")
    parser.add_argument("--root", type=Path, default=Path("/"), help="install under this folder")
    arguments = parser.parse_args()
    if os.geteuid():
        sys.exit("installing needs root; run it with sudo")
    os.umask(0o022)  # the services' user must be able to read the environment
    try:
        folder = make_environment(Path(__file__).resolve().parent, arguments.root.resolve())
    except OSError as error:
        sys.exit(f"{error}; nothing has changed")
    command = folder / "bin/slabwatch"
    options = ["--upgrade", "--root", arguments.root, *(["--notify"] if arguments.notify else [])]
    os.execv(command, [command, "install", *options, "--", *arguments.names])


if __name__ == "__main__":
    main()
