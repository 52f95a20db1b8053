"""Renders the daemon's HTML pages, and gives their handlers the site's store.

Every handler runs on the HTTP thread, so all of them share one read-only connection to the store.
"""

import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

from jinja2 import Environment, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from daemon.service.site_status import SiteStatus
from daemon.web.live_state import LiveState
from daemon.web.sessions import Sessions, Viewer
from slabwatch.cases.site_terms import as_track
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.position.chainage import format_position
from slabwatch.reporting.html_report import environment
from slabwatch.site.config import Site
from slabwatch.store.cases import closing_time
from slabwatch.store.database import Store
from slabwatch.times import age, local, offset_name, to_the_minute, to_the_second
from slabwatch.wording import capitalised

Handler = Callable[[Request], Response]
Values = Callable[[SiteStatus, Request], Mapping[str, Any]]
"""A function that works out what a template shows. It may raise Starlette's `HTTPException` instead."""
CACHED_PAGES = 32


class Pages:
    """Renders the templates that extend `page.html`."""

    def __init__(self, site: Site, live: LiveState) -> None:
        self.site, self.live, self.templates = site, live, _templates(site)
        self.templates.globals["closing_time"] = lambda case: closing_time(self.store, case)
        self.sessions = Sessions(site)
        self._cache: dict[object, bytes] = {}
        self._cached_for = (0, 0)
        self._shared_status: SiteStatus | None = None

    @cached_property
    def store(self) -> Store:
        return Store(self.site.state_dir, read_only=True)

    def status(self) -> SiteStatus:
        return SiteStatus(self.site, self.store)

    def render(
        self,
        request: Request,
        template: str,
        values: Mapping[str, Any],
        status_code: int = 200,
        viewer: Viewer | None = None,
    ) -> Response:
        """Render a template with its own values, and with those that `page.html` needs.

        Links are relative, so that a reverse proxy can serve the pages under any path. `root` leads from the
        request's address to the front page, and a page below the top level puts it before each of its links.
        `here` leads back from the front page, which is how signing in returns to a page.
        """
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        shared = {
            "now": time.time(),
            "request": request,
            "viewer": viewer or self.sessions.viewer(request),
            "root": "../" * (path.count("/") - 1) or "./",
            "here": path[1:] + (f"?{query}" if query else "") if request.method == "GET" else "",
        }
        return HTMLResponse(self.templates.get_template(template).render(shared | {**values}), status_code)

    def page(self, template: str, values: Values) -> Handler:
        """Return a page's handler.

        Until the second ends or the store changes, all pages share one reading of the site's status, and each
        viewer's copy of a page is kept.
        """

        def handler(request: Request) -> Response:
            moment = int(time.monotonic()), self.store.changed_elsewhere()
            if moment != self._cached_for or len(self._cache) > CACHED_PAGES:
                self._cache, self._cached_for, self._shared_status = {}, moment, None
            self._shared_status = status = self._shared_status or self.status()
            viewer = self.sessions.viewer(request)
            key = request.scope["path"], request.scope["query_string"], viewer
            if key not in self._cache:
                response = self.render(request, template, values(status, request), viewer=viewer)
                self._cache[key] = bytes(response.body)
            return HTMLResponse(self._cache[key])

        return handler

    def route(self, path: str, template: str, values: Values) -> Route:
        return route(path, self.page(template, values))


def route(path: str, handler: Handler) -> Route:
    """Return the route for GET requests. Starlette would run a plain function in another thread."""

    async def endpoint(request: Request) -> Response:
        return handler(request)

    return Route(path, endpoint)


def _templates(site: Site) -> Environment:
    templates = environment(PackageLoader("daemon.web"))
    templates.globals |= {"site": site, "terms": site.terms, "directions": DIRECTIONS, "as_track": as_track}
    templates.filters |= {
        "position": partial(format_position, posts=site.posts),
        "minute": partial(to_the_minute, zone=site.timezone),
        "second": partial(to_the_second, zone=site.timezone),
        "zone": partial(offset_name, zone=site.timezone),
        "offset_s": lambda unix_s: (local(unix_s, site.timezone).utcoffset() or timedelta()).total_seconds(),
        "age": age,
        "words": lambda name: name.replace("_", " "),
        "sentence": capitalised,
        "count": "{:,.0f}".format,
    }
    return templates
