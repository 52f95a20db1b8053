"""Runs a real Redis and a real daemon for the tests, each as a process on a free loopback port."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import redis
import yaml
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
SLABWATCH = (sys.executable, "-m", "slabwatch")
STRANGER = {"user": 54321, "group": 54321, "extra_groups": []} if os.geteuid() == 0 else {}
"""The options of `subprocess` that run a program as a user with no account, where that is possible."""
START_S = 180
"""The time allowed for a daemon to start, which is long because the first start compiles numba code."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


def wait_for(condition, timeout_s=30):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} was not met within {timeout_s} s")
        time.sleep(0.02)
    return value


def fetch(url, **headers):
    """Return the HTTP status and the text at a URL, without using a proxy."""
    try:
        with build_opener(ProxyHandler({})).open(Request(url, headers=headers), timeout=60) as page:
            return page.status, page.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def needs(*programs):
    """Skip the test unless all these programs are installed."""
    import pytest

    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not installed; `make test` installs it")


def readable_python():
    """This one, or the system's of the same version if this one is in root's home."""
    import pytest

    for python in (sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"):
        try:
            subprocess.run([python, "-S", "-c", "import ssl"], check=True, capture_output=True, **STRANGER)
        except (OSError, subprocess.CalledProcessError):
            continue
        return python
    return pytest.skip("no Python here can be run by another user")


def certificate(folder, name="server"):
    """Write a self-signed certificate for 127.0.0.1 and its key, and return their paths."""
    needs("openssl")
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "req -x509 -newkey ed25519 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *options.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    return cert, key


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_site(folder, **keys):
    """Write a site.yaml that uses free ports instead of the defaults, and return its path."""
    site = {"name": "test", "http": {"listen": "127.0.0.1:0"}} | keys
    site["source"] = {"endpoint": free_endpoint()} | keys.get("source", {})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.yaml").write_text(yaml.safe_dump(site))
    return folder / "site.yaml"


class RedisServer:
    """A Redis process that can be stopped and restarted on the same port. A restart loses its data."""

    def __init__(self, folder):
        self._folder, self.port, self._process = folder, free_port(), None
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, socket_timeout=30, protocol=2)

    def start(self, *more, tls=False, first=()):
        options = [*first, "--bind", "127.0.0.1", "--save", "", "--dir", self._folder, *more]
        options += ["--port", "0", "--tls-port", str(self.port)] if tls else ["--port", str(self.port)]
        self._process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        wait_for(self._listens)
        return self

    def _listens(self):
        assert self._process.poll() is None, "redis-server ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def signal(self, number):
        self._process.send_signal(number)

    def stop(self):
        self.client.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def events(self, stream):
        return [json.loads(fields["event"]) for _, fields in self.client.xrange(stream)]


class Daemon:
    """A `slabwatch run` process for a site from `write_site`. `with` waits until it has subscribed."""

    def __init__(self, config, command=SLABWATCH, **process):
        self._command, self._options = command, {"cwd": ROOT} | process
        self.config, self._log = config, config.with_name("daemon.log")
        self.endpoint = yaml.safe_load(config.read_text())["source"]["endpoint"]

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*self._command, "run", "-c", self.config], stderr=log, **self._options
            )
        return self

    def __enter__(self):
        self.start()
        try:
            wait_for(lambda: self.logged("subscribed") or self._assert_alive(), START_S)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _assert_alive(self):
        assert self.process.poll() is None, self._log.read_text()

    def logs(self):
        """Return the log's complete lines so far, and fail unless each is JSON."""
        text = self._log.read_text()
        try:
            return json_lines(text[: text.rfind("\n") + 1])
        except ValueError:
            raise AssertionError(f"not all JSON:\n{text}") from None

    def logged(self, event):
        return [line for line in self.logs() if line["event"] == event]

    @property
    def url(self):
        [serving] = wait_for(
            lambda: self._assert_alive() or self.logged("serving the page and metrics"), START_S
        )
        return f"http://127.0.0.1:{serving['port']}"

    def metrics(self):
        """Values by name without `slabwatch_`, and any label after a colon: `queue_depth:frames`."""
        families = text_string_to_metric_families(fetch(f"{self.url}/metrics")[1])
        return {
            ":".join([sample.name.removeprefix("slabwatch_"), *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }

    def wait_for_rows(self, count):
        wait_for(lambda: self.metrics()["rows_received_total"] >= count, 60)

    def stop(self):
        """Send SIGTERM, and give the exit status."""
        self.process.terminate()
        return self.process.wait(30)
