import json
import os
import pickle
import subprocess
import sys
from contextlib import suppress

import dascore
import numpy as np
import pytest
import tables

from ingest.files import blocks, vendor
from ingest.files.recordings import open_recordings
from ingest.files.scans import open_scans_file
from slabwatch.errors import SlabwatchError
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.store.passages import newest_passages
from tests.support.processes import ROOT, write_site
from tests.support.wire import noise

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")

VENDOR_FILES = {
    "decimated_optodas.hdf5": (5000, 51),
    "febus_2.h5": (1050, 101),
    "gdr_1.h5": (10_000, 10),
    "iDAS005_tdms_example.626.tdms": (1000, 1152),
    "silixa_h5_1.hdf5": (100, 3840),
    "terra15_v5_test_file.hdf5": (2060, 43),
}
SAMPLING = ("--rate-hz", 2000, "--spacing-m", 2, "--start", "2027-03-01T12:00Z")


def seams(summary):
    return [summary[key] for key in ("gaps", "lost_rows", "repeated_rows", "restarts")]


def write_dasdae(path, samples, first_s=0):
    times = np.datetime64("2027-03-01", "ns") + np.timedelta64(first_s, "s")
    times += np.arange(len(samples)) * np.timedelta64(333_333, "ns")
    coords = {"time": times, "distance": 2.0 * np.arange(samples.shape[1])}
    dascore.Patch(data=samples.T, coords=coords, dims=("distance", "time")).io.write(path, "dasdae")


@pytest.mark.parametrize("name", VENDOR_FILES)
def test_a_vendor_file_gives_all_its_rows_and_no_passage(cli, site_file, real_data, name):
    (summary,) = cli("replay", "-c", site_file, real_data / "vendor-files" / name, "--json").json
    assert (summary["rows"], summary["channels"]) == VENDOR_FILES[name]
    assert seams(summary) == [0, 0, 0, 0]
    assert cli("passages", "-c", site_file, "--json").json == []
    assert cli("alerts", "list", "--all", "-c", site_file, "--json").json == []


@pytest.mark.parametrize("name", VENDOR_FILES)
def test_a_vendor_file_in_pieces_is_the_file_whole(cli, site_file, real_data, monkeypatch, name):
    path, (rows, channels) = real_data / "vendor-files" / name, VENDOR_FILES[name]
    for reader in (vendor, blocks):
        monkeypatch.setattr(reader, "PIECE_BYTES", 2 * channels * (rows // 6 + 1))
    (recording,) = open_recordings([path], None, None, None)
    pieces = np.concatenate([piece.samples for piece in recording.pieces()])
    np.testing.assert_array_equal(pieces, dascore.read(path)[0].data)
    assert seams(cli("replay", "-c", site_file, path, "--json").json[0]) == [0, 0, 0, 0]


def test_vendor_files_go_in_time_order_and_the_gap_between_them_is_counted(cli, site_file, tmp_path):
    write_dasdae(tmp_path / "a.h5", noise(3000), first_s=3)
    write_dasdae(tmp_path / "b.h5", noise(3000))
    (summary,) = cli("replay", "-c", site_file, tmp_path / "a.h5", tmp_path / "b.h5", "--json").json
    assert (summary["rows"], seams(summary)) == (6000, [1, 6000, 0, 0])
    said = cli("replay", "-c", site_file, tmp_path / "a.h5", tmp_path / "b.h5").out
    assert "0 cases raised, 6,000 rows missing in 1 gap." in said


@pytest.mark.parametrize("order", "CF")
def test_npy_files_in_pieces_follow_each_other_with_no_seam(cli, site_file, tmp_path, monkeypatch, order):
    monkeypatch.setattr(blocks, "PIECE_BYTES", 5000)
    np.save(tmp_path / "a.npy", np.asarray(noise(3001), order=order))
    np.save(tmp_path / "b.npy", np.asarray(noise(2000, dtype=">f8"), order=order))
    (summary,) = cli("replay", "-c", site_file, *sorted(tmp_path.glob("*.npy")), *SAMPLING, "--json").json
    assert (summary["rows"], summary["channels"], seams(summary)) == (5001, 4, [0, 0, 0, 0])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("p-1 p-10 p-2", "p-1 p-2 p-10"),
        ("day7-03 day7-01 day7-02", "day7-01 day7-02 day7-03"),
        ("235900 000000 000100", "235900 000000 000100"),
        ("h22 h23 h0 h1", "h22 h23 h0 h1"),
        ("p-1 p-10 p-30 p-4", "p-1 p-4 p-10 p-30"),
        ("evening-2 dawn-1", "evening-2 dawn-1"),
    ],
)
def test_npy_files_go_by_their_counter_and_otherwise_as_given(tmp_path, given, expected):
    paths = [tmp_path / f"{name}.npy" for name in given.split()]
    for path in paths:
        np.save(path, noise(10))
    assert [each.path.stem for each in open_recordings(paths, 2000, 2, 0)] == expected.split()


