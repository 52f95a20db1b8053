"""Ledgers as depots keep them: with tracks, ranges, their own words and their own headings for dates."""

from pathlib import Path

import pytest
import yaml

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.ledger import Entry, separate_structures, structure_at
from slabwatch.tables.kinds import Kinds
from slabwatch.tables.ledger import read_ledger
from slabwatch.times import parse_time

SAMPLES = Path(__file__).with_name("ledgers")
SETTINGS = {
    "name": "north",
    "timezone": "Asia/Shanghai",
    "tracks": {"down": "increasing", "up": "decreasing"},
}
SITE = Site(**SETTINGS)
MARCH_25, APRIL_2, MAY_11, JUNE_1 = (
    parse_time(f"2026-{day}", SITE.timezone) for day in ("3-25", "4-2", "5-11", "6-1")
)
REPAIRED_AND_OPEN = (
    Entry("crevice", 41_250, MARCH_25, APRIL_2, repair_window_s=86_400),
    Entry("cracking", 41_700, MAY_11),
)
EXPECTED = {
    "date-completed.csv": REPAIRED_AND_OPEN,
    "handled-on.csv": REPAIRED_AND_OPEN,
    "depot.csv": (
        Entry("crevice", 41_250, MARCH_25, APRIL_2, "", -1, 0, "L06391", "II", 86_400),
        Entry("cracking", 41_706.5, MAY_11, None, "", 1, 13, "R06465", "I"),
        Entry("spalling", 42_120, JUNE_1, None, "", 1, 0, "R06530", "I"),
    ),
    "from-to.csv": (Entry("crevice", 41_253, length_m=6), Entry("tunnel", 42_700, length_m=1400)),
    "gbk-note.csv": (Entry("crevice", 41_250, MARCH_25, note="北侧"), Entry("cracking", 41_700, MAY_11)),
    "track-in-place.csv": (Entry("crevice", 41_250, track=-1),),
}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(text, saved_as="utf-8", **settings):
        (tmp_path / "ledger.csv").write_bytes(text.encode(saved_as))
        return read_ledger(tmp_path / "ledger.csv", Site(**SETTINGS | settings), warnings.append)

    return read


@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample_is_read_whole(name, warnings):
    assert read_ledger(SAMPLES / name, SITE, warnings.append) == EXPECTED[name]
    assert warnings == []


def test_a_site_that_names_no_tracks_keeps_the_ledgers_names_and_is_told_to_name_them(warnings):
    entries = read_ledger(SAMPLES / "depot.csv", Site(name="north"), warnings.append)
    assert [entry.track for entry in entries] == [None] * 3
    assert [entry.unknown_track for entry in entries] == ["up", "down", "down"]
    (warning,) = warnings
    assert "name the tracks in site.yaml" in warning


@pytest.mark.parametrize(
    "place",
    [
        "K41+700~K41+713",
        "K41+713 - K41+700",
        "K41+700～713",
        "K41+700-+713",
        "DK41+700至DK41+713",
        "K41+700 to K41+713",
        "41700-41713",
        "41.700–41.713 km",
    ],
)
def test_a_range_may_be_written_in_one_cell(read, place):
    assert read(f"kind,chainage\nbulge,{place}")[0].stretch == (41_700, 41_713)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("From,To", "K41+700,K41+713"),
        ("chainage_m,to_m", "41700,41713"),
        ("Start (km),End (km)", "41.7,41.713"),
        ("里程,起点里程,终点里程", "K41+705,K41+700,K41+713"),
    ],
)
def test_a_range_may_have_a_column_for_each_end_and_a_row_may_give_one_place(read, header, row):
    entries = read(f"kind,{header}\nbulge,{row}\nbulge,{row.split(',')[0]}")
    assert entries[0].stretch == (41_700, 41_713) and entries[1].length_m == 0


@pytest.mark.parametrize(
    ("place", "track"),
    [
        ("上行K41+250", -1),
        ("K41+250 下行线", 1),
        ("K41+250 [Up]", -1),
        ("Down 41250", 1),
        ("K41+250(上下行)", None),
    ],
)
def test_the_track_may_stand_beside_the_place(read, place, track):
    assert read(f"kind,chainage\nbulge,{place}") == (Entry("bulge", 41_250, track=track),)


def test_a_column_that_names_the_line_is_not_taken_for_the_track(read):
    assert read("线别,kind,chainage\n京沪高铁,bulge,1") == (Entry("bulge", 1),)


