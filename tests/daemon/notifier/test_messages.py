"""What a message looks like on each kind of service, and what the command shows of its secrets."""

import json
from datetime import UTC
from urllib.parse import parse_qs

import pytest
import requests

from daemon.notifier.destinations import Destination
from daemon.notifier.items import CaseAlert, case_item
from daemon.notifier.settings import Recipient, load_notifier_settings
from tests.support.processes import free_port
from tests.support.recipients import MailServer, Webhook, made_up_alert, write_settings

MARKUP = "<b>桥</b> [x](y) *z* :smile: \\n\r\nBcc: other@example.org\x1b[0m"
SECRET = "s3cr3tT0ken"


def items(count, **data):
    cases = (CaseAlert(**made_up_alert(number, **data)["data"]) for number in range(count))
    return [case_item(case, "new", False, UTC) for case in cases]


def send(url, things):
    return Destination("duty", Recipient(url=url), url).send(things)


@pytest.fixture
def posted(monkeypatch):
    """What would be posted to a service whose address is fixed. Nothing leaves the process."""
    bodies = []

    def answer(_, request, **__):
        bodies.append(request.body)
        response = requests.Response()
        response.status_code, response._content = 200, b'{"errcode": 0}'
        return response

    monkeypatch.setattr(requests.Session, "send", answer)
    return bodies


def test_users_text_stays_text_in_mail():
    with MailServer() as mail:
        for form in ("", "&format=html"):
            assert not send(f"{mail.url}&to=duty@example.org{form}", items(1, site=MARKUP, summary=MARKUP))
    text, html = mail.messages
    assert text["mail"].get_content_type() == "text/plain" and text["to"] == ["duty@example.org"]
    assert "<b>桥</b> [x](y) *z* :smile: \\n  Bcc: other@example.org [0m" in text["message"]
    assert "Bcc" not in text["mail"] and "桥" in text["mail"]["Subject"]
    assert "&lt;b&gt;" in html["message"] and "<b>" not in html["message"]


def test_users_text_stays_text_in_markdown(posted):
    assert not send("dingtalk://12345678?format=markdown&emojis=yes", items(1, site=MARKUP, summary=MARKUP))
    text = json.loads(posted[0])["markdown"]["text"]
    assert ":smile:" in text and not [each for each in ("<b>", "[x](y)", "*z*") if each in text]


def test_dingtalk_mentions_several_people_in_one_message(posted):
    assert not send("dingtalk://12345678/13800000000/13800000001", items(1))
    assert [len(json.loads(body)["at"]["atMobiles"]) for body in posted] == [2]


def test_a_burst_fits_wecoms_limit_in_bytes(posted):
    assert not send("wecombot://12345678", items(100, site="北高架桥"))
    content = json.loads(posted[0])["text"]["content"]
    listed, more = content.count("K41+"), int(content.rpartition("More: ")[2].split()[0])
    assert len(posted) == 1 and 1900 < len(content.encode()) <= 2048 and listed + more == 100


@pytest.mark.parametrize(
    ("things", "ending"),
    [
        (items(1), "UTC"),
        (items(2), "K41+001: vibration is 7.2 dB above normal."),
        (items(40), "K41+004 up\nMore: 35 P2"),
        (items(1, summary="long " * 99), "..."),
    ],
)
def test_an_sms_holds_as_much_as_fits_160_characters(posted, things, ending):
    assert not send(f"twilio://AC{'a' * 32}:{'b' * 32}@+15550000000/+15550000001", things)
    [[body]] = [parse_qs(each)["Body"] for each in posted]
    assert len(body) <= 160 and body.startswith("P2 new, north") and body.endswith(ending)


