"""Prints the result of a tap test, as tables or as JSON."""

import numpy as np

from daemon.commissioning.map_fit import MapFit
from daemon.commissioning.tap_listener import TapListener
from slabwatch.commands.coverage import print_unmapped
from slabwatch.commands.output import print_json, print_table
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.reporting.coverage import unmapped_fibre


def report(result: MapFit, listener: TapListener, *, written: bool, json: bool) -> None:
    """Print the taps with their errors, the slack loops, and whatever the user should check."""
    assert listener.layout
    track_map, fibre_m = result.track_map, listener.layout.fibre_m
    unmapped = unmapped_fibre(track_map, (round(fibre_m.min()), round(fibre_m.max())))
    taps = [(*tap, error_m) for tap, error_m in zip(result.taps, result.errors_m, strict=True)]
    loops = [(*loop, round(float(track_map.chainage(np.array(loop.fibre_m))), 1)) for loop in result.loops]
    if json:
        shown = {
            "version": track_map.version,
            "written": written,
            "taps": [{"fibre_m": f, "chainage_m": c, "error_m": error_m} for f, c, error_m in taps],
            "loops": [{"fibre_m": f, "length_m": length_m, "chainage_m": c} for f, length_m, c in loops],
            "unplaced_loops": [loop._asdict() for loop in result.unplaced],
            "unexplained": [vars(excess) for excess in result.unexplained],
            "unmapped_fibre_m": unmapped,
        }
        return print_json([shown])
    rows = ((track_map.position(c), f"{f:.1f}", _error(error_m)) for f, c, error_m in taps)
    print_table(("tap", "fibre m", "error when left out"), rows, "")
    print()
    lines = ((track_map.position(c), f"{f:.1f}", f"{length_m:.1f}") for f, length_m, c in loops)
    print_table(("slack loop", "fibre m", "length m"), lines, "No slack loops are placed.")
    print()
    for excess in result.unexplained:
        print(
            f"CHECK: {excess.excess_m:.0f} m of fibre between {track_map.position(excess.from_m)} and"
            f" {track_map.position(excess.to_m)} is in no known loop, so positions there may be out by"
            " that much. Check the chainages, and whether a long kilometre is missing from site.yaml; then"
            " tap on both sides of the coil, or calibrate again once trains have passed."
        )
    for loop in result.unplaced:
        print(
            f"A loop of {loop.length_m:.0f} m at fibre distance {loop.fibre_m:.0f} m is left out of the"
            " map: it is beyond the outermost taps, or the taps on either side show no spare fibre."
        )
    print_unmapped(unmapped)
    return print(f"Track map {track_map.version} {'is now the site map' if written else 'was not stored'}.")


def _error(error_m: float | None) -> str:
    if error_m is None:
        return "outermost: not checked"
    return f"{error_m:+.1f} m{'  CHECK' if abs(error_m) > FRAGMENT_M else ''}"
