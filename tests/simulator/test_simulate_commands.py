import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
import zmq

from simulator.commands import app
from simulator.effects import EFFECT_NAMES
from slabwatch.errors import SlabwatchError


def simulate(*words):
    app([str(word) for word in words], result_action="return_value", exit_on_error=False)


def test_scans_writes_a_marked_site_and_overwrites_nothing(tmp_path):
    simulate("scans", tmp_path, "--days", 2, "--channels", 300, "--bands", 1)
    site = yaml.safe_load((tmp_path / "site.yaml").read_text())
    assert site["simulated"] is True
    assert (tmp_path / site["ledger"]).read_text().startswith("kind,chainage_m,found\n")
    assert (tmp_path / site["track_map"]).read_text().startswith("fibre_m,chainage_m\n")
    with np.load(tmp_path / "scans.npz") as scans:
        assert scans["simulated"]
        assert scans["amplitude"].shape == (108, len(scans["chainage_m"]))
        assert scans["time"].shape == scans["direction"].shape == scans["speed_kmh"].shape == (108,)
        assert "track" not in scans
    with pytest.raises(SlabwatchError, match="exists already"):
        simulate("scans", tmp_path)


def test_rows_publishes_what_was_asked_for(tmp_path):
    endpoint = f"ipc://{tmp_path}/s"
    options = ("--seconds", 1, "--channels", 200, "--pace", 0, "--wait-s", 10)
    with zmq.Context() as context, context.socket(zmq.SUB) as socket, ThreadPoolExecutor() as pool:
        socket.rcvtimeo, socket.linger = 60_000, 0
        socket.subscribe(b"")
        socket.connect(endpoint)
        publishing = pool.submit(simulate, "rows", endpoint, *options)
        assert json.loads(socket.recv())["simulated"] is True
        assert [len(socket.recv()) for _ in range(20)] == [8 + 100 * 200 * 2] * 20
        publishing.result()


def test_scans_takes_the_size_of_all_effects_and_of_each(tmp_path):
    def amplitude(name, *options):
        simulate("scans", tmp_path / name, "--days", 1, "--channels", 100, *options)
        with np.load(tmp_path / name / "scans.npz") as scans:
            return np.nan_to_num(scans["amplitude"])

    still = amplitude("still", "--effects", 0)
    assert (amplitude("usual") != still).any()
    assert (amplitude("stock", "--effects", 0, "--effect", "stock=2") != still).any()
    each_off = [word for name in EFFECT_NAMES for word in ("--effect", f"{name}=0")]
    np.testing.assert_array_equal(amplitude("each", *each_off), still)
    with pytest.raises(SlabwatchError, match="such as rain=2"):
        amplitude("bad", "--effect", "rain")
