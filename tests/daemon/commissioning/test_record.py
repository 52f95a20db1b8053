import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ingest.files.recorder import QUOTA, Recorder
from ingest.files.recordings import open_recordings
from ingest.rows import Layout, Rows
from simulator.publisher import Publisher
from slabwatch.store.locks import folder_lock
from tests.support.processes import SLABWATCH, json_lines, wait_for, write_site

START_NS, ROW_NS = 1_800_000_000 * 10**9, 10**6
SAMPLES = np.random.default_rng(0).integers(-999, 999, (1000, 20)).astype(np.int16)
LAYOUT = Layout.even(1000, 20, 2)


def saved(folder):
    """Return the number of each saved file's first row, with the file's samples."""
    return [
        (
            (each.start_ns - START_NS) // ROW_NS,
            np.concatenate([rows.samples for rows in each.pieces()]).tolist(),
        )
        for each in open_recordings(sorted(folder.glob("*.npy")), None, None, None)
    ]


def test_gaps_and_new_layouts_start_new_files_and_repeats_are_dropped(tmp_path):
    with Recorder(tmp_path, 10**6) as recorder:
        for first, last in ((0, 100), (50, 200), (300, 400)):
            recorder.add(Rows(LAYOUT, START_NS + first * ROW_NS, SAMPLES[first:last]))
        recorder.add(Rows(Layout.even(1000, 5, 2), START_NS + 400 * ROW_NS, SAMPLES[:9, :5]))
        parts = ((0, SAMPLES[:200]), (300, SAMPLES[300:400]), (400, SAMPLES[:9, :5]))
        assert saved(tmp_path) == [(first, part.tolist()) for first, part in parts]


def test_the_quota_counts_earlier_recordings_and_deletes_none(cli, site_file, tmp_path):
    for quota in (10_000, 15_000):
        with Recorder(tmp_path, quota) as recorder:
            recorder.add(Rows(LAYOUT, START_NS, SAMPLES))
        assert recorder.full == QUOTA
        assert quota - 40 < sum(path.stat().st_size for path in tmp_path.glob("*.*")) <= quota
    assert len(saved(tmp_path)) == 2
    assert QUOTA in cli("record", "-c", site_file, "--out", tmp_path, "--quota-gb", 1e-5).refusal


def test_a_live_recording_replays_with_no_options(cli, tmp_path):
    with Publisher(channels=20, rate_hz=1000, spacing_m=2) as publisher, ThreadPoolExecutor() as pool:
        site_file = write_site(tmp_path, source={"endpoint": publisher.endpoint})
        pool.submit(publisher.publish, [(START_NS, SAMPLES)], None)
        with folder_lock(tmp_path / "state", "monitor"):
            (summary,) = cli("record", "-c", site_file, "--seconds", 0.75, "--json").json
    assert saved(tmp_path / "state" / "recordings") == [(0, SAMPLES[:750].tolist())]
    assert cli("replay", "-c", site_file, *summary["files"], "--json").json[0]["rows"] == 750


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_recording_cleanly(tmp_path, number):
    with Publisher(channels=20, rate_hz=1000, spacing_m=2) as publisher:
        site_file = write_site(tmp_path, source={"endpoint": publisher.endpoint})
        command = [*SLABWATCH, "record", "-c", site_file, "--out", tmp_path, "--seconds", "60", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            publisher.publish([(START_NS, SAMPLES)], None)
            wait_for(lambda: sum(path.stat().st_size for path in tmp_path.glob("*.npy")) > SAMPLES.nbytes)
            process.send_signal(number)
            (summary,) = json_lines(process.communicate(timeout=10)[0])
    assert (process.returncode, summary["stopped"]) == (0, "interrupted")
    assert saved(tmp_path) == [(0, SAMPLES.tolist())]


def test_a_pull_source_is_left_to_the_daemon(cli, tmp_path):
    source = {"protocol": "raw", "socket": "pull", "channels": 20, "spacing_m": 2, "silence_s": 0.2}
    site_file = write_site(tmp_path, source=source)
    with folder_lock(tmp_path / "state", "monitor"):
        assert "PULL" in cli("record", "-c", site_file).refusal
    assert "no rows from" in cli("record", "-c", site_file).refusal
