"""A track is monitored only while it gives its usual scans: from scans files, replayed rows, and live."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from daemon.pipeline.processor import Processor
from ingest.files.scans import open_scans_file
from simulator.effects import STILL
from simulator.line import make_line
from simulator.nuisances import Downpour
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train, timetable
from slabwatch.observations.traffic import Traffic
from slabwatch.position.track_map import TrackMap
from slabwatch.publishing.events import ALERTS
from slabwatch.reporting.coverage import DIVERTED, DROWNED, OVERDUE
from slabwatch.site.config import Site, load_site
from slabwatch.store.database import Store
from slabwatch.store.maps import correct_map
from tests.support.processes import Daemon, wait_for, write_site
from tests.support.simulated_weeks import START, day, replayed

RATE_HZ, HOUR_S, TRACKS = 500, 3600, {"down": "increasing", "up": "decreasing"}
SHORT, LONG = (
    make_line(21, length_m=length_m, channels=length_m // 5, features=(), slack=False, effects=STILL)
    for length_m in (600, 1500)
)
NOISE_DB = 17
BOTH_MONITORED = {"down": "monitored", "up": "monitored"}


class Depot:
    """A site with two named tracks, and the commands by which its engineer looks at it."""

    def __init__(self, cli, folder, line, **keys):
        self.cli, self.line, self.config = cli, line, write_site(folder, **{"tracks": TRACKS} | keys)

    def run(self, *arguments):
        return self.cli(*arguments, "-c", self.config, "--json").json

    def scans(self, first_day, last_day, choose=lambda trains: trains):
        trains = tuple(choose(timetable(21, day(first_day), last_day - first_day)))
        return simulate_scans(self.line, trains, self.line.seed, rate_hz=RATE_HZ)

    def replay(self, *arguments):
        replayed(load_site(self.config), self.scans(*arguments))
        return self

    def replay_rows(self, start, seconds):
        blocks = simulate_rows(self.line, Scene(), start, seconds, rate_hz=RATE_HZ, seed=self.line.seed)
        np.save(path := self.config.with_name("rows.npy"), np.concatenate([rows for _, rows in blocks]))
        options = "--rate-hz", RATE_HZ, "--spacing-m", self.line.spacing_m, "--start", start
        self.run("replay", path, *options)

    def states(self, at_m=100):
        """Each track's state at a place, or its reason for not being monitored."""
        return {
            name: next(part["reason"] or part["state"] for part in track["stretches"] if part["to_m"] > at_m)
            for name, track in self.run("coverage")[0]["tracks"].items()
        }

    def cases(self):
        return self.run("alerts", "list", "--all")

    def changes(self):
        [case] = self.cases()
        return [line["change"] for line in self.run("alerts", "show", case["id"])[0]["record"]]


@pytest.fixture(scope="module")
def learned():
    """The state folders of sites that have had two usual days, by their lines' lengths."""
    return {}


@pytest.fixture
def depot(cli, tmp_path, learned, tmp_path_factory):
    def make(line=SHORT, **keys):
        if line.length_m not in learned:
            folder = tmp_path_factory.mktemp("learned")
            Depot(cli, folder, line, simulated=True).replay(0, 2)
            learned[line.length_m] = folder / "state"
        shutil.copytree(learned[line.length_m], tmp_path / "state")
        return Depot(cli, tmp_path, line, simulated=True, **keys)

    return make


def down_only(trains):
    return [train for train in trains if train.direction == 1]


def test_a_direction_that_stops_is_not_monitored_and_has_one_case_until_it_runs_again(depot):
    depot = depot()
    assert depot.states() == BOTH_MONITORED
    depot.replay(2, 2.5, down_only)
    assert depot.states() == {"down": "monitored", "up": OVERDUE} and depot.cases() == []
    depot.replay(2.5, 5, down_only)
    [case] = depot.cases()
    assert (case["origin"], case["kind"], case["track"]) == ("system", "no_trains", "up")
    assert "track up" in case["summary"] and "stopped running or are too weak" in case["summary"]
    assert depot.run("coverage")[0]["monitored_m"] == 0
    depot.replay(5, 5.5)
    assert depot.states() == BOTH_MONITORED and depot.changes() == ["raised", "cleared"]
    [period] = depot.run("history", 100, "--since", day(1), "--until", day(5.5))[0]["unmonitored"]
    assert (period["track"], period["reason"]) == ("up", OVERDUE)


def test_two_trains_in_thirty_do_not_earn_it(depot):
    depot = depot().replay(2, 5, lambda trains: trains[::15])
    assert depot.states() == {"down": OVERDUE, "up": OVERDUE}
    assert depot.changes() in (["raised"], ["raised", "revised"]) and depot.cases()[0]["track"] is None


@pytest.mark.parametrize("per_day", [54, 300])
@pytest.mark.parametrize("usual_days", [0, 3])
def test_one_train_in_five_does_not_earn_it_on_any_line_even_on_the_first_day(per_day, usual_days):
    record, headway_s = Traffic(0, 1, START, START), 2 * 86_400 / per_day / (1 if usual_days else 3)
    usual_trains, overdue = round(usual_days * 86_400 / headway_s) or 24, []
    for number in range(usual_trains + 40):
        record.advance(time := START + number * headway_s)
        if number < usual_trains or (number - usual_trains) % 5 == 4:
            record.add_scan(time)
        overdue.append(record.is_overdue)
    assert not any(overdue[: usual_trains + 5]) and all(overdue[usual_trains + 25 :])


