"""A webhook and a mail server on loopback, a notifier process, and made-up alerts to send through them."""

import email
import email.policy
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml
from aiosmtpd.controller import Controller

from slabwatch.publishing.events import ALERTS, FIELD, OPEN
from slabwatch.times import rfc3339
from tests.support.processes import ROOT, SLABWATCH, free_port, wait_for


class _Inbox:
    """A server that can be stopped and started on one port. `messages` holds what it has taken."""

    def __init__(self):
        self.port, self.messages, self._server = free_port(), [], None

    def count(self, text):
        return sum(text in message["message"] for message in self.messages)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self._server:
            self.stop()


class Webhook(_Inbox):
    """Takes JSON. It answers with `status`, and only while `answering` is set."""

    def __init__(self):
        super().__init__()
        self.url, self.status, self.answering = f"json://127.0.0.1:{self.port}/hook", 200, threading.Event()
        self.answering.set()

    def start(self):
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                inbox.answering.wait(60)
                if inbox.status == 200:
                    inbox.messages.append(message)
                self.send_response(inbox.status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
        self._server = None


class MailServer(_Inbox):
    """Takes mail for any address that does not begin with `gone`."""

    def __init__(self):
        super().__init__()
        self.url = f"mailto://127.0.0.1:{self.port}?from=slabwatch@example.org"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("gone"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.messages.append(
            {"to": envelope.rcpt_tos, "mail": mail, "message": mail.get_body().get_content()}
        )
        return "250 OK"

    def start(self):
        self._server = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=60)
        self._server.start()
        return self

    def stop(self):
        self._server.stop()
        self._server = None


def write_settings(folder, redis, recipients, **keys):
    """Write a notify.yaml, and return its path. `redis` is a URL, or the whole section."""
    section = {"url": redis} if isinstance(redis, str) else redis
    folder.mkdir(exist_ok=True)
    settings = {"redis": section, "timezone": "Asia/Shanghai", "recipients": recipients} | keys
    (folder / "notify.yaml").write_text(yaml.safe_dump(settings))
    return folder / "notify.yaml"


class Notifier:
    """A `slabwatch notify` process."""

    def __init__(self, config, **process):
        self._config, self._options, self._log = config, process, config.with_name("notify.log")

    def start(self, until="reading alerts"):
        with self._log.open("w") as log:
            command = *SLABWATCH, "notify", "-c", self._config
            self.process = subprocess.Popen(command, stderr=log, cwd=ROOT, **self._options)
        wait_for(lambda: until in self.log or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log
        return self

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def made_up_alert(number, change="raised", revision=1, **data):
    """Return the event of a made-up case at K41+NUMBER."""
    case = {
        "id": f"north-{number:07}",
        "site": "north",
        "origin": "das",
        "kind": "unknown",
        "state": change if change in ("cleared", "acknowledged", "confirmed", "shelved") else "open",
        "priority": 2,
        "needs_attention": change not in ("cleared", "acknowledged", "confirmed", "shelved"),
        "position": f"K41+{number:03}",
        "track": "up",
        "summary": f"Up track, K41+{number:03}: vibration is 7.2 dB above normal.",
        "updated_at": rfc3339(time.time()),
        "change": change,
    } | data
    return {"id": f"{case['id']}:{revision}", "time": case["updated_at"], "data": case}


def publish(client, *alerts):
    """Add alerts to the stream, and their cases to the hash of open ones, as a daemon does."""
    with client.pipeline() as pipeline:
        for alert in alerts:
            pipeline.xadd(ALERTS, {FIELD: json.dumps(alert)})
            pipeline.hset(OPEN, alert["data"]["id"], json.dumps(alert["data"]))
        pipeline.execute()
