import json

import jsonschema
import pytest

from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import Fault
from slabwatch.cases.tally import Tally, TrainEvidence
from slabwatch.observations.passage import Passage
from slabwatch.publishing import events
from tests.support.processes import ROOT


def test_the_manuals_schema_is_the_codes(cli):
    assert cli("schema").out == (ROOT / "docs/events.schema.json").read_text()


def test_events_meet_the_schema_which_names_each_of_their_keys():
    tally = Tally(["change"], 0)
    tally.add(TrainEvidence(5, 1, {"change": 1}, 6.0, {"crevice": 0.9}))
    defect = Case("a-1", "a", "das", "crevice", 0, 5, 10, 8, 12, 3, True, "v", tally=tally)
    silence = Fault("silence", 0, "No rows.").as_case("a", False, "unmapped")
    train = Passage("p", 0, 9, -1, 300, 200, 900, 0, False, True, "v", ((400, 60),))
    sent = [(events.alert(case, "raised", 5, None, SiteTerms()), "CaseData") for case in (defect, silence)]
    schema = events.schema()
    for text, name in (*sent, (events.passage("a", train, SiteTerms()), "PassageData")):
        event = json.loads(text)
        jsonschema.validate(event, schema)
        assert event["data"].keys() == schema["$defs"][name]["properties"].keys()
        event["data"]["direction"] = "up"
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(event, schema)
