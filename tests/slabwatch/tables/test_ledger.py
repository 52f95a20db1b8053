import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pytest

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.ledger import Entry
from slabwatch.tables.ledger import read_ledger

SITE = Site(name="north")
MARCH_4, MARCH_25 = (datetime(2026, 3, day, tzinfo=UTC).timestamp() for day in (4, 25))
LEDGER = (Entry("beam_gap", 41_250.5, MARCH_4, MARCH_25, repair_window_s=86_400), Entry("switch", 42_001))
HEADER = "kind,chainage_m,found,repaired\n"
SIMPLIFIED = "病害类型,里程,发现日期,修复日期\n梁缝,K41+250.5,2026年3月4日,2026/3/25\n道岔,DK42+001,,\n"
TRADITIONAL = "病害類型,里程,發現日期,修復日期\n梁縫,K41+250.5,2026年3月4日,2026/3/25\n道岔,DK42+001,,\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **settings):
        (tmp_path / "ledger.csv").write_bytes(text.encode(encoding))
        return read_ledger(tmp_path / "ledger.csv", Site(name="north", **settings))

    return read


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["Ledger of the north viaduct"])
    book.active.append([])
    book.active.append(["Kind", "Chainage (km)", "Found", "Repaired"])
    book.active.append(["Beam gap", 41.2505, date(2026, 3, 4), date(2026, 3, 25)])
    book.active.append(["Switch", 42.001])
    return book


@pytest.fixture
def read_book(tmp_path, book):
    def read_book():
        book.save(tmp_path / "ledger.xlsx")
        return read_ledger(tmp_path / "ledger.xlsx", SITE)

    return read_book


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEADER + "beam_gap,41250.5,2026-03-04,2026-03-25\nswitch,42001", "utf-8-sig"),
        (HEADER + 'Beam Gap,"41,250.5",3/4/2026,3/25/2026\n\n# yard\nSwitches,"42,001",-,n/a', "utf-8"),
        (
            "Relevé;;\r\n;;\r\nNo;TYPE;Chainage [km];Date found;Repair date\r\n"
            "#1;beam-gap;41,2505;04.03.2026;25.03.2026;\r\n#2;SWITCH;42,001;;\r\n",
            "cp1252",
        ),
        (
            "kind\tchainage\tfound\trepaired\n\tkm\nbeam gap\t41.2505\t4-Mar-26\t46106\nswitch\t42001 m",
            "utf-16",
        ),
        (SIMPLIFIED, "utf-8"),
        (SIMPLIFIED, "gb18030"),
        (TRADITIONAL, "big5"),
    ],
)
def test_a_ledger_reads_the_same_however_it_was_saved(read, text, encoding):
    assert read(text, encoding) == LEDGER


@pytest.mark.parametrize(
    "found",
    [
        "2026-03-04T14:30:00Z",
        "2026-03-04 22:30+08:00",
        "March 4th, 2026 2:30 PM",
        "20260304 14:30",
        "1772634600",
    ],
)
def test_a_repair_with_no_time_of_day_does_not_precede_a_finding_on_that_day(read, found):
    (entry,) = read(f'{HEADER}bulge,1,"{found}",2026-03-04')
    assert entry.found == entry.repaired == MARCH_4 + 14.5 * 3600


@pytest.mark.parametrize("note", ["côté nord", "Noë Mölö", "北侧"])
def test_a_short_note_in_utf_8_is_not_taken_for_another_encoding(read, note):
    assert read(f"kind,chainage_m,note\nbulge,1,{note}") == (Entry("bulge", 1, note=note),)


def test_a_header_alone_is_an_empty_ledger(read):
    assert read(HEADER) == ()


