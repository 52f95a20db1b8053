"""`slabwatch simulate`: makes a simulated line's live rows, weeks of its scans, or its inspections."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from slabwatch.commands.options import Flag
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

if TYPE_CHECKING:
    from simulator.effects import Effects
    from simulator.line import Line

app = App(name="simulate", help="Make simulated data: live rows, weeks of scans, or inspections.")

Seed = Annotated[int, Parameter(validator=validators.Number(gte=0))]
Layout = Annotated[
    Literal["paper", "random"],
    Parameter(help="Where the existing defects and assets lie: as in the DAS paper, or at random."),
]
NewPerKind = Annotated[
    int,
    Parameter(
        help="How many new defects of each kind appear during the history.",
        validator=validators.Number(gte=0, lte=1000),
    ),
]
AllEffects = Annotated[
    float,
    Parameter(
        help="The size of the weather, seasons, restarts and changes of traffic, as a multiple of the usual."
        " 0 gives a line that holds still.",
        validator=validators.Number(gte=0, lte=4),
    ),
]
OneEffect = Annotated[
    tuple[str, ...],
    Parameter(
        help="One effect's own multiple, such as `rain=2`, in place of that of --effects. May be repeated.",
        negative=(),
    ),
]
LeadIn = Annotated[
    float, Parameter(help="Length of fibre between the interrogator and the line, which sets the drift.")
]
Level = Annotated[float | None, Parameter(validator=validators.Number(gte=-100, lte=100))]
Size = Annotated[float, Parameter(validator=validators.Number(gte=0, lte=100))]
StampError = Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1))]
MAX_SCAN_BYTES = 4e9
"""The largest set of scans that `simulate scans` makes, since it holds them all in memory."""


def _effects(factor: float, settings: tuple[str, ...]) -> "Effects":
    from simulator.effects import USUAL

    factors = {}
    for setting in settings:
        name, _, size = setting.partition("=")
        try:
            factors[name.strip().replace("-", "_")] = float(size)
        except ValueError:
            raise SlabwatchError(f'--effect is "{setting}"; give a name and a size, such as rain=2') from None
    return USUAL.scaled(factor, **factors)


def _line(
    seed: int,
    length_m: float,
    channels: int,
    layout: Layout,
    new_per_kind: int,
    onset: tuple[float, float],
    effects: "Effects",
    lead_in_m: float,
) -> "Line":
    from simulator.line import make_line, new_defects, random_features

    line = make_line(seed, length_m=length_m, channels=channels, effects=effects, lead_in_m=lead_in_m)
    if layout == "random":
        line = line.with_features(random_features(seed, length_m, max(1, round(length_m / 500))))
    return line.with_features(line.features + new_defects(line, seed, onset, per_kind=new_per_kind))


def new_files(folder: Path, *names: str) -> list[Path]:
    """Return these files' paths in a folder, and refuse if any exists, so that nothing is overwritten."""
    paths = [folder / name for name in names]
    if taken := next((path for path in paths if path.exists()), None):
        raise SlabwatchError(f"{taken} exists already; choose a new folder")
    return paths


