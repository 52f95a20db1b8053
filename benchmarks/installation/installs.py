"""Checks that the last commit works when it is installed from a wheel, and from a git URL.

    python -m benchmarks.installation.installs [wheel] [git]

Each installation gets a new environment outside the checkout. The new environment uses the dependencies that
are already installed here, so nothing is downloaded.
"""

import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from benchmarks.robustness.outcome import report_and_exit
from geometry_batch.output.number_table import write_numbers
from simulator.geometry import simulate_pair
from tests.support.processes import ROOT, json_lines

OFFLINE = "--quiet", "--no-deps", "--no-index", "--no-build-isolation"
ARCHES = 4


def output(folder: Path, *command: object) -> str:
    """Run a command in a folder, and return its standard output."""
    return subprocess.run(
        list(map(str, command)), cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def install(folder: Path, method: str) -> Path:
    """Install Slabwatch into a new environment, and return that environment's folder of programs."""
    output(folder, sys.executable, "-m", "venv", "--without-pip", "env")
    [packages] = folder.glob("env/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = (folder / "env/bin/python", "-m", "pip")
    source = f"git+{ROOT.as_uri()}"
    if method == "wheel":
        output(folder, *pip, "wheel", *OFFLINE, source)
        [source] = folder.glob("*.whl")
    output(folder, *pip, "install", *OFFLINE, "--ignore-installed", source)
    return folder / "env/bin"


def use(folder: Path, programs: Path) -> dict[str, bool]:
    """Run the installed commands, and return whether each requirement was met."""
    pair = simulate_pair(20, 4000, ARCHES, growth_mm=(2.5, 4))
    for name, run in (("winter.csv", pair.winter), ("summer.csv", pair.summer)):
        headings = ["chainage_m", "left_level_mm", "right_level_mm"]
        write_numbers(folder / name, headings, [run.chainage_m, *run.level_mm], [2] * 3)
    home = output(folder, programs / "python", "-c", "import slabwatch; print(slabwatch.__file__)")
    arches = output(
        folder, programs / "slabwatch", "geometry", "detect", "winter.csv", "summer.csv", "--json"
    )
    began = time.monotonic()
    demo = output(folder, programs / "slabwatch", "demo", "--once")
    return {
        "it runs its own copy": home.startswith(str(folder)),
        f"`geometry detect` finds the {ARCHES} arches": len(json_lines(arches)) == ARCHES,
        f"`demo --once` shows its alert, in {time.monotonic() - began:.0f} s": "That is the simulated"
        in demo,
    }


def main() -> None:
    requirements = {}
    for method in sys.argv[1:] or ("wheel", "git"):
        with tempfile.TemporaryDirectory() as name:
            results = use(Path(name), install(Path(name), method))
        requirements |= {f"{method}: {requirement}": value for requirement, value in results.items()}
    report_and_exit(requirements)


if __name__ == "__main__":
    main()