def test_a_sites_own_kinds_come_before_other_names(read):
    entries = read(
        "kind,chainage_m,note\nCrack,1,=1+1\nLevel Crossings,2",
        roles={"crack": "defect", "level_crossing": "asset"},
    )
    assert entries == (Entry("crack", 1, note="=1+1"), Entry("level_crossing", 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "bulge,1\n\ncrak,2", "ledger.csv row 4: unknown kind 'crak'; expected crevice, "),
        (HEADER + "bulge,", "row 2: chainage_m is empty"),
        (HEADER + "bulge,inf", "row 2: .*not a position"),
        (HEADER + 'bulge,"1,234"', "row 2: .*ambiguous"),
        (HEADER + "bulge,1,03/04/2026", "row 2: .*day or month first"),
        (HEADER + "bulge,1,25/03/2026,03/26/2026\nbulge,2,03/04/2026", "row 3: .*day or month first"),
        (HEADER + "bulge,1,25/03/26", "row 2: .*not a date"),
        (HEADER + "bulge,1,2026-02-30", "row 2: .*not a date"),
        (HEADER + "bulge,1,2026-03-04,2026-03-03", "row 2: repaired before"),
        (HEADER + 'bulge,1\nbulge,2,"2026\nbulge,3', "row 3: check its quotes"),
        ("kind,chainage_m\nbulge,120,5", "row 2: more cells than headings"),
        ("kind;chainage_m\nbulge;1.234", "row 2: .*ambiguous"),
        ("kind,里程\nbulge,123.456", "row 2: .*metres or km"),
        ("kind,chainage (ft)\nbulge,12", "unknown unit"),
        ("kind,chainage_km\nbulge,41250", "row 2: .*check its unit"),
        ("kind,公里标,米\nbulge,41.5,250", "not whole km and then metres"),
        ("kind,km,m\nbulge,41,1250", "row 2: .*kilometre 41 is 1000 m long"),
        ("kind,chainage_m,repared\nbulge,1,2026-03-04", "row 2: .*'repared'"),
        ("kind,chainage_m,Chainage (km)\nbulge,1,2", "row 1: both"),
        ("kind,where\nbulge,1", "row 1: no chainage_m column"),
        ("", "is empty"),
        ("bulge,1", "no header"),
        pytest.param("x" * 10_000_001, "limit of 10 MB", id="large"),
        pytest.param("kind,chainage_m" + "," * 5000 + "\n" * 1000, "limit of 2,000,000 cells", id="wide"),
    ],
)
def test_ambiguous_or_faulty_ledgers_are_refused_with_row_and_cause(read, text, message):
    with pytest.raises(SlabwatchError, match=message):
        read(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SlabwatchError, match=r"absent\.csv: cannot be read"):
        read_ledger(tmp_path / "absent.csv", SITE)


def test_the_table_is_found_behind_a_cover_sheet(book, read_book):
    book.create_sheet("Cover", 0).append(["Read me"])
    assert read_book() == LEDGER


def test_a_merged_date_holds_for_each_of_its_rows(book, read_book):
    book.active.merge_cells("C4:C5")
    assert [entry.found for entry in read_book()] == [MARCH_4, MARCH_4]


def test_a_workbook_with_two_ledger_sheets_is_refused(book, read_book):
    book.copy_worksheet(book.active)
    with pytest.raises(SlabwatchError, match="a second table"):
        read_book()


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [("C5", "#REF!", "row 5: found '#REF!' is not a date"), ("XFD1048576", "x", "stray far cells")],
)
def test_faulty_workbook_cells_are_refused(book, read_book, cell, value, message):
    book.active[cell] = value
    with pytest.raises(SlabwatchError, match=message):
        read_book()


def test_damaged_and_oversized_workbooks_are_refused(tmp_path, read_book):
    read_book()
    path = tmp_path / "ledger.xlsx"
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("padding.xml", bytes(10**8))
    with pytest.raises(SlabwatchError, match="limit of 100 MB"):
        read_ledger(path, SITE)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(SlabwatchError, match="damaged"):
        read_ledger(path, SITE)


def test_a_workbook_that_has_lost_bytes_near_its_start_is_refused(tmp_path, read_book):
    read_book()
    path = tmp_path / "ledger.xlsx"
    content = path.read_bytes()
    path.write_bytes(content[:100] + content[105:])
    with pytest.raises(SlabwatchError, match="damaged"):
        read_ledger(path, SITE)


@pytest.mark.parametrize("header", ["kind,公里标,米", "kind,km,m", "kind,里程,Meters"])
def test_whole_kilometres_and_metres_may_have_a_column_each(read, header):
    assert read(f"{header}\nbulge,41,250.5") == (Entry("bulge", 41_250.5),)


@pytest.mark.parametrize("encoding", ["gb18030", "big5"])
@pytest.mark.parametrize("header", ["kind,chainage_m", "病害,里程"])
def test_ten_rows_in_a_legacy_encoding_are_read(read, encoding, header):
    words = (["上拱", "道岔", "隆起"] * 4)[:10]
    entries = read("\n".join([header, *(f"{word},{50 * row}" for row, word in enumerate(words))]), encoding)
    assert [entry.kind for entry in entries] == (["bulge", "switch", "bulge"] * 4)[:10]


@pytest.mark.parametrize("encoding", ["gb18030", "big5"])
@pytest.mark.parametrize("header", ["kind,chainage_m", "病害,里程", "病害,位置"])
@pytest.mark.parametrize(("word", "kind"), [("上拱", "bulge"), ("道岔", "switch"), ("隆起", "bulge")])
def test_one_row_in_a_legacy_encoding_is_read(read, encoding, header, word, kind):
    assert read(f"{header}\n{word},12", encoding) == (Entry(kind, 12),)
