"""A real daemon whose store was lost with the computer's disk, and then loses another while it runs."""

import shutil

from daemon.checks.computer import device
from daemon.checks.running_daemon import running_daemon
from daemon.service.lost_store import report_if_lost
from slabwatch.publishing.events import ALERTS, OPEN
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from tests.support.processes import Daemon, wait_for, write_site
from tests.support.wire import Interrogator, data, header, noise


def test_the_daemon_reports_a_lost_store_keeps_redis_cases_and_answers_check(
    cli, redis_server, tmp_path, monkeypatch
):
    config = write_site(tmp_path / "site", source={"silence_s": 3600}, redis={"url": redis_server.url})
    site, client = load_site(config), redis_server.client
    client.hset(OPEN, mapping={"test-1234567": "{}", "other-1234567": "{}"})

    def asked():
        [result] = running_daemon(site)
        return result.status, result.found

    with Daemon(config) as daemon:
        [alert] = wait_for(lambda: redis_server.events(ALERTS))
        assert alert["data"]["kind"] == "store_lost" and "slabwatch restore" in alert["data"]["summary"]
        assert client.hlen(OPEN) == 3
        assert cli("alerts", "dismiss", alert["subject"], "-c", config).status == 0
        wait_for(lambda: client.hkeys(OPEN) == ["other-1234567"])

        assert asked() == ("fail", f"it gets no rows from {daemon.endpoint}")
        with Interrogator(daemon.endpoint, header(60, 200)) as interrogator:
            wait_for(interrogator.subscribed)
            rows = iter(range(0, 10**9, 200))
            wait_for(lambda: interrogator.send(data(next(rows), noise(200, 60))) or asked()[0] == "ok")
        assert "the daemon is running on the" in next(device(site)).found
        monkeypatch.setattr("models.classifier.device.describe_device", lambda _: "GPU (seen by a shell)")
        assert next(device(site)).status == "warn"

        shutil.rmtree(site.state_dir)
        assert daemon.process.wait(30) == 1
    assert "not running" in asked()[1]


def test_without_redis_the_loss_is_known_from_the_marker_and_reported_once(cli, site_file):
    site = load_site(site_file)
    for expected in ([], ["store_lost"]):
        shutil.rmtree(site.state_dir, ignore_errors=True)
        with Store(site.state_dir) as store:
            report_if_lost(site, store)
            report_if_lost(site, store)
        assert [case["kind"] for case in cli("alerts", "list", "-c", site_file, "--json").json] == expected
