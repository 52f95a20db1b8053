"""Today's commands open, and go on with, a simulated site that the release of commit c053e25 stored.

`version-1/make_site.py` made the site and says what it holds. A failure here means that a user's stored data
would not survive the upgrade, so mend the code or its migration, and leave the files as they are.
"""

import copy
import json
import lzma
import tarfile
from pathlib import Path

import pytest
import yaml

from slabwatch.site.config import load_site
from slabwatch.site.state import SiteState
from slabwatch.store.database import Store
from slabwatch.tables.ledger import read_ledger

FILES = Path(__file__).parent / "version-1"
RELEASE = json.loads(lzma.decompress((FILES / "printed.json.xz").read_bytes()))
PRINTED = RELEASE["commands"]
"""The objects that each listing command of the release printed, by the command's words."""
RELEASED_CASES = PRINTED["alerts list --all"]
NEWEST_SCAN = PRINTED["coverage"][0]["newest_scan"]
MODEL_VERSION = PRINTED["models list"][0]["version"]
NEW_DEFECT_M = 1140


@pytest.fixture
def unpacked(tmp_path):
    """A folder that holds the site, its backup and one further inspection."""
    with tarfile.open(FILES / "site.tar.xz") as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    return tmp_path / "unpacked"


@pytest.fixture
def config(unpacked):
    """The site's configuration, without the address of a Redis that no test owns."""
    path = unpacked / "site" / "site.yaml"
    set_redis(path, None)
    return path


@pytest.fixture
def listing(cli, config):
    """Runs a command on the site, and returns the objects that it prints."""
    return lambda *words: cli(*words, "-c", config, "--json").json


def set_redis(config, section):
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | {"redis": section}))


def released_case(origin, state):
    [case] = [case for case in RELEASED_CASES if (case["origin"], case["state"]) == (origin, state)]
    return case


