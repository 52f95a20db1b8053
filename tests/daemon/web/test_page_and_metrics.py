"""One daemon with a history, a case and a model, seen through Chromium and through Prometheus."""

import csv
import io
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from models.classifier import images
from models.classifier.bundle import Bundle, Calibration, Design, Manifest
from models.classifier.model import Model
from models.classifier.novelty import Novelty
from models.classifier.predictor import pack_weights
from simulator.features import Feature
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train
from slabwatch.cases.lifecycle import transition
from slabwatch.site.config import load_site
from slabwatch.site.users import add_user
from slabwatch.store.cases import find_case, save_case
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_GEOMETRY_JOB, LAST_TRAINING, LastGeometryJob, LastTraining
from ssl_training.promotion.registry import add_bundle
from tests.support.processes import ROOT, Daemon, fetch, free_port, needs, wait_for, write_site
from tests.support.served_pages import Visitor, chromium, fits
from tests.support.simulated_weeks import Weeks, day, replayed

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
FORMULA = '=HYPERLINK("x","y")'
WEEKS = Weeks.healthy(21, 2).plus(Feature("plain", 600.0, day(1.4)))
RATE_HZ, PATIENCE_MS = 500, 60_000
MONITORING = ROOT / "monitoring"


def untrained_model(site):
    """So sure of healthy track that it never finds anything."""
    design = Design(["no_event", "crevice"], "lenet", 1, "bands", 3, 0, None)
    manifest = Manifest(site.name, True, "2027-01-01", design, Calibration(1, [1, 1e-9], 0), [], {}, {})
    novelty = Novelty(np.zeros((3 * images.WIDTH, 1), "f4"), np.ones((1, 1), "f4"), np.ones(2, "f4"))
    return Bundle(manifest, pack_weights(Model(design), novelty))


@pytest.fixture(scope="module")
def publisher():
    layout = {"channels": WEEKS.line.channels, "rate_hz": RATE_HZ, "spacing_m": WEEKS.line.spacing_m}
    with Publisher("tcp://127.0.0.1:*", rows_per_message=1, **layout) as own:
        yield own


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, publisher):
    folder = tmp_path_factory.mktemp("watched")
    with (folder / "ledger.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("kind", "chainage_m", "note"), ("switch", 150, MARKUP), ("switch", 900, FORMULA)]
        )
    WEEKS.line.write_ties(folder / "ties.csv")
    config = write_site(
        folder,
        name="north/<1>",
        source={"endpoint": publisher.endpoint, "silence_s": 3600},
        ledger="ledger.csv",
        track_map="ties.csv",
        geometry={"inbox": "inbox"},
        tracks={"down": "increasing", "上行": "decreasing"},
        timezone="Asia/Shanghai",
    )
    site = load_site(config)
    replayed(site, simulate_scans(WEEKS.line, WEEKS.trains, WEEKS.line.seed, rate_hz=RATE_HZ))
    add_bundle(site.state_dir, untrained_model(site))
    with Daemon(config) as running:
        yield running


@pytest.fixture(scope="module")
def rows():
    """Blocks of half a second. Trains keep coming, since a slow test can miss one."""
    start = day(1.99)
    scene = Scene(tuple(Train(start + after_s, 1, 300) for after_s in range(3, 3600, 60)))
    return simulate_rows(WEEKS.line, scene, start, 3600, rate_hz=RATE_HZ, seed=WEEKS.line.seed)


@pytest.fixture(scope="module")
def flowing(daemon, publisher, rows):
    """Called with a condition, it sends rows until that holds."""

    def until(condition):
        return wait_for(lambda: publisher.publish([next(rows)], None) and condition(), 120)

    publisher.publish((next(rows) for _ in range(56)), None)
    until(lambda: daemon.metrics()["passages_total"])
    return until


@pytest.fixture(scope="module")
def browser():
    with chromium() as own:
        yield own


