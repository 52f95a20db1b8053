"""`slabwatch demo`: runs a private Redis, the simulator and the real daemon as separate processes."""

import json
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from slabwatch.commands.alerts import describe_alert
from slabwatch.commands.options import Flag
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, format_position
from slabwatch.publishing import events
from slabwatch.site.config import Site, load_site
from slabwatch.site.users import add_user
from slabwatch.store.cases import alerts_after
from slabwatch.store.database import Store
from slabwatch.store.passages import passages

TRAINING = {"steps": 100}
"""The demo trains far less than the nightly job does, so that its alert comes soon."""
POLL_S = 0.2
"""How often the demo looks for new events."""
STOP_TIMEOUT_S = 10.0
"""How long a child process is given to stop before it is killed."""
ALERT_TIMEOUT_S = 600.0
"""How long the demo waits for its alert before it reports a failure."""
SLABWATCH = (sys.executable, "-m", "slabwatch")
TRAIN_LINE = "  train {start}  {direction:10}  {speed_kmh:3.0f} km/h  {length_m:3.0f} m"
Event = dict[str, Any]


def demo(*, once: Flag = False) -> None:
    """Run the whole system on a simulated line, show it finding a new defect, and keep running.

    Args:
        once: Exit when the alert has arrived.
    """
    from simulator.demo.interrogator import HEAD_START_S

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    _say("Slabwatch demo. All of the data is simulated: the line, the trains and the defects.")
    with tempfile.TemporaryDirectory(prefix="slabwatch-demo-") as name, ExitStack() as stack:
        folder = Path(name)
        now = round(time.time()) - HEAD_START_S
        children = _ChildProcesses(stack, folder)
        children.start(
            "compiler", sys.executable, "-c", "from daemon.service.warm_up import warm_up; warm_up()"
        )
        site = _make_site(folder, now, _start_redis(children))
        _say("Replaying those scans, so that Slabwatch learns the normal level of each place.")
        children.run("replay", *SLABWATCH, "replay", "scans.npz")
        _say("Training the model (VGG-16) to recognise the kinds of defect that the ledger lists.")
        _say(f"  {children.run('train', *SLABWATCH, 'train').splitlines()[-1]}")
        children.finish("compiler")
        _say("Starting the interrogator and the daemon.")
        children.start(
            "interrogator",
            sys.executable,
            "-m",
            "simulator.demo.interrogator",
            site.source.endpoint,
            str(now),
        )
        children.start("daemon", *SLABWATCH, "run")
        assert site.http
        _say(f"The status page is at http://{site.http.listen}/ in a moment.")
        add_user(site.state_dir, "demo", password := secrets.token_hex(5))
        _say(f"To act on a case there, sign in as demo, with the password {password}.")
        _print_events(site, now, children, once)


def _say(text: str) -> None:
    print(text, flush=True)


