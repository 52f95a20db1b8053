import subprocess
import sys

from tests.support.processes import ROOT

SCRIPT = """
import signal, sys
from slabwatch.stop_signals import stop_on_signal

def signal_at_every_call(frame, event, argument):
    signal.raise_signal(signal.SIGTERM)

signal.signal(signal.SIGTERM, signal.SIG_IGN)
with stop_on_signal() as stop:
    sys.setprofile(signal_at_every_call)
    stop.wait()
    stop.set()
    sys.setprofile(None)
"""


def test_signals_that_come_while_the_events_lock_is_held_do_not_deadlock():
    assert subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, timeout=60).returncode == 0
