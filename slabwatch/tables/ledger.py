"""Reads the ledger: the maintainers' table of known defects and assets, with their places and dates."""

import re
from collections.abc import Collection
from pathlib import Path

from slabwatch.site.config import Site
from slabwatch.site.ledger import Entry
from slabwatch.tables.dates import looks_like_date, read_dates
from slabwatch.tables.distances import CHAINAGE, read_metres
from slabwatch.tables.reader import Column, Table, fold, if_garbled, read_table
from slabwatch.tables.sheets import Limits
from slabwatch.times import day_around

COLUMNS = (
    Column(
        "kind",
        "kind defectkind defecttype eventtype type defect event class category"
        " 病害类型 病害類型 缺陷类型 缺陷類型 病害名称 病害名稱 类型 類型 种类 種類 类别 類別 病害",
    ),
    CHAINAGE,
    Column(
        "found",
        "found datefound founddate foundon foundat discovered datediscovered detected datedetected"
        " 发现日期 發現日期 发现时间 發現時間 发现 發現 date 日期",
        required=False,
    ),
    Column(
        "repaired",
        "repaired daterepaired repaireddate repairdate repairedon repairedat fixed datefixed"
        " 修复日期 修復日期 修复时间 修復時間 维修日期 維修日期 整治日期 销号日期 銷號日期 修复 修復",
        required=False,
    ),
    Column(
        "note", "note notes remark remarks comment comments description 备注 備註 说明 說明", required=False
    ),
)
OTHER_NAMES = {
    "crevice": "离缝 離縫 层间离缝 層間離縫 缝隙 縫隙",
    "cracking": "crack cracks 裂纹 裂紋 裂缝 裂縫 开裂 開裂",
    "bulge": "bulging arching arch arches 上拱 鼓包 拱起 隆起",
    "beam_gap": "梁缝 梁縫 樑縫",
    "switch": "turnout turnouts 道岔",
    "highway_below": "highwaysbelow 下穿公路 公路下穿 下方公路",
}
"""The other words that a ledger may use for each default kind, separated by spaces."""
_DATE_HINTS = {"found": "f[ou]+nd|discov|detect|report|发现|發現", "repaired": "rep[aei]|fix|clos|修|整治"}


def read_ledger(path: Path, site: Site) -> tuple[Entry, ...]:
    """Read every entry in file order, or raise an error that names the faulty row."""
    table = read_table(path, COLUMNS, Limits())
    _refuse_overlooked_dates(table)
    columns = zip(
        _read_kinds(table, site.kinds),
        read_metres(table, "chainage_m").tolist(),
        *read_dates(table, ("found", "repaired"), site.timezone),
        table.cells("note").tolist(),
        strict=True,
    )
    entries = []
    for index, (kind, chainage_m, found, repaired, note) in enumerate(columns):
        window_s = 0.0
        if repaired is not None:
            day_start, day_end = day_around(repaired, site.timezone)
            repaired_by = day_end if repaired == day_start else repaired
            if found is not None and repaired < found:
                if repaired_by <= found:
                    raise table.error(index, "repaired before it was found; check both dates")
                repaired = found  # repaired on the same day, but written with no time of day
            window_s = repaired_by - repaired
        entries.append(
            Entry(kind, chainage_m, found, repaired, " ".join(note.split()), repair_window_s=window_s)
        )
    return tuple(entries)


def _read_kinds(table: Table, kinds: Collection[str]) -> list[str]:
    # Later entries win, so a site's own kind is never taken for another's alias.
    known = {name: kind for kind in kinds for name in OTHER_NAMES.get(kind, "").split()}
    known |= {fold(kind) + ending: kind for ending in ("es", "s", "") for kind in kinds}
    cells = table.cells("kind").tolist()
    for index, cell in enumerate(cells):
        if fold(cell) not in known or cell.startswith("#"):
            cause = f"unknown kind {cell[:40]!r}; expected {', '.join(kinds)}"
            raise table.error(index, cause + if_garbled(cell))
    return [known[fold(cell)] for cell in cells]


def _refuse_overlooked_dates(table: Table) -> None:
    """Refuse a column of dates whose heading is nearly that of `found` or `repaired`.

    The `found` and `repaired` columns are optional, so without this check a misspelt heading would lose its
    dates silently.
    """
    for position, heading in enumerate(table.headings):
        for name, hint in _DATE_HINTS.items():
            unclaimed = name not in table.positions and position not in table.positions.values()
            if unclaimed and re.search(hint, fold(heading)):
                for index, cell in enumerate(table.columns[position].tolist()):
                    if looks_like_date(cell):
                        cause = f"is the date under {heading!r} when it was {name}?"
                        raise table.error(index, f"{cause} Head that column, or an empty one, {name!r}")
