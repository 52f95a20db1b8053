"""Times every command on a small and a large simulated input, against the least that its job could cost.

    python -m benchmarks.breadth [--folder FOLDER] [--only NAME ...] [--sizes small large] [--seed N]

The least that a job could cost is called the command's *floor*. A floor is a minimal program that starts
Python, imports the libraries that the job needs, and then passes once over the job's bytes or takes only its
training steps. `jobs.py` defines the minimal program for each command. Each command and its minimal program
both run as processes on one thread. The training commands take very few steps here, so comparing them with
their minimal programs shows the cost of everything other than training steps.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.breadth.jobs import EXEMPT, JOBS, Job

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy has its bytecode
# A child's peak memory starts from its parent's, so this process imports nothing large.
LIST_COMMANDS = """
from slabwatch.cli import app
for name in (name for name in app if name[0] != "-"):
    print(*[f"{name} {each}" for each in app[name] if each[0] != "-"] or [name], sep="\\n")
"""


class Cost(NamedTuple):
    """The CPU time and the peak memory of one process."""

    cpu_s: float
    megabytes: float


def untimed_commands() -> list[str]:
    """Return the commands that `jobs.py` neither times nor exempts, so that a new one is not forgotten."""
    commands = subprocess.check_output([sys.executable, "-c", LIST_COMMANDS], env=ENVIRONMENT, text=True)
    known = {*EXEMPT, *(" ".join(command_of(job)) for job in JOBS)}
    return [command for command in commands.splitlines() if command not in known]


def command_of(job: Job) -> list[str]:
    return job.name.partition(" (")[0].split()


def bare(calls: str) -> list[str]:
    """Return the command line that runs the given calls of the minimal jobs in `bare.py`."""
    return [sys.executable, "-c", f"from benchmarks.breadth.bare import *; {calls}"]


def prepare_input(folder: Path, seed: int) -> dict:
    """Make the input unless the folder already has it, and return the contents of its facts.json."""
    if not (folder / "facts.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        command = [sys.executable, "-m", "benchmarks.breadth.inputs", folder, folder.name, str(seed)]
        subprocess.run(command, env=ENVIRONMENT, check=True)
    return json.loads((folder / "facts.json").read_text())


@contextmanager
def beside(calls: str | None, folder: Path) -> Iterator[None]:
    """Run these calls of `bare.py`, if there are any, in another process until the block ends."""
    process = calls and subprocess.Popen(bare(calls), cwd=folder, env=ENVIRONMENT)
    try:
        yield
    finally:
        if process:
            process.kill()
            process.wait()


def cost(command: list[str], folder: Path, out: str, other_end: str | None) -> Cost:
    """Run a command and return its cost. `other_end` is what runs at the other end of its socket."""
    with beside(other_end, folder), (folder / out).open("w") as stdout, (folder / "stderr").open("w") as log:
        (folder / "stdin").write_text("a password, for the commands that read one\n")
        with (folder / "stdin").open() as stdin:
            process = subprocess.Popen(
                command, cwd=folder, env=ENVIRONMENT, stdin=stdin, stdout=stdout, stderr=log
            )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(
            process.returncode, command, stderr=(folder / "stderr").read_text()
        )
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def last_compiled() -> float:
    """Return when Python or numba last cached any of the project's compiled code."""
    return max((folder.stat().st_mtime for folder in ROOT.glob("[!.]*/**/__pycache__")), default=0)


def measure(job: Job, folder: Path, facts: dict) -> tuple[Cost, Cost]:
    """Return the cost of a job's command, and the cost of its floor (a minimal program for the same job).

    A job that had to compile anything is run again, because users wait for that only once.
    """
    before = last_compiled()
    costs = measure_once(job, folder, facts)
    return costs if last_compiled() == before else measure_once(job, folder, facts)


def measure_once(job: Job, folder: Path, facts: dict) -> tuple[Cost, Cost]:
    command = [sys.executable, "-m", "slabwatch", *command_of(job), *job.arguments.format(**facts).split()]
    other_end = job.beside and job.beside.format(**facts)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if job.site:
            shutil.copytree(folder / job.site, scratch, dirs_exist_ok=True)
        ours = cost(command, Path(scratch), "stdout", other_end)
        return ours, cost(bare(job.floor.format(**facts)), Path(scratch), "bare.out", other_end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, help="keeps the inputs for the next run")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as alerts, 'map show' or help")
    parser.add_argument("--sizes", nargs="+", choices=("small", "large"), default=("small", "large"))
    parser.add_argument("--seed", type=int, default=random.randrange(1000, 10_000))
    options = parser.parse_args()
    if untimed := untimed_commands():
        sys.exit(f"neither timed nor exempt in jobs.py: {', '.join(untimed)}")
    names = tuple(f"{name} " for name in options.only or ())
    jobs = [job for job in JOBS if not names or f"{job.name.lstrip('-')} ".startswith(names)]
    rows = []
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        inputs = (options.folder or Path(scratch)).absolute()
        prepare_input(inputs / "small", options.seed)
        for size in options.sizes:
            folder = inputs / size
            facts = prepare_input(folder, options.seed)
            print(f"{size}: seed {facts['seed']}", file=sys.stderr)
            for job in (job for job in jobs if job.sized or size == options.sizes[0]):
                try:
                    ours, floor = measure(job, folder, facts)
                except subprocess.CalledProcessError as error:
                    failed.append(f"{job.name}, {size}: {error}\n{error.stderr}")
                    continue
                rows.append((ours.cpu_s / floor.cpu_s, job.name, size if job.sized else "", ours, floor))
                print(f"  {job.name}: {ours.cpu_s:.2f} s, floor {floor.cpu_s:.2f} s", file=sys.stderr)
    print("| Command | Input | CPU s | Peak MB | Floor, CPU s | Ratio |\n|---|---|---|---|---|---|")
    for ratio, name, size, ours, floor in sorted(rows, reverse=True):
        figures = f"{ours.cpu_s:.2f} | {ours.megabytes:.0f} | {floor.cpu_s:.2f} | {ratio:.1f}"
        print(f"| `{name}` | {size} | {figures} |")
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
