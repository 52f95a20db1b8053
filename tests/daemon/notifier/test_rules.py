"""Who is told what and when, with a real Redis and real servers, and a clock that the test moves."""

import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from daemon.notifier.destinations import destinations
from daemon.notifier.outages import Outages
from daemon.notifier.routing import Router
from daemon.notifier.sender import Sender
from daemon.notifier.settings import load_notifier_settings
from daemon.notifier.spool import Spool
from daemon.notifier.stream_reader import StreamReader
from slabwatch.publishing.events import ALERTS, FIELD
from slabwatch.times import rfc3339
from tests.support.recipients import MailServer, Webhook, made_up_alert, publish, write_settings

NOON = datetime(2027, 3, 1, 12, tzinfo=ZoneInfo("Asia/Shanghai")).timestamp()
HOUR_S = 3600
CUT = {"origin": "system", "kind": "fibre_cut", "summary": "The fibre is cut.", "track": None}


class Desk:
    """The notifier's parts, stepped in one thread. `start` makes them afresh, as a restart does."""

    def __init__(self, folder, server, webhook):
        self.folder, self.server, self.webhook, self.now = folder, server, webhook, NOON

    def start(self, others=None, **keys):
        recipients = {"duty": {"url": self.webhook.url} | keys} | (others or {})
        settings = load_notifier_settings(write_settings(self.folder, self.server.url, recipients))
        spool, addresses = Spool(self.folder), destinations(settings)
        router = Router(spool, addresses, settings.timezone)
        self.reader = StreamReader(self.server.client, "group", router)
        self.senders = [Sender(spool, each, settings.timezone, lambda: self.now) for each in addresses]
        self.outages = Outages(router, self.senders, lambda: self.now)
        self.reader.read()
        return self

    def hears(self, *alerts, after_s=0, running=(), redis_error=None, for_s=4):
        """Publish alerts, let some seconds pass, and return the texts that the webhook has then been sent."""
        publish(self.server.client, *alerts)
        self.now += after_s
        while self.reader.read():
            pass
        before = len(self.webhook.messages)
        for _ in range(for_s):
            self.outages.review(self.now, None if redis_error else running, redis_error)
            for sender in self.senders:
                sender.step(self.now)
            self.now += 1
        return [message["message"] for message in self.webhook.messages[before:]]


@pytest.fixture
def desk(tmp_path, redis_server):
    with Webhook() as webhook:
        yield Desk(tmp_path, redis_server, webhook)


def test_a_message_names_the_priority_site_place_case_and_local_time(desk):
    assert desk.start().hears(made_up_alert(250, updated_at=rfc3339(NOON))) == [
        "P2 new, north: Up track, K41+250: vibration is 7.2 dB above normal.\n"
        "Case north-0000250, 2027-03-01 12:00 UTC+08:00"
    ]
    assert desk.webhook.messages[0]["title"] == "Slabwatch: P2 new, north: K41+250 up"


def test_a_first_start_sends_no_history_but_misses_nothing_while_redis_is_down(desk):
    desk.server.client.xadd(ALERTS, {FIELD: json.dumps(made_up_alert(1))}, id=round(time.time() - 9) * 1000)
    StreamReader(None, "group", Router(Spool(desk.folder), [], None))
    time.sleep(0.01)
    publish(desk.server.client, made_up_alert(2))
    [text] = desk.start().hears()
    assert "K41+002" in text and "K41+001" not in text and "missed" not in text


def test_an_event_that_comes_twice_is_sent_once_even_across_a_restart(desk):
    alert = made_up_alert(1)
    assert len(desk.start().hears(alert, alert)) == 1
    assert desk.start().hears(alert) == []


def test_an_id_that_a_restored_site_uses_again_is_still_sent(desk):
    desk.start().hears(made_up_alert(1, "worsened", 2, updated_at=rfc3339(NOON)))
    assert desk.hears(made_up_alert(1, "worsened", 2, updated_at=rfc3339(NOON + 9)))


