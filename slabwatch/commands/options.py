"""Options that several commands take."""

import getpass
import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from slabwatch.errors import SlabwatchError

DEFAULT_CONFIG = Path("site.yaml")
Config = Annotated[Path, Parameter(name=["--config", "-c"], help="The site's configuration.")]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Json = Annotated[Flag, Parameter(help="Print one JSON object a line.")]
By = Annotated[str | None, Parameter(help="The name to record for this action; by default, your login.")]
Note = Annotated[str, Parameter(help="A remark to keep in the record.", show_default=False)]


def who(by: str | None) -> str:
    """Return the name to record for an action: the `--by` option, or else the user's login."""
    try:
        return by or os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        raise SlabwatchError("this account has no name; say who you are with --by") from None
