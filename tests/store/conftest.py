from uuid import uuid4

import pytest

from celery_crond.settings import StoreAddress
from celery_crond.store.connection import StoreConnection
from tests.store.beats import Beats
from tests.store.driver import StoreDriver
from tests.support.servers import RedisServer


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("store"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def connection(redis_server):
    return StoreConnection(StoreAddress(redis_server.url))


@pytest.fixture
def store(redis_server, connection):
    """A namespace of its own, whose scripts go by the test's clock."""
    return StoreDriver(redis_server.client, connection, namespace=uuid4().hex)


@pytest.fixture
def beats(store, redis_server):
    store.beat.leave()
    with Beats(store, redis_server) as started:
        yield started
