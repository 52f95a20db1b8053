"""The paths of test data and tools that are kept outside the repository."""

import os
from pathlib import Path

from tests.support.processes import ROOT

DATA = Path(os.environ.get("SLABWATCH_DATA", ROOT.parent / "shared" / "data")).absolute()
XDAS_PYTHON = Path(os.environ.get("SLABWATCH_XDAS_PYTHON", ROOT / ".venv-xdas" / "bin" / "python")).absolute()
"""xdas is under the GPL, so it only ever runs in an interpreter of its own."""
