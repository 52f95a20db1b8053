import subprocess
import sys

from examples.consumer import ABANDONED_MS, STREAM
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import Fault
from slabwatch.publishing import events
from tests.support.processes import ROOT, wait_for


def alert(site):
    case = Fault("silence", 1.8e9, "").as_case(site, False, "unmapped")
    return {"event": events.alert(case, "raised", 1.8e9, None, SiteTerms())}


def test_the_consumer_shows_pending_abandoned_and_new_alerts_once_each(redis_server, tmp_path):
    client = redis_server.client
    shown = tmp_path / "shown"
    entries = [client.xadd(STREAM, alert(site)) for site in ("own", "left", "trimmed", "own", "new")]
    client.xgroup_create(STREAM, "depot", id="0")
    client.xreadgroup("depot", "a", {STREAM: ">"}, count=3)
    client.xclaim(STREAM, "depot", "gone", 0, [entries[1]], idle=2 * ABANDONED_MS)
    client.xdel(STREAM, entries[2])
    command = [sys.executable, ROOT / "examples/consumer.py", redis_server.url, "depot", "a"]
    with shown.open("w") as out, subprocess.Popen(command, stdout=out) as consumer:
        try:
            wait_for(lambda: "new" in shown.read_text())
            client.xadd(STREAM, alert("later"))
            wait_for(lambda: "later" in shown.read_text() and not client.xpending(STREAM, "depot")["pending"])
        finally:
            consumer.kill()
    lines = shown.read_text().splitlines()
    assert [line.split("-")[0] for line in lines] == ["own", "left", "new", "later"]
    assert lines[0].endswith("raised: silence at whole site")
