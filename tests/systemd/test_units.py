import os
import re
import subprocess

import pytest

from daemon.notifier.destinations import destinations
from daemon.notifier.settings import load_notifier_settings
from slabwatch.commands import install
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import load_site
from tests.support.processes import ROOT, needs

UNITS = sorted((ROOT / "systemd").glob("*.[st]*"))
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="installing needs root")


def test_systemd_accepts_the_units_without_a_word():
    needs("systemd-analyze")
    done = subprocess.run(["systemd-analyze", "verify", *UNITS], capture_output=True, text=True)
    assert len(UNITS) == 7 and done.returncode == 0 and "slabwatch" not in done.stdout + done.stderr


def test_the_services_share_one_sandbox_that_spares_numba_and_the_gpu():
    texts = [path.read_text() for path in UNITS if path.name.endswith("@.service")]
    [sandbox] = {text[text.index("User=") :].partition("\n[")[0].strip() for text in texts}
    keys = {line.partition("=")[0] for line in sandbox.splitlines()}
    assert "ProtectSystem" in keys and not keys & {"MemoryDenyWriteExecute", "PrivateDevices", "ProtectClock"}


def test_the_gpus_device_files_are_made_outside_the_sandbox_before_each_service_starts():
    helper = (ROOT / "systemd/slabwatch-gpu.service").read_text()
    assert "nvidia-modprobe -u -c 0" in helper and not re.search(r"(?m)^(User|NoNewPrivileges)=", helper)
    for path in (ROOT / "systemd").glob("*@.service"):
        assert len(re.findall(r"(?m)^(?:Wants|After)=.*slabwatch-gpu\.service", path.read_text())) == 2


def test_the_daemon_sees_sockets_in_tmp_and_keeps_its_scratch_files_elsewhere():
    unit = (ROOT / "systemd/slabwatch@.service").read_text()
    assert "\nPrivateTmp" not in unit and "\nEnvironment=TMPDIR=%C/slabwatch/%i\n" in unit


@as_root
def test_install_makes_a_user_and_a_site_for_each_name_and_can_be_repeated(cli, tmp_path):
    needs("systemctl")
    assert cli("install", "north", "south-2", "--root", tmp_path).status == 0
    north, south = (tmp_path / install.SITES / name / "site.yaml" for name in ("north", "south-2"))
    assert [load_site(path).http.address[1] for path in (north, south)] == [9470, 9471]
    name, _, uid, *_ = (tmp_path / "etc/passwd").read_text().split(":")
    assert name == "slabwatch" and load_site(north).geometry.inbox.stat().st_uid == int(uid)
    assert north.parent.stat().st_uid == int(uid)
    assert (tmp_path / install.UNITS / "multi-user.target.wants/slabwatch@south-2.service").is_symlink()
    assert (tmp_path / install.MONITORING / "slabwatch.rules.yml").exists()
    assert (tmp_path / install.COMMAND).resolve().exists()
    north.write_text("name: edited\n")
    assert cli("install", "north", "--root", tmp_path).status == 0
    assert north.read_text() == "name: edited\n"


@as_root
def test_install_enables_the_notifier_only_when_asked_and_keeps_its_passwords_private(cli, tmp_path):
    needs("systemctl")
    enabled = tmp_path / install.UNITS / "multi-user.target.wants" / install.NOTIFIER_UNIT
    config = tmp_path / install.NOTIFIER / "notify.yaml"
    assert cli("install", "--root", tmp_path).status == 0 and not enabled.is_symlink()
    assert "notify --test" in cli("install", "--notify", "--root", tmp_path).out and enabled.is_symlink()
    assert (config.stat().st_mode & 0o777, config.stat().st_uid) == (0o600, config.parent.stat().st_uid)
    with pytest.raises(SlabwatchError, match="recipients: expected at least one name"):
        load_notifier_settings(config)
    config.write_text(re.sub(r"(?m)^#(?=  )", "", config.read_text()))
    assert cli("install", "--notify", "--root", tmp_path).status == 0
    assert len(destinations(load_notifier_settings(config))) == 3


def test_a_name_that_is_no_units_is_refused(cli, tmp_path):
    assert "cannot name a unit" in cli("install", "../x", "--root", tmp_path).refusal
    assert not list(tmp_path.iterdir())
