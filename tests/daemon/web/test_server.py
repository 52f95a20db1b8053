import socket
import ssl
import time
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from http.client import HTTPSConnection
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from daemon.service.health import Health
from daemon.web import server
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Http
from tests.support.processes import certificate, fetch, free_port

SECRET = "correct-horse-battery"


async def hello(_):
    return PlainTextResponse("hello")


async def expensive(_):
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        pass
    return PlainTextResponse("done")


async def broken(_):
    raise ValueError("a fault in a page")


@contextmanager
def serving(**keys):
    routes = [
        Route("/", hello),
        Route("/healthz", hello),
        Route("/expensive", expensive),
        Route("/broken", broken),
    ]
    listen = f"127.0.0.1:{free_port()}"
    with server.served(Http(listen=listen, **keys), Starlette(routes=routes), print):
        yield f"http://{listen}"


def test_with_a_secret_only_the_probes_are_open(tmp_path):
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    basic = b64encode(f"anyone:{SECRET}".encode()).decode()
    with serving(secret_file=tmp_path / "secret") as url:
        for wrong in ("", "Bearer wrong", "Basic !", "Basic é", f"Bearer {SECRET[:-1]}"):
            status, text = fetch(url, Authorization=wrong)
            assert status == 401 and SECRET not in text
        for right in (f"Bearer {SECRET}", f"Basic {basic}"):
            assert fetch(url, Authorization=right) == (200, "hello")
        assert fetch(f"{url}/healthz")[0] == 200


@pytest.mark.parametrize(
    ("content", "cause"), [("short", "under 16"), ("", "one line"), ("a\nb" * 9, "one line")]
)
def test_a_short_or_malformed_secret_is_refused(tmp_path, content, cause):
    (tmp_path / "secret").write_text(content)
    with pytest.raises(SlabwatchError, match=cause), serving(secret_file=tmp_path / "secret"):
        pass


def test_with_no_secret_only_loopback_host_names_are_answered():
    with serving() as url:
        hosts = ("localhost:9470", "127.0.0.1", "[::1]:80", "elsewhere.example:9470")
        assert [fetch(url, Host=host)[0] for host in hosts] == [200, 200, 200, 403]


def test_a_certificate_turns_on_https(tmp_path):
    cert, key = certificate(tmp_path)
    with serving(cert_file=cert, key_file=key) as url:
        connection = HTTPSConnection(
            url.removeprefix("http://"), context=ssl.create_default_context(cafile=cert)
        )
        connection.request("GET", "/")
        assert connection.getresponse().read() == b"hello"
        connection.close()


def test_a_fault_in_a_page_leaves_the_rest_served():
    with serving() as url:
        assert [fetch(f"{url}{path}")[0] for path in ("/broken", "/")] == [500, 200]


def test_the_oldest_idle_connection_is_closed_to_make_room(monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 4)
    with serving() as url, ExitStack() as stack:
        address = "127.0.0.1", int(url.rpartition(":")[2])
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(4)]
        assert fetch(url)[0] == 200 and idle[0].recv(1) == b""


def test_requests_get_no_more_than_their_share_of_the_processor(monkeypatch):
    monkeypatch.setattr(server, "BURST_S", 0.02)
    with serving() as url:
        began = time.monotonic()
        for _ in range(5):
            fetch(f"{url}/expensive")
        assert time.monotonic() - began >= 3 * 0.02 / server.CPU_SHARE


def test_a_stage_is_stuck_when_its_heartbeat_stops(monkeypatch):
    health = Health()
    _, beat = health.register("keeper"), health.register("tracker")
    assert health.stuck() == []
    later = time.monotonic() + 61
    monkeypatch.setattr("daemon.service.health.time", SimpleNamespace(monotonic=lambda: later))
    beat()
    assert health.stuck() == ["keeper"]
