"""The forms by which a signed-in user acts on a case or on planned work."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlencode

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from daemon.web.pages import Pages
from daemon.web.sessions import Form, has_token, read_form
from slabwatch.cases.actions import CaseActions, is_splice, possible_verdicts
from slabwatch.cases.case import ARCHING, Case
from slabwatch.cases.work_actions import TypedWork, WorkActions
from slabwatch.errors import SlabwatchError, describe
from slabwatch.site.config import Site
from slabwatch.site.planned_work import WEEKDAYS
from slabwatch.store.cases import NOTED, changes, find_case, has_case
from slabwatch.store.database import Store
from slabwatch.store.loss import explain
from slabwatch.store.maps import read_maps
from slabwatch.store.planned_work import works
from slabwatch.store.site_store import site_store
from slabwatch.times import DAY_S, parse_time, to_the_day

log = structlog.get_logger()

MAX_NOTE_CHARACTERS = 2000
PAST_WORKS_SHOWN = 10
ACCEPT_SPLICE = "accepted"
Action = Callable[[Site, Store, str, Form], object]
"""Carries out a form under a user's name, or raises `SlabwatchError`."""


def action_routes(pages: Pages) -> list[Route]:
    """Return the routes of the forms, and give the templates what `actions.html` needs."""
    site = pages.site
    # A write may have to wait for another one's transaction, and the health probes must not wait with it.
    writer = ThreadPoolExecutor(1, "actions")
    pages.templates.globals |= {
        "choices_for": lambda case: _choices(site, pages.store, case),
        "max_note": MAX_NOTE_CHARACTERS,
    }

    def write(action: Action, name: str, form: Form) -> None:
        with site_store(site) as store:
            action(site, store, name, form)

    async def carry_out(request: Request, action: Action, form: Form) -> tuple[str, int] | None:
        """Carry out a form, or else return why it was refused and the HTTP status."""
        if not (name := pages.sessions.viewer(request).name):
            return "you are not signed in", 403
        if not has_token(request, form):
            log.warning("form refused", user=name, cause="it lacks the session's token")
            raise HTTPException(
                403,
                "That form did not come from your present sign-in, so nothing was changed. Reload its page.",
            )
        if len(form["note"]) > MAX_NOTE_CHARACTERS:
            return f"a note may have {MAX_NOTE_CHARACTERS:,} characters", 400
        try:
            await asyncio.wrap_future(writer.submit(write, action, name, form))
        except SlabwatchError as error:
            return describe(error), 409
        except sqlite3.DatabaseError as error:
            return describe(explain(error)), 503
        log.info("acted on the page", user=name, action=form["action"], id=form["id"])
        return None

    async def act_on_case(request: Request) -> Response:
        form = await read_form(request)
        if not has_case(pages.store, form["id"]):
            raise HTTPException(404, "This site has no such case.")
        if refused := await carry_out(request, _act_on_case, form):
            values = {"case": find_case(pages.store, form["id"]), "typed": form, "refusal": refused[0]}
            return pages.render(request, "action_refused.html", values, refused[1])
        return RedirectResponse(f"case?{urlencode({'id': form['id']})}", 303)

    async def act_on_work(request: Request) -> Response:
        form = await read_form(request)
        if refused := await carry_out(request, _act_on_work, form):
            values = _work_page(pages.store) | {"typed": form, "refusal": refused[0]}
            return pages.render(request, "work.html", values, refused[1])
        return RedirectResponse("work", 303)

    return [
        Route("/act", act_on_case, methods=["POST"]),
        Route("/work", act_on_work, methods=["POST"]),
        pages.route("/work", "work.html", lambda status, _: _work_page(status.store)),
    ]


def _choices(site: Site, store: Store, case: Case) -> dict[str, Any]:
    """Return the actions and kinds to offer for a case, and the last thing that a person did to it."""
    splice = [ACCEPT_SPLICE] if is_splice(case) and case.is_open else []
    defects, assets = (
        [kind for kind in site.kinds if site.role(kind) == role] for role in ("defect", "asset")
    )
    return {
        "actions": [*splice, *possible_verdicts(case), NOTED],
        "defects": [ARCHING, *defects] if case.origin == "geometry" else defects,
        "assets": assets,
        "tomorrow": to_the_day(time.time() + DAY_S, site.timezone),
        "last": next((each for each in reversed(changes(store, case.id)) if each.who), None),
    }


def _act_on_case(site: Site, store: Store, by: str, form: Form) -> object:
    actions, name, note = CaseActions(site, store, by, _number(form["revision"])), form["id"], form["note"]
    match form["action"]:
        case "acknowledged":
            return actions.acknowledge(name, note)
        case "shelved":
            until = _required(form["until"], "the date until which the case is shelved")
            return actions.shelve(name, parse_time(until, site.timezone), note)
        case "confirmed":
            return actions.confirm(name, _required(form["kind"], "the kind that was found"), note)
        case "dismissed":
            if form["visit"] not in ("yes", "no"):
                raise SlabwatchError("say whether anyone went to look")
            return actions.dismiss(name, note, without_visit=form["visit"] == "no")
        case "repaired":
            return actions.mark_repaired(name, note)
        case "reopened":
            return actions.reopen(name, note)
        case "noted":
            return actions.add_note(name, note)
        case "accepted":
            return actions.accept_splice(note, name)
    raise SlabwatchError("choose what to record")


def _act_on_work(site: Site, store: Store, by: str, form: Form) -> object:
    actions = WorkActions(site, store, by)
    if form["action"] == "end":
        return actions.end(_number(form["id"]))
    _required(form["until_date"], "the date on which the work ends")
    if form["start_time"]:
        _required(form["start_date"], "the date on which the work starts, as well as its time")
    start, until = (f"{form[f'{end}_date']} {form[f'{end}_time']}".strip() for end in ("start", "until"))
    daily = f"{form['opens']}-{form['closes']}" if form["opens"] or form["closes"] else None
    typed = TypedWork(
        form["from"],
        form["to"],
        until,
        start or None,
        daily,
        form["days"] or None,
        form["track"],
        form["note"],
    )
    return actions.add(typed, read_maps(store).current)


def _work_page(store: Store) -> dict[str, Any]:
    now, every = time.time(), works(store)
    past = sorted((work for work in every if not work.is_ahead(now)), key=lambda work: -min(work.end, now))
    return {
        "ahead": [work for work in every if work.is_ahead(now)],
        "past": past[:PAST_WORKS_SHOWN],
        "mapped": read_maps(store).current.mapped,
        "weekdays": WEEKDAYS,
        "typed": Form(str),
        "refusal": "",
    }


def _required(text: str, what: str) -> str:
    if not text.strip():
        raise SlabwatchError(f"give {what}")
    return text


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 18):
        raise SlabwatchError("the form is incomplete; reload its page")
    return int(text)
