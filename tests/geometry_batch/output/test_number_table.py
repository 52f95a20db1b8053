import csv
import io

import numpy as np

from geometry_batch.output.number_table import BLOCK_ROWS, write_numbers


def test_numbers_are_rounded_and_holes_are_empty_cells(tmp_path):
    fixed = np.array([100_000.12549, -2, np.nan, 0.1], np.float64)
    free = np.array([1435.1, np.nan, 0.0012345678, 0], np.float32)
    write_numbers(tmp_path / "a.csv", ["a", "=b"], [fixed, free], [3, None])
    expected = "a,'=b\n100000.125,1435.1\n-2.0,\n,0.001234568\n0.1,0.0\n"
    assert (tmp_path / "a.csv").read_text() == expected


def test_the_text_is_what_the_csv_module_writes(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, BLOCK_ROWS + 50)) * [[1e6], [1], [1e-2]]
    values[rng.random(values.shape) < 0.2] = np.nan
    write_numbers(tmp_path / "a.csv", ["a", "b", "c"], list(values), [3, 3, 3])
    rows = np.where(np.isnan(values), None, values.round(3)).T.tolist()
    expected = io.StringIO()
    csv.writer(expected, lineterminator="\n").writerows([["a", "b", "c"], *rows])
    assert (tmp_path / "a.csv").read_text().split("\n") == expected.getvalue().split("\n")


def test_no_row_is_lost_between_blocks(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, BLOCK_ROWS + 1))
    write_numbers(tmp_path / "a.csv", ["a", "b"], list(values), [2, 2])
    np.testing.assert_array_equal(
        np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1).T, values.round(2)
    )
