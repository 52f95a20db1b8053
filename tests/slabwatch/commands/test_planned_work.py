import pytest


def test_work_is_added_listed_and_ended(cli, site_file):
    options = ("-c", site_file, "--json")
    (added,) = cli("work", "add", "K0+300", "120", "--until", "2200-01-01", "--by", "crew", *options).json
    assert (added["from_m"], added["to_m"], added["state"], added["by"]) == (120, 300, "under way", "crew")
    assert (added["from"], added["end"]) == ("fibre distance 120 m", "2200-01-02T00:00:00.000Z")
    assert cli("work", "list", *options).json == [added]
    assert cli("work", "end", added["id"], *options).json[0]["state"] == "over"
    assert cli("work", "list", *options).json == []
    assert len(cli("work", "list", "--all", *options).json) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("add", "1", "200", "--until", "2001-01-01"), "not after the start"),
        (("add", "1", "bridge", "--until", "2200-01-01"), "not a position"),
        (("add", "1.2", "1.4", "--until", "2200-01-01"), "0.2 m long"),
        (("add", "1", "200", "--until", "9999-12-31"), "too far off"),
        (("end", "7" * 30), "no planned work 777"),
        (("add", "1", "1e300", "--until", "2200-01-01"), "not a position"),
        (("add", "1", "200", "--until", "2200-01-01", "--note", "caf\udce9"), "set the terminal to UTF-8"),
        (("end", "7"), "no planned work 7"),
    ],
)
def test_mistyped_work_is_refused(cli, site_file, arguments, cause):
    assert cause in cli("work", *arguments, "-c", site_file).refusal
