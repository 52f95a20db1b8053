"""The publisher's thread against real Redis servers that change roles."""

import threading
from contextlib import contextmanager
from itertools import count
from unittest.mock import Mock

import pytest

from daemon.checks.redis_server import redis_server as check_redis
from daemon.service.health import Health
from daemon.service.redis_publisher_thread import OutboxPublisher
from slabwatch.errors import SlabwatchError
from slabwatch.publishing.events import ALERTS
from slabwatch.publishing.notifiers import GROUP_PREFIX, claim
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from tests.support.outbox import queue_alert
from tests.support.processes import RedisServer, free_port, needs, wait_for, write_site
from tests.support.wire import Link

TIMES = count()


@contextmanager
def publishing(site, metrics=None):
    """Yield the running publisher, and a function that queues an alert and returns its case's id."""

    def alert():
        case = queue_alert(store, next(TIMES))
        publisher.wake()
        return case.id

    with Store(site.state_dir) as store:
        publisher = OutboxPublisher(site, metrics or Mock(), Health(), threading.Event())
        thread = threading.Thread(target=publisher.run, args=(lambda: None,))
        thread.start()
        try:
            yield publisher, alert
        finally:
            publisher.finish(thread)


def has_alert(server, case_id):
    return case_id in [event["subject"] for event in server.events(ALERTS)]


@pytest.fixture
def servers(tmp_path):
    """Three servers that have not been started."""
    needs("redis-server")
    for name in "abc":
        (tmp_path / name).mkdir()
    made = [RedisServer(tmp_path / name) for name in "abc"]
    yield made
    for server in made:
        server.stop()


def test_delivery_follows_a_failover_behind_one_address(servers, tmp_path):
    old, new = (server.start() for server in servers[:2])
    with Link(f"tcp://127.0.0.1:{old.port}") as address:
        site = load_site(write_site(tmp_path, redis={"url": address.endpoint.replace("tcp", "redis")}))
        with publishing(site) as (publisher, alert):
            first = alert()
            wait_for(lambda: has_alert(old, first))
            old.client.replicaof("127.0.0.1", new.port)
            second = alert()
            wait_for(lambda: publisher.error)
            assert "replica" in next(check_redis(site)).advice
            address.target = ("127.0.0.1", new.port)
            wait_for(lambda: has_alert(new, second) and publisher.reachable)


def test_delivery_follows_sentinel_to_the_new_primary_at_once(servers, tmp_path):
    old, new, sentinel = servers
    old.start("--repl-diskless-sync-delay", "0")
    new.start("--replicaof", "127.0.0.1", str(old.port))
    wait_for(lambda: new.client.info()["master_link_status"] == "up")
    (tmp_path / "sentinel.conf").write_text(f"sentinel monitor Depot 127.0.0.1 {old.port} 1\n")
    sentinel.start(first=(tmp_path / "sentinel.conf", "--sentinel"))
    assert (
        "names a sentinel"
        in next(check_redis(load_site(write_site(tmp_path, redis={"url": sentinel.url})))).found
    )

    sentinels = [f"127.0.0.1:{port}" for port in (servers[0].port, sentinel.port)]  # the first is no sentinel
    misnamed = load_site(write_site(tmp_path, redis={"url": "redis://depot/0", "sentinels": sentinels}))
    assert next(check_redis(misnamed)).found.startswith("no sentinel names a working primary")
    site = load_site(write_site(tmp_path, redis={"url": "redis://Depot/0", "sentinels": sentinels}))
    assert next(check_redis(site)).status == "ok"
    with publishing(site) as (_, alert):
        first = alert()
        wait_for(lambda: has_alert(new, first))
        wait_for(lambda: [each for each in sentinel.client.sentinel_slaves("Depot") if each["runid"]])
        sentinel.client.execute_command("SENTINEL", "FAILOVER", "Depot")
        wait_for(lambda: sentinel.client.sentinel_master("Depot")["port"] == new.port)
        second = alert()  # the old primary would still take this one, and then lose it
        wait_for(lambda: has_alert(new, second))


def test_the_publisher_counts_the_notifiers_that_have_stopped_or_are_failing(redis_server, tmp_path):
    client, metrics = redis_server.client, Mock()
    for group in ("another program", *(GROUP_PREFIX + name for name in ("working", "failing", "stopped"))):
        client.xgroup_create(ALERTS, group, mkstream=True)
    claim(client, "working", "here", [])
    claim(client, "failing", "here", ["duty phone"])
    with publishing(load_site(write_site(tmp_path, redis={"url": redis_server.url})), metrics):
        assert wait_for(lambda: metrics.notifiers_down.set.call_args).args == (2,)


def test_the_publisher_says_that_cluster_is_not_supported(servers, tmp_path):
    node = servers[0].start("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    with publishing(load_site(write_site(tmp_path, redis={"url": node.url}))) as (publisher, alert):
        alert()
        assert "Cluster is not supported" in wait_for(lambda: publisher.error)


def test_with_sentinels_a_url_with_a_port_is_refused(tmp_path):
    with pytest.raises(SlabwatchError, match="names their primary"):
        load_site(write_site(tmp_path, redis={"sentinels": ["127.0.0.1:26379"]}))