def test_a_recipient_hears_only_its_priorities_and_sites_and_then_the_rest_of_each_story(desk):
    desk.start(lowest_priority=1, sites="north")
    assert not desk.hears(made_up_alert(1), made_up_alert(2), made_up_alert(3, site="south", priority=1))
    assert "P1 open" in desk.hears(made_up_alert(1, "linked", 2, priority=1))[0]
    assert not desk.hears(made_up_alert(1, "acknowledged", 3, priority=1), made_up_alert(2, "cleared", 2))
    assert not desk.hears(made_up_alert(1, "reprioritised", 4, priority=3))
    assert "P3 moved" in desk.hears(made_up_alert(1, "moved", 5, priority=3, position="K41+090"))[0]
    assert desk.hears(made_up_alert(1, "cleared", 6, priority=3))[0].startswith("Cleared, north")


def test_a_case_that_eases_and_grows_urgent_again_is_news_again(desk):
    desk.start().hears(made_up_alert(1, priority=1))
    assert not desk.hears(made_up_alert(1, "reprioritised", 2, priority=3))
    assert "P1 more urgent" in desk.hears(made_up_alert(1, "reprioritised", 3, priority=1))[0]


def test_only_urgent_alerts_and_blind_spots_pass_quiet_hours_and_the_rest_outlast_a_restart(desk):
    night = {"quiet_hours": "22:00-06:00"}
    assert not desk.start(**night).hears(made_up_alert(1), made_up_alert(2), after_s=11 * HOUR_S)
    [text] = desk.hears(made_up_alert(3, priority=1), made_up_alert(4, **CUT))
    assert "K41+003" in text and "cut" in text and "K41+001" not in text
    [text] = desk.hears(made_up_alert(4, "cleared", 2, **CUT), made_up_alert(2, "cleared", 2))
    assert text.startswith("Cleared, north: fibre cut K41+004.") and "K41+002" not in text
    assert not desk.start(**night).hears(made_up_alert(1, "acknowledged", 2), after_s=6.9 * HOUR_S)
    [text] = desk.hears(after_s=0.1 * HOUR_S)
    assert text.startswith("P2 new (acknowledged), north: Up track, K41+001") and "Cleared" in text
    assert not desk.hears()


def test_a_burst_is_one_message_with_the_worst_first_and_every_case_counted(desk):
    burst = [made_up_alert(number, priority=3) for number in range(700)] + [made_up_alert(999, priority=1)]
    [text] = desk.start().hears(*burst)
    lines = text.splitlines()
    assert (lines[0], len(lines), lines[-1]) == ("P1 new, north: K41+999 up", 201, "More: 501 P3")


def test_a_backlog_leaves_at_once_but_news_waits_for_the_rest_of_its_burst(desk):
    assert desk.start().hears(made_up_alert(1), for_s=1)
    assert not desk.hears(made_up_alert(2), for_s=1) and not desk.hears(made_up_alert(3), for_s=1)
    [text] = desk.hears(for_s=1)
    assert "K41+002" in text and "K41+003" in text


def test_a_fault_that_keeps_coming_and_going_does_not_flood_a_phone(desk):
    desk.start()
    changes = [made_up_alert(1, ("raised", "cleared")[n % 2], n, priority=3) for n in range(60)]
    texts = [text for alert in changes for text in desk.hears(alert)] + desk.hears(after_s=60)
    assert len(texts) <= 15 and texts[-1].startswith("Cleared")


def test_a_bad_address_neither_holds_up_nor_repeats_the_others_and_they_are_told_of_it(desk):
    with MailServer() as mail:
        desk.start({"depot": {"url": mail.url, "to": ["gone@example.org", "here@example.org"]}})
        assert len(desk.hears(made_up_alert(1))) == 1
        [text] = desk.hears(after_s=300)
        assert "not reaching depot (gone@example.org)" in text and "550" in text
        assert not desk.hears(after_s=300)
    assert mail.count("K41+001") == 1 and {message["to"][0] for message in mail.messages} == {
        "here@example.org"
    }


