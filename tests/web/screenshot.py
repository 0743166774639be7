"""Takes the README's picture of the web page: `make screenshot`."""

import argparse
from pathlib import Path

from example_project.web_demo import WebDemo
from tests.support.servers import ROOT
from tests.web.chromium import open_chromium

WIDE, NARROW = {"width": 1280, "height": 600}, {"width": 390, "height": 700}
# Each view's link, and what to click there.
VIEWS = {
    "jobs": ("", None),
    "job": ("job?job=bank-transfers", None),
    "failed-run": ("job?job=charge-subscriptions", "#trouble a"),
    "live-run": ("job?job=backup-database", "#runs tbody a"),
    "fleet": ("fleet", None),
    "preview": ("preview?schedule=30+2+*+*+*&zone=America/New_York&after=2030-03-07", None),
    "pause": ("pause?job=invoices", None),
    "stop": ("stop?job=backup-database", None),
    "backfill": ("backfill?job=purge-carts&start=1d+ago&missing=1", None),
    "unlock": ("unlock?lock=backup-database", None),
}


def photograph_each_view(browser, url, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for size, scheme in ((WIDE, "light"), (WIDE, "dark"), (NARROW, "light"), (NARROW, "dark")):
        page = browser.new_page(viewport=size, color_scheme=scheme)
        page.goto(url)
        for name, (link, target) in VIEWS.items():
            page.goto(url.partition("?")[0] + link)
            if target:
                page.locator(target).first.click()
            page.wait_for_load_state("networkidle")
            page.screenshot(path=folder / f"{name}-{size['width']}-{scheme}.png", full_page=True)
        page.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER", help="each view, to look through")
    folder = parser.parse_args().all
    with WebDemo.open() as demo, open_chromium() as browser:
        url = demo.play()
        if folder:
            photograph_each_view(browser, url, folder)
        else:
            page = browser.new_page(viewport=WIDE, device_scale_factor=1.5)
            page.goto(url)
            page.screenshot(path=ROOT / "docs" / "web-page.png", full_page=True)


if __name__ == "__main__":
    main()
