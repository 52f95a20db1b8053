"""Self-contained HTML reports: one file, with its styles and plots inside it, that opens offline."""

import base64
import io
from functools import cache
from typing import TYPE_CHECKING

import jinja2

from slabwatch.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render(package: str, template: str, **values: object) -> str:
    """Fill one of the package's `templates/`, which may extend `report.html`. Values are escaped."""
    return _templates(package).get_template(template).render(values)


@cache
def _templates(package: str) -> jinja2.Environment:
    return environment(
        jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader("slabwatch")])
    )


def environment(loader: jinja2.BaseLoader) -> jinja2.Environment:
    """Return the settings that reports and the daemon's pages share, under which every value is escaped."""
    templates = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["counted"] = counted
    return templates


def figure_uri(figure: "Figure") -> str:
    """Return a plot as a data URI, for use as the `src` of an image."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
