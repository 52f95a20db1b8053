import json
import re
import socket

import pytest
import redis

from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import Fault
from slabwatch.errors import SlabwatchError
from slabwatch.publishing import connection, events, outbox_batches
from slabwatch.site.config import Redis
from slabwatch.store import outbox
from slabwatch.store.cases import save_case
from slabwatch.store.database import Store
from tests.support.processes import ROOT, certificate


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state") as store:
        yield store


def case(site="north", time=1.8e9):
    return Fault("silence", time, "").as_case(site, False, "unmapped")


def queue(store, case, change="raised"):
    outbox.queue(store, events.ALERTS, events.alert(case, change, case.updated_at, None, SiteTerms()))


def test_a_backlog_waits_for_redis_and_then_goes_in_order(store, stopped_redis):
    cases = [case(time=1.8e9 + second) for second in range(outbox_batches.BATCH + 5)]
    with store.transaction():
        for each in cases:
            queue(store, each)
    with connection.connect(Redis(url=stopped_redis.url)) as client:
        with pytest.raises(redis.ConnectionError):
            outbox_batches.deliver(store, client, Redis())
        stopped_redis.start()
        assert [outbox_batches.deliver(store, client, Redis()) for _ in range(3)] == [
            outbox_batches.BATCH,
            5,
            0,
        ]
    assert [event["subject"] for event in stopped_redis.events(events.ALERTS)] == [each.id for each in cases]


def test_a_redis_that_never_answers_times_out_and_nothing_is_forgotten(store):
    queue(store, case())
    with socket.create_server(("127.0.0.1", 0)) as mute:
        settings = Redis(url=f"redis://127.0.0.1:{mute.getsockname()[1]}/0")
        with connection.connect(settings, 0.1) as client, pytest.raises(redis.TimeoutError):
            outbox_batches.deliver(store, client, Redis())
    assert outbox.backlog(store) == 1


def test_a_closed_case_is_removed_from_the_hash_of_open_cases(store, redis_server):
    raised, client = case(), redis_server.client
    queue(store, raised)
    outbox_batches.deliver(store, client, Redis())
    assert json.loads(client.hget(events.OPEN, raised.id))["state"] == "open"
    raised.state = "cleared"
    queue(store, raised, "cleared")
    outbox_batches.deliver(store, client, Redis())
    assert client.hgetall(events.OPEN) == {}


def test_mirroring_mends_this_sites_part_of_the_hash_and_no_other(store, redis_server):
    own, stale, others = case(), case(time=0), case("north-2")
    save_case(store, own)
    redis_server.client.hset(events.OPEN, mapping={stale.id: "{}", others.id: "{}"})
    outbox_batches.mirror_open_cases(store, redis_server.client, "north", SiteTerms())
    assert set(redis_server.client.hkeys(events.OPEN)) == {own.id, others.id}


def test_an_unknown_option_in_the_url_is_refused(stopped_redis):
    with pytest.raises(SlabwatchError, match=r"redis\.url.*colour"):
        connection.connect(Redis(url=f"{stopped_redis.url}?colour=red"))


def test_streams_are_trimmed(store, redis_server):
    with store.transaction():
        for second in range(600):
            queue(store, case(time=second))
    while outbox_batches.deliver(store, redis_server.client, Redis(max_entries=100)):
        pass
    kept = redis_server.events(events.ALERTS)
    assert 100 <= len(kept) <= 200 and kept[-1]["subject"] == case(time=599).id


def test_a_second_site_of_the_same_name_learns_where_the_first_runs(store, redis_server, tmp_path):
    client = redis_server.client
    assert outbox_batches.site_with_same_name(store, client, "north", claim=True) is None
    with Store(tmp_path / "other") as other:
        assert outbox_batches.site_with_same_name(other, client, "south", claim=True) is None
        assert outbox_batches.site_with_same_name(other, client, "north", claim=True).endswith(
            str(store.folder)
        )
    assert outbox_batches.site_with_same_name(store, client, "north", claim=True) is None


def test_over_tls_with_a_password_from_a_file_and_only_to_a_trusted_server(store, stopped_redis, tmp_path):
    cert, key = certificate(tmp_path)
    files = ("--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
    stopped_redis.start(*files, "--requirepass", "p@ss/word#1", tls=True)
    (tmp_path / "password").write_bytes("p@ss/word#1\r\n".encode("utf-8-sig"))
    url = stopped_redis.url.replace("redis:", "rediss:")
    settings = Redis(url=url, password_file=tmp_path / "password", ca_file=cert, cert_file=cert, key_file=key)
    queue(store, case())
    for change in ({"ca_file": None}, {"url": url.replace("127.0.0.1", "localhost")}):
        doubting = connection.connect(settings.model_copy(update=change), 30)
        with doubting, pytest.raises(redis.ConnectionError, match="certificate verify failed"):
            outbox_batches.deliver(store, doubting, settings)
    with connection.connect(settings, 30) as client:
        assert outbox_batches.deliver(store, client, settings) == 1 == client.xlen(events.ALERTS)


def test_the_manuals_acl_is_enough(store, redis_server):
    [rules] = re.findall(r"(?m)^user slabwatch (.*)", (ROOT / "docs/deploying.md").read_text())
    redis_server.client.execute_command("ACL", "SETUSER", "slabwatch", *rules.split())
    settings = Redis(url=redis_server.url.replace("//", "//slabwatch:PASSWORD@").replace("/0", "/1"))
    queue(store, case())
    with connection.connect(settings, 30) as client:
        assert outbox_batches.deliver(store, client, settings) == 1
        assert outbox_batches.site_with_same_name(store, client, "north", claim=True) is None
        outbox_batches.mirror_open_cases(store, client, "north", SiteTerms())
        assert client.ping() and client.info() and client.xread({events.ALERTS: "0"}, block=1)


def test_a_redis_that_quotes_the_password_back_is_not_repeated(stopped_redis):
    stopped_redis.start("--rename-command", "AUTH", "")
    client = connection.connect(Redis(url=stopped_redis.url.replace("//", "//:hunter2@")), 30)
    with client, pytest.raises(redis.RedisError, match="hunter2") as refusal:
        client.ping()
    assert "AUTH" in connection.cause(refusal.value) and "hunter2" not in connection.cause(refusal.value)
