"""Each view and each action in a real browser, on a real fleet: standalone, and in Django."""

import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect

from celery_crond import RedisLocker
from tests.sources.project import Project, SQLite
from tests.support.servers import free_port
from tests.support.waiting import wait_for
from tests.web.serving import is_listening, serve

pytestmark = pytest.mark.alone

ODD = "../a/b ?#&=%2F+ <i>請求書</i> \"é'"
PAST = {"schedule": "0 5 * * *", "timezone": "Europe/Berlin", "end": "2021-01-01"}
SCHEDULE = {
    ODD: {"task": "work", "schedule": "@yearly", "description": "<b>Bills</b>", "tags": ["a b"]},
    "flaky": {"task": "work", "args": ["raise", "no"], "retries": 1, "retry_delay": 0.1, **PAST},
    "long": {
        "shell": "echo one; until [ -e go ]; do sleep 0.05; done; echo '<two>'; exec sleep 600",
        "schedule": "@never",
    },
    "twice-a-year": {
        "task": "work",
        "schedule": "0 0 1 1,7 *",
        "timezone": "Europe/Berlin",
        "exclude": ["holidays:DE-BY"],
        "start": "2020-01-01",
    },
    "seasons": {"task": "work", "schedule": "0 0 2 1,7 *", "timezone": "Europe/Berlin"},
}


