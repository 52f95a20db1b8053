"""The real `slabwatch notify`, with a real Redis, webhook and mail server, each of which goes down."""

import os
import socket

from daemon.checks.redis_server import redis_server as check_redis
from slabwatch.publishing.connection import connect
from slabwatch.publishing.notifiers import GROUP_PREFIX, notifier_states
from slabwatch.publishing.outbox_batches import deliver
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from tests.support.outbox import queue_alert
from tests.support.processes import RedisServer, certificate, wait_for, write_site
from tests.support.recipients import MailServer, Notifier, Webhook, made_up_alert, publish, write_settings

ACL = "~slabwatch:* &slabwatch:* +@read +@write +@transaction +@connection +publish +info"


def test_each_alert_arrives_once_whatever_has_been_down(tmp_path, redis_server):
    def arrives(number, *inboxes):
        wait_for(lambda: all(inbox.count(f"K41+{number:03}") for inbox in inboxes))

    with Webhook() as hook, MailServer() as mail:
        recipients = {"hook": {"url": f"{hook.url}/s3cr3t"}, "mail": {"url": mail.url, "to": "a@example.org"}}
        with Notifier(write_settings(tmp_path, redis_server.url, recipients)) as notifier:
            hook.stop()
            publish(redis_server.client, made_up_alert(1))
            arrives(1, mail)
            wait_for(lambda: "sent a message" in notifier.log and "not reaching hook" in notifier.log)
            assert "s3cr3t" not in notifier.log
            notifier.kill()
            mail.stop()
            hook.start()
            publish(redis_server.client, made_up_alert(2))
            notifier.start()
            arrives(2, hook)
            mail.start()
            arrives(2, mail)
            redis_server.stop()
            wait_for(lambda: "Redis cannot be read" in notifier.log)
            publish(redis_server.start().client, made_up_alert(3))
            arrives(3, hook, mail)
            notifier.process.terminate()
            assert notifier.process.wait(30) == 0
    for inbox in (hook, mail):
        assert [inbox.count(text) for text in ("K41+001", "K41+002", "K41+003", "missed")] == [1] * 4


def test_a_sites_alert_passes_a_hung_recipient_over_tls_and_others_can_tell_how_the_notifier_is(
    tmp_path, stopped_redis
):
    cert, key = certificate(tmp_path)
    tls = "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"
    stopped_redis.start(*tls, "--user", "slabwatch", "on", ">s3cr3t", *ACL.split(), tls=True)
    section = {"url": f"rediss://slabwatch:s3cr3t@127.0.0.1:{stopped_redis.port}", "ca_file": str(cert)}
    site = load_site(write_site(tmp_path / "site", redis=section))
    with (
        Webhook() as hung,
        Webhook() as hook,
        connect(site.redis, 30) as client,
        Store(site.state_dir) as store,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        hung.answering.clear()
        systemd.bind(address := f"\0slabwatch-{hook.port}")
        systemd.settimeout(30)
        environment = os.environ | {"NOTIFY_SOCKET": f"@{address[1:]}", "WATCHDOG_USEC": "4000000"}
        config = write_settings(tmp_path, section, {"a hung": {"url": hung.url}, "hook": {"url": hook.url}})
        with Notifier(config, env=environment):
            said = set()
            while not said >= {b"READY=1", b"WATCHDOG=1", b"STATUS=reading alerts"}:
                said.add(systemd.recv(1000))
            case = queue_alert(store, 0)
            deliver(store, client, site.redis)
            wait_for(lambda: hook.count(case.id))
            assert not hung.messages and notifier_states(client) == {"main": "working"}
            hung.status = 500
            hung.answering.set()
            wait_for(lambda: notifier_states(client) == {"main": "failing"})
        client.delete(f"{GROUP_PREFIX}main")  # as it expires
        assert [(each.status, each.found) for each in check_redis(site)][1] == (
            "fail",
            "the notifier 'main' is stopped",
        )


def test_a_second_notifier_stands_by_and_sentinel_is_followed(cli, tmp_path, stopped_redis):
    (tmp_path / "replica").mkdir()
    old, new, sentinel = stopped_redis, RedisServer(tmp_path / "replica"), RedisServer(tmp_path)
    (tmp_path / "sentinel.conf").write_text(f"sentinel monitor Depot 127.0.0.1 {old.port} 1\n")
    section = {"url": "redis://Depot/0", "sentinels": [f"127.0.0.1:{sentinel.port}"]}
    try:
        old.start("--repl-diskless-sync-delay", "0")
        new.start("--replicaof", "127.0.0.1", str(old.port))
        wait_for(lambda: new.client.info()["master_link_status"] == "up")
        sentinel.start(first=(tmp_path / "sentinel.conf", "--sentinel"))
        with Webhook() as hook:
            configs = [write_settings(tmp_path / each, section, {"a": {"url": hook.url}}) for each in "12"]
            with Notifier(configs[0]):
                assert "another notifier is using" in cli("notify", "-c", configs[0]).refusal
                Notifier(configs[1]).start(until="standing by").kill()
                wait_for(lambda: [each for each in sentinel.client.sentinel_slaves("Depot") if each["runid"]])
                sentinel.client.execute_command("SENTINEL", "FAILOVER", "Depot")
                wait_for(lambda: sentinel.client.sentinel_master("Depot")["port"] == new.port)
                publish(new.client, made_up_alert(1))
                wait_for(lambda: hook.count("K41+001"))
    finally:
        new.stop()
        sentinel.stop()
