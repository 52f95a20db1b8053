import numpy as np
import pytest

from simulator.geometry import TRACKS, simulate_pair


def test_simulated_track_has_the_roughness_of_its_conditions():
    ordinary, rough = (
        simulate_pair(0, 10_000, 0, TRACKS[name]).winter.level_mm for name in ("ordinary", "rough")
    )
    assert ordinary.std() == pytest.approx(0.45, abs=0.07)
    assert np.corrcoef(ordinary)[0, 1] == pytest.approx(0.65, abs=0.1)
    assert rough.std() == pytest.approx(1.0, abs=0.2)
    assert 8 < np.abs(rough).max() < 13


def test_the_command_writes_a_pair_whose_arches_are_found(cli, tmp_path):
    assert cli("simulate", "geometry", tmp_path, "--km", 2, "--arches", 3).status == 0
    found = cli("geometry", "detect", tmp_path / "winter.csv", tmp_path / "summer.csv", "--json").json
    true_m = np.loadtxt(tmp_path / "arches.csv", delimiter=",", skiprows=1)[:, 0]
    assert sorted(arch["chainage_m"] for arch in found) == pytest.approx(true_m.tolist(), abs=2)
    assert "exists already" in cli("simulate", "geometry", tmp_path).refusal
