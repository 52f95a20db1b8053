"""Tests the TDMS reader on made-up files, one for each way in which the format can store rows."""

import struct
import tracemalloc

import numpy as np
import pytest
from structlog.testing import capture_logs

from ingest.files import blocks
from ingest.files.recordings import open_recordings
from slabwatch.errors import SlabwatchError
from tests.support.wire import noise

SAMPLES = noise(1000, 6)
START_S, FROM_1904_S = 1_800_000_000, 2_082_844_800


def text(words):
    return struct.pack("<I", len(words)) + words.encode()


def metadata(channels, chunk_rows):
    numbers = {
        "SamplingFrequency[Hz]": 3000,
        "Fibre Length Multiplier": 1,
        "MeasureLength[m]": 2 * channels,
        "StartPosition[m]": -4,
        "SpatialResolution[m]": 2,
    }
    parts = [struct.pack("<I", channels + 2), text("/"), struct.pack("<iI", -1, len(numbers) + 2)]
    parts += [text(name) + struct.pack("<Id", 0x0A, value) for name, value in numbers.items()]
    parts += [text("GPSTimeStamp"), struct.pack("<IQq", 0x44, 0, START_S + FROM_1904_S)]
    parts += [text("SystemInfomation.Devices0.SerialNum"), struct.pack("<I", 0x20), text("1")]
    parts += [text("/'Measurement'"), struct.pack("<iI", -1, 0)]
    for channel in range(channels):
        parts += [text(f"/'Measurement'/'{channel}'"), struct.pack("<IIIQI", 20, 2, 1, chunk_rows, 0)]
    return b"".join(parts)


def segment(samples, chunk_rows, interleaved=False, described=True, length=None):
    about = metadata(samples.shape[1], chunk_rows) if described else b""
    chunks = (samples[first : first + chunk_rows] for first in range(0, len(samples), chunk_rows))
    body = about + b"".join(chunk.tobytes("C" if interleaved else "F") for chunk in chunks)
    flags = 0x08 | 0x06 * described | 0x20 * interleaved
    return struct.pack("<4sIIQQ", b"TDSm", flags, 4713, length or len(body), len(about)) + body


WHOLE = {
    "interleaved": segment(SAMPLES, 1, interleaved=True),
    "one chunk": segment(SAMPLES, 1000),
    "whole chunks": segment(SAMPLES, 250),
    "a short last chunk": segment(SAMPLES, 300),
    "a short last segment": segment(SAMPLES[:900], 300) + segment(SAMPLES[900:], 100),
    "segments": segment(SAMPLES[:600], 200, True) + segment(SAMPLES[600:], 200, True, described=False),
    "stopped in a row": segment(SAMPLES, 1, True, length=2**64 - 1) + bytes(5),
    "stopped in a chunk": segment(SAMPLES, 250, length=2**64 - 1) + bytes(500),
}
DAMAGED = {
    "before its first whole row": WHOLE["one chunk"][:-6000],
    "damaged": WHOLE["interleaved"] + bytes(40),
    "change size": segment(SAMPLES[:100], 100) + segment(SAMPLES[100:], 900),
}


def opened(tmp_path, content):
    (tmp_path / "a.tdms").write_bytes(content)
    (recording,) = open_recordings([tmp_path / "a.tdms"], None, None, None)
    return recording


@pytest.mark.parametrize("form", WHOLE)
def test_rows_come_in_order_however_they_are_laid_out(tmp_path, monkeypatch, form):
    monkeypatch.setattr(blocks, "PIECE_BYTES", 4 * 6 * 70)
    recording = opened(tmp_path, WHOLE[form])
    np.testing.assert_array_equal(np.concatenate([rows.samples for rows in recording.pieces()]), SAMPLES)
    assert (recording.start_ns, recording.rows, recording.layout.rate_hz) == (START_S * 10**9, 1000, 3000)
    assert recording.layout.fibre_m.tolist() == [-4, -2, 0, 2, 4, 6]


@pytest.mark.parametrize("cause", DAMAGED)
def test_what_cannot_be_read_whole_is_refused(tmp_path, cause):
    with pytest.raises(SlabwatchError, match=cause):
        opened(tmp_path, DAMAGED[cause])


@pytest.mark.parametrize("interleaved", [False, True])
def test_the_file_is_never_held_whole(tmp_path, monkeypatch, interleaved):
    monkeypatch.setattr(blocks, "PIECE_BYTES", 100_000)
    content = segment(np.tile(SAMPLES, (500, 1)), 500_000, interleaved)
    opened(tmp_path, WHOLE["interleaved"])
    tracemalloc.start()
    rows = sum(len(rows.samples) for rows in opened(tmp_path, content).pieces())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == 500_000 and peak < len(content) / 4


@pytest.mark.parametrize(
    ("content", "rows", "missing"),
    [
        (WHOLE["interleaved"][:-125], 989, "the next 11 rows"),
        (WHOLE["whole chunks"][:-125], 750, "the next 250 rows"),
        (WHOLE["segments"][: -400 * 12 - 9], 600, "does not say"),
        (WHOLE["a short last segment"][: -100 * 12 - 9], 900, "the next 100 rows"),
    ],
    ids=["in a row", "in a chunk", "in a lead-in", "in metadata"],
)
def test_a_file_that_is_cut_short_gives_its_whole_rows_and_says_what_is_missing(
    tmp_path, content, rows, missing
):
    with capture_logs() as logs:
        recording = opened(tmp_path, content)
    np.testing.assert_array_equal(
        np.concatenate([each.samples for each in recording.pieces()]), SAMPLES[:rows]
    )
    assert missing in logs[0]["missing"]
