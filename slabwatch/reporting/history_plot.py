"""Draws a place's history."""

from datetime import datetime, timedelta
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from slabwatch.errors import SlabwatchError
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.reporting.place_history import History
from slabwatch.site.config import Site
from slabwatch.site.tracks import Tracks
from slabwatch.times import DAY_S, EPOCH, to_the_minute, with_zone

STYLES = {1: ("#0072B2", "^"), -1: ("#E69F00", "v")}  # told apart with any colour vision
CASE_COLOUR, UNSEEN_COLOUR = "#B2182B", "#555555"
MARGIN = 0.02


def plot_history(history: History, site: Site, path: Path, since: float | None, until: float | None) -> None:
    """Plot each train's scores at one place, and each day's mean, against time.

    A strip below shows the trains that gave no score, and the periods that were not monitored are shaded.
    """
    has_predictions = any(train.defect is not None for train in history.trains)
    figure = Figure(figsize=(11, 5.5 + 1.5 * has_predictions), layout="constrained")
    formats = figure.canvas.get_supported_filetypes()
    if path.suffix.lower()[1:] not in formats:
        raise SlabwatchError(f"{path}: end its name in .png, .svg or .pdf")
    change, *middle, strip = panels = figure.subplots(
        2 + has_predictions, sharex=True, height_ratios=[5, *[2] * has_predictions, 1]
    )
    zone = site.timezone
    size = 20 if len(history.trains) < 3000 else 6
    for direction, (colour, marker) in STYLES.items():
        track = _legend_name(site.tracks, direction)
        one_way = [train for train in history.trains if train.likely_track == direction]
        for panel, key in zip((change, *middle), ("change_db", "defect"), strict=False):
            scored = [train for train in one_way if getattr(train, key) is not None]
            points = [_date(train.time) for train in scored], [getattr(train, key) for train in scored]
            name = f"train, {track}"
            panel.scatter(*points, s=size, c=colour, marker=marker, linewidths=0, label=name)
        if days := [day for day in history.days if day.track == direction]:
            means = [_date(day.start + DAY_S / 2) for day in days], [day.change_db for day in days]
            name = f"daily mean, {track}"
            change.scatter(*means, s=2 * size, c=colour, edgecolors="black", zorder=3, label=name)
    for row, seen in enumerate((False, True)):
        unscored = [t for t in history.trains if t.change_db is None and (t.status == "seen") == seen]
        strip.plot([_date(t.time) for t in unscored], [row] * len(unscored), "|", color=UNSEEN_COLOUR)
    strip.set(yticks=[0, 1], yticklabels=["not seen", "warming up"], ylim=(-0.7, 1.7))
    for panel in panels:
        for index, period in enumerate(history.unmonitored):
            label = None if index else "not monitored"
            panel.axvspan(_date(period.start), _date(period.end), color="0.87", zorder=0, lw=0, label=label)
    for panel in middle:
        panel.set(ylabel="model: defect\nprobability", ylim=(-0.05, 1.05))
    change.axhline(0, color="0.4", linewidth=0.6)
    change.set(
        ylabel="change from the healthy level (dB)", title=history.track_map.position(history.chainage_m)
    )
    times = [train.time for train in history.trains] + [day.start + DAY_S / 2 for day in history.days]
    times = times or [period.start for period in history.unmonitored] or [0.0]
    first, last = min(times) if since is None else since, max(times) if until is None else until
    margin_s = max(MARGIN * (last - first), 60)
    _mark_cases(change, history, first - margin_s, last + margin_s)
    strip.set_xlabel(f"{to_the_minute(first, zone)} to {with_zone(last, zone)}")
    strip.set_xlim(_date(first - margin_s), _date(last + margin_s))
    locator = AutoDateLocator(zone)  # type: ignore[no-untyped-call]
    formatter = ConciseDateFormatter(locator, zone, show_offset=False)  # type: ignore[no-untyped-call]
    strip.xaxis.set(major_locator=locator, major_formatter=formatter)
    figure.legend(*change.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=120)


def _legend_name(tracks: Tracks, track: int) -> str:
    """Name a track in the legend, or give its direction if the plot's font lacks the name's script."""
    name, font = tracks.name(track), get_font(findfont(FontProperties()))
    if tracks.is_single or not all(font.get_char_index(ord(letter)) for letter in name):
        return f"{DIRECTIONS[track]} chainage"
    return name.replace("$", r"\$")


def _mark_cases(panel: Axes, history: History, first: float, last: float) -> None:
    case_changes = sorted(
        (change.time, f"{case.kind} {change.change}".replace("_", " "))
        for case, record in history.cases
        for change in record
        if first <= change.time <= last
    )
    labelled = -float("inf")
    for index, (time, text) in enumerate(case_changes):
        label = None if index else "a case changed"
        panel.axvline(_date(time), color=CASE_COLOUR, linewidth=0.8, linestyle="--", label=label)  # type: ignore[arg-type]
        if time - labelled > MARGIN * (last - first):
            labelled = time
            panel.text(
                _date(time),  # type: ignore[arg-type]
                0.98,
                text,
                transform=panel.get_xaxis_transform(),
                rotation=90,
                ha="right",
                va="top",
                fontsize=8,
                color=CASE_COLOUR,
            )


def _date(unix_s: float) -> datetime:
    return EPOCH + timedelta(seconds=unix_s)
