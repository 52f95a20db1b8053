import json
import os
import subprocess
import time

import numpy as np
import pytest

from simulator.demo import command, interrogator
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import SILENCE, Fault
from slabwatch.site.config import load_site
from slabwatch.store.cases import Change, announce
from slabwatch.store.database import Store
from slabwatch.times import DAY_S, parse_time
from tests.support.processes import SLABWATCH, needs


def test_the_demo_reads_its_defect_back_from_redis_and_leaves_nothing(tmp_path):
    needs("redis-server")
    scratch = tmp_path.parent / "demo"  # short, for the sake of the socket's path
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    done = subprocess.run(
        [*SLABWATCH, "demo", "--once"], capture_output=True, text=True, env=environment, timeout=900
    )
    assert done.returncode == 0, done.stderr
    assert (
        "simulated" in done.stdout.splitlines()[0] and done.stdout.count("ALERT, read back from Redis") == 1
    )
    assert "status page is at http://127.0.0.1:" in done.stdout
    event, _ = json.JSONDecoder().raw_decode(done.stdout[done.stdout.index("{") :])
    assert (event["type"], event["data"]["origin"]) == ("slabwatch.case.raised", "das")
    assert parse_time(event["data"]["raised_at"]) < time.time()
    assert event["data"]["model_version"] and not list(scratch.glob("slabwatch-demo-*"))


def test_with_no_redis_server_the_demo_says_so_and_reads_the_store(site_file, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert command._start_redis(None) is None and "store alone" in capsys.readouterr().out
    site = load_site(site_file)
    batches = command._from_store(site, 0)
    assert next(batches) == []
    case = Fault(SILENCE, 10, "").as_case(site.name, False, "unmapped")
    with Store(site.state_dir) as store:
        announce(store, case, Change(case.id, 10, "raised", None, ""), publish=False, terms=SiteTerms())
    assert [event["subject"] for event in next(batches)] == [case.id]
    batches.close()


def test_the_demo_trains_on_the_same_days_whatever_the_clock_says(monkeypatch):
    monkeypatch.setattr(interrogator, "HISTORY_DAYS", 1)
    one, other = (interrogator.history(days * DAY_S) for days in (21_000.2, 21_100.9))
    np.testing.assert_array_equal(one.amplitude, other.amplitude)
    assert other.time - one.time == pytest.approx(100 * DAY_S) and one.time[-1] < 21_000 * DAY_S
