"""`slabwatch train`, `evaluate` and `search`."""

import os
import sys
from pathlib import Path
from typing import Annotated, get_args

from cyclopts import Parameter, validators

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json
from slabwatch.commands.output import print_json, progress, start_logs
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import load_site
from slabwatch.site.training_recipe import MOST_INTERVAL, Balancer, Network
from slabwatch.store.database import Store, folder_lock
from ssl_training.commands.summary import print_evaluation, print_manifest, print_search

NICENESS = 15
REPORT_FILE = "evaluation.html"
_SEVERAL = Parameter(consume_multiple=True, negative=())
_POSITIVE = Parameter(validator=validators.Number(gt=0))


def train(
    *,
    config: Config = DEFAULT_CONFIG,
    force: Annotated[Flag, Parameter(help="Train even if nothing is new. The gate still decides.")] = False,
    json: Json = False,
) -> None:
    """Fit a model to the stored scans and the ledger, and make it live if it passes the gate.

    A running daemon switches to it by itself.
    """
    site = load_site(config)
    start_logs()
    os.nice(NICENESS)
    with folder_lock(site.state_dir, "train") as ours, Store(site.state_dir) as store:
        if not ours:
            raise SlabwatchError(f"another `slabwatch train` is at work on {site.state_dir}")
        from ssl_training.promotion import nightly_job

        with progress("Training") as advance:
            done = nightly_job.train(site, store, advance, force)
    version, manifest = (done.bundle.version, done.bundle.manifest) if done.bundle else (None, None)
    if json:
        result = {"outcome": done.outcome, "reason": done.reason, "live": done.outcome == "promoted"}
        print_json([result | {"version": version, "manifest": manifest and manifest.as_json()}])
        return
    if manifest:
        print_manifest(manifest)
    endings = {
        "promoted": f"Model {version} is live.",
        "refused": f"The candidate was refused, because {done.reason}. The live model is unchanged.",
        "skipped": f"Training was skipped, because {done.reason}. The live model is unchanged.",
    }
    print(endings[done.outcome])


def evaluate(
    *,
    config: Config = DEFAULT_CONFIG,
    report: Path | None = None,
    sweep: Flag = False,
    json: Json = False,
) -> None:
    """Cross-validate the configured recipe on places that it has not seen. It changes no model.

    Args:
        report: Where to write the HTML report; by default, evaluate.html in the state folder.
        sweep: Also try five unlabelled shares, which takes about four times as long.
    """
    site = load_site(config)
    report = report or site.state_dir / REPORT_FILE
    os.nice(NICENESS)
    with Store(site.state_dir) as store:
        if report.is_dir() or not os.access(report.parent, os.W_OK):
            raise SlabwatchError(f"{report}: cannot write the report there")
        from ssl_training.data.corpus import Corpus

        corpus = Corpus(site, store)
        labels = corpus.labels(site.training.image, site.training.interval)
    from models.classifier.device import pick_device
    from ssl_training.evaluation import evaluate
    from ssl_training.evaluation.report import html_report
    from ssl_training.training.fit_pool import Workshop

    with Workshop(pick_device(site.device)) as workshop, progress("Evaluating") as workshop.show:
        result = evaluate.evaluate(workshop, labels, site.training, site.defect_kinds, sweep)
    result = {"site": site.name, "simulated": corpus.simulated} | result
    if json:
        print_json([result])
    else:
        print_evaluation(result)
    report.write_text(html_report(result), encoding="utf-8")
    print(f"The report is in {report}", file=sys.stderr)


def search(
    *,
    config: Config = DEFAULT_CONFIG,
    minutes: Annotated[float, _POSITIVE] = 60,
    networks: Annotated[tuple[Network, ...], _SEVERAL] = get_args(Network),
    balancers: Annotated[tuple[Balancer, ...], _SEVERAL] = get_args(Balancer)[:-1],
    interval_step: Annotated[int, _POSITIVE] = 3,
    trials: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 20,
    storage: Annotated[str | None, Parameter(env_var="SLABWATCH_SEARCH_STORAGE")] = None,
    study: str = "search",
    json: Json = False,
) -> None:
    """Look for a better recipe, judged on unseen places, and print it to paste into site.yaml.

    Run it again to go on from where its time ran out. It changes no model.

    Args:
        minutes: The time budget of this run.
        interval_step: Between the values of t that are tried, from 0 to 54.
        trials: Of optimisers and their settings.
        storage: The URL of a database that machines share; by default, a file in the state folder.
        study: A search keeps to the scans that it began with. Give another name to begin afresh.
    """
    site = load_site(config)
    start_logs()
    os.nice(NICENESS)
    from ssl_training.search.greedy_search import Space
    from ssl_training.search.site_search import search_site

    intervals = sorted({*range(0, MOST_INTERVAL + 1, interval_step), site.training.interval})
    space = Space(networks, balancers, intervals, trials)
    with Store(site.state_dir) as store:
        result = search_site(site, store, space, minutes, storage, study)
    if json:
        print_json([result])
    else:
        print_search(result)
