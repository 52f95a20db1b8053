import csv
import io
import subprocess
import sys

import pytest

from slabwatch.cases.defect_rules import Finding, raise_case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import SILENCE, Fault
from slabwatch.cases.tally import TrainEvidence
from slabwatch.site.config import load_site
from slabwatch.site.state import SiteState
from slabwatch.store.cases import Change, alerts_after, announce
from slabwatch.store.database import Store

NOW = 1_700_000_000.0


def defect_at(chainage_m, minute=0):
    evidence = [TrainEvidence(NOW + 60 * minute + train, 1, {"change": 1.0}, 5.0, {}) for train in range(5)]
    finding = Finding("change", chainage_m, chainage_m - 3, chainage_m + 3, 3.5, 0)
    return raise_case("test", finding, evidence, "unknown", True, "v1")


@pytest.fixture
def stored(site_file):
    def store_cases(*cases):
        with Store(load_site(site_file).state_dir) as store, store.transaction():
            for case in cases:
                announce(
                    store,
                    case,
                    Change(case.id, case.raised_at, "raised", None, ""),
                    publish=False,
                    terms=SiteTerms(),
                )
        return cases[0].id

    return store_cases


@pytest.fixture
def alerts(cli, site_file):
    return lambda *arguments: cli("alerts", *arguments, "-c", site_file)


def labels(site_file):
    site = load_site(site_file)
    with Store(site.state_dir) as store:
        return [
            (e.kind, e.chainage_m, e.repaired is not None) for e in SiteState(site, store).knowledge.labels()
        ]


def test_each_verdict_is_recorded_with_who_and_when(stored, alerts):
    name = stored(defect_at(123_456))
    alerts("acknowledge", name.rpartition("-")[2], "--by", "duty desk")
    alerts("confirm", name, "--kind", "Beam Gap", "--note", "12 mm")
    alerts("repaired", name)
    [case] = alerts("show", name, "--json").json
    assert (case["kind"], case["state"], case["position"]) == ("beam_gap", "repaired", "K123+456")
    assert [line["change"] for line in case["record"]] == ["raised", "acknowledged", "confirmed", "repaired"]
    assert (case["record"][1]["by"], case["record"][2]["note"]) == ("duty desk", "12 mm")
    assert all(line["by"] and line["time"] > case["raised_at"] for line in case["record"][1:])
    assert alerts("list", "--json").json == [] and len(alerts("list", "--all", "--json").json) == 1


def test_a_confirmation_is_a_label_and_a_dismissal_is_none(stored, alerts, site_file):
    confirmed, dismissed = stored(defect_at(100)), stored(defect_at(500))
    alerts("confirm", confirmed, "--kind", "bulge")
    alerts("dismiss", dismissed)
    assert labels(site_file) == [("bulge", 100, False)]
    alerts("repaired", confirmed)
    assert labels(site_file) == [("bulge", 100, True)]


def test_impossible_verdicts_are_refused_in_one_line(stored, alerts):
    name, silence = stored(defect_at(100)), stored(Fault(SILENCE, NOW, "").as_case("test", True, "v1"))
    assert "unknown kind 'crak'" in alerts("confirm", name, "--kind", "crak").refusal
    assert "only a defect" in alerts("confirm", silence, "--kind", "bulge").refusal
    assert "has already passed" in alerts("shelve", name, "--until", "2001-01-01").refusal
    assert "not a time" in alerts("shelve", name, "--until", "01/02/2030").refusal
    assert "no case '%'" in alerts("dismiss", "%").refusal
    alerts("dismiss", name)
    assert "already dismissed" in alerts("acknowledge", name).refusal


def test_the_work_list_is_in_chainage_order_and_holds_no_formula(stored, alerts):
    far, near, shelved = defect_at(9000), defect_at(-20, minute=5), defect_at(400)
    far.structure = "=HYPERLINK(1)"
    stored(far, near, shelved)
    alerts("shelve", shelved.id, "--until", "2200-01-01")
    rows = list(csv.DictReader(io.StringIO(alerts("worklist").out)))
    assert [(row["position"], row["chainage_m"]) for row in rows] == [("'-K0+020", "-20"), ("K9+000", "9000")]
    assert rows[1]["structure"] == "'=HYPERLINK(1)"


def test_control_characters_in_a_note_are_not_printed(stored, alerts):
    name = stored(defect_at(100))
    alerts("acknowledge", name, "--note", "\x1b[2Jgone\nline")
    assert " [2Jgone line" in alerts("show", name).out


def test_listing_alerts_imports_nothing_heavy(site_file):
    script = (
        "import sys; from slabwatch.cli import app;"
        f"app(['alerts', 'list', '-c', {str(site_file)!r}], result_action='return_value');"
        "print(sorted({'torch', 'numba', 'numpy', 'scipy'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[]"


def test_a_note_joins_the_record_and_is_no_alert(alerts, stored, site_file):
    name = stored(defect_at(100))
    [before] = alerts("list", "--json").json
    assert alerts("note", name, "crew booked", "--by", "Li").status == 0
    assert "empty" in alerts("note", name, " ").refusal
    last = alerts("show", name, "--json").json[0]["record"][-1]
    assert (last["change"], last["by"], last["note"]) == ("noted", "Li", "crew booked")
    assert alerts("list", "--json").json == [before]
    with Store(load_site(site_file).state_dir) as store:
        assert len(alerts_after(store, 0)[1]) == 1
