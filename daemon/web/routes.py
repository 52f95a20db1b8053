"""The daemon's URLs: the status page, its data, the metrics and the health checks.

Every handler is wrapped in a coroutine, so that all run in one thread and can share one connection to the
store.
"""

import io
import time
from collections.abc import Callable
from datetime import timedelta
from functools import cache, lru_cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from daemon.service.metrics import Metrics
from daemon.service.site_status import SiteStatus
from daemon.web.case_page import case_page
from daemon.web.live_state import LiveState
from daemon.web.overview import LEDGER_HEADINGS, ledger_rows, overview
from daemon.web.waterfall import waterfall
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.position.chainage import format_position
from slabwatch.reporting.csv_output import write_csv
from slabwatch.site.config import Site
from slabwatch.store.cases import has_case
from slabwatch.store.database import Store
from slabwatch.times import age, local, offset_name, to_the_minute

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
EXPOSITION = "text/plain; version=0.0.4"
CACHED_PAGES = 8


def _templates(site: Site) -> Environment:
    templates = Environment(
        loader=PackageLoader("daemon.web"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"site": site, "terms": site.terms, "directions": DIRECTIONS}
    templates.filters |= {
        "position": partial(format_position, posts=site.posts),
        "minute": partial(to_the_minute, zone=site.timezone),
        "second": lambda unix_s: local(unix_s, site.timezone).isoformat(" ")[:19],
        "zone": partial(offset_name, zone=site.timezone),
        "offset_s": lambda unix_s: (local(unix_s, site.timezone).utcoffset() or timedelta()).total_seconds(),
        "age": age,
        "words": lambda name: name.replace("_", " "),
        "count": "{:,.0f}".format,
    }
    return templates


def routes(site: Site, live: LiveState, metrics: Metrics) -> list[Route]:
    """Return the routes that the daemon's HTTP server answers."""
    templates, health = _templates(site), live.health

    @cache
    def store() -> Store:
        return Store(site.state_dir, read_only=True)

    @lru_cache(CACHED_PAGES)
    def rendered(case_id: str | None, second: int) -> str:
        """Render a page.

        `second` is part of the cache's key, so each page is rendered once a second at most.
        """
        status = SiteStatus(site, store())
        if case_id is None:
            return templates.get_template("overview.html").render(overview(status, live))
        return templates.get_template("case.html").render(case_page(status, live, case_id))

    def front(_: Request) -> Response:
        return HTMLResponse(rendered(None, int(time.monotonic())))

    def case(request: Request) -> Response:
        case_id = request.query_params.get("id", "")
        if not has_case(store(), case_id):
            return PlainTextResponse("This site has no such case.\n", 404)
        return HTMLResponse(rendered(case_id, int(time.monotonic())))

    def rows(request: Request) -> Response:
        return JSONResponse(waterfall(live.tracker.snapshot(), request.query_params.get("after", "")))

    def ledger(_: Request) -> Response:
        text = io.StringIO()
        write_csv(text, LEDGER_HEADINGS, ledger_rows(SiteStatus(site, store()), live))
        saved = {"content-disposition": 'attachment; filename="ledger-coverage.csv"'}
        return Response(text.getvalue().encode("utf-8-sig"), headers=saved, media_type="text/csv")

    def exposition(_: Request) -> Response:
        return Response(metrics.exposition(SiteStatus(site, store())), media_type=EXPOSITION)

    def healthy(_: Request) -> Response:
        stuck = health.stuck()
        return PlainTextResponse(f"stuck: {', '.join(stuck)}\n", 503) if stuck else PlainTextResponse("ok\n")

    def ready(request: Request) -> Response:
        return healthy(request) if health.ready else PlainTextResponse("not subscribed\n", 503)

    handlers: dict[str, Callable[[Request], Response]] = {
        "/": front,
        "/case": case,
        "/waterfall.json": rows,
        "/ledger.csv": ledger,
        "/metrics": exposition,
        "/healthz": healthy,
        "/readyz": ready,
    }
    handlers |= {f"/{path.name}": _static(path) for path in STATIC.iterdir() if path.suffix in MEDIA_TYPES}
    return [_route(path, handler) for path, handler in handlers.items()]


def _static(path: Path) -> Callable[[Request], Response]:
    content = path.read_bytes()  # read at start-up, so that an upgrade cannot mix two releases' files
    return lambda _: Response(content, media_type=MEDIA_TYPES[path.suffix])


def _route(path: str, handler: Callable[[Request], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        return handler(request)

    return Route(path, endpoint)
