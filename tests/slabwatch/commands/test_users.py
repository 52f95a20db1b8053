import io
import os
import pty
import stat
import subprocess

import pytest

from slabwatch.site.config import load_site
from slabwatch.site.users import USERS_FILE, is_password_of, read_users
from slabwatch.store.database import Store
from tests.support.processes import ROOT, SLABWATCH


@pytest.fixture
def users(cli, site_file, monkeypatch):
    def run(*arguments, password="correct horse\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(password))
        return cli("users", *arguments, "-c", site_file)

    return run


@pytest.fixture
def state_dir(site_file):
    return load_site(site_file).state_dir


def test_users_are_added_given_new_passwords_and_removed(users, state_dir):
    assert "read-only" in users("list").out
    assert (
        users("add", " Li  Wei").status == users("add", "王芳", password="ｐａｓｓｗｏｒｄ１\r\n").status == 0
    )
    assert users("list", "--json").json == [{"name": "Li Wei"}, {"name": "王芳"}]
    assert is_password_of(read_users(state_dir)["王芳"], "password1")
    assert users("password", "li wei", password="\ufeffbattery staple").status == 0
    user = read_users(state_dir)["li wei"]
    assert [is_password_of(user, each) for each in ("correct horse", "battery staple")] == [False, True]
    assert users("remove", "LI WEI").status == 0
    assert users("list", "--json").json == [{"name": "王芳"}]


def test_only_the_owner_can_read_the_file_and_it_holds_no_password(users, state_dir):
    users("add", "Li")
    assert stat.S_IMODE((state_dir / USERS_FILE).stat().st_mode) == 0o600
    assert "horse" not in (state_dir / USERS_FILE).read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_what_root_writes_belongs_to_the_owner_of_the_state_folder(users, state_dir):
    state_dir.mkdir()
    os.chown(state_dir, 54321, 54321)
    users("add", "Li")
    assert {path.stat().st_uid for path in state_dir.iterdir()} == {54321}


@pytest.mark.parametrize(
    ("arguments", "password", "cause"),
    [
        (("add", "LI"), "correct horse", "Li is a user already"),
        (("add", " "), "correct horse", "cannot be a name"),
        (("add", "a\x1b[2J"), "correct horse", "cannot be a name"),
        (("add", "Wang"), "short", "8 to 200 characters"),
        (("add", "Wang"), "", "8 to 200 characters"),
        (("add", "Wang"), "x" * 5000, "8 to 200 characters"),
        (("add", "Wang Fang"), "wang fang", "not be the user's name"),
        (("password", "Wang"), "correct horse", "no user 'Wang'"),
        (("remove", "Wang"), "", "no user 'Wang'"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(users, state_dir, arguments, password, cause):
    users("add", "Li")
    before = read_users(state_dir)
    assert cause in users(*arguments, password=password).refusal
    assert read_users(state_dir) == before


def test_a_backup_has_no_hash_and_a_restore_brings_back_no_removed_user(cli, users, site_file, state_dir):
    Store(state_dir).db.close()
    users("add", "Li")
    backup = site_file.parent.parent / "backup"
    assert cli("backup", backup, "-c", site_file).status == 0
    assert not any(b"argon2" in path.read_bytes() for path in backup.rglob("*") if path.is_file())
    users("remove", "Li")
    users("add", "Wang")
    assert cli("restore", backup, "--replace", "-c", site_file).status == 0
    assert users("list", "--json").json == [{"name": "Wang"}]


def test_a_terminal_asks_twice_and_does_not_show_the_password(site_file, state_dir):
    ours, theirs = pty.openpty()
    command = [*SLABWATCH, "users", "add", "Li", "-c", site_file]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ):
        shown = b""
        for prompt, answer in (
            (b"for Li: ", b"correct horse\n"),
            (b"again: ", b"correct horse\n"),
            (b"sign in", b""),
        ):
            while prompt not in shown:
                shown += os.read(ours, 1000)
            os.write(ours, answer)
    os.close(ours), os.close(theirs)
    assert b"horse" not in shown and is_password_of(read_users(state_dir)["li"], "correct horse")
