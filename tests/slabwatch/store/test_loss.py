import shutil

import pytest

from daemon.checks.computer import store_file
from slabwatch.site.config import load_site
from slabwatch.store.database import FILE_NAME, Store
from slabwatch.store.loss import StoreLostError
from tests.support.short_line import replay_day

LOSSES = {
    "folder deleted": shutil.rmtree,
    "file deleted": lambda state: (state / FILE_NAME).unlink(),
    "file emptied": lambda state: (state / FILE_NAME).write_bytes(b""),
}


def store_check(site_file):
    [result] = store_file(load_site(site_file))
    return result


@pytest.mark.parametrize("loss", LOSSES)
def test_reading_a_lost_store_says_so_and_makes_none_until_it_is_restored(cli, site_file, tmp_path, loss):
    state = site_file.with_name("state")
    replay_day(cli, site_file, 0, per_day=4)
    assert cli("backup", "-c", site_file, tmp_path / "backup").status == 0
    LOSSES[loss](state)
    before = {path: path.stat().st_size for path in site_file.parent.rglob("*")}
    for command in ("alerts list", "alerts worklist", "alerts watch", "coverage", "passages", "history 500"):
        said = cli(*command.split(), "-c", site_file).refusal
        assert "lost its store" in said and "slabwatch restore" in said
    assert "nothing to back up" in cli("backup", "-c", site_file, tmp_path / "empty").refusal
    assert {path: path.stat().st_size for path in site_file.parent.rglob("*")} == before
    assert cli("restore", "-c", site_file, tmp_path / "backup").status == 0
    assert len(cli("passages", "-c", site_file, "--json").json) == 4
    assert store_check(site_file).status == "ok"


@pytest.mark.parametrize("loss", LOSSES)
def test_a_writer_notices_the_loss_and_the_next_one_starts_afresh_and_says_so(site_file, capsys, loss):
    state = site_file.with_name("state")
    Store(state).db.close()
    with Store(state) as store:
        store.require_in_place()
        LOSSES[loss](state)
        with pytest.raises(StoreLostError):
            store.require_in_place()
    assert not capsys.readouterr().err
    Store(state).db.close()
    assert "lost its store" in capsys.readouterr().err and store_check(site_file).status == "fail"


@pytest.mark.parametrize("command", ["list", "worklist"])
def test_the_cases_of_a_store_that_a_replay_started_afresh_come_with_a_warning(cli, site_file, command):
    replay_day(cli, site_file, 0, per_day=4)
    assert not cli("alerts", command, "-c", site_file).err
    shutil.rmtree(site_file.with_name("state"))
    replay_day(cli, site_file, 1, per_day=4)
    listed = cli("alerts", command, "-c", site_file)
    assert listed.status == 0 and "lost its store" in listed.err and "slabwatch restore" in listed.err


def test_a_site_with_no_store_does_not_claim_to_have_no_cases(cli, site_file):
    listed = cli("alerts", "list", "-c", site_file)
    assert (listed.status, listed.out) == (0, "") and "There is no store" in listed.err


def test_a_corrupt_page_is_found_and_errors_point_to_restore(cli, site_file, monkeypatch):
    monkeypatch.setattr("daemon.checks.stream.MIN_WAIT_FOR_ROWS_S", 0.1)
    replay_day(cli, site_file, 0, per_day=4)
    with Store(site_file.with_name("state")) as store:
        [page] = store.db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'passages'").fetchone()
    with (store.folder / FILE_NAME).open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)
    reports = cli("check", "-c", site_file, "--seconds", 0.1, "--json").json
    [found] = [report for report in reports if report["check"] == "store"]
    assert found["status"] == "fail" and "damaged" in found["found"] and "restore" in found["advice"]
    assert "slabwatch restore" in cli("passages", "-c", site_file).refusal
