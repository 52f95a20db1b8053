import subprocess
import sys

from tests.support.processes import ROOT, needs


def test_twenty_outboxes_reach_a_group_that_loses_a_member():
    needs("redis-server")
    command = [sys.executable, "-m", "benchmarks.robustness.fleet", "--alerts", "15"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("\nok ") == 3, done
