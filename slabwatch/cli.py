"""The `slabwatch` command. Each package owns its sub-commands, which are imported only when called."""

import atexit
import gc
import os
import sqlite3
import sys
from importlib.metadata import version

from cyclopts import App

from slabwatch.errors import SlabwatchError, describe

COMMANDS = (
    ("demo", "simulator.demo.command:demo", "Run the whole system on a simulated line."),
    ("init", "slabwatch.commands.init:init", "Write a site.yaml to start from."),
    ("check", "daemon.checks.command:check", "Check the settings, stream, Redis, disk, device and model."),
    ("install", "slabwatch.commands.install:install", "Set sites up as systemd services."),
    ("run", "daemon.commands:run", "Watch the track: the daemon."),
    ("replay", "daemon.commands:replay", "Run recordings through the same stages."),
    ("alerts", "slabwatch.commands.alerts:app", "List, watch and act on cases."),
    ("coverage", "slabwatch.commands.coverage:coverage", "Say what is monitored, what is not, and why."),
    ("history", "slabwatch.commands.history:history", "Tell one place's story."),
    ("passages", "slabwatch.commands.passages:passages", "List the trains that were followed."),
    ("work", "slabwatch.commands.planned_work:app", "Hold alerts during planned work."),
    ("calibrate", "daemon.commissioning.commands:calibrate", "Make a track map from a tap test."),
    ("map", "slabwatch.commands.track_map:app", "Show the track map, or accept a splice."),
    ("record", "daemon.commissioning.commands:record", "Save raw rows, under a quota."),
    ("train", "ssl_training.commands.train:train", "Fit the site's model from its ledger: the nightly job."),
    (
        "evaluate",
        "ssl_training.commands.train:evaluate",
        "Measure the recipe on places that it has not seen.",
    ),
    ("search", "ssl_training.commands.train:search", "Look for a better recipe."),
    ("models", "ssl_training.commands.models:app", "List, promote and roll back models."),
    ("geometry", "geometry_batch.commands:app", "Find slab arching in the geometry car's inspections."),
    ("backup", "slabwatch.commands.backups:backup", "Copy a site, while it runs."),
    ("restore", "slabwatch.commands.backups:restore", "Bring a site back from a backup."),
    ("export", "slabwatch.commands.export:export", "Write stored scans as a scans file."),
    ("schema", "slabwatch.commands.schema:schema", "Print the JSON Schema of the events."),
    ("rehearse", "simulator.demo.rehearsal:rehearse", "Write the simulated files for the tutorial."),
    ("simulate", "simulator.commands:app", "Make simulated rows, scans or inspections."),
)

app = App(
    name="slabwatch",
    help="Watches high-speed slab track through a spare optical fibre.",
    version=lambda: version("slabwatch"),
    help_format="plaintext",
)
for order, (name, target, summary) in enumerate(COMMANDS):
    app.command(target, name=name, help=summary, sort_key=order)


def main() -> None:
    # NumPy's products here are small, and its idle threads would spin on the core that receives rows.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a great many lasting objects, which the collector would visit over and over, and at exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app(sys.argv[1:])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or flushing at exit fails too
    except (SlabwatchError, OSError) as error:
        sys.exit(f"slabwatch: {describe(error)}")
    except UnicodeEncodeError as error:
        sys.exit(f"slabwatch: {error.object[:40]!a} is not {error.encoding} text; set the terminal to UTF-8")
    except sqlite3.DatabaseError as error:
        sys.exit(f"slabwatch: the store: {error}")
