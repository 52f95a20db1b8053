"""What `history` and `export` give once the far kilometre's scans, or whole days, have been pruned."""

from datetime import UTC

import numpy as np
import pytest

from slabwatch.store import pruning
from slabwatch.store.database import Store
from tests.support.processes import write_site
from tests.support.short_line import DAY_S, START, replay_day


@pytest.fixture
def store(cli, site_file):
    for day in range(4):
        replay_day(cli, site_file, day)
    with Store(site_file.with_name("state")) as opened:
        yield opened


def prune(store, first_day, last_day, section=None):
    query = "SELECT id FROM scans WHERE time BETWEEN ? AND ? AND section = coalesce(?, section)"
    span = START + first_day * DAY_S, START + (last_day + 1) * DAY_S
    pruning.remove_scans(store, [number for (number,) in store.db.execute(query, (*span, section))], UTC)


@pytest.mark.parametrize("has_record", [True, False], ids=["with a daily record", "from version 1"])
def test_history_does_not_call_pruned_days_unmonitored(cli, site_file, store, has_record):
    def unmonitored():
        spans = [(START + since * DAY_S, START + until * DAY_S) for since, until in ((1, 4), (1.3, 2.9))]
        options = [("--since", since, "--until", until, "-c", site_file, "--json") for since, until in spans]
        return [cli("history", 1302, *each).json[0]["unmonitored"] for each in options]

    assert unmonitored() == [[], []]
    if not has_record:
        store.db.execute("DELETE FROM daily_record")
    prune(store, 1, 1)
    prune(store, 2, 2, section=1)
    assert unmonitored() == [[], []]


def test_an_export_replays_elsewhere_with_no_invented_cut_even_when_exported_again(
    cli, site_file, store, tmp_path
):
    prune(store, 1, 2, section=1)
    for name in ("elsewhere", "further"):
        export = tmp_path / f"{name}.npz"
        assert cli("export", export, "-c", site_file).status == 0
        with np.load(export) as arrays:
            assert arrays["pruned"].tolist() == np.isin((arrays["time"] - START) // DAY_S, (1, 2)).tolist()
        site_file = write_site(tmp_path / name)
        assert cli("replay", export, "-c", site_file, "--json").json[0]["passages"] == 4 * 54
        assert cli("alerts", "list", "--all", "-c", site_file, "--json").json == []
