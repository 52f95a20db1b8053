"""`check` against real servers that answer a ping, and yet would take no alert."""

import re

import pytest

from daemon.checks.redis_server import redis_server as check_redis
from slabwatch.publishing.events import ALERTS, OPEN
from slabwatch.site.config import load_site
from tests.support.processes import ROOT, free_port, write_site

[ACL] = re.findall(r"(?m)^user slabwatch (.*)", (ROOT / "docs/deploying.md").read_text())


def checked(tmp_path, url):
    [result] = [
        result for result in check_redis(load_site(write_site(tmp_path, redis={"url": url})))
        if result.check == "redis"
    ]  # fmt: skip
    return result.status, f"{result.found}; {result.advice}"


def test_the_trial_passes_with_the_manuals_acl_and_writes_and_publishes_nothing(redis_server, tmp_path):
    client = redis_server.client
    client.execute_command("ACL", "SETUSER", "slabwatch", *ACL.split())
    with client.pubsub() as subscriber:
        subscriber.subscribe(ALERTS)
        assert subscriber.get_message(timeout=30)["type"] == "subscribe"
        assert checked(tmp_path, redis_server.url.replace("//", "//slabwatch:PASSWORD@"))[0] == "ok"
        client.publish(ALERTS, "the first")
        assert subscriber.get_message(timeout=30)["data"] == "the first"
    assert client.keys() == []


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("ACL SETUSER default resetchannels", "ACL"),
        ("ACL SETUSER default -hdel -info", "ACL"),
        ("ACL SETUSER default -multi", "ACL"),
        ("CONFIG SET maxmemory 1", "maxmemory"),
        ("CONFIG SET min-replicas-to-write 1", "replicas"),
        (f"SET {OPEN} text", "holds a string"),
    ],
)
def test_a_server_that_would_refuse_an_alert_fails(redis_server, tmp_path, command, words):
    redis_server.client.execute_command(*command.split())
    status, said = checked(tmp_path, redis_server.url)
    assert status == "fail" and words in said
    assert not redis_server.client.exists(ALERTS)


@pytest.mark.parametrize("database", ["0", "1"])
def test_cluster_is_refused_in_words(stopped_redis, tmp_path, database):
    stopped_redis.start("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    status, said = checked(tmp_path, stopped_redis.url.removesuffix("0") + database)
    assert status == "fail" and "Cluster is not supported" in said
