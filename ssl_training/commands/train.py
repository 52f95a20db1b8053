"""The commands `slabwatch train`, `slabwatch evaluate` and `slabwatch search`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, get_args

from cyclopts import Parameter, validators

from models.classifier.bundle import live_version
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json
from slabwatch.commands.output import print_json, progress, start_logs
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import load_site
from slabwatch.site.training_recipe import MAX_INTERVAL, MAX_STEPS, PAPER_RECIPE, Balancer, Network
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock
from ssl_training.commands.summary import describe_outcome, print_evaluation, print_search

NICENESS = 15
"""How far these commands lower their CPU priority, so that they never hold up a running daemon."""
REPORT_FILE = "evaluation.html"
_SEVERAL = Parameter(consume_multiple=True, negative=())
_POSITIVE = Parameter(validator=validators.Number(gt=0))


def train(
    *,
    config: Config = DEFAULT_CONFIG,
    force: Annotated[
        Flag, Parameter(help="Train even if nothing is new. The new model must still pass the checks.")
    ] = False,
    json: Json = False,
) -> None:
    """Train a model to name defects, from the stored scans and the ledger.

    The new model goes live only if it passes a set of checks, called the gate. A running daemon switches to a
    new live model by itself.
    """
    site = load_site(config)
    start_logs()
    os.nice(NICENESS)
    with folder_lock(site.state_dir, "train") as ours, Store(site.state_dir) as store:
        if not ours:
            raise SlabwatchError(
                f"another `slabwatch train` is at work on {site.state_dir}; wait for it to end"
            )
        from ssl_training.promotion import nightly_job

        with progress("Training") as advance:
            done = nightly_job.train(site, store, advance, force)
    version, manifest = (done.bundle.version, done.bundle.manifest) if done.bundle else (None, None)
    if json:
        result = {"outcome": done.outcome, "reason": done.reason, "live": done.outcome == "promoted"}
        print_json([result | {"version": version, "manifest": manifest and manifest.as_json()}])
        return
    for note in manifest.evaluation["notes"] if manifest else ():
        print(note)
    print(describe_outcome(done, live_version(site.state_dir)))


def evaluate(
    *,
    config: Config = DEFAULT_CONFIG,
    report: Path | None = None,
    recipe: Literal["site", "paper"] = "site",
    steps: Annotated[int | None, Parameter(validator=validators.Number(gt=0, lte=MAX_STEPS))] = None,
    sweep: Flag = False,
    json: Json = False,
) -> None:
    """Measure how well the `training` settings would name defects at new places, and write a report.

    Trial models are trained on some listed places and tested on the others. The live model is not changed.

    Args:
        report: Where to write the HTML report; by default, evaluation.html in the state folder.
        recipe: Which settings to measure: the site's own, or those that the DAS paper published.
        steps: The number of training steps, in place of the recipe's own.
        sweep: Also measure how much unlabelled track helps, by trying five amounts of it. This takes about
            four times as long.
    """
    site = load_site(config)
    published = recipe == "paper"
    if published and sweep:
        raise SlabwatchError("the DAS paper's recipe fixes its unlabelled share; leave out --sweep")
    settings = replace(PAPER_RECIPE, seed=site.training.seed) if published else site.training
    settings = replace(settings, steps=steps or settings.steps)
    report = report or site.state_dir / REPORT_FILE
    os.nice(NICENESS)
    with Store(site.state_dir, read_only=True) as store:
        if report.is_dir() or not os.access(report.parent, os.W_OK):
            raise SlabwatchError(
                f"{report}: cannot write the report there; give --report a file in a writable folder"
            )
        from ssl_training.data.corpus import Corpus
        from ssl_training.paper.measured_images import MeasuredImages

        corpus = Corpus(site, store)
        labels = corpus.labels(settings.image, settings.interval)
        measured = MeasuredImages.read(labels, corpus.stored_scans()) if published else None
    from models.classifier.device import pick_device
    from ssl_training.evaluation import evaluate
    from ssl_training.evaluation.report import html_report
    from ssl_training.paper import experiment
    from ssl_training.training.fit_pool import FitPool

    with FitPool(pick_device(site.device)) as fit_pool, progress("Evaluating") as fit_pool.show:
        if measured:
            result = experiment.evaluate(fit_pool, measured, settings, site.defect_kinds)
        else:
            result = evaluate.evaluate(fit_pool, labels, settings, site.defect_kinds, sweep)
    result = {"site": site.name, "simulated": corpus.simulated, "published_recipe": published} | result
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
    """Try many `training` settings, and print the best ones to paste into site.yaml.

    Settings are judged on places that were left out of training. If the time runs out, run the same command
    again to go on. The live model is not changed.

    Args:
        minutes: How long this run may take.
        networks: The kinds of network to try.
        balancers: The ways to try of evening out rare and common kinds of defect.
        interval_step: The step between the values of `training.interval` that are tried, from 0 to 54.
        trials: How many optimiser settings to try in the last stage.
        storage: The URL of a database in which several machines share one search; by default, a file in the
            state folder.
        study: The search's name. A search uses only the scans that were stored when it began, so give a new
            name to include newer ones.
    """
    site = load_site(config)
    start_logs()
    os.nice(NICENESS)
    from ssl_training.search.greedy_search import SearchSpace
    from ssl_training.search.site_search import search_site

    intervals = sorted({*range(0, MAX_INTERVAL + 1, interval_step), site.training.interval})
    space = SearchSpace(networks, balancers, intervals, trials)
    with Store(site.state_dir, read_only=True) as store:
        result = search_site(site, store, space, minutes, storage, study)
    if json:
        print_json([result])
    else:
        print_search(result)
