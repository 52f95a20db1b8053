"""Draws the result of `slabwatch evaluate` as one self-contained HTML page."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from slabwatch.reporting.html_report import figure_uri, render

BLUE, GREY = "#1f5fa8", "#8a94a3"


def html_report(result: dict[str, Any]) -> str:
    """The page for an evaluation's result, with its plots embedded as images."""
    unseen = result["unseen_places"]
    plots = {"paper": _confusions(result["paper_protocol"])}
    if unseen["balanced_accuracy"] is not None:
        plots |= {"confusions": _confusions(unseen), "places": _places(unseen)}
    if "false_cases_per_week" in unseen:
        plots["trust"] = _reliability_and_false_cases(unseen, result["recipe"]["false_cases_per_week"])
    if result["unlabelled_sweep"]:
        plots["sweep"] = _sweep(result["unlabelled_sweep"])
    uris = {name: figure_uri(figure) for name, figure in plots.items()}
    return render("ssl_training", "evaluation.html", plots=uris, **result)


def _figure(height: float, *widths: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, height), layout="constrained")
    panels = list(figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _confusions(metrics: dict[str, Any]) -> Figure:
    figure, panels = _figure(4, 2, 1)
    titles = {"confusion": "Share of each kind's images", "defect_confusion": "Share of all images"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        matrix = metrics[name]
        shares = np.array(metrics[name]["shares"])
        shades = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
        axes.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if shades[row, column] > 0.55 else "black"
            axes.text(column, row, f"{share:.1%}", ha="center", va="center", color=colour, size=9)
        axes.set_xticks(range(shares.shape[1]), matrix["called"], rotation=30, ha="right")
        axes.set_yticks(range(len(shares)), matrix["true"])
        axes.set(xlabel="what the model said", ylabel="what was there", title=title)
    return figure


def _places(unseen: dict[str, Any]) -> Figure:
    figure, [axes] = _figure(3, 1)
    for kind, marker in zip(sorted({place["kind"] for place in unseen["places"]}), cycle("osD^vPX")):
        own = [(place["chainage_m"], place["recall"]) for place in unseen["places"] if place["kind"] == kind]
        axes.plot(*zip(*own, strict=True), marker, label=kind, clip_on=False)
    axes.axhline(unseen["chance"], color=GREY, linestyle=":", label="guessing")
    axes.set(xlabel="chainage (m)", ylabel="images named rightly", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _reliability_and_false_cases(unseen: dict[str, Any], budget: float) -> Figure:
    figure, (reliability, cases) = _figure(3.4, 1, 1)
    confidence, right, share = np.transpose(unseen["reliability"])
    reliability.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    reliability.scatter(confidence, right, 15 + 300 * share, BLUE)
    reliability.set(
        xlabel="probability that the model gave",
        ylabel="share named rightly",
        title="Larger dots stand for more images",
    )
    cases.plot(*np.transpose(unseen["false_cases_by_doubt"]), color=BLUE, marker=".")
    cases.axhline(budget, color=GREY, linestyle=":", label="budget")
    cases.axvline(unseen["doubt"], color="#c2571a", label="chosen threshold")
    cases.set_yscale("symlog", linthresh=budget)
    cases.set(xlabel="threshold", ylabel="false cases a week", xlim=(-6, 11), ylim=(0, None))
    cases.legend(frameon=False)
    return figure


def _sweep(points: list[dict[str, float]]) -> Figure:
    figure, [axes] = _figure(3, 1)
    share, value, low, high = (
        [each[key] for each in points] for key in ("unlabelled_share", "value", "low", "high")
    )
    axes.fill_between(share, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(share, value, color=BLUE, marker="o")
    axes.set(xlabel="unlabelled share of the training images", ylabel="balanced accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
