"""Looking into the past in Chromium, and printing, at the widths of a phone and of a desktop."""

import io
import re
import subprocess
from contextlib import contextmanager
from math import inf
from types import SimpleNamespace
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from daemon.web import server
from geometry_batch.output.number_table import write_numbers
from simulator.geometry import simulate_pair
from slabwatch.cases.actions import CaseActions
from slabwatch.position.chainage import parse_chainage
from slabwatch.site.config import load_site
from slabwatch.store.cases import cases, save_case
from slabwatch.store.database import Store
from slabwatch.times import DAY_S, parse_time
from tests.support.arching_site import Line
from tests.support.long_history import DEAF_M, START_M, LongHistory
from tests.support.processes import free_port, needs, write_site
from tests.support.served_pages import DESKTOP, PHONE, Visitor, chromium, fits, served_pages

MARKUP = '<img src=x onerror="document.title=1">'
NOW = parse_time("2026-03-20T20:00+08:00")
at_each_width = pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as own:
        yield own


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """Fifty kilometres, of which kilometre 110 is a long one, with a month of history."""
    options = {"days": 31, "cases": 70, "scan_days": 2, "trains_a_day": 16, "kilometres": {110: 1100}}
    http = {"listen": f"127.0.0.1:{free_port()}"}
    history = LongHistory(tmp_path_factory.mktemp("past"), now=NOW, http=http, **options)
    with pytest.MonkeyPatch.context() as patch, served_pages(history.site) as (url, live):
        patch.setattr(server, "CPU_SHARE", 1.0)
        with Store(history.site.state_dir) as store:
            yield SimpleNamespace(**vars(history), url=url, live=live, store=store)


@contextmanager
def opened(browser, url, viewport=PHONE, **options):
    """Open a page, which must fit its width, log no error and load nothing from elsewhere."""
    page, faults = browser.new_page(viewport=viewport, **options), []
    own = url if url.startswith("file:") else f"http://{urlsplit(url).netloc}/"
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.goto(url)
    yield page
    assert fits(page)
    page.close()
    assert faults == []


def printed(page, tmp_path):
    """Print a page as the browser's own dialogue would, and return the text of each A4 sheet."""
    needs("pdfinfo", "pdftotext")
    page.pdf(path=(path := tmp_path / "printed.pdf"), prefer_css_page_size=True)
    assert "(A4)" in subprocess.check_output(["pdfinfo", path], text=True)
    sheets = subprocess.check_output(["pdftotext", path, "-"], text=True).split("\f")[:-1]
    return [" ".join(sheet.split()) for sheet in sheets]


def case_path(case, page="case"):
    return f"/{page}?{urlencode({'id': case.id})}"


def lasting_defect(line):
    """The down track's largest defect that has lasted a few days, and is still there."""
    lasting = [each for each in line.defects if each.end == inf and each.onset < NOW - 2 * DAY_S]
    return max((each for each in lasting if each.track == 1), key=lambda each: each.size_db)


@at_each_width
def test_a_short_defect_shows_on_50_km_and_a_click_on_it_leads_to_its_history(browser, line, viewport):
    defect = lasting_defect(line)
    url = f"{line.url}/condition?days=31&until=2026-03-20"
    with opened(browser, url, viewport, has_touch=viewport == PHONE) as page:
        area = page.locator(".condition .backdrop").first
        box = area.bounding_box()
        pixels = imread(io.BytesIO(page.screenshot(clip=box)))[..., :3]

        def colours_at(chainage_m, row):
            column = round((chainage_m - START_M) / 50_000 * box["width"])
            return pixels[row, column - 2 : column + 3]

        assert any(red > green + 0.3 for red, green, _ in colours_at(defect.chainage_m, 3))
        assert any(max(colour) < 0.8 for colour in colours_at(START_M + DEAF_M, -4))
        x = box["x"] + (defect.chainage_m - START_M) / 50_000 * box["width"]
        (page.touchscreen.tap if viewport == PHONE else page.mouse.click)(x + 2, box["y"] + 4)
        page.wait_for_url("**/place?*")
        query = parse_qs(urlsplit(page.url).query)
        assert query["track"] == ["down"] and query["days"] == ["31"]
        assert parse_chainage(query["at"][0], line.site.posts) == pytest.approx(defect.chainage_m, abs=6)
        expect(page.locator("#found")).to_contain_text(defect.case.id[-7:])
        assert page.locator("#trend .increasing .means").get_attribute("d").count("H") >= 28


