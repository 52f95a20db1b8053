import pytest

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import load_site
from slabwatch.site.ledger import Entry
from slabwatch.site.state import SiteState
from slabwatch.store.database import Store
from tests.support.processes import write_site


def test_a_faulty_edit_stops_a_command_but_not_the_daemons_next_start(tmp_path):
    site = load_site(write_site(tmp_path, ledger="ledger.csv", track_map="ties.csv"))
    site.track_map.write_text("fibre_m,chainage_m\n0,100\n50,150\n")
    with Store(site.state_dir) as store:
        with pytest.raises(SlabwatchError, match=r"ledger\.csv"):
            SiteState(site, store, unattended=True)
        site.ledger.write_text("kind,chainage_m\nswitch,120\n")
        SiteState(site, store, unattended=True)
        site.ledger.write_text("kind,chainage_m\nswich,120\n")
        site.track_map.unlink()
        with pytest.raises(SlabwatchError, match="swich"):
            SiteState(site, store)

        state = SiteState(site, store, unattended=True)
        assert state.knowledge.ledger == (Entry("switch", 120),) and state.maps.current.mapped
        assert len(state.refusals) == 2
        site.track_map.write_text("fibre_m,chainage_m\n0,200\n50,250\n")
        state.follow_files()
        assert state.maps.current.ties[0] == (0, 200) and len(state.refusals) == 1


def test_the_last_good_ledger_may_hold_a_kind_that_has_since_left_the_roles(tmp_path):
    site = load_site(write_site(tmp_path, ledger="ledger.csv", roles={"squat": "defect"}))
    site.ledger.write_text("kind,chainage_m\nsquat,120\n")
    with Store(site.state_dir) as store:
        SiteState(site, store, unattended=True)
        later = load_site(write_site(tmp_path, ledger="ledger.csv"))
        [entry] = SiteState(later, store, unattended=True).knowledge.ledger
    assert (site.role(entry.kind), later.role(entry.kind)) == ("defect", "asset")
