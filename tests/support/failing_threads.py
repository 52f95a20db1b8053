"""Runs the daemon once for each of its threads, with a fault planted in that one, and prints each status."""

import multiprocessing
import sys

import torch  # noqa: F401 (imported once, for all the runs)

from daemon.pipeline.processor import Processor
from daemon.service import live
from daemon.service.redis_publisher_thread import OutboxPublisher
from daemon.web.server import _Server
from ingest.stream.subscriber import Subscriber
from slabwatch.cli import main

STEPS = {
    "receiver": (Subscriber, "receive"),
    "tracker": (live.Monitor, "_track"),
    "keeper": (Processor, "process"),
    "courier": (OutboxPublisher, "_deliver"),
    "pruner": (live, "prune"),
    "watchdog": (live, "feed_watchdog"),
    "http": (_Server, "main_loop"),
}


def run(thread):
    def fault(*_):
        raise RuntimeError(f"a fault in the {thread}")

    setattr(*STEPS[thread], fault)
    live.warm_up = lambda: None  # no rows come
    main()


if __name__ == "__main__":
    sys.argv[1:1] = ["run", "-c"]
    for name in STEPS:
        daemon = multiprocessing.get_context("fork").Process(target=run, args=(name,))
        daemon.start()
        daemon.join(60)
        print(name, daemon.exitcode, flush=True)
        daemon.kill()
