"""Prints evaluations, models and searches as text for a terminal."""

from datetime import tzinfo
from statistics import mean
from typing import TYPE_CHECKING, Any

import yaml

from models.classifier.bundle import Manifest
from slabwatch.commands.output import print_table
from slabwatch.times import parse_time, with_zone

if TYPE_CHECKING:
    from ssl_training.promotion.nightly_job import TrainingOutcome

USUALLY_NAMED_SHARE = 0.5
"""A model is said to name a kind if it named at least this share of that kind's trial cases rightly."""
USEFUL_PLACES = 6
"""The ledger should list this many dated places of each kind."""


def describe_outcome(done: "TrainingOutcome", live: str | None) -> str:
    """Say in two or three sentences whether the model went live, what it can name, and what to do next."""
    if done.outcome == "promoted" and done.bundle:
        evaluation = done.bundle.manifest.evaluation
        return f"Model {live} is live. {_what_it_names(evaluation)} {_next_step(evaluation)}"
    left = "The live model is unchanged." if live else "No model is live, so new cases stay unknown."
    if done.outcome == "skipped":
        return f"Training was skipped, because {done.reason}. {left}"
    return f"The new model was refused, because {done.reason}. {left}"


def _what_it_names(evaluation: dict[str, Any]) -> str:
    shares = {kind: each["right"] for kind, each in evaluation["trial_cases"].items()}
    named = [kind for kind, share in shares.items() if share >= USUALLY_NAMED_SHARE]
    if not shares:
        return "It names no kind yet, because that takes listed defects of two kinds that it can tell apart."
    if not named:
        return "It is seldom sure of any kind yet, so most new cases will stay unknown."
    share = mean(shares[kind] for kind in named)
    wrong = mean(each["wrong"] for each in evaluation["trial_cases"].values())
    seldom = [kind for kind in shares if kind not in named]
    return (
        f"It can name {_listed(named)}, and did so rightly in {share:.0%} of trials"
        " at places that it had not seen"
        + (f" ({wrong:.0%} of all trials got a wrong name)" if round(wrong, 2) else "")
        + (f", but will mostly leave {_listed(seldom)} unknown." if seldom else ".")
    )


def _next_step(evaluation: dict[str, Any]) -> str:
    if cases := [f"{each['position']} ({each['case']})" for each in evaluation["worth_inspecting"]]:
        return (
            f"To teach it most, inspect {_listed(cases)}, and give each kind to `slabwatch alerts confirm`."
        )
    tried, kinds = evaluation["trial_cases"], evaluation["kinds"]
    if not tried:
        return "To teach it, list defects of at least two kinds in the ledger, with their `found` dates."
    if few := [kind for kind in tried if kinds[kind]["appeared"] < USEFUL_PLACES]:
        return f"To improve it, list more places of {_listed(few)} in the ledger, with their `found` dates."
    return "Go on confirming the kind of each case that a crew inspects, so that later models learn from it."


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def print_evaluation(result: dict[str, Any]) -> None:
    """Print the main figures and notes of `slabwatch evaluate`."""
    unseen = result["unseen_places"]
    if result["simulated"]:
        print("These figures are on simulated scans.")
    if result["published_recipe"]:
        print("These figures are for the DAS paper's recipe, and not for this site's training settings.")
    if unseen["balanced_accuracy"] is not None:
        _print_unseen(unseen, result["kinds"])
    if "false_cases_per_week" in unseen:
        print(
            f"On {unseen['weeks']:.1f} weeks of healthy track it would have raised"
            f" {unseen['false_cases_per_week']:.2f} false cases a week."
        )
        print(
            "For comparison, a much simpler method (logistic regression) scores"
            f" {result['linear_baseline']['balanced_accuracy']:.1%} on the same places."
        )
    accuracy = result["paper_protocol"]["accuracy"]
    print(
        f"On the places that it was trained on (the DAS paper's random split), it scores {accuracy:.1%}."
        " That says nothing about new places."
    )
    print(*result["notes"], sep="\n", end="\n" if result["notes"] else "")


def print_manifest(manifest: Manifest, zone: tzinfo) -> None:
    """Print how a model was trained, how well it did, and which kinds it may name."""
    recipe = manifest.recipe
    evaluation = manifest.evaluation
    source = "simulated scans" if manifest.simulated else "this site's scans"
    print(
        f"Trained on {source} at {with_zone(parse_time(manifest.trained_at), zone)}"
        f" (network {recipe['network']}, algorithm {recipe['algorithm']})."
    )
    _print_unseen(evaluation["unseen_places"], evaluation["kinds"])
    print(
        "Balanced accuracy of each algorithm that was tried:",
        ", ".join(f"{name} {value:.1%}" for name, value in evaluation["algorithms"].items()) + ".",
    )
    print(f"At new places it may name: {', '.join(manifest.nameable) or 'no kind'}.")
    for kind, each in evaluation.get("trial_cases", {}).items():
        print(f"Trial cases of {kind}: {each['right']:.0%} named rightly, and {each['wrong']:.0%} wrongly.")
    for note in evaluation["notes"]:
        print(note)


def print_search(result: dict[str, Any]) -> None:
    """Print how far each stage of a search has come, and the best settings as YAML."""
    rows = [
        (
            stage["name"],
            f"{len(stage['tried'])} of {stage['planned']}",
            f"{stage['tried'][0]['balanced_accuracy']:.1%}" if stage["tried"] else None,
        )
        for stage in result["stages"]
    ]
    print_table(("stage", "tried", "best on unseen places"), rows, "")
    if not result["finished"]:
        print("\nThe time ran out. Run the same command to go on.")
    if result["training"] is not None:
        print(
            "\nThe best of many tries owes something to luck, so its score is too high. Paste these settings"
            " into site.yaml,\nchange `seed`, and check them with `slabwatch evaluate`.\n"
        )
        print(yaml.safe_dump({"training": result["training"]}, sort_keys=False), end="")


def _print_unseen(unseen: dict[str, Any], kinds: dict[str, dict[str, int]]) -> None:
    low, high = unseen["interval"]
    print(
        f"Balanced accuracy on unseen places: {unseen['balanced_accuracy']:.1%}"
        f" (likely {low:.0%} to {high:.0%}; guessing would score {unseen['chance']:.0%}).\n"
        "That is the share of images named rightly at places left out of training, with every kind counting"
        " equally.\n"
    )
    rows = [
        (kind, kinds.get(kind, {}).get("places"), f"{each['precision']:.0%}", f"{each['recall']:.0%}")
        for kind, each in unseen["classes"].items()
    ]
    print_table(("kind", "places", "right when named (precision)", "found (recall)"), rows, "")
    print()
    if (share := unseen.get("raised_share")) is not None:
        print(f"Without the change detector, the model would raise a case at {share:.0%} of those defects.")
