import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
import zmq

from simulator.commands import app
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
        assert scans["time"].shape == scans["direction"].shape == (108,)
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
