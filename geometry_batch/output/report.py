"""Writes an inspection's HTML report: an overview of the line, the quality of alignment, and each arch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geometry_batch.alignment.agreement import agreement, e_and_rho
from geometry_batch.detection.detect import SAME_ARCH_M, Arch, ArchFindings
from geometry_batch.detection.unassessed import BEYOND
from geometry_batch.detection.windows import RANGE_MM
from geometry_batch.output.chainage_axis import along_the_line
from geometry_batch.output.season import season_of
from geometry_batch.runs import RAILS
from geometry_batch.signals import STEP_M, runs_of, samples
from slabwatch.arrays import F32
from slabwatch.position.chainage import format_position
from slabwatch.reporting.html_report import figure_uri, render
from slabwatch.store.arches import LEVELS_REACH_M, KnownArch
from slabwatch.store.inspections import Inspection

PLOT_WIDTH, PLOT_HEIGHT = 420, 150
ALIGNMENT_POINTS = 400
"""About how many points along the line the plot of correlation has."""


def write_report(
    path: Path,
    findings: ArchFindings,
    day: str | None,
    known: Sequence[KnownArch] = (),
    kept: Sequence[Inspection] = (),
) -> None:
    """Write the report as one self-contained page.

    `known` and `kept` are the stored arches and inspections of the track, from which each arch's case and the
    season are shown.
    """
    alignment, posts = findings.alignment, findings.alignment.reference.posts
    levels = [alignment.levels_around(arch.sample, samples(LEVELS_REACH_M)) for arch in findings.arches]
    range_mm = round(max([RANGE_MM, *(np.ceil(np.nanmax(np.abs(each))) for each in levels)]))
    days = {each.time: each.result.day for each in kept}
    page = render(
        "geometry_batch",
        "arches.html",
        findings=findings,
        date=day,
        ends=[format_position(end_m, True, posts) for end_m in alignment.chainage_m[[0, -1]]],
        overview=figure_uri(_overview(findings)),
        alignment=figure_uri(_alignment(findings)),
        agreement=agreement(alignment),
        unassessed=[stretch.as_json(posts) for stretch in findings.unassessed],
        arches=[
            arch.as_json(posts) | {"paths": _paths(each / range_mm)} | _history(arch, known, days)
            for arch, each in zip(findings.arches, levels, strict=True)
        ],
        range_mm=range_mm,
        seasons=[season_of(kept[0].track, kept, known, posts)] if len(kept) > 1 else [],
        size=(PLOT_WIDTH, PLOT_HEIGHT),
    )
    path.write_text(page, encoding="utf-8")


def _overview(findings: ArchFindings) -> Figure:
    figure = Figure((9.5, 2.6), layout="constrained")
    panel = figure.subplots()
    km, growth_mm = [a.chainage_m / 1000 for a in findings.arches], [a.growth_mm for a in findings.arches]
    panel.vlines(km, 0, growth_mm, "C3", linewidth=0.8)
    panel.plot(km, growth_mm, "o", color="C3", markersize=3)
    for rank in range(min(len(km), 5)):
        panel.annotate(
            str(rank + 1), (km[rank], growth_mm[rank]), (0, 4), textcoords="offset points", ha="center"
        )
    panel.set(ylabel="growth (mm)", ylim=(0, 1.2 * max([2, *growth_mm])), xlabel="chainage (km)")
    _frame(panel, findings)
    return figure


def _alignment(findings: ArchFindings) -> Figure:
    alignment, figure = findings.alignment, Figure((9.5, 3.8), layout="constrained")
    offset, correlation = figure.subplots(2, sharex=True)
    every = len(alignment.place) // (10 * ALIGNMENT_POINTS) + 1
    offset.plot(
        alignment.chainage_m[::every] / 1000,
        (alignment.recorded_m - alignment.chainage_m)[::every],
        "k",
        lw=1,
    )
    length = max(samples(100), len(alignment.place) // ALIGNMENT_POINTS)
    parts = [slice(start, start + length) for start in range(0, len(alignment.place), length)]
    km = [alignment.chainage_m[part].mean() / 1000 for part in parts]
    rails = zip(RAILS, ("C2", "C4"), alignment.reference.grid_mm, alignment.level_mm, strict=True)
    for rail, colour, reference_mm, inspection_mm in rails:
        rho = np.array([e_and_rho(reference_mm[part], inspection_mm[part])[1] for part in parts], float)
        correlation.plot(km, rho, ".-", color=colour, lw=0.8, markersize=2, label=f"{rail} rail")
    offset.set(ylabel="mileage error (m)")
    correlation.set(ylabel=f"ρ in {length * STEP_M:.0f} m", ylim=(0, 1), xlabel="chainage (km)")
    correlation.legend(loc="lower right", ncols=2, frameon=False)
    for panel in (offset, correlation):
        _frame(panel, findings)
    return figure


def _frame(panel: Axes, findings: ArchFindings) -> None:
    """Set a panel's x axis to the whole line, and shade what was not assessed on both rails or on one."""
    for both, fill, edge, hatch in (
        (True, "0.8", "0.8", None),
        (False, "none", "0.65", "////"),
    ):
        spans = [
            (each.from_m / 1000, (each.to_m - each.from_m) / 1000)
            for each in findings.unassessed
            if (each.rail == "both") == both and each.reason != BEYOND
        ]
        panel.broken_barh(
            spans,
            (0, 1),
            transform=panel.get_xaxis_transform(),
            linewidth=0.5,
            zorder=0,
            facecolor=fill,
            edgecolor=edge,
            hatch=hatch,
        )
    chainage_m = findings.alignment.chainage_m
    along_the_line(panel, chainage_m.min(), chainage_m.max(), findings.alignment.reference.posts)


def _paths(shares: F32) -> dict[str, list[str]]:
    """Plot levels, as shares of the plot's range, directly as SVG paths, because hundreds of Matplotlib
    figures would take a minute.
    """
    heights = PLOT_HEIGHT / 2 * (1 - shares)
    return {rail: [_path(run) for run in heights[:, index]] for index, rail in enumerate(RAILS)}


def _path(heights: F32) -> str:
    xs = np.linspace(0, PLOT_WIDTH, len(heights))
    pieces = (
        zip(xs[a:b].tolist(), heights[a:b].tolist(), strict=True) for a, b in runs_of(np.isfinite(heights))
    )
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in piece) for piece in pieces)


def _history(arch: Arch, known: Sequence[KnownArch], days: Mapping[float, str]) -> dict[str, Any]:
    same = next((each for each in known if abs(each.chainage_m - arch.chainage_m) <= SAME_ARCH_M), None)
    measurements = [(days[each.time], each.growth_mm) for each in same.measurements] if same else []
    return {"case": same and same.case_id, "rate": same and same.mm_per_month, "measurements": measurements}
