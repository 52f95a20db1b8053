import numpy as np
import pytest

from ingest.rows import RejectedError
from ingest.stream.continuity import ContinuityCheck
from ingest.stream.raw import RawDecoder
from slabwatch.site.config import Source
from tests.support.wire import START_NS, noise

SOURCE = Source(protocol="raw", channels=4, spacing_m=2.0, dtype="uint16")
SAMPLES = (noise(100) + 8000).astype("<u2")
ON_TIME_S = 0.05 * np.arange(1, 201)


def receive(arrivals_s):
    """Decode a message of 100 rows at each of these times. Return the blocks of rows and the row counts."""
    clock = (START_NS + round(arrival * 1e9) for arrival in arrivals_s)
    decoder, continuity = RawDecoder(SOURCE, lambda: next(clock)), ContinuityCheck()
    blocks = [rows for _ in arrivals_s for rows in decoder.decode(memoryview(SAMPLES.tobytes()))]
    blocks += decoder.idle()
    for rows in blocks:
        continuity.missing_rows(rows)
    assert continuity.counts.rows == 100 * len(arrivals_s)
    return blocks, continuity.counts


def test_rows_are_dated_by_their_count_from_the_first_arrival():
    blocks, _ = receive(ON_TIME_S)
    np.testing.assert_array_equal(blocks[0].samples, SAMPLES)
    assert [rows.start_ns - START_NS for rows in blocks] == list(range(0, 10**10, 50_000_000))


@pytest.mark.parametrize(
    "arrivals_s",
    [
        np.sort(ON_TIME_S + np.random.default_rng(0).uniform(0, 0.3, 200)),
        np.where(ON_TIME_S > 3, np.maximum(ON_TIME_S, 5 + ON_TIME_S / 100), ON_TIME_S),
        ON_TIME_S / 50,
    ],
    ids=["jitter", "held up for 2 s", "faster than the clock"],
)
def test_rows_that_all_arrive_have_no_gap(arrivals_s):
    assert receive(arrivals_s)[1].gaps == 0


def test_the_rows_time_follows_the_clock_when_their_crystal_is_slow():
    blocks, counts = receive(1.00005 * ON_TIME_S)
    assert counts.gaps == 0
    assert blocks[-1].start_ns - START_NS == pytest.approx(10.0005e9 - 5e7, abs=1000)


@pytest.mark.parametrize("missing", [12, 40, 140])
def test_falling_behind_the_clock_is_one_gap_where_it_happened(missing):
    blocks, counts = receive(np.delete(ON_TIME_S, range(50, 50 + missing)))
    assert (counts.gaps, counts.lost_rows) == (1, 100 * missing)
    assert blocks[50].start_ns - START_NS == pytest.approx((50 + missing) * 5e7)


@pytest.mark.parametrize("length", [0, 7, 801])
def test_a_part_of_a_row_is_rejected(length):
    with pytest.raises(RejectedError, match="whole number of rows"):
        RawDecoder(SOURCE).decode(memoryview(bytes(length)))
