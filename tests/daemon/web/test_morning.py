"""What the front page and the page of unmonitored stretches say."""

import re
import time
from dataclasses import replace
from urllib.parse import urlencode

from daemon.service.site_status import SiteStatus
from daemon.web.morning import news_by_track, period_start
from slabwatch.cases.actions import CaseActions, possible_verdicts
from slabwatch.cases.system_faults import CUT, SILENCE, SPLICE, Fault
from slabwatch.store.cases import changes
from slabwatch.store.maps import read_maps
from slabwatch.times import DAY_S, parse_time, to_the_minute, with_zone
from tests.support.desk import NAME, PASSWORD
from tests.support.served_pages import Visitor


def words(desk, path):
    return " ".join(re.sub("<[^>]*>", " ", Visitor(desk.url).request(path).text).split())


def test_the_news_is_by_track_and_worst_first(desk):
    long_ago = time.time() - 20 * DAY_S
    desk.defect(100, size_db=4)
    desk.defect(200, size_db=11, track=-1)
    desk.move(desk.defect(300, size_db=8, at=long_ago), "worsened")
    desk.move(desk.defect(400, at=long_ago), "cleared")
    repaired = desk.move(desk.defect(500, track=-1, at=long_ago), "repaired", who="Li")
    desk.move(repaired, "repair_failed", announced_as="reopened")
    for past_m, was_db, now_db in ((600, 5, 6.5), (800, 7, 4)):
        case = desk.defect(past_m, size_db=was_db, at=long_ago)
        case.tally.rated_db = now_db
        desk.announce(case, "reprioritised", time.time())
    CaseActions(desk.site, desk.store, "Li").confirm(desk.defect(900, at=long_ago).id, "bulge")

    status = SiteStatus(desk.site, desk.store)
    news = news_by_track(status, period_start(status, 1))
    assert [
        (track, [(n.case.chainage_m % 1000, *n.labels) for n in each]) for track, each in news.items()
    ] == [
        ("up", [(200, "new"), (500, "repair failed")]),
        ("down", [(300, "worse"), (600, "more urgent"), (100, "new"), (400, "cleared")]),
    ]
    text = words(desk, "/")
    assert "still waiting for an answer: 1 P3 Unnamed change at K100+800" in text
    assert "Being dealt with: 1 P2 Bulge at K100+900" in text


def test_yesterday_begins_at_the_sites_midnight_and_a_longer_period_can_be_chosen(desk):
    status = SiteStatus(desk.site, desk.store)
    status.now = parse_time("2027-03-01T23:30Z")
    assert period_start(status, 1) == parse_time("2027-03-01T00:00+08:00")
    desk.move(desk.defect(100, at=time.time() - 2.5 * DAY_S), "dismissed", who="Li")
    assert ["K100+100" in words(desk, f"/?days={days}") for days in (1, 3, "x")] == [False, True, False]


def test_a_verdict_at_night_is_shown_at_its_own_time_and_not_at_the_last_trains(desk):
    case = desk.defect(100, at=time.time() - 3 * 3600)
    desk.store.db.execute("UPDATE sections SET time = ?", (case.raised_at,))
    CaseActions(desk.site, desk.store, "Li").mark_repaired(case.id)
    repaired_at = changes(desk.store, case.id)[-1].time
    assert repaired_at - desk.stored(case).closed_at > 3600
    minute = to_the_minute(repaired_at, desk.site.timezone)
    assert f"Repaired {minute}" in words(desk, "/")
    assert f"The repair was recorded on {minute}" in words(desk, desk.path(case))
    assert f"repaired on {minute}" in words(desk, f"/case/order?id={case.id}")


def test_an_arch_from_an_old_inspection_and_its_linked_case_are_one_place(desk):
    case = desk.defect(100)
    arch = replace(case, id="north-arch", origin="geometry", kind="arching", tally=None)
    arch.raised_at, arch.detail = time.time() - 20 * DAY_S, {"growth_mm": 2.0, "track": "down"}
    desk.announce(arch, "raised", arch.raised_at)
    assert [each.time for each in changes(desk.store, case.id)] == [case.raised_at] * 2
    assert re.search("K100.100 needs a look.*The geometry car found an arch here too", words(desk, "/"))


