"""Signing in to the page, and out of it.

A password is hashed on the HTTP thread itself. The hash then counts against that thread's share of the
processor, and guesses that are sent at once are still counted one by one.
"""

from math import ceil

import structlog
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from daemon.web.guess_limit import GuessLimit
from daemon.web.pages import Pages, route
from daemon.web.sessions import Form, form_token, has_token, is_private, read_form
from slabwatch.site.users import MAX_NAME_CHARACTERS, is_password_of, name_key, read_users

log = structlog.get_logger()


def sign_in_routes(pages: Pages) -> list[Route]:
    """Return the routes of the sign-in form. Its `next` is the page to go on to, below the front page."""
    sessions, limit = pages.sessions, GuessLimit()

    def show(request: Request, typed: Form, refusal: str = "", status_code: int = 200) -> Response:
        values = {"typed": typed, "refusal": refusal, "token": form_token(request)}
        return pages.render(
            request, "sign_in.html", values | {"is_private": is_private(request)}, status_code
        )

    async def sign_in(request: Request) -> Response:
        form = await read_form(request)
        if not (has_token(request, form) and is_private(request) and sessions.viewer(request).site_has_users):
            return show(request, form, "That form had expired. Allow cookies, and try again.", 403)
        key = name_key(form["name"][: 2 * MAX_NAME_CHARACTERS])
        user = read_users(pages.site.state_dir).get(key)
        guesses = limit.guesses(key, user)
        if wait_s := ceil(guesses.wait_s()):
            wait = f"{wait_s} s" if wait_s < 120 else f"{ceil(wait_s / 60)} min"
            response = show(request, form, f"Too many wrong passwords. Try again in {wait}.", 429)
            response.headers["retry-after"] = str(wait_s)
            return response
        client = request.client and request.client.host
        if not (is_password_of(user, form["password"]) and user):
            guesses.add()
            # An unknown name is not logged, because it may be a password that was typed in the wrong box.
            log.warning("sign-in refused", user=user and user.name, client=client, in_a_row=guesses.count)
            return show(request, form, "The name or the password is wrong.", 403)
        guesses.count = 0
        sessions.sign_in(request, user)
        log.info("signed in", user=user.name, client=client)
        return RedirectResponse(f"./{form['next']}", 303)  # the dot keeps any `next` on this server

    async def sign_out(request: Request) -> Response:
        if has_token(request, await read_form(request)):
            sessions.sign_out(request)
        return RedirectResponse("./", 303)

    return [
        route("/sign-in", lambda request: show(request, Form(str, request.query_params))),
        Route("/sign-in", sign_in, methods=["POST"]),
        Route("/sign-out", sign_out, methods=["POST"]),
    ]
