"""The store closes its own sockets. The collector would warn of any that it came to first."""

import gc

import pytest

from celery_crond import StoreError
from celery_crond.settings import StoreAddress
from celery_crond.store.connection import StoreConnection
from tests.support.servers import RedisServer
from tests.support.waiting import wait_for


def count_named(server, name):
    return sum(client["name"] == name for client in server.client.client_list())


def connect(server, name):
    return StoreConnection(StoreAddress(f"{server.url}?client_name={name}"))


@pytest.fixture
def no_automatic_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_automatic_collection")
def test_a_connection_that_is_collected_with_its_app_leaves_no_socket_to_warn_of(redis_server):
    app = {"connection": connect(redis_server, "collected")}
    app["itself"] = app
    app["connection"].ping()
    # The collector finalizes its youngest generation before the next. So a socket that is made
    # anew comes before the client that would have closed it.
    gc.collect(0)
    app["connection"].use(lambda client: client.connection_pool.disconnect())
    app["connection"].ping()
    assert count_named(redis_server, "collected") == 1
    del app
    gc.collect()
    wait_for(lambda: count_named(redis_server, "collected") == 0)


@pytest.mark.usefixtures("no_automatic_collection")
def test_a_client_that_is_given_up_is_closed_when_its_last_call_has_ended(redis_server):
    connection = connect(redis_server, "given-up")

    def outlast_a_failure(client):
        own_id = client.client_id()
        with pytest.raises(StoreError, match="unknown command"):
            connection.use(lambda same: same.execute_command("NO-SUCH-COMMAND"))
        return client.client_id() == own_id

    assert connection.use(outlast_a_failure)
    wait_for(lambda: count_named(redis_server, "given-up") == 0, patience=5)


@pytest.mark.usefixtures("no_automatic_collection")
def test_a_dropped_connection_closes_its_sockets_to_sentinels_too(redis_server, tmp_path, request):
    config = f"sentinel monitor main 127.0.0.1 {redis_server.port} 1\n"
    sentinel = RedisServer(tmp_path, "--sentinel", config=config)
    request.addfinalizer(sentinel.kill)
    options = {"master_name": "main", "sentinel_kwargs": {"client_name": "asking"}}
    connection = StoreConnection(StoreAddress(f"sentinel://127.0.0.1:{sentinel.port}", options))
    connection.ping()
    assert count_named(sentinel, "asking") == 1
    del connection
    wait_for(lambda: count_named(sentinel, "asking") == 0, patience=5)
