from uuid import uuid4

import pytest

from tests.support.servers import RedisServer
from tests.support.tasks import make_app


@pytest.fixture(scope="package")
def shared_redis(tmp_path_factory):
    """One for all tests that lock in this process, which keeps a keeper for each store it used."""
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture
def app(shared_redis, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEET", str(tmp_path))
    with make_app(f"app-{uuid4()}", shared_redis.url) as made:
        yield made
