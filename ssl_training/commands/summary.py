"""Evaluations, bundles and searches, for a terminal."""

from typing import Any

import yaml

from models.classifier.bundle import Manifest
from slabwatch.commands.output import print_table


def print_evaluation(result: dict[str, Any]) -> None:
    unseen = result["unseen_places"]
    if result["simulated"]:
        print("These figures are on simulated scans.")
    if unseen["balanced_accuracy"] is not None:
        _print_unseen(unseen, result["kinds"])
        print(f"False cases a week: {unseen['false_cases_per_week']:.2f}, over {unseen['weeks']:.1f} weeks.")
        print(
            f"Logistic regression, on the same places: {result['linear_baseline']['balanced_accuracy']:.1%}."
        )
    accuracy = result["paper_protocol"]["accuracy"]
    print(f"The DAS paper's random split, which shows only that places are remembered: {accuracy:.1%}.")
    print(*result["notes"], sep="\n", end="\n" if result["notes"] else "")


def print_manifest(manifest: Manifest) -> None:
    recipe, evaluation = manifest.recipe, manifest.evaluation
    source = "simulated scans" if manifest.simulated else "this site's scans"
    print(f"{recipe['network']} by {recipe['algorithm']}, trained on {source} at {manifest.trained_at}.")
    _print_unseen(evaluation["unseen_places"], evaluation["kinds"])
    print(
        "Tried:", ", ".join(f"{name} {value:.1%}" for name, value in evaluation["algorithms"].items()) + "."
    )
    print(f"At new places it can name: {', '.join(manifest.nameable) or 'no kind'}.")
    for note in evaluation["notes"]:
        print(note)


def print_search(result: dict[str, Any]) -> None:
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
        print("\nThe best of many flatters itself: check it with `slabwatch evaluate` and another `seed`.\n")
        print(yaml.safe_dump({"training": result["training"]}, sort_keys=False), end="")


def _print_unseen(unseen: dict[str, Any], kinds: dict[str, dict[str, int]]) -> None:
    low, high = unseen["interval"]
    print(
        f"Balanced accuracy on unseen places: {unseen['balanced_accuracy']:.1%}"
        f" (95% interval {low:.0%} to {high:.0%}; chance {unseen['chance']:.0%}).\n"
    )
    rows = [
        (kind, kinds.get(kind, {}).get("places"), f"{each['precision']:.0%}", f"{each['recall']:.0%}")
        for kind, each in unseen["classes"].items()
    ]
    print_table(("class", "places", "precision", "recall"), rows, "")
    print()
    if (share := unseen["raised_share"]) is not None:
        print(f"Without the change detector, it would raise {share:.0%} of those defects.")
