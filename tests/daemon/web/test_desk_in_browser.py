"""The day's work in Chromium: signing in, each action, and what a refresh must leave alone."""

import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from slabwatch.cases.actions import CaseActions
from slabwatch.store.planned_work import works
from slabwatch.times import DAY_S, parse_time, to_the_day
from tests.support.desk import NAME, PASSWORD
from tests.support.processes import free_port
from tests.support.served_pages import DESKTOP, PHONE, chromium, fits

MARKUP = '<img src=x onerror="document.title=1"> 离缝 & more'
at_each_width = pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])


@pytest.fixture(scope="module")
def tab():
    """One tab for all the tests, because opening one costs more than most of them."""
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        page = browser.new_page()
        page.route("**/waterfall.json*", lambda route: route.fulfill(body="null"))
        yield page


@contextmanager
def signed_in(page, desk, path, viewport=PHONE):
    """Open a page and sign in from it. No script may fail, or break the content security policy."""
    page.set_viewport_size(viewport)
    page.goto(desk.url + path)
    page.locator("header").get_by_role("link", name="Sign in").click()
    page.get_by_label("Name").fill(NAME.lower())
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page).to_have_url(desk.url + path)
    expect(page.locator("#account")).to_contain_text(NAME)
    yield page
    assert page.page_errors() == []
    assert not any("Content Security" in message.text for message in page.console_messages())
    page.goto("about:blank")


def act(page, choice, note="", until=None, kind=None, visit=None):
    page.get_by_role("radio", name=choice).check()
    if until:
        page.get_by_label("Until").fill(until)
    if kind:
        page.get_by_label("What was found").select_option(label=kind)
    if visit:
        page.get_by_label("Did anyone go to look?").select_option(visit)
    page.get_by_label("Note for the record").fill(note)
    assert fits(page)
    with page.expect_navigation():
        page.get_by_role("button", name=f"Record as {NAME}").click()


@at_each_width
def test_each_action_is_recorded_under_the_users_name(tab, desk, viewport):
    case, next_week = desk.defect(500), to_the_day(time.time() + 7 * DAY_S, desk.site.timezone)
    with signed_in(tab, desk, desk.path(case), viewport) as page:
        act(page, "Acknowledge")
        act(page, "Shelve", until=next_week)
        assert desk.stored(case).shelved_until == parse_time(next_week, desk.site.timezone)
        act(page, "Dismiss", "nothing seen")
        expect(page.locator(".headline")).to_contain_text("Say whether anyone went to look")
        act(page, "Dismiss", "nothing seen", visit="no")
        expect(page.locator("main")).to_contain_text(f"dismissed by {NAME}, without a visit")
        expect(page.locator(".choices span")).to_have_text(["Reopen", "Note"])
        act(page, "Reopen")
        act(page, "Confirm", kind="beam gap")
        act(page, "Repaired")
        act(page, "Note", MARKUP)
        expect(page.locator("#actions q")).to_have_text(MARKUP)
        assert page.locator("main img[src=x]").count() == 0
        page.get_by_role("button", name="Sign out").click()
        page.goto(desk.url + desk.path(case))
        expect(page.locator("#actions")).to_contain_text("Sign in to act on this case")
    notes = {"dismissed": "nothing seen", "noted": MARKUP}
    done = ("acknowledged", "shelved", "dismissed", "reopened", "confirmed", "repaired", "noted")
    assert desk.record(case) == [(change, NAME, notes.get(change, "")) for change in done]
    assert (desk.stored(case).state, desk.stored(case).kind) == ("repaired", "beam_gap")


