"""Serves a site's real pages from this process, with a stand-in for the daemon's other threads."""

import html
import os
import re
import shutil
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from daemon.service.health import Health
from daemon.web.live_state import LiveState
from daemon.web.routes import application
from daemon.web.server import served
from ingest.stream.continuity import StreamCounts
from slabwatch.site.state import SiteState
from slabwatch.store.database import Store
from tests.support.processes import needs

PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1360, "height": 900}


@contextmanager
def served_pages(site):
    """Yield the pages' address and the live state. `live.tracker.is_flowing` stops or starts the rows."""
    with Store(site.state_dir) as store:
        state, health = SiteState(site, store, unattended=True), Health()
        health.ready = True
        tracker = SimpleNamespace(is_flowing=True)
        tracker.snapshot = lambda: SimpleNamespace(time=time.time()) if tracker.is_flowing else None
        processor = SimpleNamespace(
            state=state, relearning_share=None, scorer=SimpleNamespace(classifier=None)
        )
        live = LiveState(health, StreamCounts(), tracker, processor, SimpleNamespace(reachable=True))
        with served(site.http, application(site, live, None), print):
            yield f"{'https' if site.http.cert_file else 'http'}://{site.http.listen}", live


@contextmanager
def chromium():
    needs("chromium")
    with sync_playwright() as playwright:
        options = {"chromium_sandbox": os.geteuid() != 0, "args": ["--disable-gpu"]}
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), **options)


def fits(page):
    """Whether a browser shows the page with no need to scroll sideways."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


class Visitor:
    """A client that keeps its cookie, follows no redirect, and can send what no browser would."""

    def __init__(self, url, **headers):
        self._address, self.headers = url.removeprefix("http://"), headers

    def request(self, path, body=None, **headers):
        """Get a page, or post a dictionary or bytes to it. The response has the page as `text`."""
        connection = HTTPConnection(self._address, timeout=60)
        body = urlencode(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, self.headers | headers)
        response = connection.getresponse()
        response.text = html.unescape(response.read().decode())
        connection.close()
        if cookie := response.getheader("set-cookie"):
            self.headers["Cookie"] = cookie.partition(";")[0]
        return response

    def hidden_fields(self, page):
        return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.request(page).text))

    def submit(self, page, to, **fields):
        return self.request(to, self.hidden_fields(page) | fields)

    def sign_in(self, name, password, **fields):
        return self.submit("/sign-in", "/sign-in", name=name, password=password, **fields)
