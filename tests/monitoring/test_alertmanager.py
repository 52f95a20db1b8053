"""A real Prometheus and Alertmanager with the shipped files, watching a dead, a new and an old site."""

import email
import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from tests.support.processes import ROOT, fetch, free_port, needs, wait_for

MONITORING = ROOT / "monitoring"
DASHBOARD = json.loads((MONITORING / "grafana/dashboards/slabwatch.json").read_text())


def shipped(name):
    return yaml.safe_load((MONITORING / name).read_text())


@contextmanager
def running(folder, *command):
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            yield
        finally:
            server.kill()


@contextmanager
def answering(*, at_work):
    """Serve the two metrics that a new site lacks, or none, and yield the port."""
    registry = CollectorRegistry()
    if at_work:
        Gauge("slabwatch_model_info", "", ["version"], registry=registry).labels("2027-01").set(1)
        Gauge("slabwatch_last_scan_timestamp_seconds", "", registry=registry).set(time.time() - 600)
    server, _ = start_http_server(0, "127.0.0.1", registry)
    with server:
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def mail_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        yield listener


def next_mail(listener):
    """Play the server's side of one SMTP conversation."""
    with listener.accept()[0] as connection, connection.makefile("rb") as lines:
        connection.sendall(b"220 ready\r\n")
        while lines.readline() not in (b"DATA\r\n", b""):
            connection.sendall(b"250 ok\r\n")
        connection.sendall(b"354 go on\r\n")
        return email.message_from_bytes(b"".join(iter(lambda: lines.readline() or b".\r\n", b".\r\n")))


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, mail_server):
    """Only the addresses and the waits differ from the shipped files."""
    needs("prometheus", "prometheus-alertmanager")
    folder = tmp_path_factory.mktemp("monitoring")
    own, manager = (f"127.0.0.1:{free_port()}" for _ in range(2))
    config, rules, routing = map(shipped, ("prometheus.yml", "slabwatch.rules.yml", "alertmanager.yml"))
    with ExitStack() as stack:
        dead = stack.enter_context(socket.socket())
        dead.bind(("127.0.0.1", 0))
        ports = {"dead": dead.getsockname()[1]}
        ports |= {site: stack.enter_context(answering(at_work=site == "old")) for site in ("new", "old")}
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [manager]
        config["scrape_configs"][0]["static_configs"] = [
            {"targets": [f"127.0.0.1:{port}"], "labels": {"site": site}} for site, port in ports.items()
        ]
        next(rule for rule in rules["groups"][0]["rules"] if rule["alert"] == "SlabwatchDown")["for"] = "1s"
        routing["global"]["smtp_smarthost"] = f"127.0.0.1:{mail_server.getsockname()[1]}"
        routing["route"]["group_wait"] = "0s"
        for name, content in (("prometheus", config), ("slabwatch.rules", rules), ("alertmanager", routing)):
            (folder / f"{name}.yml").write_text(yaml.safe_dump(content))
        for program, *options in (
            ("prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=silences",
             f"--web.listen-address={manager}", "--cluster.listen-address="),
            ("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
             f"--web.listen-address={own}", "--rules.alert.resend-delay=1s"),
        ):  # fmt: skip
            stack.enter_context(running(folder, program, *options))
        yield f"http://{own}"


def test_a_dead_daemon_is_mailed_to_the_person_on_duty(prometheus, mail_server):
    mail = next_mail(mail_server)
    assert "SlabwatchDown" in mail["Subject"] and "dead" in mail["Subject"]
    body = b"".join(part.get_payload(decode=True) or b"" for part in mail.walk())
    assert b"the track may not be monitored" in body


def test_the_dashboard_tells_a_dead_daemon_from_a_new_site(prometheus):
    def shown(title):
        [panel] = [panel for panel in DASHBOARD["panels"] if panel["title"] == title]
        query = panel["targets"][0]["expr"].replace("$site", ".*")
        try:
            status, text = fetch(f"{prometheus}/api/v1/query?{urlencode({'query': query})}")
        except OSError:
            return None
        results = json.loads(text)["data"]["result"] if status == 200 else []
        return len(results) == 3 and (panel, {each["metric"]["site"]: each for each in results})

    _, models = wait_for(lambda: shown("Live model"), 120)
    versions = {site: each["metric"]["version"] for site, each in models.items()}
    assert versions == {"dead": "daemon down", "new": "no model", "old": "2027-01"}
    panel, ages = shown("Since the last train")
    texts = panel["fieldConfig"]["defaults"]["mappings"][0]["options"]
    assert [texts[ages[site]["value"][1]]["text"] for site in ("dead", "new")] == [
        "daemon down",
        "no train yet",
    ]
    assert 600 < float(ages["old"]["value"][1]) < 900


def test_the_dashboard_opens_on_the_provisioned_data_source():
    [source] = shipped("grafana/provisioning/datasources/slabwatch.yml")["datasources"]
    assert DASHBOARD["templating"]["list"][0]["current"] == {"text": source["name"], "value": source["uid"]}
