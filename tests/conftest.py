"""Fixtures that all the tests share."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import structlog

from slabwatch.cli import main
from tests.support.external_paths import DATA, XDAS_PYTHON
from tests.support.processes import RedisServer, json_lines, needs, write_site


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings."""
    if not DATA.is_dir():
        pytest.skip(f"no real recordings at {DATA}; set SLABWATCH_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def xdas_python():
    if not XDAS_PYTHON.exists():
        pytest.skip(f"no interpreter with xdas at {XDAS_PYTHON}; set SLABWATCH_XDAS_PYTHON")
    return XDAS_PYTHON


@pytest.fixture
def stopped_redis(tmp_path):
    """A Redis server that has been given a port but has not been started."""
    needs("redis-server")
    server = RedisServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def redis_server(stopped_redis):
    return stopped_redis.start()


@pytest.fixture
def site_file(tmp_path):
    """The path of a minimal site.yaml."""
    return write_site(tmp_path / "site")


@dataclass
class Outcome:
    """The exit status and the output of one command."""

    status: int
    out: str
    err: str

    @property
    def json(self):
        """The objects printed by a command that succeeded."""
        assert self.status == 0, self.err
        return json_lines(self.out)

    @property
    def refusal(self):
        """The one line printed by a command that failed."""
        assert (self.status, self.out, len(self.err.splitlines())) == (1, "", 1), self
        return self.err


@pytest.fixture
def cli(capfd, monkeypatch):
    """Run `slabwatch ...` in this process, to avoid slow imports. An unexpected exception fails the test."""

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["slabwatch", *map(str, arguments)])
        status = 0
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
        if isinstance(status, str):
            print(status, file=sys.stderr)
            status = 1
        return Outcome(status, *capfd.readouterr())

    yield run
    structlog.reset_defaults()


@pytest.fixture(scope="module")
def folder():
    """A temporary folder that, unlike pytest's own, another user can enter."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)
