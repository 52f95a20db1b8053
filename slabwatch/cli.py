"""The `slabwatch` command. Each package owns its sub-commands, which are imported only when called."""

import atexit
import gc
import os
import sqlite3
import sys
from importlib.metadata import version

from cyclopts import App

from slabwatch.cache_folder import ensure_cache_folder
from slabwatch.errors import SlabwatchError, describe
from slabwatch.store.loss import explain

COMMANDS = (
    ("demo", "simulator.demo.command:demo", "Run the whole system on a simulated line."),
    ("init", "slabwatch.commands.init:init", "Write a site.yaml to start from."),
    ("check", "daemon.checks.command:check", "Check the settings, stream, Redis, disk, device and model."),
    ("install", "slabwatch.commands.install:install", "Set sites up as systemd services."),
    ("run", "daemon.commands:run", "Run the daemon, which watches the track."),
    ("notify", "daemon.notifier.command:notify", "Send alerts to people, by mail, SMS, chat or webhook."),
    ("replay", "daemon.commands:replay", "Process recordings or scans files as if they were live."),
    ("alerts", "slabwatch.commands.alerts:app", "List, watch and act on cases."),
    ("coverage", "slabwatch.commands.coverage:coverage", "Say what is monitored, what is not, and why."),
    ("history", "slabwatch.commands.history:history", "Show the trains, scores and cases at one place."),
    ("report", "slabwatch.commands.report:report", "Write a page on a week or a month, over any sites."),
    ("passages", "slabwatch.commands.passages:passages", "List the trains that were followed."),
    ("work", "slabwatch.commands.planned_work:app", "Announce planned work, so that it raises no case."),
    ("users", "slabwatch.commands.users:app", "Say who may sign in to the page, and act on cases there."),
    ("calibrate", "daemon.commissioning.commands:calibrate", "Make a track map from a tap test."),
    ("survey", "daemon.commissioning.survey_command:survey", "Rank the places that ring, for a first walk."),
    ("map", "slabwatch.commands.track_map:app", "Show or update the track map, or accept a splice."),
    (
        "record",
        "daemon.commissioning.commands:record",
        "Save the interrogator's raw rows, up to a size limit.",
    ),
    ("train", "ssl_training.commands.train:train", "Train the site's model from its ledger."),
    (
        "evaluate",
        "ssl_training.commands.train:evaluate",
        "Test the training settings on places kept out of training.",
    ),
    ("search", "ssl_training.commands.train:search", "Look for better training settings."),
    ("models", "ssl_training.commands.models:app", "List, promote and roll back models."),
    ("geometry", "geometry_batch.commands:app", "Find slab arching in the geometry car's inspections."),
    ("backup", "slabwatch.commands.backups:backup", "Back up a site, even while it runs."),
    ("restore", "slabwatch.commands.backups:restore", "Restore a site from a backup."),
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
    """Run the command line, and turn each error that a user can mend into a one-line message."""
    # NumPy's products here are small, and its idle threads would spin on the core that receives rows.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many lasting objects. Collecting garbage less often, and not at exit, saves visiting them.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        ensure_cache_folder()
        app(sys.argv[1:])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or flushing at exit fails too
    except (SlabwatchError, OSError) as error:
        sys.exit(f"slabwatch: {describe(error)}")
    except UnicodeEncodeError as error:
        sys.exit(f"slabwatch: {error.object[:40]!a} is not {error.encoding} text; set the terminal to UTF-8")
    except sqlite3.DatabaseError as error:
        sys.exit(f"slabwatch: {explain(error)}")
