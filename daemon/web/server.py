"""The HTTP thread: who may ask, and how much of the processor they may have."""

import asyncio
import hmac
import selectors
import socket
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import structlog
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Http, is_loopback
from slabwatch.site.secret_files import read_secret

log = structlog.get_logger()

CPU_SHARE, BURST_S = 0.1, 1.0
"""The thread may average this share of a core, and spend this long at once. The socket queues 8 s of rows."""
MAX_CONNECTIONS = 128
LEAST_SECRET = 16
PROBES = "/healthz", "/readyz"
HEADERS = [
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
]


class Ration(selectors.DefaultSelector):
    """Puts the whole thread to sleep when it has had its share, so that it cannot starve the receiver."""

    def __init__(self) -> None:
        super().__init__()
        self._credit_s, self._at, self._spent_s = BURST_S, time.monotonic(), time.thread_time()

    def wait(self) -> None:
        now, spent_s = time.monotonic(), time.thread_time()
        earned_s = CPU_SHARE * (now - self._at) - (spent_s - self._spent_s)
        self._credit_s, self._at, self._spent_s = min(self._credit_s + earned_s, BURST_S), now, spent_s
        if self._credit_s < 0:
            time.sleep(-self._credit_s / CPU_SHARE)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self.wait()
        return super().select(timeout)


class _Listener(socket.socket):
    """Hangs up on the oldest of too many callers, so that idle ones cannot use up the daemon's files."""

    _callers: Sequence[socket.socket] = ()

    def accept(self) -> tuple[socket.socket, Any]:
        caller, address = super().accept()
        self._callers = [*(each for each in self._callers if each.fileno() >= 0), caller]
        if len(self._callers) > MAX_CONNECTIONS:
            oldest, *self._callers = self._callers
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        return caller, address


def http_secret(http: Http) -> str | None:
    secret = read_secret(http.secret_file) if http.secret_file else None
    if secret is not None and len(secret) < LEAST_SECRET:
        raise SlabwatchError(
            f"{http.secret_file}: the secret has under {LEAST_SECRET} characters;"
            " `openssl rand -hex 16` makes one"
        )
    return secret


def _refusal(headers: Headers, secret: str | None) -> Response | None:
    if secret is None:
        # A web page elsewhere can point its own name at 127.0.0.1, and would then be let read this one.
        host = headers.get("host", "localhost")
        if is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
            return None
        return PlainTextResponse("Use 127.0.0.1 or localhost, or give the site an http.secret_file.\n", 403)
    scheme, _, given = headers.get("authorization", "").partition(" ")
    try:
        offered = (
            b64decode(given).partition(b":")[2] if scheme.lower() == "basic" else given.encode("latin-1")
        )
    except ValueError:
        offered = b""
    if hmac.compare_digest(offered, secret.encode()):
        return None
    challenge = {"www-authenticate": 'Basic realm="Slabwatch", charset="UTF-8"'}
    return PlainTextResponse("Give the site's secret as the password, with any name.\n", 401, challenge)


def uvicorn_config(http: Http, app: ASGIApp) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        headers=HEADERS,
        backlog=MAX_CONNECTIONS,
        timeout_graceful_shutdown=0,
        ssl_certfile=http.cert_file,
        ssl_keyfile=http.key_file,
    )
    try:
        config.load()
    except OSError as error:
        raise SlabwatchError(f"http.cert_file and key_file: {error.strerror}") from None
    return config


class _Server(uvicorn.Server):
    """Sleeps until it is asked something, where uvicorn's own loop would wake ten times a second."""

    def __init__(self, http: Http, app: ASGIApp) -> None:
        self._app, self._secret = app, http_secret(http)
        self._ration: Ration
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = asyncio.Event()
        super().__init__(uvicorn_config(http, self._guarded))
        self.server_state.default_headers = self.config.encoded_headers

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._ration.wait()
        refusal = None if scope["path"] in PROBES else _refusal(Headers(scope=scope), self._secret)
        try:
            await (refusal or self._app)(scope, receive, send)
        except Exception as error:  # Starlette has answered 500; the monitor is worth more than its page
            log.error("request failed", path=scope["path"], cause=repr(error))

    def work(self, listener: socket.socket) -> None:
        self._ration = Ration()
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(self._ration)) as runner:
            runner.run(self.serve([listener]))

    async def main_loop(self) -> None:
        self._loop = asyncio.get_running_loop()
        if not self.should_exit:
            await self._stopping.wait()

    def stop(self) -> None:
        self.should_exit = True
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stopping.set)


@contextmanager
def served(http: Http, routes: Sequence[BaseRoute], died: Callable[[BaseException], None]) -> Iterator[None]:
    host, port = http.address
    server = _Server(http, Starlette(routes=routes))
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = _Listener(fileno=socket.create_server(address, family=family).detach())
    except OSError as error:
        raise SlabwatchError(f"http.listen {http.listen}: {error.strerror}") from error
    log.info("serving the page and metrics", host=host, port=listener.getsockname()[1])

    def work() -> None:
        try:
            server.work(listener)
        except BaseException as error:
            died(error)

    thread = threading.Thread(target=work, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop()
        thread.join(BURST_S)