@pytest.fixture
def page(browser, daemon):
    """A phone's, which must log no error and ask nothing of any other address."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    expect.set_options(timeout=PATIENCE_MS)
    url = daemon.url
    page.on("console", lambda message: "net::ERR_" in message.text or faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert faults == []


def test_the_page_shows_the_train_on_the_waterfall_and_leads_to_the_case(flowing, page):
    flowing(lambda: page.locator("canvas").get_attribute("data-trains") in ("1", "2", "3"))
    flowing(lambda: "needs a look" in page.inner_text("h1"))
    pixels = "canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data"
    reds = f"canvas => {pixels}.filter((value, index) => index % 4 == 0 && value > 200).length"
    flowing(lambda: page.locator("canvas").evaluate(reds) > 50)
    flowing(lambda: {"299", "300", "301"} & set(page.locator("#passages td.number").all_inner_texts()))
    assert page.locator("svg.line .pin").count() == 1 and page.locator("svg.line .asset").count() == 2
    assert fits(page)

    page.click(".cases a")
    expect(page.locator("h1")).to_contain_text("Unnamed change at K0+")
    assert page.locator("#trend .dots").first.get_attribute("d").count("M") > 20
    assert page.locator("#profile .cased").count() >= 1
    assert fits(page)


def test_a_confirmed_case_that_worsens_is_news_again_in_local_time(cli, daemon, flowing, page):
    [shown] = cli("alerts", "list", "-c", daemon.config, "--json").json
    assert cli("alerts", "confirm", shown["id"], "--kind", "crevice", "-c", daemon.config).status == 0
    flowing(lambda: "nothing new" in page.inner_text("h1"))
    with Store(load_site(daemon.config).state_dir) as store, store.transaction():
        transition(case := find_case(store, shown["id"]), "worsened", day(2))
        save_case(store, case)
    flowing(lambda: "needs a look" in page.inner_text("h1"))
    assert "Both tracks, K0+" in page.inner_text(".cases") and "UTC+08:00" in page.inner_text("#news")
    metrics = fetch(f"{daemon.url}/metrics")[1]
    assert 'track_coverage_meters{state="monitored",track="上行"}' in metrics
    assert re.search(r'open_defects\{priority="[12]",track="both"\} 1', metrics)
    assert "cases_needing_attention 1" in metrics


def saved_ledger(daemon):
    return list(csv.DictReader(io.StringIO(fetch(f"{daemon.url}/ledger.csv")[1])))


def test_the_csv_says_not_monitored_as_soon_as_rows_stop(daemon, flowing):
    flowing(lambda: {row["coverage"] for row in saved_ledger(daemon)} == {"monitored"})
    wait_for(lambda: "No rows are arriving" in fetch(daemon.url)[1])
    assert not daemon.metrics()["open_cases:system"]
    said = {(row["coverage"], row["why"]) for row in saved_ledger(daemon)}
    assert said == {("not monitored", "no rows are arriving")}


def test_notes_stay_text_on_the_pages_and_in_the_csv(cli, daemon, page):
    expect(page.locator("#ledger .note")).to_have_text([MARKUP, FORMULA])
    with page.expect_download() as download:
        page.click("text=CSV")
    saved = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert [row["note"] for row in saved] == [MARKUP, f"'{FORMULA}"]

    page.click(".cases a")
    [case] = cli("alerts", "list", "-c", daemon.config, "--json").json
    assert cli("alerts", "acknowledge", case["id"], "-c", daemon.config, "--note", MARKUP).status == 0
    page.reload()
    expect(page.locator(".note")).to_have_text(MARKUP)
    assert page.locator("main img").count() == 0


def test_a_verdict_from_the_page_reaches_the_daemon_and_a_flood_of_guesses_costs_no_row(cli, daemon, flowing):
    add_user(load_site(daemon.config).state_dir, "Li", "correct horse")
    flowing(lambda: True)
    with ThreadPoolExecutor(4) as crowd:
        guesses = [crowd.submit(Visitor(daemon.url).sign_in, f"user {n}", "a guess") for n in range(12)]
        flowing(lambda: all(guess.done() for guess in guesses))
    assert {guess.result().status for guess in guesses} == {403}
    (visitor := Visitor(daemon.url)).sign_in("Li", "correct horse")
    [case] = cli("alerts", "list", "-c", daemon.config, "--json").json
    assert (
        visitor.submit(f"/case?{urlencode({'id': case['id']})}", "/act", action="acknowledged").status == 303
    )
    assert daemon.metrics().items() >= {"rows_lost_total": 0, "cases_needing_attention": 0}.items()
    assert "correct horse" not in str(daemon.logs())


def test_odd_requests_are_answered_in_words(daemon):
    assert fetch(f"{daemon.url}/case?id=none")[0] == 404
    assert fetch(f"{daemon.url}/waterfall.json?after=x:-1")[0] == 200
    assert not daemon.logged("request failed")


def queries():
    dashboard = json.loads((MONITORING / "grafana/dashboards/slabwatch.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield target["expr"].replace("$site", ".*").replace("$__rate_interval", "1m")


def test_prometheus_scrapes_it_and_every_query_of_the_dashboard_has_data(daemon, flowing, tmp_path):
    needs("prometheus", "promtool")
    with Store(load_site(daemon.config).state_dir) as store:
        LAST_TRAINING.write(store, LastTraining(time.time(), "skipped", None))
        LAST_GEOMETRY_JOB.write(store, LastGeometryJob(time.time()))
    exposition = fetch(f"{daemon.url}/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=exposition, text=True, check=True)
    rules = yaml.safe_load((MONITORING / "slabwatch.rules.yml").read_text())["groups"][0]["rules"]
    named = {name for rule in rules for name in re.findall(r"slabwatch_\w+", rule["expr"])}

    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    del config["alerting"]
    config["global"] = {"scrape_interval": "1s"}
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [daemon.url.removeprefix("http://")]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}")

    def has_data(query):
        try:
            status, text = fetch(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
        except OSError:
            return False
        assert status in (200, 503), text
        return status == 200 and json.loads(text)["data"]["result"]

    with subprocess.Popen(["prometheus", *options], cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: has_data("rate(up[1m])"), 120)
            assert [query for query in (*queries(), *named) if not has_data(query)] == []
        finally:
            server.kill()


def test_a_crowd_of_readers_costs_no_row(daemon, flowing):
    flowing(lambda: True)
    paths = ["/", "/waterfall.json", "/metrics", "/ledger.csv"] * 10
    with ThreadPoolExecutor(8) as crowd:
        answers = [crowd.submit(fetch, daemon.url + path) for path in paths]
        flowing(lambda: all(answer.done() for answer in answers))
    assert {answer.result()[0] for answer in answers} == {200}
    assert daemon.metrics().items() >= {"rows_lost_total": 0, "frames_dropped_total": 0}.items()


def test_the_page_is_plainly_stale_when_the_daemon_is_gone(daemon, page):
    expect(page.locator("#stale")).to_be_hidden()
    assert daemon.stop() == 0
    expect(page.locator("#stale")).to_be_visible()
    assert page.title().startswith("NO CONTACT")
