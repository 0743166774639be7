import pytest
from playwright.sync_api import expect

from tests.support.waiting import PATIENCE
from tests.web.chromium import open_chromium

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def open_page():
    """Opens a URL in a browser with no cookies. An error in its console fails the test.

    A test that provokes one takes it out of `page.errors`.
    """
    pages = []

    def open_page(url, **options):
        page = browser.new_page(**options)
        page.set_default_timeout(PATIENCE * 1000)
        page.errors = []
        page.on("console", lambda entry: entry.type == "error" and page.errors.append(entry.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        pages.append(page)
        page.goto(url)
        return page

    # For each test, as Playwright keeps an event loop running that other tests would trip over.
    with open_chromium() as browser:
        yield open_page
    assert [error for page in pages for error in page.errors] == []
