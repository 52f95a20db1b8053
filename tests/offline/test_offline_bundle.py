"""Builds a bundle, installs it and upgrades from another, all with no package index.

To be quick, the bundles hold only Slabwatch and pip, and borrow the other packages from this environment.
`benchmarks.installation.offline` does the same with every package, and rolls back.
"""

import ensurepip
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from slabwatch.commands import install
from slabwatch.store.backups import verify
from slabwatch.store.database import Store
from tests.support.processes import ROOT, needs, readable_python

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="installing needs root")
SYSTEMCTL = """#!/bin/sh
case "$1" in --root=*) exec {real} "$@";; *) echo "$@" >> {log};; esac
"""
"""Stands in for a booted systemd, and notes what it is asked to do."""


@pytest.fixture(scope="module")
def bundle(folder):
    wheels = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).with_name("_bundled")
    # For pip's negative options, 0 turns the feature off.
    pip = {
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_FIND_LINKS": str(wheels),
    }
    command = sys.executable, ROOT / "offline/build.py", folder / "bundle"
    subprocess.run(command, env=pip | {"PIP_CONFIG_FILE": os.devnull}, check=True)
    return folder / "bundle"


def run_installer(folder, bundle, *names):
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "PYTHONPATH": sysconfig.get_path("purelib")}
    command = readable_python(), bundle / "install.py", *names, "--root", folder / "pc"
    return subprocess.run(command, cwd="/", env=environment, capture_output=True, text=True)


def with_manifest(bundle, copy, **changes):
    shutil.copytree(bundle, copy)
    manifest = json.loads((copy / "offline-bundle.json").read_text())
    (copy / "offline-bundle.json").write_text(json.dumps(manifest | changes))
    return copy


def test_a_damaged_bundle_or_one_for_another_python_changes_nothing(folder, bundle):
    foreign = with_manifest(bundle, folder / "foreign", platform="Python 3.99 on Linux riscv64")
    assert "is for Python 3.99" in run_installer(folder, foreign).stderr
    damaged = with_manifest(bundle, folder / "damaged")
    next(damaged.glob("wheels/slabwatch*")).write_bytes(b"cut short")
    assert "copy the bundle again" in run_installer(folder, damaged).stderr
    assert not (folder / "pc").exists()


def test_an_upgrade_backs_up_first_keeps_the_old_version_and_restarts_the_daemon(folder, bundle):
    needs("systemctl")
    root, log = folder / "pc", folder / "asked"
    first = run_installer(folder, bundle, "north")
    assert first.returncode == 0, first.stderr
    command, site = root / install.COMMAND, root / install.SITES / "north"
    old = command.readlink()
    assert old.is_relative_to(root / "opt") and (root / install.UNITS / "slabwatch@.service").exists()

    Store(site / "state").db.close()
    owner = site.stat().st_uid
    # The same wheels in another order make a bundle with another digest, as a new release would.
    wheels = json.loads((bundle / "offline-bundle.json").read_text())["sha256"]
    newer = with_manifest(bundle, folder / "newer", sha256=dict(reversed(wheels.items())))
    (root / "run/systemd/system").mkdir(parents=True)
    (folder / "systemctl").write_text(SYSTEMCTL.format(real=shutil.which("systemctl"), log=log))
    (folder / "systemctl").chmod(0o755)
    refused = run_installer(folder, newer)  # the store is root's, so the site's user cannot back it up
    assert "could not be backed up" in refused.stderr and command.readlink() == old and not log.exists()

    subprocess.run(["chown", "-R", str(owner), site], check=True)
    upgraded = run_installer(folder, newer)
    assert upgraded.returncode == 0, upgraded.stderr
    [backup] = (root / install.BACKUPS).glob("*/north")
    assert verify(backup).site == "north" and backup.stat().st_uid == owner
    assert {path.stat().st_uid for path in site.rglob("*")} == {owner}
    assert command.readlink() != old and old.exists()
    assert f"sudo {old} install" in upgraded.stdout and f"restore {backup} --replace" in upgraded.stdout
    assert log.read_text().splitlines()[-2:] == [
        "try-restart --no-block slabwatch@north.service",
        "try-restart --no-block slabwatch-notify.service",
    ]