def test_a_trial_reaches_everyone_and_names_each_failure_without_its_secret(cli, tmp_path, redis_server):
    (tmp_path / "refusing.url").write_text(
        f"json://me:{SECRET}@127.0.0.1:{free_port()}/{SECRET}?+k={SECRET}\n"
    )
    with Webhook() as hook, Webhook() as forbidding, MailServer() as mail:
        forbidding.status = 403
        recipients = {
            "duty": {"url": f"{hook.url}/{SECRET}", "quiet_hours": "0:00-23:59", "sites": ["nroth"]},
            "depot": {"url": mail.url, "to": "depot@example.org"},
            "down": {"url_file": "refusing.url"},
            "forbidden": {"url": f"{forbidding.url}/{SECRET}?optional=yes"},
            "no login": {"url": f"{mail.url}&user=me&pass={SECRET}&to=me@example.org"},
        }
        done = cli("notify", "--test", "-c", write_settings(tmp_path, redis_server.url, recipients))
    assert done.status == 1 and "failed for down, forbidden, no login" in done.err
    assert hook.count("trial message") == mail.count("trial message") == 1
    assert "Connection refused" in done.out and "403" in done.out and "quiet from 00:00" in done.out
    assert "nroth" in done.out.splitlines()[-1] and SECRET not in done.out + done.err
    assert redis_server.client.keys() == []


@pytest.mark.parametrize(
    ("recipients", "cause"),
    [
        (f"a: {{url: 'nonesuch://{SECRET}'}}", "recipients.a: Apprise cannot use the URL"),
        (f"a: {{url: 'http://127.0.0.1/{SECRET}'}}", "json://HOST/PATH for a webhook"),
        (f"a: {{url: 'json://me:{SECRET}@[bad/'}}", "Apprise cannot use the URL"),
        (f"a: json://127.0.0.1/{SECRET}", "recipients.a: expected keys and values"),
        (f"json://127.0.0.1/{SECRET}: {{}}", "expected a short name"),
        (f"- json://127.0.0.1/{SECRET}", "expected at least one name"),
        (f"a: {{url: mailto://h/x,y&pass={SECRET}}}", "unknown key"),
        (f"a: {{url_file: 'json://127.0.0.1/{SECRET}'}}", "belongs under url"),
        (f"a: {{url: 'mailto://me:{SECRET}@127.0.0.1?from=a@b.org&to=a@b.org,c@d.org'}}", "under `to`"),
        ("a: {url: 'mailto://127.0.0.1?from=a@b.org', to: [a@b.org, not an address]}", "not an address"),
        ("a: {url: 'json://127.0.0.1', to: [a@b.org, c@d.org]}", "a@b.org"),
        ("a: {url: 'json://127.0.0.1', quiet_hours: 10pm-6am}", "such as 22:00-06:00"),
        ("a: {url: 'json://127.0.0.1', quiet_hours: 22:00-06:00}", "need a timezone"),
        ("a:\n    url:\xa0json://127.0.0.1\n    sites: north", "line 4: a no-break space"),
        ("a:\n\turl: json://127.0.0.1", "line 4: a tab"),
        ("a: {lowest_priority: 2}", "either url or url_file"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_its_secret(cli, tmp_path, recipients, cause):
    (tmp_path / "notify.yaml").write_text(
        f"redis: {{url: 'unix://{tmp_path}/none'}}\nrecipients:\n  {recipients}\n"
    )
    (tmp_path / "notify-state").touch()  # so that settings which are wrongly accepted start nothing
    refusal = cli("notify", "-c", tmp_path / "notify.yaml").refusal
    assert cause in refusal and SECRET not in refusal


@pytest.mark.parametrize("hours", ["22:00-06:00", "22:00 – 6:00", "22:00 to 06:00", "２２：００～０６：００"])
def test_quiet_hours_read_as_people_type_them(tmp_path, hours):
    config = write_settings(tmp_path, "redis://127.0.0.1:1", {"值班": {"url": "x", "quiet_hours": hours}})
    start, end = load_notifier_settings(config).recipients["值班"].quiet_hours
    assert (start.isoformat(), end.isoformat()) == ("22:00:00", "06:00:00")