def test_a_refused_edit_stays_visible_while_cases_are_open(desk):
    desk.defect(100)
    desk.site.ledger.write_text("kind,chainage_m\ncrak,100200\n")
    desk.live.processor.state.follow_files()
    assert re.search("K100.100 needs a look.*An edit was not taken in.*crak", words(desk, "/"))


def test_an_outage_says_when_it_began_and_how_long_ago(desk):
    since = time.time() - 3 * 3600
    desk.fault(Fault(SILENCE, since + 30, "No rows.", detail={"since": since}))
    desk.live.tracker.is_flowing = False
    for path in ("/", "/unmonitored"):
        assert f"since {with_zone(since, desk.site.timezone)}, 3 h ago" in words(desk, path)
    assert "The whole line, K100+000 to K102+000" in words(desk, "/unmonitored")


def test_a_fault_of_the_whole_site_is_no_case_near_a_place_and_reads_as_over_once_cleared(desk):
    silence = desk.fault(Fault(SILENCE, time.time(), "No rows are arriving."))
    assert "No case is open within 25 m" in words(desk, "/place?at=100500")
    desk.move(silence, "cleared")
    assert "While it was open, it said: No rows are arriving." in words(desk, desk.path(silence))


def test_a_cut_gives_both_ends_the_reason_and_what_will_end_it(desk):
    desk.fault(Fault(CUT, time.time(), "The fibre is cut.", **Fault.beyond(101_500, 1)))
    text = words(desk, "/unmonitored")
    assert re.search(
        r"fibre cut Until the fibre is mended.*see its case. K101\+4\d\d to K102\+000 both", text
    )
    assert re.search(r"30 m: trains are not heard.* K100\+700 to K100\+730 both 30 m", text)


def test_a_system_case_is_offered_only_what_it_accepts_and_a_splice_can_be_accepted(desk):
    silence = desk.fault(Fault(SILENCE, time.time(), "No rows."))
    assert possible_verdicts(silence) == ["acknowledged", "shelved", "dismissed", "repaired"]
    assert "onfirm" not in words(desk, desk.path(silence)).partition("What the words mean")[0]
    detail = {"added_m": 20.0, "since": time.time()}
    fault = Fault(SPLICE, time.time(), "A splice.", detail=detail, **Fault.beyond(101_400, 1))
    splice = desk.announce(replace(fault.as_case("north", True, "v1"), fibre_m=1400.0), "raised", fault.time)
    (user := Visitor(desk.url)).sign_in(NAME, PASSWORD)
    offered = re.findall(r'id="do-(\w+)"', user.request(desk.path(splice)).text)
    assert offered == ["accepted", "acknowledged", "shelved", "dismissed", "noted"]
    assert user.submit(desk.path(splice), "/act", action="accepted").status == 303
    assert len(read_maps(desk.store).current.splices) == 1 and possible_verdicts(desk.stored(splice)) == []


def test_every_page_opens_for_a_reader_who_has_not_signed_in_and_leads_back_after_signing_in(desk):
    case, visitor = desk.defect(500), Visitor(desk.url)
    pages = "/", "/unmonitored", "/work", "/cases?state=all+open", "/condition", "/place?at=K100%2B500"
    for path in (*pages, desk.path(case), f"/case/order?id={case.id}"):
        answer = visitor.request(path)
        assert answer.status == 200 and f'sign-in?{urlencode({"next": path[1:]})}"' in answer.text


def test_a_missing_page_has_a_way_back_from_any_depth(desk):
    for path, root in (("/nothing", "./"), ("/case?id=none", "./"), ("/a/b/c", "../../")):
        answer = Visitor(desk.url).request(path)
        assert answer.status == 404 and f'<a href="{root}" class="button">' in answer.text
