"""Property-based tests of the decoders and the continuity check, over seeded streams."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest.rows import Layout, Rows
from ingest.stream.asn import TYPES, AsnDecoder
from ingest.stream.continuity import ContinuityCheck
from ingest.stream.raw import RawDecoder
from slabwatch.site.config import Source
from tests.support.wire import ROW_NS, START_NS, data, header

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
LAYOUT = Layout.even(1e9 / ROW_NS, 1, 1.0)


@seeded
@given(
    st.lists(st.tuples(st.integers(-300, 300), st.integers(1, 200), st.integers(-ROW_NS // 5, ROW_NS // 5)))
)
def test_each_row_is_counted_once_as_received_repeated_or_lost(blocks):
    continuity, due, taken, sent = ContinuityCheck(), 0, set(), 0
    for step, count, jitter_ns in [(0, 1, 0), *blocks]:
        first = due + step
        missing = continuity.missing_rows(
            Rows(LAYOUT, START_NS + first * ROW_NS + jitter_ns, np.zeros((count, 1)))
        )
        assert missing == (step if sent else None)
        taken |= set(range(max(first, due), first + count))
        due, sent = max(due, first + count), sent + count
    counts = continuity.counts
    assert (counts.rows, counts.lost_rows, counts.repeated_rows) == (
        len(taken),
        due - len(taken),
        sent - len(taken),
    )


@seeded
@given(st.sampled_from(list(TYPES)), st.integers(1, 9), st.integers(1, 9), st.integers(0, 2**40), st.data())
def test_asn_gives_back_any_samples_bit_for_bit(kind, channels, rows, first_row, draw):
    size = np.dtype(TYPES[kind]).itemsize
    content = draw.draw(st.binary(min_size=size * channels * rows, max_size=size * channels * rows))
    decoder = AsnDecoder(None)
    decoder.decode(memoryview(header(channels, rows, size, dataType=kind)))
    [found] = decoder.decode(memoryview(data(first_row, np.frombuffer(content, np.uint8))))
    assert (found.start_ns, found.samples.shape) == (START_NS + first_row * ROW_NS, (rows, channels))
    assert found.samples.tobytes() == content


@seeded
@given(st.lists(st.tuples(st.integers(1, 50), st.integers(-(10**10), 10**10) | st.integers(0, 10**8))))
def test_raw_loses_and_repeats_no_row_whatever_the_pcs_clock_does(messages):
    now_ns, sent, found, continuity = START_NS, 0, [], ContinuityCheck()
    decoder = RawDecoder(Source(protocol="raw", channels=1, spacing_m=1, dtype="int32"), lambda: now_ns)
    for count, step_ns in messages:
        now_ns += step_ns
        found += decoder.decode(memoryview(np.arange(sent, sent + count, dtype="<i4").tobytes()))
        sent += count
    found += decoder.idle()
    for rows in found:
        continuity.missing_rows(rows)
    assert [value for rows in found for value in rows.samples[:, 0]] == list(range(sent))
    assert continuity.counts.rows == sent