class _ChildProcesses:
    """The processes that the demo starts, all of which are stopped when the demo ends."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._stack = stack
        self.folder = folder
        self._running: dict[str, subprocess.Popen[str]] = {}

    def start(self, name: str, *command: str) -> None:
        self._running[name] = self._stack.enter_context(self._process(name, command))

    def finish(self, name: str) -> str:
        process = self._running.pop(name)
        output, _ = process.communicate()
        if process.returncode:
            raise self._failure(name)
        return output

    def run(self, name: str, *command: str) -> str:
        self.start(name, *command)
        return self.finish(name)

    def check(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._failure(name)

    def _failure(self, name: str) -> SlabwatchError:
        lines = (self.folder / f"{name}.log").read_text().splitlines()
        return SlabwatchError(f"the demo's {name} stopped: {lines[-1] if lines else 'it left no message'}")

    @contextmanager
    def _process(self, name: str, command: tuple[str, ...]) -> Iterator["subprocess.Popen[str]"]:
        with (
            (self.folder / f"{name}.log").open("w") as log,
            subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            ) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(STOP_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    process.kill()


def _start_redis(children: _ChildProcesses) -> str | None:
    """Start a Redis that only this user can reach and return its URL, or None if none is installed."""
    server = shutil.which("redis-server")
    if server is None:
        _say("There is no redis-server here, so the demo runs on the store alone.")
        return None
    path = children.folder / "redis.sock"
    children.start(
        "redis", server, "--port", "0", "--unixsocket", str(path), "--save", "", "--logfile", "redis.log"
    )
    return f"unix://{path}"


def _make_site(folder: Path, now: float, redis_url: str | None) -> Site:
    import yaml

    from simulator.demo.interrogator import HISTORY_DAYS, history, known_line

    line = known_line(now)
    _say(f"Simulating {HISTORY_DAYS} days of trains on {line.length_m:,.0f} m of track.")
    history(now).write(folder / "scans.npz")
    line.write_ledger(folder / "ledger.csv", until=now)
    line.write_ties(folder / "ties.csv")
    with socket.create_server(("127.0.0.1", 0)) as rows, socket.create_server(("127.0.0.1", 0)) as page:
        source, listen = (f"127.0.0.1:{probe.getsockname()[1]}" for probe in (rows, page))
    settings = {
        "name": "demo",
        "simulated": True,
        "source": {"endpoint": f"tcp://{source}"},
        "http": {"listen": listen},
        "redis": redis_url and {"url": redis_url},
        "ledger": "ledger.csv",
        "track_map": "ties.csv",
        "training": TRAINING,
    }
    (folder / "site.yaml").write_text(yaml.safe_dump(settings))
    return load_site(folder / "site.yaml")


def _print_events(site: Site, now: float, children: _ChildProcesses, once: bool) -> None:
    """Print trains and alerts as they arrive, and point out the alert for the simulated defect."""
    from simulator.demo.interrogator import PACE, new_defect

    defect = new_defect(now)
    deadline = time.monotonic() + ALERT_TIMEOUT_S
    where = format_position(defect.chainage_m, True, EVEN_POSTS)
    _say(f"Rows flow at {PACE:g} times real time until they reach the present.")
    _say(f"After a train or two, {defect.kind} appears at {where}.")
    source = "Redis" if site.redis else "the store"
    found = False
    for batch in _from_redis(site) if site.redis else _from_store(site, now):
        for event in batch:
            data = event["data"]
            if "speed_kmh" in data:
                _say(TRAIN_LINE.format(**data))
                continue
            _say(f"ALERT, read back from {source}: {describe_alert(event)}")
            if (
                not found
                and data["origin"] == "das"
                and data["from_m"] - 10 <= defect.chainage_m <= data["to_m"] + 10
            ):
                found = True
                _say(json.dumps(event, indent=2))
                _say(f"That is the simulated {defect.kind} at {where}, seen by {data['trains_for']} trains.")
                if data["kind"] != defect.kind:
                    _say(
                        f"It is listed as {data['kind']} until enough trains make the model sure of its kind."
                    )
                if once:
                    return
                _say(f"The demo runs until Ctrl-C. Try `slabwatch alerts list` in {children.folder}.")
        children.check()
        if not found and time.monotonic() > deadline:
            raise SlabwatchError(f"the demo's alert did not come within {ALERT_TIMEOUT_S:g} s")
        time.sleep(POLL_S)


def _from_redis(site: Site) -> Iterator[list[Event]]:
    from slabwatch.publishing.connection import connect

    assert site.redis
    client: Any = connect(site.redis)
    last = {events.PASSAGES: "0", events.ALERTS: "0"}
    while True:
        batch = []
        for stream, entries in client.xread(last):
            last[stream] = entries[-1][0]
            batch += [json.loads(fields[events.FIELD]) for _, fields in entries]
        yield batch


def _from_store(site: Site, since: float) -> Iterator[list[Event]]:
    with Store(site.state_dir) as store:
        seq, _ = alerts_after(store, None)
        while True:
            trains = list(passages(store, since))
            since = trains[-1].start + 0.001 if trains else since
            seq, alerts = alerts_after(store, seq)
            yield [
                json.loads(event)
                for event in [*(events.passage(site.name, train, site.terms) for train in trains), *alerts]
            ]
