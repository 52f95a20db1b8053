"""The `slabwatch models` commands, which list, show, promote and roll back a site's trained models."""

from typing import Annotated, Any

from cyclopts import App, Parameter

from models.classifier.bundle import Manifest, live_version
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json
from slabwatch.commands.output import print_json, print_table
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.times import parse_time, to_the_minute
from ssl_training.commands.summary import print_manifest
from ssl_training.promotion import registry

app = App(name="models")


@app.command(name="list")
def list_models(*, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """List the models that are kept, oldest first."""
    site = load_site(config)
    models = [_line(site, version) for version in registry.versions(site.state_dir)]
    if json:
        print_json(models)
        return
    rows = [
        (
            model["version"],
            model["state"],
            to_the_minute(parse_time(model["trained_at"]), site.timezone) if "trained_at" in model else None,
            model.get("network"),
            model.get("algorithm"),
            f"{model['balanced_accuracy']:.1%}" if "balanced_accuracy" in model else None,
        )
        for model in models
    ]
    trained = f"trained ({site.timezone})"
    headings = "version", "state", trained, "network", "algorithm", "score on unseen places"
    print_table(headings, rows, "No model yet; `slabwatch train` makes one.")


def _line(site: Site, version: str, manifest: Manifest | None = None) -> dict[str, Any]:
    live = version == live_version(site.state_dir)
    try:
        manifest = manifest or registry.find(site, version).manifest
    except SlabwatchError:
        return {"version": version, "state": "damaged", "live": live}
    return {
        "version": version,
        "state": "live" if live else "refused" if manifest.refusal else "passed",
        "live": live,
        "trained_at": manifest.trained_at,
        "network": manifest.design.network,
        "algorithm": manifest.recipe["algorithm"],
        "balanced_accuracy": manifest.evaluation["unseen_places"]["balanced_accuracy"],
    }


@app.command
def show(version: str | None = None, /, *, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """Show how a model was trained and how well it did. With no version, show the live model."""
    site = load_site(config)
    if not (version := version or live_version(site.state_dir)):
        raise SlabwatchError("no model is live; name one from `slabwatch models list`")
    manifest = registry.find(site, version).manifest
    line = _line(site, version, manifest)
    if json:
        print_json([line | manifest.as_json()])
        return
    print(f"Model {version} ({line['state']})")
    print_manifest(manifest, site.timezone)
    if manifest.refusal:
        print(f"The gate (the checks before a model goes live) refused it, because {manifest.refusal}.")


@app.command
def promote(
    version: str,
    /,
    *,
    config: Config = DEFAULT_CONFIG,
    force: Annotated[
        Flag, Parameter(help="Make it live even if it failed the checks of `slabwatch train`.")
    ] = False,
) -> None:
    """Make a stored model the live one. A running daemon switches to it by itself."""
    registry.promote(load_site(config), version, force)
    print(f"Model {version} is live.")


@app.command
def rollback(*, config: Config = DEFAULT_CONFIG) -> None:
    """Go back to the model that was live before the present one, or to no model if there was none."""
    version = registry.roll_back(load_site(config).state_dir)
    print(
        f"Model {version} is live." if version else "No model is live; the change detector carries on alone."
    )
