import csv
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

from geometry_batch.runs import GeometryRun
from tests.support.processes import needs


@pytest.fixture
def files(save, pair):
    return save("winter.csv", pair.winter), save("summer-2026-07-15.csv", pair.summer)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_detect_prints_only_arches_and_lists_unassessed_track_separately(cli, save, pair, files, tmp_path):
    gapped = save("gapped.csv", pair.summer, np.r_[:700, 900 : len(pair.true_m)])
    outputs = ("--out", tmp_path / "arches.csv", "--unassessed", tmp_path / "left.csv")
    done = cli("geometry", "detect", files[0], gapped, "--json", *outputs)
    found_m = [arch["chainage_m"] for arch in done.json]
    assert sorted(found_m) == pytest.approx([arch.chainage_m for arch in pair.arches], abs=2)
    assert {"amplitude_mm", "growth_mm", "wavelength_m", "score"} < done.json[0].keys()
    assert [float(row["chainage_m"]) for row in read_csv(tmp_path / "arches.csv")] == found_m
    gap = next(
        row for row in read_csv(tmp_path / "left.csv") if row["reason"] == "no levels in the inspection"
    )
    assert float(gap["from_m"]) == pytest.approx(pair.true_m[700], abs=2)
    assert f"Unassessed: {gap['from']} to {gap['to']}" in done.err
    assert not list(tmp_path.glob("*.html"))


def test_the_report_is_self_contained_and_escapes_file_names(cli, save, pair, files, tmp_path):
    named = save("<img src=x>.csv", pair.summer)
    assert cli("geometry", "detect", files[0], named, "--report", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert "&lt;img src=x&gt;.csv" in page
    assert page.count("<svg") == 2 * len(pair.arches)
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))


def test_align_writes_the_references_grid_and_carries_other_columns(cli, save, pair, tmp_path):
    winter = save("winter.csv", pair.winter, slice(None, None, 2))
    summer = save("summer.csv", pair.summer, slice(1200, None), **{"=gauge": pair.true_m})
    left, _ = cli("geometry", "align", winter, summer, "--out", tmp_path / "out.csv", "--json").json
    assert left["rho_after"] > 0.8 > 0.3 > left["rho_before"]
    assert left["e_after_mm"] < left["e_before_mm"] / 2
    rows = read_csv(tmp_path / "out.csv")
    assert list(rows[0]) == [
        "chainage_m",
        "recorded_chainage_m",
        "left_level_mm",
        "right_level_mm",
        "'=gauge",
    ]
    assert list(rows[0].values()) == ["100000.0", "", "", "", ""]
    assert [float(row["chainage_m"]) for row in rows] == pair.winter.chainage_m[::2].tolist()
    assert float(rows[3000]["'=gauge"]) == pytest.approx(101_500, abs=0.3)


def test_ties_correct_the_references_own_mileage(cli, pair, files, tmp_path):
    ties = tmp_path / "ties.csv"
    ties.write_text("recorded_chainage_m,chainage_m\nK104+000,K104+050\n100000,100010\n")
    found_m = sorted(
        arch["chainage_m"] for arch in cli("geometry", "detect", *files, "--ties", ties, "--json").json
    )
    assert found_m == pytest.approx([100_010 + (a.chainage_m - 100_000) * 1.01 for a in pair.arches], abs=2)
    ties.write_text("recorded_chainage_m,chainage_m\n104000,14050\n100000,100010\n")
    assert "row 2" in cli("geometry", "detect", *files, "--ties", ties).refusal


def test_images_are_named_by_date_mileage_and_rail(cli, save, pair, files, tmp_path):
    short = save("short.csv", pair.winter, slice(480))
    assert cli("geometry", "images", short, files[1], "--out", tmp_path / "all").status == 0
    assert len(list((tmp_path / "all").iterdir())) == 22
    assert imread(tmp_path / "all" / "2026-07-15_K100+010_K100+030_RLL.png").shape[:2] == (100, 250)
    assert "16 images" in cli("geometry", "images", *files, "--out", tmp_path / "some", "--arches-only").out


def test_mistaken_arguments_are_refused_before_a_file_is_overwritten(cli, save, healthy, files, tmp_path):
    assert "one of the inputs" in cli("geometry", "align", *files, "--out", files[0]).refusal
    part = save("parts/1.csv", healthy.summer)
    assert "one of the inputs" in cli("geometry", "align", files[0], part.parent, "--out", part).refusal
    assert "no folder" in cli("geometry", "detect", *files, "--report", tmp_path / "a" / "b.html").refusal
    assert "and then the inspection" in cli("geometry", "detect", files[0]).refusal
    assert "not a model" in cli("geometry", "detect", *files, "--model", files[0]).refusal
    assert (
        "not of the same track" in cli("geometry", "detect", files[0], save("b.csv", healthy.summer)).refusal
    )


def test_a_model_trained_on_the_users_runs_finds_their_arches(cli, pair, files, tmp_path):
    out, brief = tmp_path / "own.safetensors", ("--planted", 100, "--epochs", 1, "--json")
    (record,) = cli("geometry", "train", *files, "--out", out, *brief).json
    assert record["f1"] > 0.85
    assert len(cli("geometry", "detect", *files, "--model", out, "--json").json) == len(pair.arches)
    (tmp_path / "few.csv").write_text("chainage_m\n100500\n")
    assert (
        "--planted"
        in cli("geometry", "train", *files, "--out", out, "--arches", tmp_path / "few.csv").refusal
    )


@pytest.mark.parametrize(("study", "count", "key"), [("architectures", 8, "case"), ("dnn", 5, "pdi_f1")])
def test_the_papers_studies_run(cli, save, healthy, study, count, key):
    short = GeometryRun("winter", healthy.winter.chainage_m[:8000], healthy.winter.level_mm[:, :8000])
    files = save("winter.csv", short), save("summer.csv", healthy.summer)
    rows = cli(
        "geometry", "train", *files, "--study", study, "--planted", 36, "--epochs", 1, "--runs", 1, "--json"
    ).json
    assert len(rows) == count
    assert key in rows[0]
    ratios = [row["normal"] / row["arching"] for row in rows]
    assert ratios == pytest.approx([2, 1, 3, 6, 3] if study == "dnn" else [1] * 8, rel=0.1)


def test_the_report_fits_the_width_of_a4_and_shows_every_row(cli, save, pair, files, tmp_path):
    needs("chromium")
    one_rail = replace(pair.summer, level_mm=pair.summer.level_mm.copy())
    one_rail.level_mm[0, 4000:6000] = np.nan
    path = tmp_path / "page.html"
    cli("geometry", "detect", files[0], save("one-rail.csv", one_rail), "--report", path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page(viewport={"width": round(182 / 25.4 * 96), "height": 1000})
        page.emulate_media(media="print")
        page.goto(path.as_uri())
        hidden = "e => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1"
        assert not page.evaluate(f"[...document.querySelectorAll('body, table')].some({hidden})")
        assert page.locator("thead .key").count() == 3
        assert "Expected false: 0." in page.inner_text("body")
        assert len(set(page.locator(".plots svg g:first-of-type text:first-child").all_text_contents())) == 1
