"""Runs the commands of docs/tutorial.md in an empty folder, exactly as written, and times each step.

python -m benchmarks.installation.tutorial
"""

import json
import os
import re
import subprocess
import sysconfig
import tempfile
import time

from tests.support.processes import ROOT


def main() -> None:
    steps = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    environment = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:

        def run(script: str) -> str:
            shell = ["bash", "-ec", script]
            return subprocess.check_output(shell, cwd=folder, env=environment, text=True)

        for step in steps:
            if "CASE" in step:
                cases = map(json.loads, run("slabwatch alerts list --json").splitlines())
                [case] = (case for case in cases if abs(case["chainage_m"] - 209) < 10)
                step = step.replace("CASE", case["id"])
            began = time.monotonic()
            print(f"{step}\n{run(step)}--- {time.monotonic() - began:.0f} s\n", flush=True)


if __name__ == "__main__":
    main()
