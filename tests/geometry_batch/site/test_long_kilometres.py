"""Inspections whose mileage jumps at the end of a long or a short kilometre."""

from dataclasses import replace

import numpy as np
import pytest

from geometry_batch.training.planted_arches import PlantedArch, plant

ARCHES_M = (101_050, 101_500)


@pytest.fixture
def inspect(cli, save, healthy, site_file):
    """Compares two runs whose mileage counts through kilometre 100, and is then corrected at the post."""

    def inspect(length_m, date, *, listed, backwards=False):
        kilometres = f"kilometres: {{K100: {length_m}}}" * listed
        site_file.write_text(f"name: line\ntimezone: America/New_York\n{kilometres}")
        arches = [PlantedArch(at_m, 3, 7) for at_m in ARCHES_M]
        summer = replace(healthy.summer, level_mm=plant(healthy.summer.level_mm, healthy.true_m, arches))
        files = []
        for name, run in (("winter.csv", healthy.winter), (f"{date}.csv", summer)):
            mileage_m = run.chainage_m - (length_m - 1000) * (run.chainage_m >= 100_000 + length_m)
            rows = slice(None, None, -1 if backwards else 1)
            files.append(save(name, replace(run, chainage_m=mileage_m), rows))
        return cli(
            "geometry", "detect", *files, "--json", "-c", site_file, "--report", site_file.with_name("r.html")
        )

    return inspect


@pytest.mark.parametrize(
    ("length_m", "backwards", "kilometres", "past_m"),
    [(1120, False, ["K100", "K101"], [1050, 380]), (880, True, ["K101", "K101"], [170, 620])],
)
def test_the_track_at_a_break_is_assessed_and_its_arches_have_their_true_positions(
    inspect, cli, site_file, length_m, backwards, kilometres, past_m
):
    outcome = inspect(length_m, "2026-07-01", listed=True, backwards=backwards)
    arches = sorted(outcome.json, key=lambda arch: arch["chainage_m"])
    assert [arch["chainage_m"] for arch in arches] == pytest.approx(ARCHES_M, abs=1)
    posts, metres = zip(*(arch["position"].split("+") for arch in arches), strict=True)
    assert list(posts) == kilometres and np.allclose(list(map(int, metres)), past_m, atol=1)
    assert arches[0]["position"] in site_file.with_name("r.html").read_text()
    (kept,) = cli("geometry", "inspections", "--json", "-c", site_file).json
    assert not [each for each in kept["unassessed"] if each["to_m"] > 100_700 and each["from_m"] < 101_400]
    assert kept["time"] == "2026-07-01T04:00:00.000Z" and "on 2026-07-01" in outcome.err


def test_listing_the_kilometre_later_moves_the_arches_and_raises_no_new_case(inspect, cli, site_file):
    inspect(880, "2026-07-01", listed=False)
    before = cli("alerts", "list", "--json", "-c", site_file).json
    site_file.write_text("name: line\nkilometres: {K100: 880}")
    assert "map update" in cli("alerts", "list", "-c", site_file).refusal
    assert cli("map", "update", "-c", site_file).status == 0
    carried = cli("alerts", "list", "--json", "-c", site_file).json
    assert [case["position"] for case in carried] == [case["position"] for case in before]
    inspect(880, "2026-08-01", listed=True)
    after = cli("alerts", "list", "--json", "-c", site_file).json
    assert sorted(case["chainage_m"] for case in after) == pytest.approx(ARCHES_M, abs=1)
    assert {case["id"] for case in after} == {case["id"] for case in before}
