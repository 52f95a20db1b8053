import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from daemon.checks import site_files, stream
from ingest.rows import Layout
from slabwatch.site.config import load_site
from tests.support.processes import write_site
from tests.support.wire import Interrogator, data, header, noise


@contextmanager
def streaming(endpoint, message, welcome=None):
    """Sends `message(first_row)` for each 100 rows, at about 2,000 rows a second."""
    stop = threading.Event()

    def send():
        with Interrogator(endpoint, welcome) as interrogator:
            for row in range(0, 10**9, 100):
                interrogator.subscribed()
                interrogator.send(message(row))
                if stop.wait(0.04):
                    return

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def checked(cli, config):
    reports = cli("check", "-c", config, "--seconds", 0.3, "--json").json
    assert all(report["advice"] for report in reports if report["status"] != "ok")
    return {report["check"]: (report["status"], report["found"]) for report in reports}


def test_check_reports_the_layout_clipping_and_a_redis_that_loses_data(cli, redis_server, tmp_path):
    config = write_site(tmp_path, redis={"url": redis_server.url})
    rails = np.where(np.arange(40) < 3, 60, 30_000).astype(np.int16)

    def message(row):
        return data(row, noise(100, 40, seed=row).clip(-rails, rails))

    with streaming(load_site(config).source.endpoint, message, header(40, 100)):
        found = checked(cli, config)
    assert found["layout"] == ("ok", "40 channels, 2 m apart, from 0 to 78 m, at 2,000 Hz")
    assert found["clipping"][0] == "warn" and found["clipping"][1].startswith("3 of 40")
    statuses = [found[name][0] for name in ("redis", "persistence", "device", "model", "track map")]
    assert statuses == ["ok", "warn", "ok", "warn", "warn"] and "disk" in found


def test_every_fault_is_reported_and_no_secret_is_printed(cli, stopped_redis, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "MIN_WAIT_FOR_ROWS_S", 0.1)
    stopped_redis.start("--requirepass", "right")
    (tmp_path / "password").write_text("hunter2")
    (tmp_path / "ledger.csv").write_text("kind,chainage_m\ncrak,1\n")
    (tmp_path / "state/models").mkdir(parents=True)
    (tmp_path / "state/models/live").write_text("gone")
    redis = {"url": stopped_redis.url, "password_file": "password"}
    config = write_site(tmp_path, redis=redis, ledger="ledger.csv")
    found = checked(cli, config)
    assert {found[name][0] for name in ("configuration", "stream", "redis", "model")} == {"fail"}
    assert "crak" in found["configuration"][1] and "password" in found["redis"][1]
    told = cli("check", "-c", config, "--seconds", 0.1, "--strict")
    assert told.status == 1 and "hunter2" not in told.out + told.err


def test_two_bad_tables_are_both_reported_and_the_stream_is_not_blamed(cli, tmp_path):
    (tmp_path / "ties.csv").write_text("fibre_m,chainage_m\n0,0\n")
    config = write_site(tmp_path, ledger="absent.csv", track_map="ties.csv")
    with streaming(load_site(config).source.endpoint, lambda row: data(row, noise(100, 40)), header(40, 100)):
        reports = cli("check", "-c", config, "--seconds", 0.3, "--json").json
    ledger, ties = (report["found"] for report in reports if report["status"] == "fail")
    assert "absent.csv" in ledger and "ties.csv" in ties
    assert {"layout", "rate", "clipping"} <= {report["check"] for report in reports}


def test_raw_rows_at_another_rate_than_configured_fail(cli, tmp_path):
    config = write_site(tmp_path, source={"protocol": "raw", "channels": 40, "spacing_m": 2, "rate_hz": 8000})
    with streaming(load_site(config).source.endpoint, lambda row: noise(100, 40, seed=row).tobytes()):
        status, found = checked(cli, config)["rate"]
    assert status == "fail" and "of 8,000 declared" in found


@pytest.mark.parametrize(("dtype", "deviation"), [("i2", 1), ("i2", 20), ("u2", 20), ("f4", 1e-9)])
def test_noise_is_not_taken_for_clipping_nor_a_dead_channel_for_either(dtype, deviation):
    extremes, rng = stream.Extremes(Layout.even(2000, 50, 1)), np.random.default_rng(0)
    for rows in (1, 1, 10, 2000, 100):
        samples = (rng.normal(0, deviation, (rows, 50)) + 8000 * (dtype == "u2")).astype(dtype)
        samples[:, 0] = np.nan if dtype == "f4" else 0
        extremes.add(samples)
    assert (extremes.clipped, extremes.dead) == (0, 1)


def test_a_site_with_no_zone_on_a_computer_that_has_one_is_warned(site_file, monkeypatch):
    def warnings():
        return [
            each
            for each in site_files.configuration(load_site(site_file), site_file)
            if "timezone" in str(each)
        ]

    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "CST-8")
            time.tzset()
            assert "+0800" in str(warnings())
            site_file.write_text("name: line\ntimezone: UTC")
            assert not warnings()
    finally:
        time.tzset()
