"""Times how soon `slabwatch notify` reaches a webhook and a mail server on loopback, and what it costs.

    python -m benchmarks.robustness.notifier [--repeats 3] [--burst 20000]

After an outage, the time runs from the moment at which the failed part is started again. The cost of a burst
is compared with that of a bare reader, which parses the same entries and sends one message through Apprise.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import count
from pathlib import Path

import psutil

from tests.support.processes import RedisServer, wait_for
from tests.support.recipients import MailServer, Notifier, Webhook, made_up_alert, publish, write_settings

OUTAGE_S, IDLE_S = 5, 20
BARE = """
import json, sys, apprise, redis
entries = redis.Redis.from_url(sys.argv[1]).xrange("slabwatch:alerts")
lines = [json.loads(fields[b"event"])["data"]["summary"] for _, fields in entries]
assert apprise.Apprise(sys.argv[2:]).notify("\\n".join(lines[:200]))
"""


def delays(folder: Path, server: RedisServer, hook: Webhook, mail: MailServer) -> dict[str, float]:
    """Return the seconds until both recipients have an alert, after each kind of outage."""
    numbers, found = count(1), {}

    def alert() -> str:
        event = made_up_alert(next(numbers))
        publish(server.client, event)
        return event["data"]["position"]

    def time_from(began: float, name: str, position: str) -> None:
        wait_for(lambda: hook.count(position) and mail.count(position))
        found[name] = time.monotonic() - began
        time.sleep(1)
        assert hook.count(position) == mail.count(position) == 1

    hook.messages.clear(), mail.messages.clear()
    with Notifier(settings(folder, server, hook, mail)) as notifier:
        time_from(time.monotonic(), "nothing", alert())
        for name, stop, start in (
            ("the webhook", hook.stop, hook.start),
            ("the mail server", mail.stop, mail.start),
            ("the notifier, by SIGTERM", lambda: notifier.process.terminate(), notifier.start),
            ("the notifier, by kill -9", notifier.kill, notifier.start),
            ("Redis, losing its data", server.stop, server.start),
        ):
            stop()
            time.sleep(1)
            position = None if "Redis" in name else alert()
            time.sleep(OUTAGE_S)
            began = time.monotonic()
            start()
            time_from(began, name, position or alert())
    return found


def settings(folder: Path, server: RedisServer, hook: Webhook, mail: MailServer) -> Path:
    recipients = {"hook": {"url": hook.url}, "mail": {"url": mail.url, "to": "duty@example.org"}}
    return write_settings(folder, server.url, recipients)


def costs(folder: Path, server: RedisServer, hook: Webhook, mail: MailServer, burst: int) -> None:
    """Print the notifier's cost when idle, and for a burst of alerts that waited while it was stopped."""
    with Notifier(settings(folder, server, hook, mail)) as notifier:
        process = psutil.Process(notifier.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_S)
        share = (sum(process.cpu_times()[:2]) - before) / IDLE_S
        print(f"Idle: {share:.1%} of a core, and {process.memory_info().rss / 1e6:.0f} MB")
        notifier.kill()
        publish(server.client, *map(made_up_alert, range(burst)), made_up_alert(burst, priority=1))
        hook.messages.clear(), mail.messages.clear()
        process = psutil.Process(notifier.start().process.pid)
        wait_for(lambda: hook.count("P1 new") and mail.count("P1 new"), 300)
        cpu_s = sum(process.cpu_times()[:2])
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    messages = len(hook.messages)
    urls = hook.url, f"{mail.url}&to=duty@example.org"
    subprocess.run([sys.executable, "-c", BARE, server.url, *urls], check=True)
    bare_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{burst:,} alerts: {cpu_s:.2f} CPU s, against {bare_s:.2f} bare; messages: {messages}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--burst", type=int, default=20_000)
    options = parser.parse_args()
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, Webhook() as hook, MailServer() as mail:
        for repeat in range(options.repeats):
            with RedisServer(scratch) as server:
                for name, delay_s in delays(Path(scratch, str(repeat)), server, hook, mail).items():
                    seconds[name].append(delay_s)
        for name, values in seconds.items():
            print(f"After an outage of {name}: {min(values):.1f} to {max(values):.1f} s")
        with RedisServer(scratch) as server:
            costs(Path(scratch, "costs"), server, hook, mail, options.burst)


if __name__ == "__main__":
    main()
