import numpy as np
import pytest

from geometry_batch.detection.cnn import load_model
from geometry_batch.output.number_table import write_numbers
from geometry_batch.run_files import read_runs
from simulator.geometry import simulate_pair
from slabwatch.tables.inspections import ColumnOptions


@pytest.fixture(scope="session")
def pair():
    """A simulated winter run and summer run of 4 km, with eight arches."""
    return simulate_pair(20, 4000, 8, growth_mm=(1.5, 4))


@pytest.fixture(scope="session")
def healthy():
    """A simulated winter run and summer run of 3 km, with no arch."""
    return simulate_pair(21, 3000, 0)


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture(scope="session")
def real_pair(real_data):
    return read_runs([[path] for path in sorted((real_data / "geometry").glob("2017*.txt"))], ColumnOptions())


@pytest.fixture
def save(tmp_path):
    """A function that writes a run as plain CSV and returns its path."""

    def save(name, run, rows=slice(None), **others):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        columns = [np.asarray(each)[rows] for each in (run.chainage_m, *run.level_mm, *others.values())]
        headings = ["chainage_m", "left_level_mm", "right_level_mm", *others]
        write_numbers(path, headings, columns, [2] * len(columns))
        return path

    return save
