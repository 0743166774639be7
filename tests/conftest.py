from contextlib import closing

import pytest

from tests.support.collector import Collector
from tests.support.fleet import Fleet
from tests.support.mail_server import MailServer

# These folders start first, so that none of their long tests is left to run alone at the end.
FIRST = (
    "tests/alerts/",
    "tests/project/",
    "tests/crontabs/",
    "tests/each_host/",
    "tests/sources/",
    "tests/locks/",
    "tests/chaos/",
    "tests/shell/",
    "tests/setups/",
    "tests/beat/",
)


UNTIMED = (
    "tests/adapters/",
    "tests/parsers/",
    "tests/runs/",
    "tests/schedule/",
    "tests/store/",
    "tests/project/test_docs.py",
    "tests/project/test_layers.py",
    "tests/project/test_package.py",
)


@pytest.hookimpl(tryfirst=True)  # Before `-m` picks by the markers.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(UNTIMED) and "make_fleet" not in item.fixturenames:
            item.add_marker(pytest.mark.untimed)

    def rank(item):
        return next((n for n, path in enumerate(FIRST) if item.nodeid.startswith(path)), len(FIRST))

    items.sort(key=rank)


@pytest.fixture
def make_fleet(tmp_path_factory, monkeypatch):
    fleets = []

    def make(*options, **keywords):
        fleets.append(Fleet(tmp_path_factory.mktemp("fleet"), *options, **keywords))
        monkeypatch.setenv("FLEET", str(fleets[-1].folder))
        return fleets[-1]

    for name in ("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"):
        monkeypatch.delenv(name, raising=False)
    yield make
    for fleet in fleets:
        fleet.close()
        print(fleet.logs())  # Shown if the test failed.


@pytest.fixture
def fleet(make_fleet):
    return make_fleet()


@pytest.fixture
def webhook():
    with closing(Collector()) as collector:
        yield collector


@pytest.fixture
def smtp():
    with closing(MailServer()) as server:
        yield server