def assert_contains(today, released, where):
    """Every released key keeps its value. Keys may be added, a `reason` reworded and a summary filled in."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in today, f"{where}: {key} is missing"
            if key == "reason":
                assert bool(today[key]) == bool(value), f"{where}: {key}"
            elif (key, value) == ("summary", "") and today[key]:
                assert today["position"] in today[key], f"{where}: {key}"
            else:
                assert_contains(today[key], value, f"{where}: {key}")
    elif isinstance(released, list):
        assert len(today) == len(released), where
        for index, (new, old) in enumerate(zip(today, released, strict=True)):
            assert_contains(new, old, f"{where}[{index}]")
    else:
        assert today == released, where


def assert_prints_as_released(cli, config, *, compare_revisions):
    for command, released in copy.deepcopy(PRINTED).items():
        if command.startswith("history"):
            # The time since the newest scan is listed as not monitored, and ends at the moment of asking.
            [until_now] = [gap for gap in released[0]["unmonitored"] if gap["start"] == NEWEST_SCAN]
            del until_now["end"]
        if not compare_revisions:
            for case in released[0]["cases"] if command.startswith("history") else released:
                case.pop("revision", None)
        assert_contains(cli(*command.split(), "-c", config, "--json").json, released, command)


def test_the_site_holds_every_origin_and_state_of_case():
    states = {"open", "acknowledged", "shelved", "confirmed", "cleared", "dismissed", "repaired"}
    for origin in ("das", "geometry"):
        assert {case["state"] for case in RELEASED_CASES if case["origin"] == origin} == states
    system = {case["kind"] for case in RELEASED_CASES if case["origin"] == "system"}
    assert system == {"splice", "silence", "layout_changed"}
    assert released_case("das", "open")["linked"] == [released_case("geometry", "open")["id"]]


def test_every_listing_prints_all_that_the_release_printed(cli, config):
    assert_prints_as_released(cli, config, compare_revisions=True)


def test_every_released_case_gets_a_named_track_and_can_be_acted_on(cli, config, listing):
    config.write_text(config.read_text() + "tracks: {down: increasing, up: decreasing}\n")
    names = {"increasing": "down", "decreasing": "up", "both": "both"}
    for case, old in zip(listing("alerts", "list", "--all"), RELEASED_CASES, strict=True):
        assert case["track"] == (names.get(old["direction"]) or old["detail"].get("track"))
        assert case["summary"] and case["priority"] in (1, 2, 3)
        assert case["needs_attention"] == (old["state"] == "open")
    for state in ("dismissed", "repaired"):
        assert cli("alerts", "reopen", name := released_case("das", state)["id"], "-c", config).status == 0
        assert name in [case["id"] for case in listing("alerts", "list")]


def test_the_unsent_events_reach_redis_in_order_with_their_ids(cli, config, redis_server):
    set_redis(config, {"url": redis_server.url})
    case = released_case("das", "open")
    assert cli("alerts", "acknowledge", case["id"], "--by", "duty engineer", "-c", config).status == 0

    *alerts, acknowledgement = redis_server.events("slabwatch:alerts")
    sent = {"slabwatch:alerts": alerts, "slabwatch:passages": redis_server.events("slabwatch:passages")}
    for stream, events in sent.items():
        assert events
        assert_contains(events, [event for name, event in RELEASE["outbox"] if name == stream], stream)
    assert acknowledgement["id"] == f"{case['id']}:{case['revision'] + 1}"


def test_verdicts_stay_in_force_and_only_the_new_defect_is_raised(listing):
    [summary] = listing("replay", FILES / "next-days.npz")
    assert (summary["passages_skipped"], summary["cases_raised"]) == (0, 1)
    cases = {case["id"]: case for case in listing("alerts", "list", "--all")}

    # The dismissed defect is still in these scans, and so is the open one.
    old_cases = {old["id"]: cases.pop(old["id"]) for old in RELEASED_CASES}
    assert [case["state"] for case in old_cases.values()] == [old["state"] for old in RELEASED_CASES]
    for state in ("open", "acknowledged", "shelved", "confirmed"):
        old = released_case("das", state)
        assert old_cases[old["id"]]["trains_for"] > old["trains_for"] + 50
    assert old_cases[released_case("das", "confirmed")["id"]]["kind"] == "cracking"

    [new] = cases.values()
    assert (new["origin"], new["state"]) == ("das", "open")
    assert new["chainage_m"] == pytest.approx(NEW_DEFECT_M, abs=5)
    # The defect appears before the first train of 14 June, at 06:00, so stored baselines find it at once.
    assert "2025-06-14T06" < new["raised_at"] < "2025-06-14T10"


def test_a_ledger_that_is_now_refused_neither_stops_the_daemon_nor_is_dropped(config):
    site = load_site(config)
    listed = read_ledger(site.ledger, site)
    site.ledger.write_text("kind,chainage_m,found,next visit\ncrevice,450,2025-03-25,2026-04-02")
    with Store(site.state_dir) as store:
        state = SiteState(site, store, unattended=True)
    assert listed and state.knowledge.ledger == listed
    [refusal] = state.refusals
    assert "next visit" in refusal


def test_the_model_scores_new_trains_under_its_released_version(listing):
    listing("replay", FILES / "next-days.npz")
    [new] = [case for case in listing("alerts", "list") if case["raised_at"] > NEWEST_SCAN]
    assert new["model_version"] == MODEL_VERSION
    assert "network" in new["detectors"]

    def last_prediction(chainage_m):
        [history] = listing("history", chainage_m, "--since", "2025-06-15")
        return [train["defect"] for train in history["trains"] if train["defect"] is not None][-1]

    assert last_prediction(NEW_DEFECT_M) > 0.5 > last_prediction(780)


def test_a_further_inspection_follows_the_stored_arches(listing, unpacked):
    listing("geometry", "detect", unpacked / "2025-06-22.csv")
    arches = listing("geometry", "arches")
    for arch, old in zip(arches, PRINTED["geometry arches"], strict=True):
        assert (arch["case"], arch["state"]) == (old["case"], old["state"])
        assert_contains(arch["history"][: len(old["history"])], old["history"], arch["position"])

    case_id = released_case("geometry", "open")["id"]
    [grown] = [arch for arch in arches if arch["case"] == case_id]
    assert [reading["growth_mm"] for reading in grown["history"]] == pytest.approx([2.5, 3.5, 5], abs=0.4)
    assert listing("alerts", "show", case_id)[0]["record"][-1]["change"] == "worsened"


def test_the_inbox_does_not_take_its_file_again(cli, config):
    assert (config.parent / "inbox" / "2025-06-12.csv").exists()
    outcome = cli("geometry", "inbox", "--wait-s", 0, "-c", config)
    assert (outcome.status, outcome.out) == (0, "")


def test_the_recording_replays_with_no_options(listing, config):
    [summary] = listing("replay", *(config.parent / "state" / "recordings").glob("*.npy"))
    assert (summary["rows"], summary["channels"], summary["passages"]) == (6400, 80, 1)
    passage = listing("passages")[-1]
    assert passage["start"].startswith("2025-06-13T07:12")
    assert (passage["direction"], passage["speed_kmh"]) == ("increasing", pytest.approx(300, rel=0.05))


def test_the_backup_restores_on_a_new_computer_and_shows_the_same(cli, unpacked, tmp_path):
    config = tmp_path / "restored" / "site.yaml"
    assert cli("restore", unpacked / "backup", "-c", config).status == 0
    for name in ("site.yaml", "ledger.csv", "ties.csv"):
        assert (config.parent / name).read_bytes() == (unpacked / "site" / name).read_bytes()
    set_redis(config, None)

    # A restore moves each revision ahead, so that consumers do not drop later alerts as repeats.
    assert_prints_as_released(cli, config, compare_revisions=False)
    cases = cli("alerts", "list", "--all", "-c", config, "--json").json
    assert all(new["revision"] > old["revision"] for new, old in zip(cases, RELEASED_CASES, strict=True))