@app.command
def rows(
    endpoint: str = "tcp://127.0.0.1:3333",
    *,
    scene: Literal["ordinary", "busy"] = "ordinary",
    seconds: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=86_400))] = 600.0,
    seed: Seed = 0,
    length_m: float = 1500.0,
    channels: int = 9000,
    layout: Layout = "paper",
    new_per_kind: NewPerKind = 1,
    effects: AllEffects = 1.0,
    effect: OneEffect = (),
    lead_in_m: LeadIn = 30_000.0,
    rate_hz: Annotated[float, Parameter(validator=validators.Number(gte=400, lte=5000))] = 2000.0,
    dtype: Literal["int16", "uint16", "int32", "float32"] = "int16",
    protocol: Literal["asn", "raw"] = "asn",
    push: Flag = False,
    rows_per_message: int = 100,
    pace: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 1.0,
    wait_s: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=86_400))] = 120.0,
    hum_db: Level = None,
    common_mode_db: Level = None,
    axle_load_turns: Size = 0.0,
    slip_size: Size = 0.0,
    gain_db: Size = 0.0,
    wraps: Flag = False,
    stamp_step_s: StampError = 0.0,
    stamp_jitter_s: StampError = 0.0,
    legs: Literal[1, 2, 3, 4] = 1,
) -> None:
    """Publish a simulated line's rows over ZeroMQ, starting when something subscribes.

    Args:
        endpoint: The ZeroMQ address at which to wait for a subscriber.
        scene: `ordinary` has a train a minute; `busy` has crossings, braking and every nuisance.
        seconds: How many seconds of data to make.
        seed: Chooses the line and its traffic. `simulate scans` makes the same line from the same options.
        length_m: Length of the track.
        channels: Channels over the whole fibre, slack included.
        rate_hz: Rows a second.
        dtype: The samples' type; uint16 needs the raw protocol.
        protocol: The wire format.
        push: Use a PUSH socket, with the raw protocol.
        rows_per_message: Rows in each message.
        pace: Multiple of real time; 0 is as fast as the subscriber reads.
        wait_s: How long to wait for a subscriber.
        hum_db: Adds 50 Hz hum, this far above the noise floor.
        common_mode_db: Adds noise that all channels share, this far above the noise floor.
        axle_load_turns: Turns of phase by which a train's weight swings the samples, which then wrap.
        slip_size: Adds phase slips under trains, of this many times the vibration's RMS.
        gain_db: Extra gain, which makes loud places clip.
        wraps: Integers wrap at their range instead of clipping.
        stamp_step_s: Rounds the timestamps down to a multiple of this.
        stamp_jitter_s: Puts each timestamp out by up to this much either way.
        legs: How many times the fibre runs along the track, each time with all of --channels.
    """
    from simulator.folded_fibre import folded_rows
    from simulator.publisher import Publisher
    from simulator.rows import simulate_rows
    from simulator.stream_faults import StreamFaults
    from simulator.traffic import Scene, busy_scene, ordinary_scene

    line = _line(seed, length_m, channels, layout, new_per_kind, (0, 0), _effects(effects, effect), lead_in_m)
    given = StreamFaults(
        hum_db=hum_db,
        common_mode_db=common_mode_db,
        axle_load_turns=axle_load_turns,
        slip_size=slip_size,
        gain_db=gain_db,
        wraps=wraps,
    )
    faults = None if given == StreamFaults() else given
    next(simulate_rows(line, Scene(), 0, 1, dtype=dtype, faults=faults))  # compile before the clock starts
    with Publisher(
        endpoint,
        channels=legs * channels,
        rate_hz=rate_hz,
        spacing_m=line.spacing_m,
        dtype=dtype,
        protocol=protocol,
        rows_per_message=rows_per_message,
        push=push,
        timeout_s=wait_s,
        stamp_step_s=stamp_step_s,
        stamp_jitter_s=stamp_jitter_s,
    ) as publisher:
        shape = f"{legs * channels} channels {line.spacing_m:.6g} m apart, {rate_hz:g} Hz, {dtype}"
        print(f"Simulated rows at {publisher.endpoint} ({shape}); waiting for a subscriber", file=sys.stderr)
        publisher.wait_for_subscriber()
        start = time.time()
        traffic = {"ordinary": ordinary_scene, "busy": busy_scene}[scene](line, seed, start, seconds)
        blocks = folded_rows(
            line, traffic, start, seconds, legs=legs, rate_hz=rate_hz, dtype=dtype, seed=seed, faults=faults
        )
        sent = publisher.publish(blocks, pace)
    print(f"Sent {sent.rows} simulated rows in {sent.messages} messages, with {len(traffic.trains)} trains")


