"""The command `slabwatch geometry train`, which fits the arching network to a user's own runs."""

from math import ceil
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from geometry_batch.commands.options import (
    DEFAULT_READ_OPTIONS,
    OptionalConfig,
    ReadOptions,
    Reference,
    check_outputs,
    chosen_model,
    print_note,
    site_model,
)
from slabwatch.commands.options import Flag, Json
from slabwatch.commands.output import print_json, print_table, progress
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS
from slabwatch.site.config import load_site

Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))]
DEFAULT_PLANTED_ARCHES = 2000


def train(
    reference: Reference,
    /,
    *inspections: Path,
    out: Path | None = None,
    config: OptionalConfig = None,
    arches: Path | None = None,
    planted: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=200_000))] = None,
    epochs: Count = 6,
    afresh: Flag = False,
    study: Literal["architectures", "ratios", "dnn"] | None = None,
    runs: Count = 5,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))] = 0,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    json: Json = False,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Train the arch detector on your own runs. With -c, the site uses the new model if it is no worse.

    Args:
        inspections: Later runs over the same track; each is a file or a folder.
        out: Write the model to this .safetensors file, for `detect --model`.
        arches: A table with the chainage_m of each confirmed arch, by the reference's mileage.
        planted: How many made-up arches to learn from; by default 2000, or none with --arches.
        epochs: How many times training goes through all the examples.
        afresh: Start from random weights instead of from the model in use.
        study: Instead of making a model, repeat one of the arching paper's comparisons.
        runs: How many times a study trains each network.
        seed: The random seed, which decides the made-up arches and the order of training.
        device: The processor to train on. The default is the site's setting, or else auto.
    """
    import numpy as np

    from geometry_batch.alignment.align import align
    from geometry_batch.detection.detect import detect
    from geometry_batch.training import train
    from geometry_batch.training.examples import examples_of, held_out, joined
    from geometry_batch.training.paper_studies import STUDIES, Study
    from models.classifier.device import pick_device
    from slabwatch.tables.inspections import read_arch_chainages

    site = load_site(config) if config else None
    if not (out or site or study):
        raise SlabwatchError("say where the model is to go, with --out FILE or -c site.yaml")
    check_outputs([reference, *inspections, arches, reading.ties, config], out)
    chosen = pick_device(device or (site.device if site else "auto"))
    listed_m = read_arch_chainages(arches, site.posts if site else EVEN_POSTS) if arches else np.empty(0)
    in_use = chosen_model(None, site)
    winter, *summers = reading.at(site).runs([reference], *([[path] for path in inspections] or [[]]))
    alignments = [align(winter, summer) for summer in summers]
    rng = np.random.default_rng(seed)
    # With no list of arches, whatever the present model finds may be real, so it is not labelled as normal.
    suspect_m = np.array(
        [] if arches else [a.chainage_m for each in alignments for a in detect(each, in_use).arches]
    )
    if planted is None:
        planted = 0 if arches else DEFAULT_PLANTED_ARCHES
    planted_per_run = ceil(planted / len(alignments))
    examples = joined([examples_of(each, listed_m, suspect_m, planted_per_run, rng) for each in alignments])
    train.require_enough(examples)
    if study:
        rows = list(STUDIES[study](Study(examples, epochs, runs, seed, chosen)))
    else:
        with progress("Training") as advance:
            model = train.train(examples, epochs, seed, chosen, in_use, afresh, advance)
        judged = [(each, held_out(each.chainage_m, examples)) for each in alignments]
        model = train.with_threshold(model, judged, np.append(listed_m, suspect_m))
        rows = [{"version": model.version, "caution": round(model.threshold, 2)} | model.record]
        if out:
            model.save(out)
        if site and model.record["f1"] >= model.record["f1_before"]:
            site_model(site).parent.mkdir(parents=True, exist_ok=True)
            model.save(site_model(site))
            print_note(f"The site now uses model {model.version}.")
        elif site:
            print_note(
                f"The new model did worse on the test kilometres, so the site keeps model {in_use.version}."
            )
    return print_json(rows) if json else print_table(list(rows[0]), ([*row.values()] for row in rows), "")
