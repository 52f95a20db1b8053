"""`slabwatch train`."""

from dataclasses import asdict

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json
from slabwatch.commands.output import print_json, progress, start_logs
from slabwatch.config import load_site
from slabwatch.errors import SlabwatchError
from slabwatch.store.database import Store, folder_lock


def train(*, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """Fit a model to the stored scans and the ledger, and make it live if it passes the gate.

    A running daemon switches to it by itself.
    """
    site = load_site(config)
    start_logs()
    with folder_lock(site.state_dir, "train") as ours, Store(site.state_dir) as store:
        if not ours:
            raise SlabwatchError(f"another `slabwatch train` is at work on {site.state_dir}")
        from ssl_training import job

        with progress("Training") as advance:
            outcome = job.train(site, store, advance)
    if json:
        print_json([asdict(outcome) | {"live": outcome.refusal is None}])
    elif outcome.refusal or not outcome.manifest:
        print(f"The candidate was refused, because {outcome.refusal}. The live model is unchanged.")
    else:
        named = ", ".join(outcome.manifest.nameable) or "none, as no listed place appeared after the baseline"
        source = "simulated scans" if outcome.manifest.simulated else "this site's scans"
        print(f"Model {outcome.version}, trained on {source}, is live. At new places it can name: {named}.")