@at_each_width
def test_closed_cases_are_filtered_and_lead_to_the_result_of_their_repair(browser, line, viewport):
    repaired = [case for case in cases(line.store, ("repaired",)) if case.track != 1]
    held = next(case for case in repaired if case.repair.outcome == "borne_out")
    with opened(browser, f"{line.url}/cases", viewport) as page:
        expect(page.locator("#found h2")).to_contain_text("1 to 50 of 70")
        page.get_by_role("link", name="Next 20").click()
        expect(page.locator(".case-rows li")).to_have_count(20)
        page.get_by_label("State").select_option("repaired")
        page.get_by_label("Track").select_option("up")
        page.get_by_role("button", name="Show").click()
        expect(page.locator(".case-rows li")).to_have_count(len(repaired))
        assert fits(page)
        page.get_by_text(held.id[-7:]).click()
        expect(page.locator("#repair")).to_contain_text(f"The change was {held.repair.levels}")
        expect(page.locator(".meaning")).to_contain_text("The change began")
        assert page.locator("#trend .event.repaired").count() and page.locator("#profile .cased").count()


@at_each_width
def test_a_work_order_prints_on_one_sheet_of_a4(browser, line, viewport, tmp_path):
    case = lasting_defect(line).case
    CaseActions(line.site, line.store, "Li").add_note(case.id, MARKUP + " long" * 150)
    with opened(browser, line.url + case_path(case), viewport, color_scheme="dark") as page:
        page.get_by_role("link", name="Work order").click()
        page.wait_for_load_state()
        [sheet] = printed(page, tmp_path)
        page.evaluate("addEventListener('beforeprint', () => (window.wasPrinted = true))")
        page.get_by_role("button", name="Print").click()
        page.wait_for_function("() => window.wasPrinted")
    ends = [line.site.posts.split(round(case.chainage_m + by_m)) for by_m in (-15, 15)]
    wanted = ["down", line.site.terms.position(case), "15 m either side", case.id, MARKUP, "Signature"]
    wanted += ["What was found", "Slab", "Structure", *(f"K{km}+{past_m:03.0f}" for km, past_m in ends)]
    assert [text for text in wanted if text not in sheet] == []
    assert not re.search("Print|Condition|What the words mean", sheet)


@at_each_width
def test_the_report_opens_as_a_file_and_prints_on_a4(browser, cli, line, viewport, tmp_path):
    out = tmp_path / "report.html"
    [week] = cli("report", "-c", line.config, "--day", "2026-03-10", "--out", out, "--json").json
    with opened(browser, out.as_uri(), viewport) as page:
        first, *others = printed(page, tmp_path)
    wanted = f"{week['raised']} raised", "Down track", "Up track", "not monitored", "data is simulated"
    assert [text for text in wanted if text not in first] == [] and len(others) <= 1


def test_the_search_box_takes_short_ids_and_places_as_people_type_them(line):
    visitor, case = Visitor(line.url), line.defects[0].case

    def found(text):
        response = visitor.request(f"/find?{urlencode({'q': text})}")
        return visitor.request(f"/{to}") if (to := response.getheader("location")) else response

    for text in (case.id, f" {case.id[-7:].upper()} "):
        assert f"<code>{case.id}</code>" in found(text).text
    for text, heading in {
        "K110+1050": "K110+1050",
        "111050": "K110+1050",
        "ＤＫ１２０＋５": "K120+005",
        "up K120+005": "K120+005, up track",
        "上行K110+1050": "K110+1050, up track",
        "K120+005（下行线）": "K120+005, down track",
        "k120 + 005, 下行": "K120+005, down track",
    }.items():
        assert f"<h1>{heading}</h1>" in found(text).text
    refusals = {"K9+000": "not on this line", "K120+1050": "1000 m long", "bridge": "not a place"}
    assert all(cause in found(text).text for text, cause in refusals.items())


def test_a_place_says_when_and_why_it_was_not_monitored(line):
    visitor, query = Visitor(line.url), "/place?days=31&until=2026-03-20&at="
    deaf, beyond_cut = (
        visitor.request(f"{query}{START_M + past_m}").text for past_m in (DEAF_M + 15, 40_000)
    )
    assert "Up track: not monitored here now (trains are not heard" in deaf
    assert (
        "Up track: monitored here now" in beyond_cut and "2026-02-28 00:00 to 2026-03-03 00:00" in beyond_cut
    )
    line.live.tracker.is_flowing = False
    assert "not monitored here now (no rows" in visitor.request(f"{query}{START_M + 40_005}").text
    line.live.tracker.is_flowing = True


