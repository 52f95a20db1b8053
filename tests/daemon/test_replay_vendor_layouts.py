"""Tests the distances and gauge lengths of vendor files, and a format that needs another package."""

import struct
from importlib.util import find_spec

import numpy as np
import pytest

from ingest.files.recordings import open_recordings


def layout_of(path, spacing_m=None):
    return open_recordings([path], None, spacing_m, None)[0].layout


@pytest.mark.parametrize("name", ["decimated_optodas.hdf5", "iDAS005_tdms_example.626.tdms"])
def test_another_spacing_scales_a_files_distances_as_it_does_a_streams(real_data, name):
    path = real_data / "vendor-files" / name
    own = layout_of(path)
    step_m = own.fibre_m[1] - own.fibre_m[0]
    assert own.fibre_m[0] > 100 and own.gauge_m == pytest.approx(10, abs=0.3)
    np.testing.assert_allclose(layout_of(path, 1.02 * step_m).fibre_m, 1.02 * own.fibre_m)


def test_a_real_tdms_file_that_is_cut_short_is_replayed(real_data, tmp_path, cli, site_file):
    whole = real_data / "vendor-files" / "iDAS005_tdms_example.626.tdms"
    (tmp_path / "cut.tdms").write_bytes(whole.read_bytes()[:1_500_001])
    outcome = cli("replay", "-c", site_file, tmp_path / "cut.tdms", "--json")
    assert 500 < outcome.json[0]["rows"] < 1000
    assert "cut short" in outcome.err


@pytest.mark.skipif(bool(find_spec("segyio")), reason="segyio is installed")
def test_seg_y_names_the_package_to_install_in_one_line(tmp_path, cli, site_file):
    binary_header = bytes(12) + struct.pack(">7h", 2, 0, 500, 500, 10, 10, 5)
    (tmp_path / "a.sgy").write_bytes(b" " * 3200 + binary_header.ljust(400, b"\0") + bytes(2 * 280))
    assert "pip install segyio" in cli("replay", "-c", site_file, tmp_path / "a.sgy").refusal