@pytest.mark.parametrize("words", ["not yet closed", "Open", "未销号", "尚未處理", "待整治", "整治中", "/"])
def test_not_yet_is_no_date(read, words):
    assert read(f"kind,chainage,closed\nbulge,1,{words}") == (Entry("bulge", 1),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind,chainage,closed\nbulge,1,已销号", "row 2: .*not a date"),
        (
            "kind,chainage,found,Signed off\nbulge,1,,\nbulge,2,,2026-04-02",
            "row 3: .*'Signed off'.*'repaired'",
        ),
        ("kind,chainage,验收\nbulge,1,20260402", "row 2: .*'验收'"),
        ("kind,chainage,验收日期\nbulge,1,46114", "row 2: .*'验收日期'"),
        ("kind,chainage,Done\nbulge,1,2/4/26", "row 2: .*'Done'"),
        ("kind,chainage,验收\nbulge,1,4月2日", "row 2: .*'验收'"),
        ("kind,chainage,End\nbulge,1,2026-04-02", "row 2: .*'End'"),
        ("kind,chainage,track\nbulge,1,up\nbulge,1,side", "row 3: unknown track 'side'; expected down, up"),
        ("kind,chainage,track\nbulge,K0+100(down),up", "row 2: .*two tracks"),
        ("kind,chainage\nbulge,1\nbulge,K41+700~K14+713", "row 3: .*26,987 m long"),
        ("kind,chainage\nbulge,K41+990~010", "row 2: .*not a position"),
        ("kind,from,to\nbulge,1,2\nbulge,,2", "row 3: from_m is empty"),
        ("kind,chainage\n,1", "row 2: .*say what the row is"),
    ],
)
def test_what_would_be_lost_or_guessed_is_refused(read, text, message):
    with pytest.raises(SlabwatchError, match=message):
        read(text)


def test_a_second_column_of_repair_dates_fills_in_for_the_first(read, warnings):
    entries = read(
        "类型,里程,销号日期,整治日期\n上拱,1,2026/5/11,2026/4/2\n上拱,2,2026/5/11,\n上拱,3,未销号,"
    )
    assert [entry.repaired for entry in entries] == [APRIL_2, MAY_11, None] and not warnings


def test_a_third_column_of_dates_is_named_in_a_warning(read, warnings):
    assert read("kind,chainage,found,repaired,Next visit\nbulge,1,,,2026-04-02") == (Entry("bulge", 1),)
    assert "'Next visit' are not used" in warnings[0]


def test_one_refusal_gives_the_line_that_makes_every_unknown_word_known(read):
    text = 'kind,chainage\n掉角,1\nsquat,2\nТрещина,3\n"no: #1, yes",4\n掉角,5'
    with pytest.raises(
        SlabwatchError, match="row 2: unknown kinds '掉角', 'Трещина', 'no: #1, yes'"
    ) as refusal:
        read(text, roles={"squat": "asset"})
    pasted = yaml.safe_load(str(refusal.value)[str(refusal.value).index("roles: {") :])
    assert pasted["roles"]["squat"] == "asset"
    assert [entry.kind for entry in read(text, **pasted)] == [
        "掉角",
        "squat",
        "Трещина",
        "no: #1, yes",
        "掉角",
    ]


@pytest.mark.parametrize(
    ("word", "kind"),
    [("CA砂浆层离缝", "crevice"), ("Slab cracks", "cracking"), ("掉角", "掉角"), ("板底张口", "crevice")],
)
def test_a_command_takes_the_same_words_as_the_ledger(word, kind):
    assert Kinds(Site(name="north", roles={"掉角": "defect", "板底张口": "crevice"})).of_a_case(word) == kind


def test_a_structure_is_no_kind_for_a_case():
    with pytest.raises(SlabwatchError, match="unknown kind"):
        Kinds(SITE).of_a_case("tunnel")


def test_structures_are_kept_apart_and_the_shortest_names_a_place(read):
    rows = "特大桥,K30+000~K45+000,\n车站,K41+000~K41+900,廊坊站\n"
    rows += "tunnel,K46+000~K47+000,West Tunnel\n离缝,K41+250,"
    ledger, structures = separate_structures(read(f"类型,里程,名称\n{rows}"), SITE.kinds)
    assert ledger == (Entry("crevice", 41_250),)
    names = [structure_at(structures, at_m, 1) for at_m in (35_000, 41_250, 45_500, 46_001)]
    assert names == ["viaduct", "廊坊站 (station)", None, "West Tunnel"]


@pytest.mark.parametrize(
    ("encoding", "note"), [("gbk", "左"), ("big5", "左"), ("shift_jis", "ひび"), ("cp1251", "север")]
)
def test_a_stated_encoding_is_used_unless_the_file_is_unicode(read, encoding, note):
    for saved_as in (encoding, "utf-8", "utf-16"):
        assert read(f"kind,chainage,note\nbulge,1,{note}", saved_as, encoding=encoding)[0].note == note
