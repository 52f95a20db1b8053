import os
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl

from tests.support.processes import ROOT
from tests.support.wire import header

CAUSES = {
    "long.json": "the limit is 1048576",
    "wide.json": "less than or equal to 250000",
    "deep.json": "would pass 128 MiB",
    "regions.json": "roiTable does not fit",
    "wide.npy": "250000",
    "swollen.npz": "past the limit",
    "wide.npz": "up to 250000",
    "long.yaml": "larger than 1 MiB",
    "long.csv": "limit of 10 MB",
    "swollen.xlsx": "limit of 100 MB",
    "corner.xlsx": "more than 2,000,000 cells",
}


def test_input_past_each_limit_is_refused_with_its_cause_within_a_second_and_200_mb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {
        "long.json": header(unit="x" * 2**20),
        "wide.json": header(250_001),
        "deep.json": header(rows=10**9),
        "regions.json": header(roiTable=[{"roiStart": 0, "roiEnd": 2**31 - 1}] * 10_000),
    }.items():
        (tmp_path / name).write_bytes(content)
    for name in ("long.yaml", "long.csv"):
        (tmp_path / name).touch()
        os.truncate(name, 4 << 30)
    np.save("wide.npy", np.zeros((2, 250_001), np.int16))
    np.savez("wide.npz", amplitude=np.ones((1, 250_001), "f4"), chainage_m=[0], time=[0])
    np.savez("swollen.npz", chainage_m=[0], time=[0])
    book = openpyxl.Workbook()
    book.save("swollen.xlsx")
    book.active["XFD1048576"] = 1
    book.save("corner.xlsx")
    for name in ("swollen.npz", "swollen.xlsx"):
        with zipfile.ZipFile(name, "a") as archive:
            archive.writestr("amplitude.npy", b"")
            archive.getinfo("amplitude.npy").file_size = 3 << 30

    command = [
        sys.executable,
        "-m",
        "tests.support.memory_capped_reader",
        *(tmp_path / name for name in CAUSES),
    ]
    lines = subprocess.check_output(command, cwd=ROOT, text=True, timeout=120).splitlines()
    for line, cause in zip(lines, CAUSES.values(), strict=True):
        assert cause in line and float(line.split()[0]) < 1