@at_each_width
def test_planned_work_is_added_shown_as_not_monitored_and_ended(tab, desk, viewport):
    last_day = to_the_day(time.time() + 2 * DAY_S, desk.site.timezone)
    with signed_in(tab, desk, "/work", viewport) as page:
        page.get_by_label("From", exact=True).fill("K100+200")
        page.get_by_label("To", exact=True).fill("bridge")
        page.get_by_label("Track").select_option("up")
        page.get_by_label("Ends on").fill(last_day)
        page.get_by_label("at (or the day's end)").fill("04:30")
        page.get_by_label("Note").fill(MARKUP)
        page.get_by_role("button", name="Add as").click()
        expect(page.locator(".headline")).to_contain_text("not a position")
        page.get_by_label("To", exact=True).fill("K100+400")  # the other fields have been kept
        page.get_by_role("button", name="Add as").click()
        expect(page.locator(".works")).to_contain_text("K100+200 to K100+400, up track under way")
        assert fits(page)

        page.get_by_role("link", name="Today").click()
        link = page.get_by_role("link", name="What is not monitored")
        expect(link).to_be_in_viewport()
        assert fits(page)
        link.click()
        shown = page.locator(".cause", has_text="200 m: planned work")
        expect(shown).to_contain_text(f"K100+200 to K100+400 up Until {last_day} 04:30 UTC+08:00")
        expect(shown.locator("q")).to_have_text(MARKUP)
        assert fits(page)

        shown.get_by_role("link").click()
        page.get_by_text("End now").click()
        page.get_by_role("button", name="Yes, end it").click()
        expect(page.locator("#works")).to_contain_text("No work is planned")
    [work] = works(desk.store)
    assert (work.track, work.who, work.ended_by, work.note) == (-1, NAME, NAME, MARKUP)


@at_each_width
def test_a_form_on_another_site_cannot_act_for_a_signed_in_user(tab, desk, viewport):
    """The other site is on another port of the same computer, so the browser does send the cookie."""
    case = desk.defect(500)
    fields = {"id": case.id, "revision": case.revision, "action": "dismissed", "visit": "yes"}
    inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())
    forged = f'<form method="post" action="{desk.url}/act">{inputs}<button>Win</button></form>'
    other = f"http://127.0.0.1:{free_port()}/"
    with signed_in(tab, desk, "/work", viewport) as page:
        page.route(other, lambda route: route.fulfill(body=forged, content_type="text/html"))
        page.goto(other)
        with page.expect_response("**/act") as answer:
            page.get_by_text("Win").click()
        assert answer.value.status == 403
        expect(page.locator("#account")).to_contain_text(NAME)
        expect(page.locator(".headline")).to_contain_text("nothing was changed")
    assert desk.record(case) == []


def test_a_colleagues_verdict_is_not_overruled_unawares_and_the_note_is_kept(tab, desk):
    case = desk.defect(500)
    with signed_in(tab, desk, desk.path(case)) as page:
        page.get_by_role("radio", name="Dismiss").check()
        page.get_by_label("Did anyone go to look?").select_option("yes")
        page.get_by_label("Note for the record").fill("nothing seen")
        CaseActions(desk.site, desk.store, "Wang").confirm(case.id, "crevice")
        expect(page.locator("h1")).to_contain_text("Crevice")  # the page has been refreshed
        expect(page.get_by_label("Note for the record")).to_be_focused()
        page.get_by_role("button", name="Record as").click()
        expect(page.locator(".headline")).to_contain_text("changed since you looked at it: confirmed by Wang")
        assert desk.stored(case).state == "confirmed" and fits(page)
        with page.expect_navigation():
            page.get_by_role("button", name="Record as").click()
    assert desk.record(case) == [("confirmed", "Wang", ""), ("dismissed", NAME, "nothing seen")]


def test_a_refresh_keeps_the_focus_and_an_unfolded_list_while_cases_change(tab, desk):
    cases = [desk.defect(100 * number, size_db=4 + number / 10) for number in range(1, 9)]
    with signed_in(tab, desk, "/") as page:
        page.get_by_text("2 more").click()
        focused = page.get_by_role("link", name="P3 Unnamed change at K100+300")
        focused.focus()
        desk.defect(1500, size_db=12)  # it pushes the focused case into the folded part of the list
        expect(page.locator("#news li").first).to_contain_text("P1 Unnamed change at K101+500")
        expect(focused).to_be_focused()
        expect(page.locator("#news li:visible")).to_have_count(len(cases) + 1)
        gap_px = page.evaluate(
            """() => [...document.querySelectorAll("#passages tr:last-child .number")].map((cell) => {
                const text = new Range();
                text.selectNodeContents(cell);
                return text.getBoundingClientRect();
            }).reduce((speed, length) => length.left - speed.right)"""
        )
        assert gap_px >= 8
