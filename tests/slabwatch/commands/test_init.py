import re

import pytest

from slabwatch.site.config import load_site


@pytest.mark.parametrize("name", ["north", "京沪 K12: #1", "no", "007", 'a "b" {c}'])
def test_the_file_loads_with_the_name_given(cli, tmp_path, name):
    assert cli("init", name, "-c", tmp_path / "site.yaml").status == 0
    assert load_site(tmp_path / "site.yaml").name == name


def test_the_commented_keys_load_too(cli, tmp_path):
    path = tmp_path / "viaduct" / "site.yaml"
    cli("init", "-c", path)
    path.write_text(re.sub(r"(?m)^# (?=[a-z_]+: )", "", path.read_text()))
    site = load_site(path)
    assert site.name == "viaduct"
    assert None not in (site.redis, site.http, site.ledger, site.track_map)


def test_an_existing_file_is_left_alone(cli, site_file):
    before = site_file.read_bytes()
    assert "exists already" in cli("init", "other", "-c", site_file).refusal
    assert site_file.read_bytes() == before


@pytest.mark.parametrize(("computer", "written"), [("Asia/Shanghai", "Asia/Shanghai"), ("CST-8", "UTC")])
def test_the_computers_zone_is_written(cli, tmp_path, monkeypatch, computer, written):
    monkeypatch.setenv("TZ", computer)
    outcome = cli("init", "-c", tmp_path / "site.yaml")
    assert str(load_site(tmp_path / "site.yaml").timezone) == written
    assert f"with times in {written}" in outcome.out