def test_a_track_that_is_lost_in_one_section_is_not_monitored_there(depot):
    depot = depot(LONG)
    site, scans = load_site(depot.config), depot.scans(2, 3)
    scans.write(path := depot.config.with_name("day.npz"))
    with Store(site.state_dir) as store:
        processor = Processor(site, store, live=True, publish=False)
        for sections, passage in open_scans_file(path).trains(processor.state.maps, site.state_dir):
            processor.process([*(sections if passage.direction == 1 else sections[:1]), passage])
    assert (depot.states(100), depot.states(1400)) == (BOTH_MONITORED, {"down": "monitored", "up": OVERDUE})
    [case] = depot.cases()
    assert (case["track"], case["from_m"], round(case["to_m"], -1)) == ("up", 1000, 1500)


def test_single_line_working_is_shown_and_raises_a_case_only_if_it_lasts(depot):
    def on_down_track(trains):
        return [replace(train, track=1) for train in trains]

    depot = depot(LONG).replay(2, 4, on_down_track)
    assert depot.states() == {"down": "monitored", "up": DIVERTED} and depot.cases() == []
    depot.replay(4, 4.4)
    assert depot.states() == BOTH_MONITORED and depot.cases() == []
    depot.replay(4.4, 8, on_down_track)
    assert depot.changes() == ["raised"] and depot.cases()[0]["detail"]["cause"] == "single_line"
    assert depot.replay(8, 9).changes() == ["raised", "cleared"]


def test_planned_work_explains_a_closed_track_which_is_still_not_monitored(depot):
    depot = depot()
    work = "work", "add", 400, 450, "--track", "up", "--start", day(2), "--until", day(4), "-c", depot.config
    assert depot.cli(*work).status == 0
    depot.replay(2, 4, down_only)
    assert depot.states()["up"] == OVERDUE
    assert depot.replay(4, 4.5).states() == BOTH_MONITORED and depot.cases() == []


def test_a_single_track_needs_the_trains_of_only_one_direction(depot):
    depot = depot(tracks={"main": "both"}).replay(2, 4, down_only)
    assert depot.states() == {"main": "monitored"} and depot.cases() == []


def test_a_dismissed_case_stays_away_and_a_thinner_timetable_becomes_usual(depot):
    def thin(trains):
        return trains[::9]

    depot = depot().replay(2, 4, thin)
    assert depot.cli("alerts", "dismiss", depot.cases()[0]["id"], "-c", depot.config).status == 0
    assert depot.states() == {"down": OVERDUE, "up": OVERDUE}
    assert depot.replay(4, 14, thin).states() == BOTH_MONITORED and len(depot.cases()) == 1


def test_a_new_map_does_not_make_a_lost_track_monitored(depot):
    depot = depot().replay(2, 3, down_only)
    with Store(depot.config.with_name("state")) as store:
        correct_map(store, TrackMap(((0, 0), (600, 600))), "test", Site(name="test"))
    depot.replay(3, 3.3, down_only)
    assert depot.states()["up"] == OVERDUE and [case["state"] for case in depot.cases()] == ["open"]


def test_rows_with_no_train_are_normal_at_night_and_not_for_days(depot):
    depot = depot()
    for hour in (0, 2, 4, 5.9):
        depot.replay_rows(day(2) + hour * HOUR_S, 2)
    assert depot.states() == BOTH_MONITORED
    depot.replay_rows(day(3), 2)  # nobody was listening, so nothing is known, and nothing is at fault
    assert depot.states() == {"down": OVERDUE, "up": OVERDUE} and depot.cases() == []
    for later in (4, 5):
        depot.replay_rows(day(later), 2)
    assert depot.changes() == ["raised"] and depot.cases()[0]["detail"]["cause"] == "every_track"


def test_live_noise_that_hides_the_far_track_is_said_at_once_and_then_raises_its_case(depot, redis_server):
    def send(start, seconds, trains=(), noise_db=0.0):
        scene = Scene(trains, (Downpour(0, START, noise_db=noise_db),))
        blocks = simulate_rows(SHORT, scene, start, seconds, rate_hz=RATE_HZ, seed=SHORT.seed)
        publisher.publish(blocks, None)

    def pair(start):
        """The down track is the far one, and its trains are 8 dB weaker."""
        return Train(start + 5, 1, 300), Train(start + 22, -1, 300)

    layout = {"channels": SHORT.channels, "rate_hz": RATE_HZ, "spacing_m": SHORT.spacing_m}
    with Publisher("tcp://127.0.0.1:*", rows_per_message=250, **layout) as publisher:
        source = {"endpoint": publisher.endpoint, "silence_s": 3600}
        depot, now = depot(source=source, redis={"url": redis_server.url}), day(2) + 6 * HOUR_S
        with Daemon(depot.config) as daemon:
            send(now, 110, (*pair(now + 30), *pair(now + 70)))
            wait_for(lambda: daemon.metrics()["passages_total"] == 4, 60)
            assert depot.states() == BOTH_MONITORED
            send(now + 110, 360, noise_db=NOISE_DB)
            wait_for(lambda: depot.states() == {"down": DROWNED, "up": "monitored"}, 60)
            assert depot.cases() == []
            for start in np.arange(now + HOUR_S, day(2.7), HOUR_S):
                send(start, 36, pair(start), NOISE_DB)
            [alert] = wait_for(lambda: redis_server.events(ALERTS), 60)
            assert daemon.stop() == 0
    assert (alert["data"]["kind"], alert["data"]["track"]) == ("no_trains", "down")
    assert f"noise floor has risen by {NOISE_DB} dB" in alert["data"]["summary"]
    assert depot.states() == {"down": DROWNED, "up": "monitored"} and depot.changes() == ["raised"]
