from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pytest

from geometry_batch.run_files import read_runs
from slabwatch.errors import SlabwatchError
from slabwatch.tables import bulk
from slabwatch.tables.inspections import ColumnOptions

CHAINAGE_M = 41_900 + np.arange(800) / 4
LEVEL_MM = np.random.default_rng(0).normal(0, 0.5, (2, 800)).round(2)
ROWS = list(zip(CHAINAGE_M.tolist(), *LEVEL_MM.tolist(), strict=True))
HEADER = "chainage_m,left_level_mm,right_level_mm\n"
JANUARY_9 = datetime(2026, 1, 9, tzinfo=UTC).timestamp()


def lines(form="{m},{left},{right}", rows=ROWS):
    return "".join(
        form.format(m=m, left=left, right=right, km=m / 1000, post=int(m // 1000), past=m % 1000) + "\n"
        for m, left, right in rows
    )


@pytest.fixture(params=["row by row", "in bulk"])
def read(request, tmp_path, monkeypatch):
    if request.param == "in bulk":
        monkeypatch.setattr(bulk, "SMALLEST_BYTES", 0)

    def read(text, encoding="utf-8", name="run.csv", **layout):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_runs([[tmp_path / name]], ColumnOptions(**layout), others=True)[0]

    return read


def assert_is_the_run(run):
    np.testing.assert_allclose(run.chainage_m, CHAINAGE_M, atol=1e-6, rtol=0)
    np.testing.assert_allclose(run.grid_mm, LEVEL_MM, atol=1e-4)


SAVED = {
    "plain": (HEADER + lines(), "utf-8-sig"),
    "falling": (HEADER + lines(rows=ROWS[::-1]), "utf-8"),
    "sorted by level": (HEADER + lines(rows=sorted(ROWS, key=lambda row: row[1])), "utf-8"),
    "a row twice": (HEADER + lines(rows=ROWS[:300] + ROWS[299:]), "utf-8"),
    "a damaged mileage": (HEADER + lines(rows=[*ROWS[:300], (0, 1, 1), *ROWS[300:]]), "utf-8"),
    "pages": (HEADER + lines(rows=ROWS[:300]) + "\n" + HEADER + lines(rows=ROWS[300:]) + "# end", "utf-8"),
    "km and metres": (
        "公里标,Meters,左高低70m(mm),左高低(mm),右高低(mm)\n" + lines("{post},{past},9,{left},{right}"),
        "gbk",
    ),
    "km with no unit": ("里程,左高低_中波,右高低_中波\n" + lines("{km:.5f},{left},{right},"), "gbk"),
    "posts": ("Mileage\tRLL\tLLL\r\n" + lines("{post}+{past:07.2f}\t{right}\t{left}\r"), "utf-16"),
    "decimal commas": (
        "Chainage [m];L_Prof_SC;R_Prof_SC\n" + lines("{m};{left};{right}").replace(".", ","),
        "cp1252",
    ),
    "a row of units": (
        "Position,Left Level,Right Level\nkm,mm,mm\n" + lines("{km:.5f},{left},{right}"),
        "utf-8",
    ),
    "levels in metres": ("chainage left(m) right(m)\n" + lines("{m} {left}e-3 {right}e-3"), "utf-8"),
}


@pytest.mark.parametrize(("text", "encoding"), SAVED.values(), ids=SAVED)
def test_a_run_reads_the_same_however_it_was_saved(read, text, encoding):
    assert_is_the_run(read(text, encoding))


def test_real_cars_file_layouts_read_the_same_as_plain_csv(real_data):
    folder = real_data / "geometry" / "as-saved"
    plain, *others = read_runs(
        [[folder / "plain.csv"], *([path] for path in folder.iterdir())], ColumnOptions()
    )
    for run in others:
        measured = np.isfinite(run.level_mm[0])
        np.testing.assert_allclose(run.chainage_m[measured], plain.chainage_m, atol=1e-6, rtol=0)
        np.testing.assert_array_equal(run.level_mm[:, measured], plain.level_mm)
    assert sum(run.days == {JANUARY_9} for run in others) == 2


@pytest.mark.parametrize("odd_rows", [[], [[], [None, 1, 1], ["#N/A", "-", "-"]]])
def test_a_workbook_reads_with_its_date(tmp_path, odd_rows):
    book = openpyxl.Workbook()
    for row in (
        ["Measured", datetime(2026, 1, 9)],
        ["里程(m)", "左高程(mm)", "右高程(mm)"],
        *ROWS,
        *odd_rows,
    ):
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    (run,) = read_runs([[tmp_path / "run.xlsx"]], ColumnOptions())
    assert_is_the_run(run)
    assert run.days == {JANUARY_9}


@pytest.mark.parametrize(
    "name", ["20260109.csv", "up_2026_01_09.csv", "GJ-20260109-093000.txt", "9 Jan 2026.csv"]
)
def test_the_date_comes_from_the_name(read, name):
    assert read(HEADER + lines(), name=name).days == {JANUARY_9}


def test_parts_join_in_any_order_and_may_overlap(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + lines(rows=ROWS[:399:-1]))
    (tmp_path / "b.csv").write_text(HEADER + lines(rows=ROWS[:450]))
    assert_is_the_run(read_runs([[tmp_path]], ColumnOptions())[0])
    with pytest.raises(SlabwatchError, match="cover the same track"):
        read_runs([[tmp_path / "a.csv", tmp_path / "a.csv"]], ColumnOptions())


@pytest.mark.parametrize("nothing", ["inf", "-inf", "NaN", "", "-", "#N/A", "9999", "0"])
def test_unmeasured_levels_read_as_nan(read, nothing):
    rows = [(m, nothing if 100 <= index < 200 else a, b) for index, (m, a, b) in enumerate(ROWS)]
    holes = np.isnan(read(HEADER + lines(rows=rows)).grid_mm)
    assert (np.flatnonzero(holes[0]).tolist(), holes[1].any()) == (list(range(100, 200)), False)


@pytest.mark.parametrize("void", ["inf,inf,inf", "NaN,-Inf,"])
@pytest.mark.parametrize("count", [800, 12_000])
def test_rows_with_neither_mileage_nor_level_are_left_out(save, healthy, void, count):
    path = save("run.csv", healthy.summer, slice(count))
    (plain,) = read_runs([[path]], ColumnOptions())
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, void, *rows[:300], void, *rows[300:], void]))
    (run,) = read_runs([[path]], ColumnOptions())
    assert np.array_equal(run.chainage_m, plain.chainage_m)
    assert np.array_equal(run.level_mm, plain.level_mm)


