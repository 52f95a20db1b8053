"""The daemon as systemd runs it: from a wheel that it cannot write, with no privileges and no home."""

import json
import os
import shutil
import socket
import subprocess
import sysconfig
import zipfile
from dataclasses import dataclass

import dascore
import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.processes import (
    ROOT,
    START_S,
    STRANGER,
    Daemon,
    fetch,
    readable_python,
    wait_for,
    write_site,
)
from tests.support.wire import Interrogator, data, header, noise

WATCHDOG_S = 2


@pytest.fixture(scope="module")
def installed(folder):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "installed")
    for path in (folder / "installed").rglob("*"):
        path.chmod(0o555)
    return folder / "installed"


@dataclass
class Service:
    daemon: Daemon
    systemd: socket.socket
    readyz_at_first: int

    def next_message(self, timeout_s=60):
        self.systemd.settimeout(timeout_s)
        try:
            return self.systemd.recv(4096).decode()
        except TimeoutError:
            return None


@pytest.fixture(scope="module")
def service(folder, installed):
    config = write_site(folder / "site", source={"silence_s": 1})
    if STRANGER:
        shutil.chown(config.parent, STRANGER["user"])
    environment = {
        "HOME": "/nonexistent",
        "PYTHONPATH": f"{installed}:{sysconfig.get_path('purelib')}",
        "NOTIFY_SOCKET": f"@{folder}",
        "WATCHDOG_USEC": str(WATCHDOG_S * 10**6),
        "TMPDIR": str(config.parent),
        "NUMBA_OPT": "0",  # this compiles soonest, but numba warns that it cannot cache the result
        "PYTHONWARNINGS": "ignore:Cannot cache compiled function",
    }
    command = (readable_python(), "-S", "-m", "slabwatch")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{folder}")
        daemon = Daemon(config, command, cwd="/", env=environment, **STRANGER).start()
        try:
            service = Service(daemon, systemd, fetch(f"{daemon.url}/readyz")[0])
            assert service.next_message() == "STATUS=Warming up"
            while not (message := service.next_message(2 * START_S)).startswith("READY=1\n"):
                assert message == "WATCHDOG=1"
            yield service
        finally:
            daemon.__exit__()


def test_the_wheel_carries_the_units_and_the_monitoring(installed):
    for name in ("systemd", "monitoring"):
        carried = installed / "slabwatch" / "data" / name
        expected = {path.relative_to(ROOT / name) for path in (ROOT / name).rglob("*")}
        assert {path.relative_to(carried) for path in carried.rglob("*")} == expected


def test_it_is_ready_only_after_warming_up_and_then_takes_rows(service, installed):
    daemon = service.daemon
    assert service.readyz_at_first == 503 and daemon.logged("subscribed")
    assert [fetch(f"{daemon.url}{path}")[0] for path in ("/readyz", "/healthz", "/", "/page.js")] == [200] * 4
    with Interrogator(daemon.endpoint, header(60, 200)) as interrogator:
        wait_for(interrogator.subscribed)
        interrogator.send(*(data(row, noise(200, 60)) for row in range(0, 2000, 200)))
        daemon.wait_for_rows(2000)
    assert (daemon.config.parent / "state" / "slabwatch.db").stat().st_uid != 0
    assert not list(installed.rglob("__pycache__"))


def test_a_user_whose_home_cannot_be_written_replays_a_vendor_file(folder, installed):
    config = write_site(folder / "replayed")
    if STRANGER:
        shutil.chown(config.parent, STRANGER["user"])
    patch = dascore.get_example_patch(shape=(40, 1000)).set_units(distance="ft")
    patch.io.write(folder / "vendor.h5", "DASDAE")
    environment = {"HOME": "/", "PYTHONPATH": f"{installed}:{sysconfig.get_path('purelib')}"}
    environment["NUMBA_DISABLE_JIT"] = "1"  # so few rows are done sooner than the code is compiled
    command = (readable_python(), "-S", "-m", "slabwatch", "replay", "-c", config, "vendor.h5", "--json")
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, **STRANGER)
    assert done.returncode == 0 and json.loads(done.stdout)["rows"] == 1000, done.stderr


def test_the_watchdog_is_fed_with_no_rows_but_not_while_a_stage_hangs(service):
    daemon = service.daemon
    wait_for(lambda: daemon.metrics()["open_cases:system"] == 1)
    while service.next_message(0.01):
        pass
    assert service.next_message() == "WATCHDOG=1"

    # The keeper looks at this file every few seconds, and a pipe with no writer never opens.
    live = daemon.config.parent / "state" / "models" / "live"
    live.parent.mkdir(0o755)
    os.mkfifo(live)
    hung = "the watchdog is not fed until these stages make progress"
    earlier = len(daemon.logged(hung))
    wait_for(lambda: service.next_message(1.5 * WATCHDOG_S) is None, 60)
    wait_for(lambda: ["keeper"] in [line["stages"] for line in daemon.logged(hung)[max(0, earlier - 1) :]])

    pipe = os.open(live, os.O_RDWR)
    live.unlink()
    os.close(pipe)
    assert service.next_message() == "WATCHDOG=1"
    assert daemon.stop() == 0
    wait_for(lambda: service.next_message() == "STOPPING=1")
