"""Feeds damaged messages to the stream decoders, and damaged tables to the table readers.

    python -m benchmarks.robustness.fuzz [--seconds 60] [--seed 0]

Each input must be either read or refused with a message, within limits of memory and time. An input that
causes a crash or exceeds those limits is saved, and its path is printed.
"""

import argparse
import io
import random
import re
import resource
import shutil
import signal
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path

import openpyxl

from benchmarks.robustness.outcome import report_and_exit
from ingest.envelope.frames import Envelope
from ingest.rows import RejectedError
from ingest.stream.asn import AsnDecoder
from ingest.stream.raw import RawDecoder
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, Source
from slabwatch.tables.inspections import ColumnOptions, read_run_file
from slabwatch.tables.ledger import read_ledger
from slabwatch.tables.ties import read_track_map
from tests.support.wire import data, header, noise

MAX_MEMORY_BYTES = 2 << 30
MAX_CPU_S = 10
AWKWARD_WORDS = (
    "-1 0 1 -0 1e308 1e-320 1e999 NaN inf null true [] {} 2147483647 9223372036854775808 250000 1e6 1e-6"
    " K1+ K+9 0000-00-00 9999-12-31 31/02/2027 2027-13-01T25:61 #N/A \" ' , ; \\ ² ٣ － 里程 \0 \ufeff"
)
"""Values that often break parsers, which are written into otherwise valid input."""
TOKENS = [token.encode() for token in (*AWKWARD_WORDS.split(" "), "", " ", "\r", "\n", "\t", "9" * 5000)]
LEDGER = [
    ("kind", "chainage_m", "found", "repaired", "note"),
    ("crevice", "K123+456", date(2027, 3, 1), date(2027, 4, 1), "裂缝, wide"),
    ("switch", 123_900.5, None, None, None),
]
TIES = [("fibre_m", "chainage (km)"), (0, 123), (500, 123.5), (600, 123.5), (900, 123.8)]
INSPECTION = [
    ("chainage_m", "left_level_mm", "right_level_mm"),
    *((n / 4, n % 7 / 4, n % 5 / -4) for n in range(60)),
]


def damaged(content: bytes, rng: random.Random) -> bytes:
    """Return the content with a few words or runs of bytes replaced at random."""
    for _ in range(rng.choice((1, 1, 2, 5))):
        words = list(re.finditer(rb"[\w.+-]+", content))
        if words and rng.random() < 0.6:
            start, stop = rng.choice(words).span()
        else:
            start = rng.randint(0, len(content))
            stop = start + rng.choice((0, 1, 1, 8, len(content)))
        elsewhere = content[rng.randint(0, len(content)) :][:40]
        new = rng.choice((*rng.sample(TOKENS, 4), rng.randbytes(2), elsewhere))
        content = content[:start] + new + content[stop:]
    return content


def table(rows: list[tuple]) -> Callable[[random.Random], bytes]:
    """Return a function that makes a damaged file of these rows.

    The file is text in one of several encodings, or a workbook whose archive or inner XML is damaged.
    """
    text = "\n".join(";".join("" if cell is None else str(cell) for cell in row) for row in rows)
    book = openpyxl.Workbook()
    saved = io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def make(rng: random.Random) -> bytes:
        if (form := rng.random()) < 0.65:
            return damaged(text.encode(rng.choice(("utf-8", "utf-8", "utf-16", "gb18030"))), rng)
        if form < 0.7:
            return damaged(saved.getvalue(), rng)
        damaged_member = rng.choice([*members, *["xl/worksheets/sheet1.xml"] * 20])
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, damaged(content, rng) if name == damaged_member else content)
        return packed.getvalue()

    return make


def stream(decoder: AsnDecoder | RawDecoder, *messages: bytes) -> None:
    """Pass messages through a decoder and the envelope filters, as the daemon's receiver does."""
    envelope = Envelope()
    for message in messages:
        for rows in decoder.decode(memoryview(message)):
            envelope.push(rows)


def targets() -> dict[str, tuple[Callable[[random.Random], bytes], Callable[[Path], object]]]:
    """Return, for each kind of input, a function that makes a damaged one and a function that reads it."""
    floats = header(rows=200, item_bytes=4, dataType="float")
    samples = noise(200, dtype="<f4")
    raw = Source(protocol="raw", channels=2, spacing_m=1, dtype="float64")
    return {
        "asn header": (
            lambda rng: damaged(floats, rng),
            lambda path: stream(AsnDecoder(None), path.read_bytes(), data(0, samples), data(200, samples)),
        ),
        "asn data": (
            lambda rng: rng.choice((damaged(data(0, samples), rng), rng.randbytes(8 + samples.nbytes))),
            lambda path: stream(
                AsnDecoder(None), floats, data(0, samples), path.read_bytes(), data(400, samples)
            ),
        ),
        "raw": (
            lambda rng: rng.randbytes(8 * rng.randrange(600)),
            lambda path: stream(RawDecoder(raw), *[path.read_bytes()] * 3),
        ),
        "ledger": (table(LEDGER), lambda path: read_ledger(path, Site(name="fuzz"))),
        "ties": (table(TIES), read_track_map),
        "inspection": (table(INSPECTION), lambda path: read_run_file(path, ColumnOptions(), others=True)),
    }


def raise_timeout(*_: object) -> None:
    raise RuntimeError(f"over {MAX_CPU_S} s")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fuzz the decoders and the table readers.")
    parser.add_argument("--seconds", type=float, default=60, help="the CPU time to spend")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    all_targets = targets()
    rng = random.Random(options.seed)
    folder = Path(tempfile.mkdtemp(prefix="fuzz-"))
    outcomes = Counter()
    faults = set()
    written = folder / "input"
    stream(
        AsnDecoder(None), header(rows=200, item_bytes=4, dataType="float"), data(0, noise(200, dtype="<f4"))
    )
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPROF, raise_timeout)
    warnings.simplefilter("error", RuntimeWarning)
    for name, (make, read) in all_targets.items():
        until = time.process_time() + options.seconds / len(all_targets)
        while time.process_time() < until:
            written.write_bytes(make(rng))
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
            try:
                read(written)
                outcomes[name, "taken"] += 1
            except (RejectedError, SlabwatchError):
                outcomes[name, "refused"] += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # a panic in a Rust library is not an Exception
                outcomes[name, "failed"] += 1
                frame = traceback.extract_tb(error.__traceback__)[-1]
                if (fault := f"{type(error).__name__} at {frame.filename}:{frame.lineno}") not in faults:
                    faults.add(fault)
                    print(f"{written.rename(folder / f'{name}-{len(faults)}')}: {fault}: {str(error)[:100]}")
            signal.setitimer(signal.ITIMER_PROF, 0)
        print(
            f"{name}:",
            ", ".join(f"{outcomes[name, each]:,} {each}" for each in ("taken", "refused", "failed")),
        )
    if not faults:
        shutil.rmtree(folder)
    report_and_exit({f"each of {outcomes.total():,} inputs was taken or refused": not faults})


if __name__ == "__main__":
    main()
