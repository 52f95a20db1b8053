import shutil
import threading

import pytest

from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import Fault
from slabwatch.store.cases import Change, announce, cases
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock
from slabwatch.store.outbox import backlog
from tests.support.processes import wait_for, write_site
from tests.support.short_line import replay_day


def raise_case(store, time):
    case = Fault("silence", time, "").as_case("test", False, "unmapped")
    with store.transaction():
        announce(store, case, Change(case.id, time, "raised", None, ""), publish=True, terms=SiteTerms())


@pytest.fixture
def config(tmp_path):
    config = write_site(tmp_path / "site", ledger="tables/ledger.csv")
    for name, text in (
        ("tables/ledger.csv", "kind,chainage_m\nswitch,5\n"),
        ("state/models/old/weights", "w"),
    ):
        (config.parent / name).parent.mkdir(parents=True)
        (config.parent / name).write_text(text)
    with Store(config.parent / "state") as store:
        raise_case(store, 0)
    return config


def test_a_backup_made_amid_writing_restores_whole_on_another_pc(cli, config, tmp_path):
    replay_day(cli, config, 0, per_day=10)
    stop, written = threading.Event(), []

    def monitor():
        with folder_lock(config.parent / "state", "monitor"), Store(config.parent / "state") as store:
            while not stop.wait(0.001):
                raise_case(store, len(written) + 1)
                written.append(1)

    writer = threading.Thread(target=monitor)
    writer.start()
    try:
        before = len(wait_for(lambda: written))
        assert cli("backup", tmp_path / "backup", "-c", config).status == 0
        assert "stop it first" in cli("restore", tmp_path / "backup", "-c", config, "--replace").refusal
    finally:
        stop.set()
        writer.join()
    trains = cli("passages", "-c", config, "--json").json
    shutil.rmtree(config.parent)

    new = tmp_path / "new" / "site.yaml"
    assert cli("restore", tmp_path / "backup", "-c", new).status == 0
    assert cli("passages", "-c", new, "--json").json == trains
    assert (new.parent / "state/models/old/weights").read_text() == "w"
    with Store(new.parent / "state") as store:
        assert len(cases(store)) == backlog(store) > before
        assert store.db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    replay_day(cli, new, 1, per_day=10)
    assert len(cli("passages", "-c", new, "--json").json) > len(trains)


def test_a_replaced_store_is_set_aside_and_no_alerts_id_is_used_again(cli, config, tmp_path):
    cli("backup", tmp_path / "backup", "-c", config)
    [case] = cli("alerts", "list", "-c", config, "--json").json
    cli("alerts", "acknowledge", case["id"], "-c", config, "--by", "A")
    assert "--replace" in cli("restore", tmp_path / "backup", "-c", config).refusal
    [done] = cli("restore", tmp_path / "backup", "-c", config, "--replace", "--json").json
    [restored] = cli("alerts", "list", "-c", config, "--json").json
    with Store(tmp_path / done["set_aside"]) as old:
        [lost] = cases(old)
    assert (restored["state"], lost.state) == ("open", "acknowledged") and restored[
        "revision"
    ] > lost.revision


def test_a_damaged_or_unsuitable_backup_is_refused(cli, config, tmp_path):
    backup = tmp_path / "backup"
    cli("backup", backup, "-c", config)
    assert "exists already" in cli("backup", backup, "-c", config).refusal
    assert "inside the state" in cli("backup", config.parent / "state/b", "-c", config).refusal
    assert "is no backup" in cli("restore", tmp_path, "-c", config).refusal
    assert "'south'" in cli("restore", backup, "-c", write_site(tmp_path / "south", name="south")).refusal
    (backup / "state/models/old/weights").write_text("x")
    assert "weights is missing or damaged" in cli("restore", backup, "-c", config, "--replace").refusal


def test_secrets_and_tables_in_the_state_folder_are_no_part_of_the_state(cli, tmp_path):
    config = write_site(tmp_path / "site", state_dir=".", ledger="ledger.csv", http={"secret_file": "secret"})
    for name in ("ledger.csv", "secret"):
        config.with_name(name).write_text("old")
    with Store(config.parent):
        assert cli("backup", tmp_path / "backup", "-c", config).status == 0
    assert [path.name for path in (tmp_path / "backup/state").iterdir()] == ["slabwatch.db"]
    config.with_name("ledger.csv").write_text("new")
    assert cli("restore", tmp_path / "backup", "-c", config, "--replace").status == 0
    assert config.with_name("ledger.csv").read_text() == "new"


def test_restoring_waits_for_no_job_and_takes_only_what_it_checked(cli, config, tmp_path):
    backup, state = tmp_path / "backup", config.parent / "state"
    cli("backup", backup, "-c", config)
    (backup / "state/stray").write_text("")
    (backup / "state/slabwatch.db").chmod(0o400)
    with folder_lock(state, "train"):
        assert "slabwatch train" in cli("restore", backup, "-c", config, "--replace").refusal
    assert cli("restore", backup, "-c", config, "--replace").status == 0
    assert not (state / "stray").exists() and (state / "slabwatch.db").stat().st_mode & 0o200