def test_a_recent_day_on_which_one_track_had_no_trains_is_a_gap_of_that_track(tmp_path):
    http = {"listen": f"127.0.0.1:{free_port()}"}
    history = LongHistory(tmp_path, km=1, days=9, cases=2, trains_a_day=16, scan_days=8, now=NOW, http=http)
    with Store(history.site.state_dir) as store, served_pages(history.site) as (url, _):
        day = history.days[-3]
        store.db.execute("DELETE FROM daily_record WHERE track = -1 AND day = ?", (day,))
        for table, column in (("scans", "time"), ("passages", "start")):
            query = f"DELETE FROM {table} WHERE direction = -1 AND {column} BETWEEN ? AND ?"
            store.db.execute(query, (day, day + DAY_S))
        up, down = (
            Visitor(url).request(f"/place?at={START_M + 100}&days=7&until=2026-03-20&track={name}").text
            for name in ("up", "down")
        )
    assert "2026-03-18 00:00 to 2026-03-19 00:00, up" in up and "2026-03-18 00:00" not in down


def test_every_kind_of_case_has_a_page_and_an_order_and_odd_addresses_get_words(line):
    visitor = Visitor(line.url)
    kinds = {(case.origin, case.state, case.chainage_m is None): case for case in cases(line.store)}
    paths = [case_path(case, page) for case in kinds.values() for page in ("case", "case/order")]
    paths += ["/condition?from=K120%2B000&to=120000", "/condition?to=K105%2B000&days=7&until=1990-01-01"]
    paths += ["/place?at=150000&until=2200-01-01&days=366", "/place?at=100000", "/cases?skip=999&sort=worst"]
    assert {path: status for path in paths if (status := visitor.request(path).status) != 200} == {}
    odd = ["/place", "/place?at=nan", "/place?at=120000&track=x", "/pick", "/cases?since=3", "/cases?skip=-1"]
    odd += ["/condition?days=9999", "/condition?from=0&to=5", "/cases?until=9999-12-31", "/cases?state=%00"]
    assert {path: visitor.request(path).status for path in odd} == dict.fromkeys(odd, 400) | {
        "/cases?since=3": 200
    }


def test_a_site_with_no_data_has_pages_that_say_so(tmp_path):
    site = load_site(write_site(tmp_path, http={"listen": f"127.0.0.1:{free_port()}"}))
    with served_pages(site) as (url, _):
        assert "No case matches" in Visitor(url).request("/cases").text
        assert "no train has been scanned" in Visitor(url).request("/condition").text


def test_a_case_shows_its_linked_arch_and_names_its_neighbours(browser, cli, tmp_path):
    def save(name, run, _=None):
        headings = ["chainage_m", "left_level_mm", "right_level_mm"]
        write_numbers(tmp_path / name, headings, [run.chainage_m, *run.level_mm], [2] * 3)
        return tmp_path / name

    http = {"listen": f"127.0.0.1:{free_port()}"}
    history = LongHistory(tmp_path, km=3, days=20, cases=60, trains_a_day=16, now=NOW, http=http)
    Line(cli, save, simulate_pair(21, 3000, 0), history.config).inspect("2026-03-19", 3)
    fibre = next(each.case for each in history.defects if each.end == inf and each.onset < NOW - 2 * DAY_S)
    with Store(history.site.state_dir) as store, served_pages(history.site) as (url, _):
        [arch] = [case for case in cases(store) if case.map_version == "geometry"]
        fibre.linked = [arch.id]
        save_case(store, fibre)
        with opened(browser, url + case_path(fibre)) as page:
            expect(page.locator(".arch")).to_contain_text("The rails at the linked arch")
            paths = [
                page.locator(f"path.{run}").first.get_attribute("d") for run in ("reference", "inspection")
            ]
            reference, inspection = (np.array(re.findall(r",([\d.]+)", path), float) for path in paths)
            assert abs((reference - inspection).argmax() - len(reference) // 2) <= 4
            letters = page.locator("#profile .letter").all_text_contents()
            assert letters and sorted({*page.locator(".landmarks b").all_inner_texts()} - {""}) == letters
            assert (
                page.locator("#profile text.this")
                .text_content()
                .startswith(f"this case: {fibre.tally.change_db:+.1f} dB")
            )
