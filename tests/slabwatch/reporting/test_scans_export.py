import numpy as np
import pytest

from tests.support.processes import write_site


def replay(cli, config, chainage_m, bands=3, first_s=1.8e9):
    rng = np.random.default_rng(0)
    amplitude = rng.uniform(10, 1000, (6, len(chainage_m), bands)[: 2 + (bands > 1)])
    amplitude[2, 5:9] = np.nan
    arrays = {"amplitude": amplitude, "chainage_m": chainage_m}
    arrays |= {"time": first_s + 600 * np.arange(6), "direction": np.array([1, -1] * 3)}
    arrays["speed_kmh"] = np.array([300, 251.25, np.nan, 80, 160, 350])
    np.savez(config.with_name("in.npz"), **arrays)
    assert cli("replay", "-c", config, config.with_name("in.npz")).status == 0
    return arrays


@pytest.mark.parametrize(("bands", "step"), [(1, 1), (3, -1)])
def test_an_export_returns_the_replayed_scans_across_sections_and_replays(
    cli, site_file, tmp_path, bands, step
):
    given = replay(cli, site_file, np.arange(700, 2300, 2.5)[::step], bands)
    assert cli("export", tmp_path / "out.npz", "-c", site_file, "--json").json[0]["trains"] == 6
    with np.load(tmp_path / "out.npz") as exported:
        for name, array in given.items():
            np.testing.assert_allclose(exported[name], array, rtol=0.002 * (name == "amplitude"))
    assert (
        cli("replay", "-c", write_site(tmp_path / "new"), tmp_path / "out.npz", "--json").json[0]["rows"] == 6
    )


def test_earlier_layouts_are_exported_on_the_newest_layouts_points(cli, site_file, tmp_path):
    old = replay(cli, site_file, np.arange(0.0, 600, 2))
    replay(cli, site_file, np.arange(0.5, 400, 2), first_s=1.8e9 + 3600)
    options = ("--since", 1_800_000_600, "--until", 1_800_004_000, "--from", "K0+100", "--to", 500)
    assert cli("export", tmp_path / "out.npz", "-c", site_file, *options).status == 0
    with np.load(tmp_path / "out.npz") as exported:
        assert exported["amplitude"].shape == (6, 200, 3) and exported["chainage_m"][0] == 100.5
        np.testing.assert_allclose(exported["amplitude"][0, :150], old["amplitude"][1, 50:200], rtol=0.002)
        assert np.isnan(exported["amplitude"][-1, 151:]).all()


def test_nothing_to_export_or_a_file_that_exists_is_refused(cli, site_file, tmp_path):
    assert "no scans are stored" in cli("export", tmp_path / "out.npz", "-c", site_file).refusal
    (tmp_path / "out.npz").touch()
    assert "name a new file" in cli("export", tmp_path / "out.npz", "-c", site_file).refusal
