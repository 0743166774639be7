"""The system's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import TOOLS

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# It is to reach nothing but the servers that a test has started.
_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def open_chromium():
    path = f"{os.environ['PATH']}{os.pathsep}{TOOLS / 'bin'}"
    program = next(filter(None, (shutil.which(name, path=path) for name in _NAMES)), None)
    assert program, "no Chromium is on PATH; `make chromium` fetches one"
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=_OPTIONS)) as browser,
    ):
        yield browser
