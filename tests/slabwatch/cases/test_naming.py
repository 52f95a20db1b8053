from slabwatch.cases import defect_rules
from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.tally import Tally, TrainEvidence

KINDS = {"crevice", "cracking"}


def new_case(kind="unknown"):
    return Case("a-1", "a", "das", kind, 0, 0, 10, 8, 12, 3, True, "v", tally=Tally(["change"], 0))


def kinds_after_each_train(case, crevice, trains, sharpness=2.0):
    votes, kinds = {"crevice": crevice, "cracking": 1 - crevice, "unknown": 0.0}, []
    for _ in range(trains):
        case.tally.add(TrainEvidence(5, 1, {"change": 1}, 6.0, votes, True, sharpness))
        defect_rules.revise_kind(case, KINDS)
        kinds.append(case.kind)
    return kinds


def test_a_case_that_lies_between_two_kinds_stays_unknown_however_many_trains_pass():
    assert set(kinds_after_each_train(new_case(), 0.79, 500)) == {"unknown"}


def test_an_unknown_case_says_whether_it_is_unjudged_between_kinds_or_unlike_them_all():
    between, unlike, named = new_case(), new_case(), new_case()
    kinds_after_each_train(between, 0.6, 20)
    kinds_after_each_train(named, 0.999, 20)
    unlike.tally.add(TrainEvidence(5, 1, {"change": 1}, 6.0, {"crevice": 0.1, "unknown": 0.9}, True, 2.0))
    assert "no model" in new_case().why_unknown and "not sure" in between.why_unknown
    assert "unlike" in unlike.why_unknown and named.why_unknown is None


def test_a_clearer_case_is_named_sooner_and_always_with_at_least_19_chances_in_20():
    clear, faint = new_case(), new_case()
    sooner, later = (
        kinds_after_each_train(*each, 80).index("crevice") for each in ((clear, 0.999), (faint, 0.9))
    )
    assert sooner < 5 < later
    assert (
        0.95
        <= faint.as_json(SiteTerms())["kind_probability"]
        <= clear.as_json(SiteTerms())["kind_probability"]
        < 1
    )


def test_a_model_whose_trials_went_badly_names_nothing_on_the_same_votes():
    assert set(kinds_after_each_train(new_case(), 0.9, 80, sharpness=0.8)) == {"unknown"}


def test_a_name_that_comes_into_doubt_is_taken_back_before_another_is_given():
    case = new_case()
    kinds = kinds_after_each_train(case, 0.99, 20) + kinds_after_each_train(case, 0.01, 200)
    changes = [kind for kind, before in zip(kinds[1:], kinds, strict=False) if kind != before]
    assert changes == ["crevice", "unknown", "cracking"]


def test_doubt_does_not_take_away_the_ledgers_kind():
    assert set(kinds_after_each_train(new_case("crevice"), 0.3, 80)) == {"crevice"}
