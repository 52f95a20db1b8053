import sqlite3
from contextlib import closing

import pytest

from tests.support.processes import write_site
from tests.support.short_line import replay_day

READING = ["map show", "work list", "coverage", "alerts list", "passages", "history 500", "geometry arches"]


def test_reading_does_not_take_in_an_edited_tie_table(cli, tmp_path):
    def stored():
        with closing(sqlite3.connect(tmp_path / "state/slabwatch.db")) as db:
            return list(db.iterdump())

    replay_day(cli, write_site(tmp_path), 0, per_day=6)
    config, before = write_site(tmp_path, track_map="ties.csv"), stored()
    (tmp_path / "ties.csv").write_text("fibre_m,chainage_m\n0,100\n1400,1500\n")
    for command in (*READING, "survey"):
        assert cli(*command.split(), "-c", config).status == 0 and stored() == before, command
    [shown] = cli("map", "show", "-c", config, "--json").json
    assert (shown["ties"][0]["chainage_m"], shown["in_use"]) == (100, False)


@pytest.mark.parametrize("command", READING)
def test_reading_makes_no_store(cli, site_file, command):
    assert cli(*command.split(), "-c", site_file).status == 0
    assert [path.name for path in site_file.parent.iterdir()] == ["site.yaml"]