class Tour:
    def __init__(self, fleet, page, user):
        self.fleet, self.control, self.page, self.user = fleet, fleet.control, page, user

    def take(self):
        self.search_and_filter()
        self.pause_resume_and_run()
        self.backfill_and_rerun()
        self.follow_and_stop()
        self.look_at_the_fleet_and_unlock()
        self.look_ahead()

    def click(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()
        self.page.wait_for_load_state()  # Until its script is there.

    def open_job(self, name):
        self.click("Jobs")
        self.click(name)
        expect(self.page.locator("h1")).to_contain_text(name)

    def confirm(self, button, result):
        if self.user.endswith("(unverified)"):
            self.page.get_by_label("Your name").fill("on-call")
        self.page.get_by_role("button", name=button, exact=True).dblclick()
        expect(self.page.locator("#result")).to_contain_text(result)

    def search_and_filter(self):
        page, names = self.page, self.page.locator("#list .name")
        expect(page.locator("h1")).to_have_text("All is well.")
        expect(page.locator("#list")).to_contain_text("<b>Bills</b>")
        page.wait_for_load_state()
        page.keyboard.press("/")
        page.keyboard.type("FLA")
        expect(names).to_have_text(["flaky"])
        self.click("Week")
        expect(page.get_by_label("Search by name")).to_have_value("FLA")
        expect(page.get_by_role("img", name="The last week: no runs")).to_have_count(1)
        self.click("Jobs")
        self.click("a b")
        expect(names).to_have_text([ODD])
        page.get_by_label("State").select_option("paused")
        expect(page.locator("#list")).to_contain_text("No job fits.")

    def pause_resume_and_run(self):
        page = self.page
        self.open_job(ODD)
        self.click("Pause…")
        page.get_by_label("Note").fill("<u>prices</u>")
        self.confirm("Pause", "The job is paused.")
        expect(page.locator("#paused")).to_contain_text("<u>prices</u>")
        assert self.control.show(ODD)["pause"]["by"] == self.user
        self.click("Resume…")
        self.confirm("Resume", "The job is resumed")
        self.click("Run now…")
        self.confirm("Run now", "A run was sent.")
        page.reload()
        expect(page.locator("#runs .badge")).to_have_text(["succeeded"])
        expect(page.locator(".chart rect")).to_have_count(2)
        expect(page.locator("#changes strong")).to_have_text([self.user] * 3)
        assert len(self.fleet.ledger.read("start", job=ODD)) == 1

    def backfill_and_rerun(self):
        page = self.page
        self.open_job("flaky")
        self.click("Backfill…")
        page.get_by_label("From").fill("2020-03-01")
        page.get_by_label("To", exact=True).fill("2020-03-02")
        page.get_by_label("Only the missing").uncheck()
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#planned li")).to_have_count(2)
        assert self.control.history("flaky") == []
        self.confirm("Send 2 runs", "Sent 2 runs")
        wait_for(lambda: len(self.control.history("flaky", failed=True)) == 2)

        self.click("Jobs")
        expect(page.locator("h1")).to_have_text("1 job needs attention.")
        page.locator("#attention").get_by_role("link", name="See the run").click()
        expect(page.locator("#explanation")).to_contain_text("The job's code raised an error.")
        expect(page.locator("#traceback")).to_contain_text("ValueError: no")
        expect(page.locator("#attempts summary")).to_have_count(2)
        self.click("Run again…")
        self.confirm("Run again", "was sent again")
        causes = [run["cause"] for run in self.control.history("flaky")]
        assert causes == ["rerun", "backfill", "backfill"]

    def follow_and_stop(self):
        page = self.page
        self.control.trigger("long")
        self.open_job("long")
        page.locator("#runs tbody a").click()
        expect(page.locator("#output pre")).to_have_text("one")
        self.fleet.touch("go")
        expect(page.locator("#output pre")).to_have_text("one <two>")
        self.click("Stop…")
        self.confirm("Stop", "Stopping 1 run")
        assert self.fleet.wait_for_outcome("long", "stopped")["by"] == self.user

    def look_at_the_fleet_and_unlock(self):
        page = self.page
        RedisLocker(self.fleet.redis.url, "shop").take(ODD, "someone")
        self.click("Fleet")
        expect(page.locator("#beats tbody tr")).to_have_count(1)
        expect(page.locator("#workers tbody")).to_contain_text("celery")
        expect(page.locator("#check")).to_contain_text("checked at")
        page.locator("#locks tr", has_text=ODD).get_by_role("link").click()
        self.confirm("Release by force", "The lock is released")
        expect(page.locator("#changes li").first).to_contain_text(f"{self.user} released a lock")
        assert ODD not in [lock["name"] for lock in self.control.locks()]

    def look_ahead(self):
        page = self.page
        self.open_job("seasons")
        expect(page.locator("#coming")).to_contain_text("from +01:00 to +02:00")
        self.open_job("twice-a-year")
        expect(page.locator("#excluded")).to_contain_text("3 Oct")
        expect(page.locator("#coming table")).not_to_contain_text("Jan")

        page.get_by_role("link", name="Times in").click()
        page.get_by_role("combobox").select_option("Asia/Tokyo")
        page.get_by_role("button", name="Use this zone").click()
        expect(page.locator("h1")).to_contain_text("twice-a-year")
        expect(page.locator("#coming time").first).to_contain_text("07:00")

        self.click("Preview")
        page.get_by_label("The job's zone").select_option("America/New_York")
        page.get_by_label("From").fill("2130-03-11")
        page.get_by_label("Cron text").fill("61 2 * * *")
        expect(page.locator("#slots")).to_contain_text("Minute 61 is out of range")
        page.get_by_label("Cron text").fill("RRULE:FREQ=DAILY;BYHOUR=2;BYMINUTE=30")
        expect(page.locator("#slots")).to_contain_text("12 Mar 2130 03:00")
        page.reload()
        expect(page.locator("#slots .clock-change")).to_contain_text("from -05:00 to -04:00")


def test_the_standalone_page(fleet, open_page):
    fleet.configure(SCHEDULE)
    fleet.beat(wait=False)
    fleet.worker(pool="threads", size=4, wait=False)
    url = serve(fleet)
    wait_for(lambda: fleet.control.health()["ok"])
    page = open_page(url)
    assert "token" not in page.url
    Tour(fleet, page, "on-call (unverified)").take()


def test_the_page_in_django(fleet, open_page):
    settings = {"CELERY_BEAT_SCHEDULE": SCHEDULE, "CELERY_RESULT_EXPIRES": None}
    with closing(Project(fleet, SQLite, ROOT_URLCONF="tests.web.django_urls", **settings)) as site:
        fleet.configure(SCHEDULE)
        site.beat(wait=False)
        port = free_port()
        server = ("-m", "django", "runserver", port, "--noreload", "--skip-checks")
        fleet.start(sys.executable, *server, DJANGO_SETTINGS_MODULE="tests.sources.site.settings")
        site.add_user("operator", is_staff=True, may_operate=True)
        site.worker()
        wait_for(lambda: fleet.control.health()["ok"] and is_listening(port))

        page = open_page("about:blank")
        page.route("**/static/admin/**", lambda route: route.fulfill(body=""))
        page.route("**/favicon.ico", lambda route: route.fulfill(body=""))
        page.goto(f"http://127.0.0.1:{port}/ops/crond")
        page.get_by_label("Username").fill("operator")
        page.get_by_label("Password").fill("operator")
        page.keyboard.press("Enter")
        Tour(fleet, page, "operator").take()
        page.get_by_role("link", name="Fleet").click()
        expect(page.locator("#sources")).to_contain_text("django_celery_beat")
