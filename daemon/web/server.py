"""The daemon's HTTP thread, which checks each request's secret and limits its own use of the processor."""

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
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Http, is_loopback
from slabwatch.site.secret_files import read_secret

log = structlog.get_logger()

CPU_SHARE = 0.1
"""The share of one core that the HTTP thread may use on average."""
BURST_S = 1.0
"""The CPU time that the HTTP thread may use without a pause.

The burst is well under the 8 s of rows that can be queued, so that no rows are lost during it.
"""
MAX_CONNECTIONS = 128
"""The most connections that are kept open, so that clients cannot use up the daemon's file descriptors."""
MIN_SECRET_CHARACTERS = 16
"""The length of the shortest secret that is accepted, since wrong guesses are not locked out."""
PROBE_PATHS = "/healthz", "/readyz"
"""The health probes, which need no secret because they reveal nothing about the track."""
HEADERS = [
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
]
"""Headers sent with every response. The headers forbid caching, framing, and loading from other servers."""


class CpuLimitedSelector(selectors.DefaultSelector):
    """An event-loop selector that puts its thread to sleep whenever the thread has used over `CPU_SHARE`.

    The limit is a token bucket of CPU time, and keeps readers of the page from starving the thread that
    receives rows. With no limit on the HTTP thread's CPU time, a heavily loaded daemon loses rows. A low
    priority for the HTTP thread is no substitute for the limit, because the page then stops answering on a
    busy computer. docs/figures.md has the measurements of the daemon with and without the limit.
    """

    def __init__(self) -> None:
        super().__init__()
        self._credit_s = BURST_S
        self._checked_at = time.monotonic()
        self._spent_s = time.thread_time()

    def sleep_if_over_limit(self) -> None:
        """Charge the CPU time used since the last call, and sleep until any overdraft is earned back."""
        now = time.monotonic()
        spent_s = time.thread_time()
        earned_s = CPU_SHARE * (now - self._checked_at) - (spent_s - self._spent_s)
        self._credit_s = min(self._credit_s + earned_s, BURST_S)
        self._checked_at = now
        self._spent_s = spent_s
        if self._credit_s < 0:
            time.sleep(-self._credit_s / CPU_SHARE)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self.sleep_if_over_limit()
        return super().select(timeout)


class _Listener(socket.socket):
    """A listening socket that closes its oldest connection when there are more than `MAX_CONNECTIONS`.

    Refusing the newest connection instead of closing the oldest would let idle connections lock everyone else
    out.
    """

    _connections: Sequence[socket.socket] = ()

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self._connections = [*(each for each in self._connections if each.fileno() >= 0), connection]
        if len(self._connections) > MAX_CONNECTIONS:
            oldest, *self._connections = self._connections
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        return connection, address


def http_secret(http: Http) -> str | None:
    """Return the secret that protects the page, or None if the site has none. A short secret is refused."""
    secret = read_secret(http.secret_file) if http.secret_file else None
    if secret is not None and len(secret) < MIN_SECRET_CHARACTERS:
        raise SlabwatchError(
            f"{http.secret_file}: the secret has under {MIN_SECRET_CHARACTERS} characters;"
            " `openssl rand -hex 16` makes one"
        )
    return secret


def _refusal(headers: Headers, secret: str | None) -> Response | None:
    """Return the response that refuses a request, or None if the request is allowed."""
    if secret is None:
        # Checking the Host stops DNS rebinding, in which another website points its own name at 127.0.0.1.
        host = headers.get("host", "localhost")
        if is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
            return None
        return PlainTextResponse("Use 127.0.0.1 or localhost, or give the site an http.secret_file.\n", 403)
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    try:
        offered = (
            b64decode(credentials).partition(b":")[2]
            if scheme.lower() == "basic"
            else credentials.encode("latin-1")
        )
    except ValueError:
        offered = b""
    if hmac.compare_digest(offered, secret.encode()):
        return None
    challenge = {"www-authenticate": 'Basic realm="Slabwatch", charset="UTF-8"'}
    return PlainTextResponse("Give the site's secret as the password, with any user name.\n", 401, challenge)


def uvicorn_config(http: Http, app: ASGIApp) -> uvicorn.Config:
    """Return uvicorn's settings for the site.

    The certificate is loaded now, so that a faulty certificate fails at start-up.
    """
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
    """A uvicorn server that sleeps until a request comes, where uvicorn's own wakes ten times a second."""

    def __init__(self, http: Http, app: ASGIApp) -> None:
        self._app = app
        self._secret = http_secret(http)
        self._selector: CpuLimitedSelector
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = asyncio.Event()
        super().__init__(uvicorn_config(http, self._handle_request))
        self.server_state.default_headers = self.config.encoded_headers

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        # One turn of the event loop can start many requests, so the limit is also applied before each.
        self._selector.sleep_if_over_limit()
        refusal = None if scope["path"] in PROBE_PATHS else _refusal(Headers(scope=scope), self._secret)
        try:
            await (refusal or self._app)(scope, receive, send)
        except Exception as error:  # Starlette has answered 500, and a faulty page must not stop the daemon
            log.error("request failed", path=scope["path"], cause=repr(error))

    def work(self, listener: socket.socket) -> None:
        """Serve requests on the calling thread until `stop` is called."""
        self._selector = CpuLimitedSelector()
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(self._selector)) as runner:
            runner.run(self.serve([listener]))

    async def main_loop(self) -> None:
        self._loop = asyncio.get_running_loop()
        if not self.should_exit:
            await self._stopping.wait()

    def stop(self) -> None:
        """Ask the server to stop. Any thread may call this."""
        self.should_exit = True
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stopping.set)


@contextmanager
def served(http: Http, app: ASGIApp, on_failure: Callable[[BaseException], None]) -> Iterator[None]:
    """Serve the application from a thread of its own until the block ends.

    If that thread fails, `on_failure` is called with the error.
    """
    host, port = http.address
    server = _Server(http, app)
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
            on_failure(error)

    thread = threading.Thread(target=work, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop()
        thread.join(BURST_S)
