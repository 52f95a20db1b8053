"""What a car writes beside its levels, and the other tables that it saves beside its run."""

import numpy as np
import pytest

from geometry_batch.run_files import read_runs
from slabwatch.errors import SlabwatchError
from slabwatch.tables import bulk
from slabwatch.tables.inspections import ColumnOptions
from slabwatch.tables.run_notes import Route, read_route

LEVELS = np.random.default_rng(0).normal(0, 1, (2000, 2))


def table(heading="里程(m),左高低(mm),右高低(mm),軌距,速度(km/h),特征", start_m=5000):
    rows = (
        f"{start_m + row / 4},{left:.2f},{right:.2f},1,{3 if 800 <= row <= 840 else 30},"
        f"{ {1500: 'SWITCH', 1600: 'STATION', 1700: '道岔'}.get(row, '') }\n"
        for row, (left, right) in enumerate(LEVELS)
    )
    return f"{heading}\n{''.join(rows)}"


def read(path):
    return read_runs([[path]], ColumnOptions())[0]


@pytest.mark.parametrize(
    ("lines", "route"),
    [
        (
            ["線路名稱\t示例線\t線路行別\t上行", "測量日期\t2026.01.09\t里程增減\t里程減"],
            ("示例線", "上行", "decreasing"),
        ),
        (["Line\tNorth line\tTrack\tUp\tCar\t3"], ("North line", "Up", "")),
        (["线名：京沪 行别：下行"], ("京沪", "下行", "")),
        (["Line: north", "Direction: down"], ("north", "down", "")),
        (["Line\t\tTrack\t", "Direction\tforward", "Track geometry report"], ("", "", "")),
    ],
)
def test_the_route_is_read_from_above_the_header(lines, route):
    assert read_route(lines) == Route(*route)


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        (Route("East", "up"), True),
        (Route("North", "下行"), True),
        (Route("north line", "上行線", "decreasing"), False),
        (Route(track="2"), False),
        (Route(), False),
    ],
)
def test_only_another_line_or_track_is_a_contradiction(other, differs):
    assert Route("North", "Up", "increasing").contradicts(other) == differs


@pytest.mark.parametrize("in_bulk", [False, True])
def test_crawls_and_switches_are_read(tmp_path, monkeypatch, in_bulk):
    if in_bulk:  # in chunks, of which most have no mark
        monkeypatch.setattr(bulk, "SMALLEST_BYTES", 0)
        monkeypatch.setattr(bulk, "_CHUNK_CELLS", 3000)
    (tmp_path / "run.csv").write_text(table())
    run = read(tmp_path / "run.csv")
    assert (run.switches_m.tolist(), run.crawls_m[[0, -1]].tolist()) == ([5375, 5425], [5200, 5210])
    tied = run.tied(np.array([[5000.0, 5010.0]]))
    assert (tied.switches_m[0], tied.crawls_m[0]) == pytest.approx((5385, 5210))


def test_a_folder_may_hold_the_cars_other_files_but_no_damaged_part(tmp_path):
    (tmp_path / "run.csv").write_text(table(), "utf-8-sig")
    (tmp_path / "超限報表.csv").write_text("位置,類型,峰值\n5.1,高低,6.2\n", "big5")
    quality = "".join(f"{5000 + 200 * row},1.{row},1.1,9\n" for row in range(9))
    (tmp_path / "軌道TQI報表.csv").write_text(f"里程(m),左高低,右高低,TQI\n{quality}")
    (tmp_path / "raw.geo").write_bytes(bytes(range(256)) * 9)
    run = read(tmp_path)
    assert (len(run.chainage_m), len(run.passed_over)) == (2000, 3)
    (tmp_path / "rest.csv").write_text(table(start_m=5500).replace("\n5600.0,", "\nsoon,"))
    with pytest.raises(SlabwatchError, match=r"rest\.csv row 402"):
        read(tmp_path)


def test_headers_that_name_another_track_are_refused_unless_ignored(cli, tmp_path):
    paths = tmp_path / "up.csv", tmp_path / "down.csv"
    for path, track in zip(paths, ("上行", "下行"), strict=True):
        path.write_text(f"線路行別,{track}\n{table()}")
    assert "track 下行) are not of the same track" in cli("geometry", "detect", *paths).refusal
    assert cli("geometry", "detect", *paths, "--ignore-route").status == 0


def test_a_lines_number_is_compared_whole():
    others = ("Line 11", "12號線", "1 depot", "")
    assert [Route("Line 1").contradicts(Route(name)) for name in others] == [True, True, False, False]