def test_a_npy_file_with_more_channels_than_rows_is_replayed_with_a_warning(cli, site_file, tmp_path):
    np.save(tmp_path / "a.npy", noise(50, 200))
    outcome = cli("replay", "-c", site_file, tmp_path / "a.npy", *SAMPLING, "--json")
    assert outcome.json[0]["rows"] == 50 and "more channels than rows" in outcome.err


PEAKS = """
import sys
from pathlib import Path
from ingest.envelope.frames import Envelope
from ingest.files import blocks, vendor
from ingest.files.recordings import open_recordings
blocks.PIECE_BYTES = vendor.PIECE_BYTES = 4 << 20
for path in sys.argv[1:]:
    Path("/proc/self/clear_refs").write_text("5")
    envelope = Envelope()
    for rows in open_recordings([Path(path)], 2000.0, 2.0, 0.0)[0].pieces():
        envelope.push(rows)
    print(envelope.counts.rows, Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_memory_does_not_grow_with_a_files_length(tmp_path):
    short = noise(10_000, 500)
    long = np.tile(short, (12, 1))
    write_dasdae(tmp_path / "short.h5", short)
    write_dasdae(tmp_path / "long.h5", long)
    np.save(tmp_path / "long.npy", long)
    np.save(tmp_path / "transposed.npy", np.asfortranarray(long))
    paths = [tmp_path / name for name in ("short.h5", "long.h5", "long.npy", "transposed.npy")]
    printed = subprocess.check_output([sys.executable, "-c", PEAKS, *paths], cwd=ROOT)
    rows, peak_kb = np.array(printed.split(), int).reshape(-1, 2).T
    assert rows.tolist() == [len(short), *[len(long)] * 3]
    assert (1024 * (peak_kb - peak_kb[0]) < long.nbytes / 3).all(), peak_kb


def test_nothing_in_an_hdf5_files_attributes_is_run(cli, site_file, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_dasdae(tmp_path / "a.h5", noise(1000))
    with tables.open_file(tmp_path / "a.h5", "a") as file:
        file.root._v_attrs.note = Marker()
    assert cli("replay", "-c", site_file, tmp_path / "a.h5", "--json").json[0]["rows"] == 1000
    assert not (tmp_path / "ran").exists()


def cut_short(path, write):
    write(path)
    path.write_bytes(path.read_bytes()[:-900])


BAD_FILES = {
    "missing.npy": lambda path: None,
    "missing.h5": lambda path: None,
    "folder.h5": lambda path: path.mkdir(),
    "empty.npy": lambda path: path.touch(),
    "empty.npz": lambda path: path.touch(),
    "empty.h5": lambda path: path.touch(),
    "text.tdms": lambda path: path.write_text("time,channel\n" * 100),
    "cut.npy": lambda path: cut_short(path, lambda path: np.save(path, noise(1000))),
    "cut.npz": lambda path: cut_short(path, lambda path: np.savez(path, **scans())),
    "cut.h5": lambda path: cut_short(path, lambda path: write_dasdae(path, noise(1000))),
    "flat.npy": lambda path: np.save(path, np.ones(50)),
    "no-rows.npy": lambda path: np.save(path, np.ones((0, 5))),
    "complex.npy": lambda path: np.save(path, np.ones((50, 5), complex)),
    "objects.npy": lambda path: np.save(path, np.ones((50, 5), object)),
    "transposed.npy": lambda path: np.save(path, np.ones((2, 300_000), np.int8)),
    "transposed-minute.npy": lambda path: np.save(path, np.ones((2, 120_000), np.int8)),
    "patch.pkl": lambda path: path.write_bytes(pickle.dumps(dascore.get_example_patch())),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_in_one_line(cli, site_file, tmp_path, name):
    BAD_FILES[name](tmp_path / name)
    assert name in cli("replay", "-c", site_file, tmp_path / name, *SAMPLING).refusal


@pytest.mark.parametrize("name", ["rows.npy", "scans.npz"])
def test_damage_anywhere_in_a_file_is_refused_in_words_or_goes_unnoticed(tmp_path, name):
    np.save(tmp_path / "rows.npy", noise())
    np.savez_compressed(tmp_path / "scans.npz", **scans(amplitude=np.ones((6, 80))))
    path, rng, read = tmp_path / name, np.random.default_rng(0), 0
    whole = path.read_bytes()
    with Store(tmp_path) as store:
        for at in range(0, len(whole), 1 + len(whole) // 400):
            path.write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
            with suppress(SlabwatchError):
                if name == "rows.npy":
                    read += bool(list(open_recordings([path], 2000, 2, 0)[0].pieces()))
                else:
                    read += bool(list(open_scans_file(path).trains(read_maps(store), tmp_path)))
    assert 0 < read < len(whole)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "give --rate-hz and --spacing-m"),
        ((*SAMPLING[:4], "--start", "noon"), "is not a time"),
        (("--rate-hz", 1e-300, *SAMPLING[2:]), "a rate of"),
        (("--rate-hz", 1e9, *SAMPLING[2:]), "a rate of"),
        (("--spacing-m", 1e30, *SAMPLING[:2], *SAMPLING[4:]), "spacing"),
        ((*SAMPLING, "--publish"), "needs a `redis` section"),
    ],
)
def test_bad_options_give_one_line(cli, site_file, tmp_path, options, cause):
    np.save(tmp_path / "rows.npy", noise(1000))
    assert cause in cli("replay", "-c", site_file, tmp_path / "rows.npy", *options).refusal


@pytest.mark.parametrize("command", [("run",), ("replay", "scans.npz")])
def test_a_bad_ledger_gives_one_line(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.savez("scans.npz", **scans())
    (tmp_path / "ledger.csv").write_text("kind,chainage_m\ncrak,100\n")
    line = cli(*command, "-c", write_site(tmp_path, ledger="ledger.csv")).refusal
    assert "ledger.csv row 2" in line and "crak" in line


def scans(**changes):
    arrays = {
        "amplitude": np.random.default_rng(0).integers(50, 200, (6, 80)).astype(float),
        "chainage_m": 1000.0 + np.arange(80),
        "time": 1.8e9 + 600 * np.arange(6),
    }
    return {name: array for name, array in (arrays | changes).items() if array is not None}


PLAIN = scans()
SCANS_VARIANTS = {
    "one band": {"amplitude": PLAIN["amplitude"][:, :, None]},
    "bytes": {"amplitude": PLAIN["amplitude"].astype(np.uint8)},
    "half precision": {"amplitude": PLAIN["amplitude"].astype(np.float16)},
    "big-endian columns": {"amplitude": np.asfortranarray(PLAIN["amplitude"].astype(">f4"))},
    "falling": {"amplitude": PLAIN["amplitude"][:, ::-1], "chainage_m": PLAIN["chainage_m"][::-1]},
    "newest first": {"amplitude": PLAIN["amplitude"][::-1], "time": PLAIN["time"][::-1]},
    "dates": {"time": PLAIN["time"].astype(int).astype("M8[s]").astype("M8[ns]")},
    "whole numbers": {"time": PLAIN["time"].astype(int), "direction": np.ones(6, np.int8)},
    "a row and a column": {"time": PLAIN["time"][:, None], "chainage_m": PLAIN["chainage_m"][None]},
    "more arrays": {"notes": np.array([{}])},
}


@pytest.mark.parametrize("variant", SCANS_VARIANTS)
def test_a_scans_file_reads_alike_however_it_was_saved(tmp_path, variant):
    np.savez_compressed(tmp_path / "scans.npz", **scans(**SCANS_VARIANTS[variant]))
    with Store(tmp_path) as store:
        found = [s for (s,), _ in open_scans_file(tmp_path / "scans.npz").trains(read_maps(store), tmp_path)]
    assert [scan.time for scan in found] == PLAIN["time"].tolist()
    np.testing.assert_array_equal(found[0].chainage_m, PLAIN["chainage_m"])
    np.testing.assert_allclose([s.level_db[0] for s in found], 20 * np.log10(PLAIN["amplitude"]), atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"time": None}, "no time"),
        ({"amplitude": PLAIN["amplitude"].T}, "points × trains"),
        ({"chainage_m": np.arange(79)}, "chainage_m must be 80 numbers"),
        ({"time": PLAIN["time"].astype(str)}, "time holds text"),
        ({"amplitude": PLAIN["amplitude"].astype(str)}, "real numbers"),
        ({"amplitude": PLAIN["amplitude"] - 150}, "linear"),
        ({"time": PLAIN["time"] * 1000}, "Unix seconds"),
        ({"time": np.full(6, 1.8e9)}, "trains 0 and 1 have the same time"),
        ({"time": np.where(np.arange(6) == 4, np.nan, PLAIN["time"])}, "time of train 4 is not finite"),
        ({"chainage_m": PLAIN["chainage_m"] / 1000}, "in metres"),
        ({"direction": np.zeros(6)}, "+1 or -1"),
        ({"speed_kmh": np.full(5, 300)}, "speed_kmh must be 6 numbers"),
        ({"speed_kmh": [300, np.nan, -300, 1, 1, 1]}, "speed_kmh of train 2 is -300"),
        ({"speed_kmh": np.full(6, np.inf)}, "speed_kmh of train 0 is inf"),
    ],
)
def test_a_bad_scans_file_gives_its_cause_and_stores_nothing(cli, site_file, tmp_path, changes, cause):
    np.savez(tmp_path / "bad.npz", **scans(**changes))
    line = cli("replay", "-c", site_file, tmp_path / "bad.npz").refusal
    assert "bad.npz" in line and cause in line
    assert cli("passages", "-c", site_file, "--json").json == []


@pytest.mark.parametrize(
    ("points", "orientation"),
    [(np.arange(80)[::-1], -1), (np.roll(np.arange(80), 30), 1), (np.arange(80).reshape(2, 40).T.ravel(), 1)],
)
def test_only_points_that_fall_throughout_turn_the_fibre_round(cli, site_file, tmp_path, points, orientation):
    arrays = scans(amplitude=PLAIN["amplitude"][:, points], chainage_m=PLAIN["chainage_m"][points])
    np.savez(tmp_path / "a.npz", **arrays)
    assert cli("replay", "-c", site_file, tmp_path / "a.npz").status == 0
    with Store(site_file.parent / "state") as store:
        assert read_maps(store).current.orientation == orientation


def test_a_file_for_each_direction_is_replayed_in_time_order(cli, site_file, tmp_path):
    np.savez(tmp_path / "up.npz", **scans())
    np.savez(tmp_path / "down.npz", **scans(time=PLAIN["time"] + 300, direction=-np.ones(6)))
    assert cli("replay", "-c", site_file, *tmp_path.glob("*.npz"), "--json").json[0]["passages"] == 12
    with Store(site_file.parent / "state") as store:
        assert [passage.direction for passage in newest_passages(store, 12)] == [-1, 1] * 6


def test_short_files_are_all_merged_with_a_long_one(cli, site_file, tmp_path):
    np.savez(tmp_path / "up.npz", **scans())
    for name, half in (("early", slice(3)), ("late", slice(3, 6))):
        parts = {"time": PLAIN["time"][half] + 300, "amplitude": PLAIN["amplitude"][half]}
        np.savez(tmp_path / f"{name}.npz", **scans(direction=-np.ones(3), **parts))
    assert cli("replay", "-c", site_file, *tmp_path.glob("*.npz")).status == 0
    with Store(site_file.parent / "state") as store:
        assert [passage.direction for passage in newest_passages(store, 12)] == [-1, 1] * 6


@pytest.mark.parametrize("on_m", [80, 30])
def test_two_stretches_of_one_section_are_refused_and_not_half_scored(cli, site_file, tmp_path, on_m):
    np.savez(tmp_path / "near.npz", **scans())
    np.savez(tmp_path / "far.npz", **scans(chainage_m=PLAIN["chainage_m"] + on_m))
    assert "join them" in cli("replay", "-c", site_file, *tmp_path.glob("*.npz")).refusal


def test_history_is_stored_once_and_is_sent_only_with_publish(cli, redis_server, tmp_path):
    config = write_site(tmp_path, redis={"url": redis_server.url})
    np.savez(tmp_path / "old.npz", **scans(time=PLAIN["time"] - 86_400))
    np.savez(tmp_path / "new.npz", **scans(direction=[1, -1] * 3))
    summaries = [
        cli("replay", "-c", config, tmp_path / name, "--json", *publish).json[0]
        for name, *publish in (["old.npz"], ["new.npz", "--publish"], ["new.npz", "--publish"])
    ]
    assert [(each["passages"], each["passages_skipped"]) for each in summaries] == [(6, 0), (6, 0), (0, 6)]
    stored = cli("passages", "-c", config, "--json").json
    sent = [event["data"] for event in redis_server.events("slabwatch:passages")]
    assert sent == [passage | {"site": "test"} for passage in stored[6:]]
    assert [passage["direction"] for passage in sent] == ["increasing", "decreasing"] * 3


def test_a_sidecar_gives_the_layout(cli, site_file, tmp_path):
    np.save(tmp_path / "rows.npy", noise(1000))
    sidecar = {"start_ns": 10**18, "rate_hz": 500, "fibre_m": [0, 5, 10, 15]}
    (tmp_path / "rows.rows.json").write_text(json.dumps(sidecar))
    assert cli("replay", "-c", site_file, *tmp_path.glob("rows.*"), "--json").json[0]["rows"] == 1000
    (tmp_path / "rows.rows.json").write_text(json.dumps(sidecar | {"rate_hz": 0}))
    assert "a rate of 0" in cli("replay", "-c", site_file, tmp_path / "rows.npy").refusal
