import json
import socket

import pytest
import redis

from slabwatch import delivery, events
from slabwatch.cases.system import Fault
from slabwatch.config import Redis
from slabwatch.errors import SlabwatchError
from slabwatch.store import outbox
from slabwatch.store.cases import save_case
from slabwatch.store.database import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state") as store:
        yield store


def case(site="north", time=1.8e9):
    return Fault("silence", time, "").as_case(site, False, "unmapped")


def queue(store, case, change="raised"):
    outbox.queue(store, events.ALERTS, events.alert(case, change, case.updated_at, None))


def test_a_backlog_waits_for_redis_and_then_goes_in_order(store, stopped_redis):
    cases = [case(time=1.8e9 + second) for second in range(delivery.BATCH + 5)]
    with store.transaction():
        for each in cases:
            queue(store, each)
    with delivery.connect(Redis(url=stopped_redis.url)) as client:
        with pytest.raises(redis.ConnectionError):
            delivery.deliver(store, client)
        stopped_redis.start()
        assert [delivery.deliver(store, client) for _ in range(3)] == [delivery.BATCH, 5, 0]
    assert [event["subject"] for event in stopped_redis.events(events.ALERTS)] == [each.id for each in cases]


def test_a_redis_that_never_answers_times_out_and_nothing_is_forgotten(store):
    queue(store, case())
    with socket.create_server(("127.0.0.1", 0)) as mute:
        settings = Redis(url=f"redis://127.0.0.1:{mute.getsockname()[1]}/0")
        with delivery.connect(settings, 0.1) as client, pytest.raises(redis.TimeoutError):
            delivery.deliver(store, client)
    assert outbox.backlog(store) == 1


def test_a_closed_case_leaves_the_hash(store, redis_server):
    raised, client = case(), redis_server.client
    queue(store, raised)
    delivery.deliver(store, client)
    assert json.loads(client.hget(events.OPEN, raised.id))["state"] == "open"
    raised.state = "cleared"
    queue(store, raised, "cleared")
    delivery.deliver(store, client)
    assert client.hgetall(events.OPEN) == {}


def test_mirroring_mends_this_sites_part_of_the_hash_and_no_other(store, redis_server):
    own, stale, others = case(), case(time=0), case("north-2")
    save_case(store, own)
    redis_server.client.hset(events.OPEN, mapping={stale.id: "{}", others.id: "{}"})
    delivery.mirror_open_cases(store, redis_server.client, "north")
    assert set(redis_server.client.hkeys(events.OPEN)) == {own.id, others.id}


def test_an_unknown_option_in_the_url_is_refused(stopped_redis):
    with pytest.raises(SlabwatchError, match=r"redis\.url.*colour"):
        delivery.connect(Redis(url=f"{stopped_redis.url}?colour=red"))
