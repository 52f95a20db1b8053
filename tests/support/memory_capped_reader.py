"""Reads each named file with limited memory, and prints the CPU time taken and any error message."""

import resource
import sys
import time
from pathlib import Path

from ingest.files.recordings import open_recordings
from ingest.files.scans import open_scans_file
from ingest.rows import RejectedError
from ingest.stream.asn import AsnDecoder
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.tables.ledger import read_ledger

READERS = {
    ".json": lambda path: AsnDecoder(None).decode(memoryview(path.read_bytes())),
    ".npy": lambda path: open_recordings([path], 2000, 1, 0),
    ".npz": open_scans_file,
    ".yaml": load_site,
} | dict.fromkeys((".csv", ".xlsx"), lambda path: read_ledger(path, Site(name="capped")))
HEADROOM_BYTES = 200 << 20

if __name__ == "__main__":
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + HEADROOM_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for path in map(Path, sys.argv[1:]):
        began, refusal = time.process_time(), "taken"
        try:
            READERS[path.suffix](path)
        except (RejectedError, SlabwatchError) as error:
            refusal = str(error)
        print(f"{time.process_time() - began:.3f} {refusal}")
