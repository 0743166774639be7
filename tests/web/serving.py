"""Starts `crond web` for a fleet."""

import re
import socket
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from tests.support.waiting import PATIENCE, wait_for


def serve(fleet, *options, program=None, listen=0, patience=PATIENCE, **env):
    """Returns the URL that it prints."""
    process = fleet.start(
        *(program or fleet.celery("crond")), "web", "--listen", listen, *options, **env
    )

    def find_url():
        assert process.poll() is None, process.log.read_text()
        return re.search(r"^Open (\S+).*\n", process.log.read_text(), re.MULTILINE)

    return wait_for(find_url, "the page's URL", patience)[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def sign_in(url):
    """Returns a function that loads a view, by its link."""
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def load(link=""):
        with opener.open(url.partition("?")[0] + link) as response:
            return response.read().decode()

    load(f"?{url.partition('?')[2]}")
    return load
