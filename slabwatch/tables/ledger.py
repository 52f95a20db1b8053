"""Reads the ledger: the maintainers' table of known defects, assets and structures, with places and dates."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from slabwatch.site.config import Site
from slabwatch.site.ledger import Entry
from slabwatch.tables.dates import Dates, first_date, read_dates
from slabwatch.tables.kinds import Kinds
from slabwatch.tables.places import PLACE_COLUMNS, read_places
from slabwatch.tables.reader import Column, Table, fold, if_garbled, read_table
from slabwatch.tables.sheets import Limits
from slabwatch.times import day_around


def _dated(english: str, chinese: str) -> str:
    """Return the headings of a column of dates that are made from each verb, such as "Date closed"."""
    forms = [
        form.format(verb) for verb in english.split() for form in ("{}", "date{}", "{}date", "{}on", "{}at")
    ]
    return " ".join(forms + [verb + noun for verb in chinese.split() for noun in ("日期", "时间", "時間")])


REPAIRED = Column(
    "repaired",
    f"{_dated('repaired fixed', '修复 修復 维修 維修 整治 销号 銷號')} repairdate 修复 修復"
    f" {_dated('completed closed rectified', '处理 處理 整修 整改 完成 消号')} completiondate",
    required=False,
)
COLUMNS = (
    Column(
        "kind",
        "kind defectkind defecttype eventtype type defect event class category"
        " 病害类型 病害類型 缺陷类型 缺陷類型 病害名称 病害名稱 类型 類型 种类 種類 类别 類別 病害",
    ),
    *PLACE_COLUMNS,
    Column(
        "found",
        f"{_dated('found discovered detected', '发现 發現')} 发现 發現 date 日期"
        f" {_dated('reported recorded inspected', '检查 檢查 检测 檢測 登记 登記')} inspectiondate",
        required=False,
    ),
    REPAIRED,
    Column(
        "note", "note notes remark remarks comment comments description 备注 備註 说明 說明", required=False
    ),
    Column("name", "name structurename 名称 名稱 设备名称 設備名稱", required=False),
    Column(
        "slab",
        "slab slabno slabnumber slabid 轨道板编号 軌道板編號 轨道板号 軌道板號 板号 板號 板编号 板編號",
        required=False,
    ),
    Column(
        "grade",
        "grade defectgrade severity 病害等级 病害等級 伤损等级 傷損等級 等级 等級 级别 級別",
        required=False,
    ),
)
LONGEST_DEFECT_M = 5000.0
"""A defect or asset with a longer range is refused, because one mistyped end would quieten all that track."""


def _print_warning(warning: str) -> None:
    print(warning, file=sys.stderr)


def read_ledger(path: Path, site: Site, warn: Callable[[str], object] = _print_warning) -> tuple[Entry, ...]:
    """Read every entry in file order, or raise an error that names the faulty row.

    `warn` is told of any dates or tracks that the ledger gives but that are not used.
    """
    known = Kinds(site)
    table = read_table(path, COLUMNS, Limits(), encoding=site.encoding, usual_words=known.words)
    kinds = _read_kinds(table, known)
    places, table = read_places(table, site, warn)
    dates = _read_found_and_repaired(table, site, warn)
    texts = (_read_texts(table, name) for name in ("note", "name", "slab", "grade"))
    middles_m, lengths_m = (places.from_m + places.to_m) / 2, (places.to_m - places.from_m).round(6)
    rows = zip(kinds, middles_m.tolist(), lengths_m.tolist(), places.tracks, *dates, *texts, strict=True)
    entries, roles, day_of = [], site.kinds, cache(partial(day_around, zone=site.timezone))
    for index, row in enumerate(rows):
        kind, middle_m, length_m, (track, unknown_track), found, repaired, note, name, slab, grade = row
        window_s = 0.0
        if length_m > LONGEST_DEFECT_M and roles[kind] != "structure":
            raise table.error(
                index, f"this {kind} is {length_m:,.0f} m long; check both ends, or split the row"
            )
        if repaired is not None:
            day_start, day_end = day_of(repaired)
            repaired_by = day_end if repaired == day_start else repaired
            if found is not None and repaired < found:
                if repaired_by <= found:
                    raise table.error(index, "repaired before it was found; check both dates")
                repaired = found  # repaired on the same day, but written with no time of day
            window_s = repaired_by - repaired
        note = name if name and roles[kind] == "structure" else note
        entries.append(
            Entry(
                kind, middle_m, found, repaired, note, track, length_m, slab, grade, window_s, unknown_track
            )
        )
    return tuple(entries)


def _read_texts(table: Table, name: str) -> list[str]:
    """Return an optional column's cells, each on one line."""
    if name not in table.positions:
        return [""] * len(table.row_numbers)
    return [cell and " ".join(cell.split()) for cell in table.cells(name).tolist()]


def _read_kinds(table: Table, kinds: Kinds) -> list[str]:
    """Return each row's kind, or refuse all the unknown words at once."""
    cells = table.cells("kind").tolist()
    found = {cell: kinds.find(cell) for cell in dict.fromkeys(cells)}
    unknown = [cell for cell, kind in found.items() if kind is None]
    for cell in unknown:
        if cell.startswith("#") or not fold(cell):
            raise table.error(cells.index(cell), f"unknown kind {cell[:40]!r}; say what the row is")
    if words := list({fold(cell): " ".join(cell.split())[:100] for cell in unknown}.values())[:200]:
        listed = ", ".join(map(repr, words))
        cause = f"unknown kind{'s' * (len(words) > 1)} {listed}{if_garbled(listed)}; {kinds.explain(words)}"
        raise table.error(cells.index(unknown[0]), cause)
    return [found[cell] or "" for cell in cells]


def _read_found_and_repaired(table: Table, site: Site, warn: Callable[[str], object]) -> tuple[Dates, Dates]:
    """Read both dates of each row. A second column of repair dates fills in where the first is empty."""
    further = {
        f"{heading} (column {position + 1})": position
        for position, heading in enumerate(table.headings)
        if fold(heading) in REPAIRED.spellings.split()
        and position not in table.positions.values()
        and first_date(table.columns[position].tolist(), expected=True) is not None
    }
    table = replace(table, positions={**table.positions, **further})
    _account_for_other_dates(table, warn)
    found, repaired, *others = read_dates(table, ("found", "repaired", *further), site.timezone)
    for other in others:
        repaired = [second if first is None else first for first, second in zip(repaired, other, strict=True)]
    return found, repaired


def _account_for_other_dates(table: Table, warn: Callable[[str], object]) -> None:
    """Refuse an unrecognised column of dates while `found` or `repaired` lacks one, and otherwise warn of it.

    Both columns are optional, so without this check an unusual heading would lose its dates silently.
    """
    lacking = [name for name in ("found", "repaired") if name not in table.positions]
    for position, heading in enumerate(table.headings):
        if position in table.positions.values():
            continue
        suggests_dates = re.search("date|f[ou]+nd|rep[aei]|fix|clos|日期|时间|時間", fold(heading))
        if (index := first_date(table.columns[position].tolist(), bool(suggests_dates))) is None:
            continue
        if lacking:
            names = " or ".join(map(repr, lacking))
            raise table.error(
                index,
                f"the column {heading!r} holds dates, and its heading does not say whether they are the"
                f" missing {names} dates. If they are, head it so; if they are other dates,"
                f" add an empty column headed {' and one headed '.join(map(repr, lacking))}",
            )
        used = " and ".join(repr(table.heading(name)) for name in ("found", "repaired"))
        warn(f"{table.sheet.place}: the dates under {heading!r} are not used; those under {used} are")
