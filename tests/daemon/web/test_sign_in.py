"""Sessions and their guards, through real sockets."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from daemon.web import guess_limit, sessions
from daemon.web.guess_limit import FREE_GUESSES, GuessLimit
from slabwatch.site.users import USERS_FILE, User, add_user, remove_user, set_password
from slabwatch.store.planned_work import works
from tests.support.desk import NAME, PASSWORD
from tests.support.served_pages import Visitor


@pytest.fixture
def user(desk):
    visitor = Visitor(desk.url)
    assert visitor.sign_in(NAME, PASSWORD).status == 303
    return visitor


def dismissal(visitor, desk, case):
    return visitor.hidden_fields(desk.path(case)) | {"action": "dismissed", "visit": "yes"}


def test_the_page_is_read_only_until_the_site_has_users(desk):
    remove_user(desk.site.state_dir, NAME)
    case, visitor = desk.defect(500), Visitor(desk.url)
    for path in (desk.path(case), "/work", "/sign-in"):
        text = visitor.request(path).text
        assert "slabwatch users add" in text and 'method="post"' not in text
    assert visitor.request("/act", {"id": case.id, "revision": 1, "action": "dismissed"}).status == 403
    work = {"from": 100_000, "to": 100_500, "until_date": "2200-01-01"}
    assert visitor.request("/work", work).status == 403
    assert desk.record(case) == works(desk.store) == []


def test_an_action_needs_this_sessions_token_and_this_site(desk, user):
    case, other = desk.defect(500), Visitor(desk.url)
    other.sign_in(NAME, PASSWORD)
    form = dismissal(user, desk, case)
    for token in ("", "é", dismissal(other, desk, case)["token"]):
        assert user.request("/act", form | {"token": token}).status == 403
    assert user.request("/act", form, **{"Sec-Fetch-Site": "same-site"}).status == 403
    assert Visitor(desk.url).request("/act", form).status == 403
    assert Visitor(desk.url).request("/sign-in", {"name": NAME, "password": PASSWORD}).status == 403
    assert user.request("/act").status == 405
    assert desk.record(case) == []
    assert user.request("/act", form).status == 303


def test_one_users_page_is_never_served_to_another(desk, user):
    assert [NAME in each.request("/work").text for each in (user, Visitor(desk.url), user)] == [1, 0, 1]


@pytest.mark.parametrize("end", ["removed", "added again", "new password", "signed out", "expired"])
def test_a_copy_of_the_cookie_is_of_no_use_once_the_session_has_ended(desk, user, end, monkeypatch):
    case, state_dir = desk.defect(500), desk.site.state_dir
    form, copy = dismissal(user, desk, case), Visitor(desk.url, **user.headers)
    if end in ("removed", "added again"):
        remove_user(state_dir, NAME)
        add_user(state_dir, NAME if end == "added again" else "Wang", PASSWORD)
    elif end == "new password":
        set_password(state_dir, NAME, PASSWORD)
    elif end == "signed out":
        user.submit("/", "/sign-out")
    else:
        monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: time.time() + sessions.SESSION_S))
    refused = copy.request("/act", form | {"note": "a long note"})
    assert refused.status == 403 and "not signed in" in refused.text and "a long note" in refused.text
    assert desk.record(case) == []


def test_a_cookie_from_before_signing_in_gains_nothing(desk):
    visitor = Visitor(desk.url)
    visitor.request("/sign-in")
    planted = Visitor(desk.url, **visitor.headers)
    visitor.sign_in(NAME, PASSWORD)
    assert NAME not in planted.request("/work").text


def test_guesses_sent_at_once_are_stopped_alike_for_real_and_unknown_names(desk):
    for name in (NAME, "nobody"):
        with ThreadPoolExecutor(8) as crowd:
            answers = [crowd.submit(Visitor(desk.url).sign_in, name, f"guess {n}") for n in range(8)]
        assert sorted(each.result().status for each in answers) == [403] * FREE_GUESSES + [429] * 3
    refused = Visitor(desk.url).sign_in(NAME.upper(), PASSWORD)
    assert refused.status == 429 and 0 < int(refused.getheader("retry-after")) <= 30
    set_password(desk.site.state_dir, NAME, "battery staple")
    assert Visitor(desk.url).sign_in(NAME, "battery staple").status == 303


def test_a_patient_guesser_gets_about_a_hundred_guesses_a_day_whatever_else_is_tried(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(guess_limit, "time", clock)
    limit, user, count = GuessLimit(), User(name="Li", password_hash="$argon2id$x"), 0
    while clock.now < 86_400:
        limit.guesses("li", user).add()
        for other in range(guess_limit.MOST_UNKNOWN_NAMES + 2):
            limit.guesses(f"{count} {other}", None)
        clock.now += limit.guesses("li", user).wait_s()
        count += 1
    assert 96 <= count <= 110


def test_the_cookie_is_hidden_from_scripts_and_is_secure_behind_an_https_proxy(desk):
    plain = Visitor(desk.url).sign_in(NAME, PASSWORD).getheader("set-cookie")
    assert "httponly" in plain and "samesite=lax" in plain and "secure" not in plain
    proxied = Visitor(desk.url, **{"X-Forwarded-Proto": "https", "Origin": "https://depot.example"})
    assert "secure" in proxied.sign_in(NAME, PASSWORD).getheader("set-cookie")


def test_no_password_is_asked_for_in_clear_across_a_network(desk, monkeypatch):
    assert Visitor(desk.url, **{"X-Forwarded-Proto": "http"}).sign_in(NAME, PASSWORD).status == 403
    monkeypatch.setattr(sessions, "is_loopback", lambda _: False)
    text = Visitor(desk.url).request("/sign-in").text
    assert "not encrypted" in text and 'type="password"' not in text
    assert Visitor(desk.url, **{"X-Forwarded-Proto": "https"}).sign_in(NAME, PASSWORD).status == 303


@pytest.mark.parametrize("elsewhere", ["//elsewhere.example", "https://elsewhere.example", "\\\\x\r\nA: b"])
def test_signing_in_never_leads_to_another_server(desk, elsewhere):
    answer = Visitor(desk.url).sign_in(NAME, PASSWORD, next=elsewhere)
    assert answer.getheader("location").startswith("./") and answer.getheader("a") is None


def test_a_damaged_list_of_users_leaves_the_page_readable_and_says_so(desk, user):
    (desk.site.state_dir / USERS_FILE).write_text("{")
    assert user.request("/").status == 200 and NAME not in user.request("/work").text
    assert "users.json is damaged" in user.request("/sign-in").text


def test_a_faulty_form_is_refused_in_words(desk, user):
    case = desk.defect(500)
    form = dismissal(user, desk, case)
    for body, cause in (
        (b"note=" + b"x" * 40_000, "32 KiB"),
        (b"note=%ff", "cannot be read"),
        (form | {"note": "x" * 2001}, "2,000 characters"),
        (form | {"id": "none"}, "no such case"),
        (form | {"revision": ""}, "incomplete"),
        (form | {"action": "cleared"}, "Choose what to record"),
        (form | {"action": "confirmed"}, "Give the kind"),
        (form | {"action": "shelved", "until": "2001-01-01"}, "has already passed"),
        (form | {"action": "noted"}, "note is empty"),
        (form | {"action": "accepted"}, "No splice case"),
    ):
        answer = user.request("/act", body)
        assert 400 <= answer.status < 500 and cause in answer.text
    assert desk.record(case) == []


def test_of_two_verdicts_at_once_one_is_recorded_and_the_probes_do_not_wait(desk, user):
    case = desk.defect(500)
    form = dismissal(user, desk, case)
    with closing(sqlite3.connect(desk.site.state_dir / "slabwatch.db")) as busy, ThreadPoolExecutor() as two:
        busy.execute("BEGIN IMMEDIATE")
        answers = [
            two.submit(user.request, "/act", form | {"action": a}) for a in ("acknowledged", "repaired")
        ]
        time.sleep(0.3)
        assert Visitor(desk.url).request("/healthz").status == 200 and not any(a.done() for a in answers)
        busy.rollback()
    assert sorted(answer.result().status for answer in answers) == [303, 409]
    assert len(desk.record(case)) == 1


def test_nightly_work_on_some_days_is_added_as_on_the_command_line(cli, desk, user):
    dates = "from=K100%2B000&to=100500&start_date=2127-01-06&until_date=2127-01-17&opens=23:30&closes=04:00"
    body = f"token={user.hidden_fields('/work')['token']}&{dates}&days=mon&days=fri"
    assert user.request("/work", body.encode()).status == 303
    when = ("--start", "2127-01-06", "--until", "2127-01-17", "--daily", "23:30-04:00", "--days", "mon,fri")
    cli("work", "add", 100_000, 100_500, *when, "--by", NAME, "-c", desk.config)
    from_page, typed = cli("work", "list", "--json", "-c", desk.config).json
    assert from_page | {"id": 0} == typed | {"id": 0}