@app.command
def scans(
    folder: Path,
    *,
    days: Annotated[float, Parameter(validator=validators.Number(gte=1, lte=3650))] = 35.0,
    seed: Seed = 0,
    length_m: float = 1500.0,
    channels: int = 9000,
    bands: Literal[1, 3] = 3,
    layout: Layout = "paper",
    new_per_kind: NewPerKind = 1,
    effects: AllEffects = 1.0,
    effect: OneEffect = (),
    lead_in_m: LeadIn = 30_000.0,
) -> None:
    """Write a simulated site with its history up to last midnight (UTC): scans, ledger, ties and site.yaml.

    Args:
        folder: Where to write; it must not hold these files yet.
        days: Days of history, at 54 trains a day.
        seed: Chooses the line and its traffic.
        length_m: Length of the track.
        channels: Channels over the whole fibre, slack included.
        bands: Frequency bands in each scan.
    """
    import yaml

    from simulator.scans import simulate_scans
    from simulator.traffic import timetable

    paths = new_files(folder, "scans.npz", "ledger.csv", "ties.csv", "site.yaml")
    end = time.time() // DAY_S * DAY_S
    onset = (end - 0.7 * days * DAY_S, end - 0.3 * days * DAY_S)
    line = _line(seed, length_m, channels, layout, new_per_kind, onset, _effects(effects, effect), lead_in_m)
    trains = timetable(seed, end - days * DAY_S, days)
    if 4 * len(trains) * channels * bands > MAX_SCAN_BYTES:
        raise SlabwatchError(
            f"these scans would pass {MAX_SCAN_BYTES / 1e9:g} GB; use fewer days or channels"
        )
    scans_path, ledger_path, ties_path, site_path = paths
    site = {
        "name": f"simulated-{seed}",
        "ledger": ledger_path.name,
        "track_map": ties_path.name,
        "simulated": True,
    }
    folder.mkdir(parents=True, exist_ok=True)
    simulate_scans(line, trains, seed, bands).write(scans_path)
    line.write_ledger(ledger_path, until=end)
    line.write_ties(ties_path)
    site_path.write_text(yaml.safe_dump(site, sort_keys=False))
    print(f"Wrote {len(trains)} simulated scans, their ledger, ties and site.yaml to {folder}")


@app.command
def geometry(
    folder: Path,
    *,
    km: Annotated[float, Parameter(validator=validators.Number(gte=1, lte=1500))] = 20.0,
    arches: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 10,
    track: Literal["ordinary", "rough", "slow-car"] = "ordinary",
    diversions: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    seed: Seed = 0,
) -> None:
    """Write two simulated inspections, winter.csv and summer.csv, and the summer's arches in arches.csv.

    Args:
        folder: Where to write; it must not hold these files yet.
        km: Length of the line.
        arches: How many arches to add, up to 10 a kilometre. Each is 1.2 to 4 mm high and 5 to 10 m long.
        track: Smooth high-speed track, rougher track with local faults of 10 mm, or a metro line whose car
            measures from a chord and errs at switches and stops.
        diversions: Stretches where the summer run takes another track; up to one in 2 km.
        seed: Chooses the line.
    """
    from dataclasses import replace

    from simulator.geometry import TRACKS, simulate_pair

    paths = new_files(folder, "winter.csv", "summer.csv", "arches.csv")
    if arches > 10 * km or diversions > km / 2:
        raise SlabwatchError(f"{km:g} km has room for {10 * km:.0f} arches and {km // 2:.0f} diversions")
    folder.mkdir(parents=True, exist_ok=True)
    simulate_pair(seed, km * 1000, arches, replace(TRACKS[track], diversions=diversions)).write(*paths)
    print(f"Wrote two simulated inspections of {km:g} km, and their {arches} arches, to {folder}")


@app.command
def arching_model(
    out: Path,
    *,
    lines: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 100,
    epochs: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10,
    device: Literal["auto", "cpu", "cuda"] = "auto",
) -> None:
    """Train an arching model on simulated inspections alone. The defaults give the one that is shipped.

    Args:
        out: The .safetensors file to write.
        lines: How many different lines of 13 km to learn from.
        epochs: How many times training goes through all of the examples.
        device: Whether to train on the processor or on a GPU.
    """
    from models.classifier.device import pick_device
    from simulator.arching_model import make_model
    from slabwatch.commands.output import progress

    out.parent.mkdir(parents=True, exist_ok=True)
    with progress("Training") as advance:
        model = make_model(lines, epochs, pick_device(device), advance)
    model.save(out)
    print(f"Wrote model {model.version} to {out}; F1 on held-out simulated windows: {model.record['f1']:.1%}")
