"""Knows who is signed in to the page, and refuses a form that did not come from one of its own pages.

Starlette's signed cookie holds only a random token, which each form must repeat. Who holds which token is
kept in the daemon's memory, so signing out, a new password and a user's removal all take effect at once. The
key that signs the cookies is never stored, and so a restart of the daemon signs everyone out.
"""

import hashlib
import hmac
import secrets
import time
from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from slabwatch.errors import SlabwatchError, describe
from slabwatch.site.config import Site, is_loopback
from slabwatch.site.users import User, name_key, read_users

SESSION_S = 12 * 3600
"""A user stays signed in for one shift, so that the next shift at a shared desk acts under its own names."""
MAX_FORM_BYTES = 32 << 10
MAX_FORM_FIELDS = 40
Form = defaultdict[str, str]
"""A form's fields by name. One that was not sent is empty, and a repeated one is joined by commas."""


@dataclass(frozen=True)
class Viewer:
    """Whoever made a request, as far as the pages need to know."""

    name: str | None
    """The name of the user who is signed in, or None for someone who only reads."""
    token: str
    site_has_users: bool
    fault: str | None = None
    """Why the site's users cannot be read, if they cannot."""


class Sessions:
    """The sessions of one site's page. Only the HTTP thread may use them."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._signed_in: dict[str, tuple[User, float]] = {}
        """Each token's user, and when its session ends."""

    def viewer(self, request: Request) -> Viewer:
        try:
            users = read_users(self._site.state_dir)
        except (SlabwatchError, OSError) as error:
            return Viewer(None, "", False, describe(error))
        user, ends_at = self._signed_in.get(token := _token(request), (None, 0.0))
        if user and users.get(name_key(user.name)) == user and time.time() < ends_at:
            return Viewer(user.name, token, True)
        return Viewer(None, "", bool(users))

    def sign_in(self, request: Request, user: User) -> None:
        """Start a session under a new token, so that one which was known beforehand is of no use."""
        self.sign_out(request)
        now = time.time()
        self._signed_in = {token: held for token, held in self._signed_in.items() if held[1] > now}
        self._signed_in[form_token(request)] = user, now + SESSION_S

    def sign_out(self, request: Request) -> None:
        self._signed_in.pop(_token(request), None)
        request.session.clear()


class SessionCookie:
    """Middleware that keeps each browser's token in a cookie, which is marked `Secure` under HTTPS."""

    def __init__(self, app: ASGIApp, site_name: str) -> None:
        # A browser sends a cookie to every port of a computer, so each site's needs a name of its own.
        name, key = f"slabwatch-{hashlib.sha256(site_name.encode()).hexdigest()[:8]}", secrets.token_hex(32)
        self._by_https = {
            https: SessionMiddleware(app, key, name, SESSION_S, same_site="lax", https_only=https)
            for https in (False, True)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._by_https[_is_https(HTTPConnection(scope))](scope, receive, send)


def is_private(request: Request) -> bool:
    """Whether a password may be asked for: the connection is encrypted, or begins on this computer."""
    is_local = request.client is not None and is_loopback(request.client.host)
    return _is_https(request) or (is_local and "x-forwarded-proto" not in request.headers)


def _is_https(request: HTTPConnection) -> bool:
    # Anyone can send the proxy's header, but no other website can make a browser send it.
    return "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))


def _token(request: Request) -> str:
    return str(request.scope.get("session", {}).get("token", ""))


def form_token(request: Request) -> str:
    """Return the token that this browser's forms must repeat, and give it one if it has none."""
    request.session["token"] = token = _token(request) or secrets.token_urlsafe(32)
    return token


async def read_form(request: Request) -> Form:
    """Read a posted form, unless the browser says that another site sent it. See also `has_token`."""
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise HTTPException(403, "That form was sent from another website, so nothing was changed.")
    body, form = b"", Form(str)
    async for part in request.stream():
        if len(body := body + part) > MAX_FORM_BYTES:
            raise HTTPException(413, f"A form may hold {MAX_FORM_BYTES >> 10} KiB, so nothing was changed.")
    try:
        fields = parse_qsl(body.decode(), errors="strict", max_num_fields=MAX_FORM_FIELDS)
    except ValueError:
        raise HTTPException(400, "That form cannot be read, so nothing was changed.") from None
    for name, value in fields:
        form[name] = ",".join(filter(None, (form[name], value.replace("\r\n", "\n"))))
    return form


def has_token(request: Request, form: Form) -> bool:
    """Whether a form repeats the browser's token, which another website cannot know."""
    return bool(token := _token(request)) and hmac.compare_digest(form["token"].encode(), token.encode())