@pytest.mark.parametrize(
    ("header", "form", "unplaced"),
    [
        *((HEADER, "{m},{left},{right}", f"{nothing},9,9") for nothing in ("", "-", "NaN", "#REF!")),
        ("km,m,LLL,RLL\n", "{post},{past},{left},{right}", "41,,9,9"),
        ("Mileage,LLL,RLL\n", "K{post}+{past},{left},{right}", ",9,9"),
    ],
)
def test_rows_with_levels_but_no_mileage_are_a_gap(read, header, form, unplaced):
    lost = [50, *range(300, 340)]
    rows = [unplaced if index in lost else row for index, row in enumerate(lines(form).splitlines())]
    run = read(header + "\n".join(rows))
    np.testing.assert_array_equal(run.chainage_m, np.delete(CHAINAGE_M, lost))
    np.testing.assert_allclose(run.level_mm, np.delete(LEVEL_MM, lost, axis=1), atol=1e-4)
    assert np.flatnonzero(np.isnan(run.grid_mm[0])).tolist() == lost[1:]


def test_a_dead_sensors_noise_counts_as_unmeasured(save, healthy):
    level_mm = healthy.summer.level_mm.copy()
    level_mm[0, 4000:4400] = np.random.default_rng(0).normal(0.3, 0.02, 400)
    (run,) = read_runs([[save("run.csv", replace(healthy.summer, level_mm=level_mm))]], ColumnOptions())
    assert np.isnan(run.level_mm[0, 4000:4400]).all()
    assert np.isnan(run.level_mm).sum() < 450


def test_rows_with_mileage_rounded_to_the_metre_are_spread_evenly(read):
    run = read("里程(km),LLL,RLL\n" + lines("{km:.3f},{left},{right}"))
    assert run.step_m == pytest.approx(0.25, abs=0.02)
    assert len(run.chainage_m) > 790


def test_other_numbers_are_kept_and_text_is_not(read):
    run = read("chainage_m,Gauge,LLL,note\n" + lines("{m},{right},{left},bridge"))
    assert list(run.others) == ["Gauge"]
    assert np.isnan(run.level_mm[1]).all()


def test_options_name_columns_and_units(read):
    text = "x,A (D2),A (D1),B\n" + lines("{km:.5f},7,{left}e-3,{right}e-3")
    assert_is_the_run(read(text, chainage_column="x", left_column="A (D1)", right_column="b", level_unit="m"))


REFUSED = {
    "is empty": "",
    "no rows below the header": HEADER,
    "no left_level_mm column": "chainage_m,gauge\n" + lines("{m},{left}"),
    "both 'LLL' and 'LLL \\(mm\\)'": "chainage_m,LLL,LLL (mm)\n" + lines(),
    "do not look like mm; give --level-unit": "chainage_m,LLL,RLL\n" + lines("{m},{left}e-3,{right}e-3"),
    "unknown unit in 'LLL \\(V\\)'": "chainage_m,LLL (V),RLL (V)\n" + lines(),
    "row 802: left_level_mm 'oops' is not a number": HEADER + lines() + "42100,oops,1\n",
    "row 802: more cells than headings": HEADER + lines() + "42100,00,0,5,0,2\n",
    "row 602: 200 rows from here on have levels but no mileage": (
        HEADER + lines(rows=ROWS[:600]) + lines(",{left},{right}", ROWS[600:])
    ),
    "rows are 0.00025 m apart": HEADER + lines("{km:.5f},{left},{right}"),
    "rows are 5 m apart": HEADER + lines(rows=ROWS[::20]),
    "only 0 m has a level that varies": HEADER + lines("{m},0,0"),
    "only 50 m": HEADER + lines(rows=ROWS[:200]),
    "too few different mileages": HEADER + lines(rows=ROWS[:1]),
}


@pytest.mark.parametrize(("message", "text"), REFUSED.items(), ids=REFUSED)
def test_ambiguous_or_faulty_runs_are_refused_with_the_cause(read, message, text):
    with pytest.raises(SlabwatchError, match=message):
        read(text)


def test_a_misspelt_column_option_is_refused(read):
    with pytest.raises(SlabwatchError, match="no file has a column headed 'LL2'"):
        read(HEADER + lines(), left_column="LL2")
