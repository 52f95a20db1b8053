"""The daemon's URLs: the pages, their data, the metrics and the health checks."""

import io
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from daemon.service.metrics import Metrics
from daemon.service.site_status import SiteStatus
from daemon.web.action_routes import action_routes
from daemon.web.live_state import LiveState
from daemon.web.overview import LEDGER_HEADINGS, ledger_rows, overview
from daemon.web.pages import Handler, Pages, route
from daemon.web.past_routes import past_handlers
from daemon.web.sessions import SessionCookie
from daemon.web.sign_in_routes import sign_in_routes
from daemon.web.unmonitored import unmonitored_page
from daemon.web.waterfall import waterfall
from slabwatch.reporting.csv_output import write_csv
from slabwatch.site.config import Site

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
EXPOSITION = "text/plain; version=0.0.4"


def application(site: Site, live: LiveState, metrics: Metrics) -> Starlette:
    """Return the application that the daemon's HTTP server runs."""
    pages, health = Pages(site, live), live.health

    def front(status: SiteStatus, request: Request) -> dict[str, Any]:
        return overview(status, live, request.query_params.get("days", ""))

    def rows(request: Request) -> Response:
        return JSONResponse(waterfall(live.tracker.snapshot(), request.query_params.get("after", "")))

    def ledger(_: Request) -> Response:
        text = io.StringIO()
        write_csv(text, LEDGER_HEADINGS, ledger_rows(pages.status(), live))
        saved = {"content-disposition": 'attachment; filename="ledger-coverage.csv"'}
        return Response(text.getvalue().encode("utf-8-sig"), headers=saved, media_type="text/csv")

    def exposition(_: Request) -> Response:
        return Response(metrics.exposition(pages.status()), media_type=EXPOSITION)

    def healthy(_: Request) -> Response:
        stuck = health.stuck()
        return PlainTextResponse(f"stuck: {', '.join(stuck)}\n", 503) if stuck else PlainTextResponse("ok\n")

    def ready(request: Request) -> Response:
        return healthy(request) if health.ready else PlainTextResponse("not subscribed\n", 503)

    async def refused(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        response = pages.render(request, "refused.html", {"error": error}, error.status_code)
        response.headers.update(error.headers or {})
        return response

    handlers: dict[str, Handler] = {
        "/": pages.page("overview.html", front),
        "/unmonitored": pages.page("unmonitored.html", lambda status, _: unmonitored_page(status, live)),
        **past_handlers(pages),
        "/waterfall.json": rows,
        "/ledger.csv": ledger,
        "/metrics": exposition,
        "/healthz": healthy,
        "/readyz": ready,
    }
    handlers |= {f"/{path.name}": _static(path) for path in STATIC.iterdir() if path.suffix in MEDIA_TYPES}
    app = Starlette(routes=[route(*each) for each in handlers.items()])
    app.router.routes += [*sign_in_routes(pages), *action_routes(pages)]
    app.add_middleware(SessionCookie, site.name)
    app.add_exception_handler(HTTPException, refused)
    app.router.redirect_slashes = False  # the redirect would name this server, and not its reverse proxy
    return app


def _static(path: Path) -> Handler:
    content = path.read_bytes()  # read at start-up, so that an upgrade cannot mix two releases' files
    return lambda _: Response(content, media_type=MEDIA_TYPES[path.suffix])
