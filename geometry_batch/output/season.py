"""Draws a track's season: every inspection by chainage against date, and each arch's growth."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from geometry_batch.output.chainage_axis import along_the_line
from slabwatch.position.chainage import Posts, format_position
from slabwatch.reporting.html_report import figure_uri, render
from slabwatch.store.arches import KnownArch
from slabwatch.store.inspections import Inspection
from slabwatch.times import DAY_S

SPARK_WIDTH, SPARK_HEIGHT = 200, 40
"""The size of the plot of one arch's growth, in SVG units."""
AREA_PER_MM = 22
"""The area of an arch's dot for each millimetre of growth, in square points."""


def write_season(path: Path, kept: Sequence[Inspection], known: Sequence[KnownArch], posts: Posts) -> None:
    """Write the season of each track that has inspections, as one self-contained page."""
    seasons = [season_of(track, kept, known, posts) for track in sorted({each.track for each in kept})]
    path.write_text(render("geometry_batch", "season.html", seasons=seasons), encoding="utf-8")


def season_of(
    track: str, kept: Sequence[Inspection], known: Sequence[KnownArch], posts: Posts
) -> dict[str, Any]:
    """Return what the templates' `season` macro shows of one track. `kept` is in order of date."""
    kept = [each for each in kept if each.track == track]
    known = [arch for arch in known if arch.track == track and arch.detections]
    top_mm = max([2.0, *(each.growth_mm for arch in known for each in arch.measurements)])
    ranked = sorted(known, key=lambda arch: (arch.showed_once, -arch.measurements[-1].growth_mm))
    return {
        "track": track,
        "inspections": len(kept),
        "ends": [each.result.day for each in (kept[0], kept[-1])],
        "map": figure_uri(_map(kept, known, posts)),
        "top_mm": top_mm,
        "size": (SPARK_WIDTH, SPARK_HEIGHT),
        "arches": [_row(arch, kept[0].time, kept[-1].time, top_mm, posts) for arch in ranked],
    }


def _row(arch: KnownArch, first: float, last: float, top_mm: float, posts: Posts) -> dict[str, Any]:
    points = [
        (
            round(SPARK_WIDTH * (each.time - first) / max(last - first, 1), 1),
            round(SPARK_HEIGHT * (1 - max(each.growth_mm, 0) / top_mm), 1),
            each.amplitude_mm is not None,
        )
        for each in arch.measurements
    ]
    return {
        "position": format_position(arch.chainage_m, True, posts),
        "standing": arch.standing,
        "growth_mm": arch.measurements[-1].growth_mm,
        "rate": None if arch.showed_once else arch.mm_per_month,
        "points": points,
    }


def _map(kept: Sequence[Inspection], known: Sequence[KnownArch], posts: Posts) -> Figure:
    """Draw each inspection as a line over the track that it assessed, with its arches as dots."""
    figure = Figure((9.5, min(2.4 + 0.2 * len(kept), 7)), layout="constrained")
    panel = figure.subplots()
    for each in kept:
        result, day = each.result, each.time
        panel.hlines([day], result.from_m / 1000, result.to_m / 1000, "C0", linewidth=1.2)
        gaps = [gap for gap in result.unassessed if gap.rail == "both"]
        ends_km = (
            [max(gap.from_m, result.from_m) / 1000 for gap in gaps],
            [min(gap.to_m, result.to_m) / 1000 for gap in gaps],
        )
        panel.hlines([day] * len(gaps), *ends_km, "0.75", linewidth=7)
    for once, style in ((False, {"color": "C3"}), (True, {"color": "k", "marker": "x"})):
        found = [(arch, each) for arch in known if arch.showed_once == once for each in arch.detections]
        panel.scatter(
            [arch.chainage_m / 1000 for arch, _ in found],
            [each.time for _, each in found],
            [AREA_PER_MM * (1 if once else min(each.growth_mm, 10)) for _, each in found],
            zorder=3,
            **style,  # type: ignore[arg-type]
        )
    key = {
        "assessed": Line2D([], [], color="C0"),
        "not assessed": Line2D([], [], color="0.75", linewidth=7),
        **{
            f"arch of {mm} mm": Line2D([], [], color="C3", marker="o", ls="", ms=(AREA_PER_MM * mm) ** 0.5)
            for mm in (1, 4)
        },
        "crest that the next run lacked": Line2D([], [], color="k", marker="x", ls=""),
    }
    figure.legend(key.values(), key, loc="outside upper center", ncols=len(key), frameon=False)
    margin_s = max(0.08 * (kept[-1].time - kept[0].time), 3 * DAY_S)
    panel.set(xlabel="chainage (km)", ylim=(kept[-1].time + margin_s, kept[0].time - margin_s))
    labelled = kept[:: len(kept) // 20 + 1]
    panel.set_yticks([each.time for each in labelled], [each.result.day for each in labelled])
    along_the_line(
        panel, min(each.result.from_m for each in kept), max(each.result.to_m for each in kept), posts
    )
    return figure
