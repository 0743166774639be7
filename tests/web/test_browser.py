"""How the page behaves in a real browser: as it refreshes, in an outage, and with less to go on."""

import re
import sys

import pytest
from playwright.sync_api import expect

from celery_crond.runs.outcomes import Outcome
from tests.support.servers import free_port
from tests.web.serving import serve

pytestmark = pytest.mark.alone

YEARLY = {"task": "work", "schedule": "@yearly"}
PHONE = {"width": 360, "height": 640}
# All that tells a timeline's marks apart, but for their colours.
SHAPES_OF_LOOKS = """(cell, looks) => looks.map((look) => {
  cell.className = look;
  const style = getComputedStyle(cell, "::before");
  return [style.content, style.height, style.borderStyle, style.backgroundImage === "none"].join();
})"""


def refresh(page):
    """As when its tab comes to the front, which saves waiting for the next one."""
    with page.expect_response(lambda response: "crond-refresh" in response.request.headers):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_it_recovers_from_outages_and_keeps_scroll_focus_and_typed_text(fleet, open_page):
    proxy, port = fleet.proxy(), free_port()
    fleet.configure(module="page", crond_redis_url=proxy.url, crond_namespace="shop")
    fleet.configure()
    options = {"program": fleet.celery("crond", module="page"), "CROND_WEB_TOKEN": "t" * 20}
    proxy.set("refuse")
    page = open_page(f"{serve(fleet, listen=port, **options)}?token={'t' * 20}")
    verdict, banner = page.locator("h1"), page.locator("#connection")
    expect(verdict).to_have_text("Redis can't be reached.")
    assert "503" in page.errors.pop()
    proxy.set("pass")
    expect(verdict).to_have_text("There are no jobs yet.")

    fleet.control.add_many({f"job-{n:02}": YEARLY for n in range(10, 70)})
    refresh(page)
    expect(verdict).to_have_text("No beat is running, so no job is being sent.")
    page.get_by_label("Search by name").fill("job-")
    page.wait_for_url("**/?q=job-")
    link = page.get_by_role("link", name="job-45")
    link.focus()
    top = link.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    def check_that_nothing_is_lost():
        expect(link).to_be_focused()
        expect(page.get_by_label("Search by name")).to_have_value("job-")
        assert link.bounding_box()["y"] == pytest.approx(top, abs=2)

    fleet.control.add("job-00", YEARLY)
    fleet.control.remove("job-11")
    fleet.control.remove("job-12")
    fleet.control.pause("job-45")
    fleet.beat()
    fleet.worker(pool="threads")
    refresh(page)
    expect(verdict).to_have_text("All is well.")
    expect(page.locator("#list .badge")).to_have_text(["paused"])
    check_that_nothing_is_lost()

    proxy.set("refuse")
    refresh(page)
    expect(banner).to_contain_text("Redis can't be reached.")
    expect(page.get_by_text("All is well.")).to_be_hidden()
    proxy.set("pass")
    refresh(page)
    expect(banner).to_be_hidden()
    check_that_nothing_is_lost()

    server = fleet.processes[0]
    server.terminate()
    assert server.wait(20) == 0
    expect(banner).to_contain_text("The page's server can't be reached.")
    serve(fleet, listen=port, **options)
    expect(banner).to_be_hidden()
    assert all("ERR_CONNECTION" in error for error in page.errors)
    page.errors.clear()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#list .name")).to_have_text([f"job-{n}" for n in range(61, 70)])


def test_each_mark_has_its_own_shape_and_the_page_follows_the_browsers_scheme_and_zone(
    fleet, open_page
):
    fleet.configure({"a": {"task": "work", "schedule": "* * * * *"}})
    page = open_page(serve(fleet), timezone_id="Pacific/Auckland")
    page.get_by_role("link", name="Hour").click()
    expect(page.get_by_role("img", name="The last hour: no runs")).to_be_visible()
    looks = [*Outcome, "coming", "forgotten"]
    shapes = page.locator("#list .strip > i").first.evaluate(SHAPES_OF_LOOKS, looks)
    assert len(set(shapes)) == len(looks)

    def read_brightness():
        """Of the page, and of its text."""
        style = page.evaluate("({...getComputedStyle(document.body)})")
        return [int(re.search(r"\d+", style[name])[0]) for name in ("backgroundColor", "color")]

    background, text = read_brightness()
    assert background > 200 and text < 50
    page.emulate_media(color_scheme="dark")
    background, text = read_brightness()
    assert background < 50 and text > 200

    page.get_by_role("link", name="Times in UTC").click()
    page.get_by_role("link", name="Use Pacific/Auckland").click()
    expect(page.get_by_role("link", name="Times in Pacific/Auckland")).to_be_visible()
    assert page.url.endswith("?window=hour")


def test_a_crontabs_page_under_a_prefix_works_on_a_phone_with_a_keyboard_and_no_script(
    fleet, open_page
):
    name, crontab = "n" * 100, fleet.folder / "crontab"
    crontab.write_text(f"# crond: name={name}\n0 5 * * * report --password=hunter2 {'x' * 300}\n")
    program = [sys.executable, "-c", "from celery_crond.cli.standalone import main; main()"]
    program += ["--redis", fleet.redis.url, "--crontab", crontab, "--timezone", "UTC"]
    url = serve(fleet, "--prefix", "/ops/crond/", program=program)
    base, _, token = url.partition("?token=")
    page = open_page(f"{base}job?job={name}", viewport=PHONE, java_script_enabled=False)

    def press_on(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(":focus", has_text=text).count():
                return page.keyboard.press("Enter")
        raise AssertionError(f"the keyboard does not reach {text}")

    def check_view(heading):
        expect(page.locator("h1")).to_contain_text(heading)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert "hunter2" not in page.content()

    check_view("Sign in")
    page.errors.remove(next(error for error in page.errors if "401" in error))
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    check_view(name)
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/ops/crond"]
    press_on("Run now")
    check_view("now?")
    page.get_by_label("Your name").fill("on-call")
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_contain_text("A run was sent.")
    page.locator("#runs tbody a").press("Enter")
    check_view("The run of")
    press_on("Stop")
    check_view("Stop")
    press_on("Stop")
    expect(page.locator("#result")).to_contain_text("Dropped 1 waiting run.")
    press_on("Fleet")
    check_view("0 beats")
    press_on("Check the schedule")
    expect(page.locator("#check")).to_contain_text("No worker serves the queue")
    press_on("Preview")
    check_view("Preview")

    with crontab.open("a") as file:
        file.write("# crond: name=second\n0 6 * * * true\n")
    page.goto(base.rstrip("/"))
    check_view("No beat is running")
    expect(page.locator("#list .name")).to_have_text([name, "second"])
    assert fleet.processes[0].log.read_text() == f"Open {url}\n"
