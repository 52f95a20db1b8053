"""Checks the whole offline bundle: an upgrade of an older installation with no network, and the way back.

    sudo python -m benchmarks.installation.offline --older CHECKOUT

The bundle is built from the package index. Everything after that runs in a network namespace of its own,
under a temporary root folder. `CHECKOUT` is a checkout of the older release.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.robustness.outcome import report_and_exit
from simulator.scans import simulate_scans
from simulator.traffic import timetable
from slabwatch.commands.install import BACKUPS, COMMAND, SITES
from tests.support.processes import ROOT, readable_python
from tests.support.short_line import LINE, START


def offline(*command: object, user: int = 0) -> str:
    """Run a command with no network, as a user whose home is `/`, and return its standard output."""
    as_user = "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"
    environment = {"PATH": os.defpath, "HOME": "/"}
    whole = ["unshare", "--net", *as_user, *map(str, command)]
    return subprocess.run(
        whole, cwd="/", env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def older_bundle(folder: Path, checkout: Path) -> Path:
    """Make a bundle of the older release from today's, by replacing Slabwatch's own wheel."""
    older = shutil.copytree(folder / "bundle", folder / "older", copy_function=os.link)
    next(older.glob("wheels/slabwatch-*")).unlink()
    pip = sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", older / "wheels"
    subprocess.run([*pip, checkout], check=True)
    sys.path.append(str(ROOT / "offline"))
    from install import MANIFEST, checksums, this_platform

    (older / MANIFEST).unlink()
    (older / MANIFEST).write_text(json.dumps({"platform": this_platform(), "sha256": checksums(older)}))
    return older


def upgrade_and_roll_back(folder: Path, checkout: Path) -> dict[str, bool]:
    """Install the older release, store a day of trains, upgrade, and roll back."""
    python, root, bundle = readable_python(), folder / "pc", folder / "bundle"
    subprocess.run([sys.executable, ROOT / "offline/build.py", bundle], check=True)
    size_mb = sum(path.stat().st_size for path in bundle.rglob("*")) / 1e6
    make = "import install, pathlib, sys; print(install.make_environment(*map(pathlib.Path, sys.argv[1:])))"
    older = older_bundle(folder, checkout)
    made = offline("env", f"PYTHONPATH={older}", python, "-c", make, older, root)
    old = Path(made.splitlines()[-1], "bin/slabwatch")
    offline(old, "install", "north", "--root", root)
    config = root / SITES / "north/site.yaml"

    def slabwatch(*arguments: object) -> str:
        return offline(root / COMMAND, *arguments, "-c", config, user=config.parent.stat().st_uid)

    def version_and_trains() -> tuple[str, int]:
        return offline(root / COMMAND, "--version").strip(), len(slabwatch("passages", "--json").splitlines())

    simulate_scans(LINE, timetable(3, START, 1), bands=1).write(folder / "day.npz")
    slabwatch("replay", folder / "day.npz")
    before, began = version_and_trains(), time.monotonic()
    print(offline(python, bundle / "install.py", "--root", root))
    took_s, after = time.monotonic() - began, version_and_trains()
    checked = slabwatch("check", "--seconds", 0.1)
    offline(old, "install", "--root", root)
    slabwatch("restore", next((root / BACKUPS).glob("*/north")), "--replace")
    return {
        f"a bundle of {size_mb:,.0f} MB upgrades {before[0]} to {after[0]} in {took_s:.0f} s": before[0]
        != after[0],
        f"the upgraded site has its {before[1]} trains": before[1] == after[1] > 0,
        "`check` finds the store whole, and runs PyTorch": "ok    store" in checked
        and "ok    device" in checked,
        "rolling back brings back the older version and its store": version_and_trains() == before,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--older", type=Path, required=True)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        requirements = upgrade_and_roll_back(Path(name), parser.parse_args().older.resolve())
    report_and_exit(requirements)


if __name__ == "__main__":
    main()