def test_a_long_failure_is_tried_once_a_minute_and_then_gets_everything_once(desk):
    desk.start().webhook.status = 503
    desk.hears(made_up_alert(1))
    desk.hears(made_up_alert(2), after_s=HOUR_S)
    desk.webhook.status = 200
    assert not desk.hears(for_s=50)
    [text] = desk.hears(for_s=15)
    assert "K41+001" in text and "K41+002" in text


def test_a_stream_trimmed_past_the_reader_is_said_and_its_open_cases_are_sent(desk):
    desk.start().hears(made_up_alert(1))
    publish(desk.server.client, made_up_alert(2), made_up_alert(3))
    desk.server.client.xtrim(ALERTS, 1, approximate=False)
    [text] = desk.hears()
    assert "may have been missed" in text and "K41+002" in text and text.count("K41+003") == 1
    assert "K41+001" not in text and not desk.hears()


def test_trimming_behind_the_reader_is_no_loss(desk):
    desk.start().hears(made_up_alert(1), made_up_alert(2))
    publish(desk.server.client, made_up_alert(3))
    desk.server.client.xtrim(ALERTS, 2, approximate=False)
    assert "missed" not in desk.hears()[0]


def test_entries_that_were_read_but_not_saved_before_a_crash_are_sent(desk):
    desk.start()
    publish(desk.server.client, made_up_alert(1), made_up_alert(2))
    desk.server.client.xreadgroup("group", "notifier", {ALERTS: ">"})
    desk.server.client.xtrim(ALERTS, 1, approximate=False)
    [text] = desk.start().hears()
    assert "K41+001" in text and "K41+002" in text
    assert desk.server.client.xpending(ALERTS, "group")["pending"] == 0


def test_a_deleted_group_resumes_where_it_was(desk):
    desk.start().hears(made_up_alert(1))
    desk.server.client.xgroup_destroy(ALERTS, "group")
    [text] = desk.hears(made_up_alert(2))
    assert "K41+002" in text and "missed" not in text


def test_an_entry_that_is_no_alert_is_said_and_stops_nothing(desk):
    desk.start()
    for fields in ({"other": "1"}, {FIELD: "{"}, {FIELD: '{"id": 1}'}):
        desk.server.client.xadd(ALERTS, fields)
    [text] = desk.hears(made_up_alert(1))
    assert "could not be read" in text and "K41+001" in text


def test_an_alert_from_a_site_that_gives_no_priority_or_summary_is_urgent(desk):
    alert = made_up_alert(1, summary="")
    for key in ("priority", "track", "needs_attention"):
        del alert["data"][key]
    assert desk.start(quiet_hours="11:00-13:00").hears(alert)[0].startswith("P1 new, north: K41+001.")


def test_a_stopped_daemon_wakes_its_recipients_once_but_a_restart_does_not(desk):
    night = {"quiet_hours": "11:00-18:00"}
    desk.start(**night).hears(running=["north"])
    assert not desk.hears() and not desk.hears(after_s=200) and not desk.hears(running=["north"])
    assert not desk.start(**night).hears()
    assert "north: the daemon has stopped" in desk.hears(after_s=300)[0]
    assert not desk.start(**night).hears() and not desk.hears(after_s=HOUR_S)
    assert "running again" in desk.hears(running=["north"])[0]


def test_an_unreachable_redis_is_said_once_and_no_daemon_is_blamed(desk):
    desk.start().hears(running=["north"])
    assert not desk.hears(redis_error="refused")
    [text] = desk.hears(redis_error="refused", after_s=HOUR_S)
    assert "no alert will reach you" in text and "north" not in text
    [text] = desk.hears()
    assert "read again" in text and "north" not in text


def test_the_daily_message_comes_once_a_day(desk):
    assert not desk.start(daily_message="12:30").hears(running=["north"])
    assert desk.hears(after_s=HOUR_S, running=["north"]) == [
        "Slabwatch's notifier is running. Daemons running: north."
    ]
    assert not desk.start(daily_message="12:30").hears(running=["north"])
    assert len(desk.hears(after_s=24 * HOUR_S, running=["north"])) == 1
