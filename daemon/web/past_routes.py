"""The URLs of the pages that look into the past: cases, places, the condition map and work orders."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from daemon.service.site_status import SiteStatus
from daemon.web.case_list import case_list
from daemon.web.case_page import case_page
from daemon.web.condition_page import condition_page, picked_place, place_page
from daemon.web.outages import outage
from daemon.web.overview import headline
from daemon.web.pages import Handler, Pages
from daemon.web.query import Query
from slabwatch.cases.case import Case
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import written_post
from slabwatch.store.cases import find_case
from slabwatch.wording import capitalised

SEPARATORS = " ,:()[]"
"""What people write between a place and its track."""


def past_handlers(pages: Pages) -> dict[str, Handler]:
    """Return the handler of each address."""
    site, live = pages.site, pages.live
    map_styles = (files("slabwatch") / "templates" / "condition_map.css").read_bytes()

    def page(template: str, values: Callable[[SiteStatus, Query], Mapping[str, Any]]) -> Handler:
        def checked(status: SiteStatus, request: Request) -> Mapping[str, Any]:
            with _as_refusal():
                return values(status, Query(site, request.query_params))

        return pages.page(template, checked)

    def case(status: SiteStatus, query: Query) -> dict[str, Any]:
        if (found := _case_named(status, query.text("id"))) is None:
            raise HTTPException(404, "This site has no such case.")
        return case_page(status, live.processor.state.knowledge, found) | {"headline": headline(status, live)}

    def place(status: SiteStatus, query: Query) -> dict[str, Any]:
        out = outage(status, live)
        return place_page(status, live.processor.state.knowledge, query, out.reason if out else None) | {
            "headline": headline(status, live)
        }

    def condition(status: SiteStatus, query: Query) -> dict[str, Any]:
        return condition_page(status, query) | {"headline": headline(status, live)}

    def find(request: Request) -> Response:
        with _as_refusal():
            return RedirectResponse(_found(pages.status(), Query(site, request.query_params)), 303)

    def pick(request: Request) -> Response:
        with _as_refusal():
            return RedirectResponse(picked_place(pages.status(), Query(site, request.query_params)), 303)

    return {
        "/case": page("case.html", case),
        "/case/order": page("order.html", case),
        "/cases": page("cases.html", case_list),
        "/condition": page("condition.html", condition),
        "/place": page("place.html", place),
        "/find": find,
        "/pick": pick,
        "/condition_map.css": lambda _: Response(map_styles, media_type="text/css"),
    }


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except SlabwatchError as error:
        raise HTTPException(400, f"{capitalised(str(error))}.") from None


def _case_named(status: SiteStatus, name: str) -> Case | None:
    with suppress(SlabwatchError):
        return find_case(status.store, name)
    return None


def _found(status: SiteStatus, query: Query) -> str:
    """Return the address of the case or the place that `q` names. A place may have its track beside it."""
    if not (text := query.text("q")):
        return "cases"
    if case := _case_named(status, text):
        return "case?" + urlencode({"id": case.id})
    # Chinese puts no space between a track's name and a place, so every cut is tried.
    plain = unicodedata.normalize("NFKC", text[:100])
    for cut in range(len(plain) + 1):
        before, after = plain[:cut].strip(SEPARATORS), plain[cut:].strip(SEPARATORS)
        for track, place in ((before, after), (after, before)):
            if status.site.tracks.knows(track) and (
                written_post(place) or place.removesuffix("m").strip().replace(".", "", 1).isdecimal()
            ):
                return "place?" + Query(status.site, {"at": place, "track": track}).but()
    raise HTTPException(404, f"No case has the id {text[:40]!r}, and it is not a place such as K123+456.")
