"""The real daemon, under a short watchdog, while it relearns its baselines after a change of map."""

import os
import socket
import sys

import numpy as np

from simulator.line import make_line
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train, timetable
from slabwatch.times import DAY_S
from tests.support.processes import Daemon, fetch, wait_for, write_site
from tests.support.wire import START_NS

START_S, RATE_HZ = START_NS // 10**9, 500
LINE = make_line(3, length_m=900, channels=200, features=(), slack=False)

# Relearning crawls for as long as the file `slow` exists, as if there were years to go through.
CRAWLING = """
import os, time
from daemon.pipeline.scoring import LineScorer
from slabwatch.cli import main
relearn = LineScorer.relearn
def crawl(self, seconds):
    slow = self.relearning is not None and os.path.exists(os.environ["SLOW"])
    time.sleep(seconds * slow)
    relearn(self, 0 if slow else seconds)
LineScorer.relearn = crawl
main()
"""


def test_it_receives_stores_and_shows_progress_and_scores_the_waiting_train_afterwards(cli, tmp_path):
    simulate_scans(LINE, timetable(3, START_S - 9 * DAY_S, 8)).write(tmp_path / "history.npz")
    assert cli("replay", "-c", write_site(tmp_path, simulated=True), tmp_path / "history.npz").status == 0
    (tmp_path / "ties.csv").write_text("fibre_m,chainage_m\n0,0\n950,950\n")
    config, slow = write_site(tmp_path, simulated=True, track_map="ties.csv"), tmp_path / "slow"
    slow.touch()
    blocks = simulate_rows(LINE, Scene((Train(START_S + 8, 1, 250),)), START_S, 35, rate_hz=RATE_HZ)
    samples = np.concatenate([rows for _, rows in blocks])
    watched = {"NOTIFY_SOCKET": f"@{tmp_path}", "WATCHDOG_USEC": "4000000", "SLOW": str(slow)}

    def last_train():
        return cli("history", 400, "-c", config, "--json").json[0]["trains"][-1]

    def told():
        return systemd.recv(4096).decode()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path}")
        systemd.settimeout(30)
        with Daemon(config, (sys.executable, "-c", CRAWLING), env=os.environ | watched) as daemon:
            wait_for(lambda: "relearning the baselines (" in told())
            wait_for(lambda: told() == "WATCHDOG=1")
            systemd.close()
            with Publisher(
                daemon.endpoint, channels=200, rate_hz=RATE_HZ, spacing_m=LINE.spacing_m
            ) as source:
                source.publish([(START_NS, samples)], pace=None)
                assert "Relearning the line" in wait_for(
                    lambda: "Relearning" in (page := fetch(daemon.url)[1]) and page
                )
            wait_for(lambda: daemon.metrics()["passages_total"] == 1)
            metrics = daemon.metrics()
            assert (metrics["relearning"], metrics["waiting_scans"], metrics["rows_lost_total"]) == (1, 1, 0)
            assert 0 < metrics["relearned_ratio"] < 1 and last_train()["sight"] == "not scored"
            slow.unlink()
            wait_for(lambda: daemon.metrics()["relearning"] == 0)
            wait_for(lambda: last_train()["change_db"] is not None)
            assert not daemon.logged("the watchdog is not fed until these stages make progress")
