"""What works for Celery's connection works for the store."""

import shutil
import socket
import subprocess
from functools import partial

import kombu
import psutil
import pytest

from celery_crond import ConfigError, Control, Scheduler, StoreError
from tests.setups import apps, provider, scripts
from tests.setups.exercise import exercise
from tests.support.fleet import every, keeper_home
from tests.support.locked_task import add_locked_task
from tests.support.servers import free_port
from tests.support.waiting import wait_for, wait_until

IN_CELERY_5_6 = pytest.mark.skipif(kombu.VERSION < (5, 6), reason="Celery has it from 5.6")


def require_password(fleet, server, password):
    (fleet.folder / "password").write_text(password)
    rules = ("on", "resetpass", f">{password}", "~*", "&*", "+@all")
    server.client.execute_command("ACL", "SETUSER", "crond", *rules)
    server.client.execute_command("ACL", "SETUSER", "default", "off")


@pytest.fixture
def provided(fleet, monkeypatch):
    """A Redis that only the provider can log in to."""
    shutil.copy(provider.__file__, fleet.folder)
    monkeypatch.syspath_prepend(fleet.folder)
    server = fleet.another_redis()
    require_password(fleet, server, "first-secret")
    return server


@IN_CELERY_5_6
def test_a_credential_provider_in_the_brokers_url(fleet, provided):
    exercise(fleet, broker=f"{provided.url}?credential_provider=provider.Provider")


@IN_CELERY_5_6
def test_the_result_backends_credential_provider_and_its_url_options(fleet, provided):
    app = fleet.configure(
        broker="memory://",
        result_backend=f"{provided.url}?decode_responses=True&health_check_interval=5",
        redis_backend_credential_provider="provider.Provider",
        crond_namespace="shop",
    )
    assert app.backend.client.ping()
    fleet.control.add("a", every(5))
    assert [job["name"] for job in fleet.control.list()] == ["a"]


@pytest.mark.parametrize(("pool", "how"), [("prefork", "hold_gil"), ("gevent", "nap")])
def test_the_keeper_follows_a_provider_whose_password_changes(fleet, provided, pool, how):
    setups = apps.give_the_store_a_provider, partial(add_locked_task, name="one", lease=3)
    app = fleet.configure({}, *setups, crond_redis_url=provided.url, crond_namespace="shop")
    fleet.worker(pool=pool, size=1)
    app.send_task("locked", [how, 6])
    started = fleet.wait_for_note("start")
    (keeper,) = fleet.keepers()
    require_password(fleet, provided, "second-secret")
    assert provided.client.client_kill_filter(user="crond")
    wait_until(started["at"] + 4.5)
    assert [lock["name"] for lock in fleet.control.locks()] == ["one"]
    files = [path for path in keeper_home(keeper).iterdir() if path.is_file()]
    assert not any(b"-secret" in path.read_bytes() for path in files)
    fleet.wait_for_note("end")
    assert not fleet.ledger.read("stopped")

    descriptors = []
    for count in range(2, 12):
        app.send_task("locked")
        fleet.wait_for_note("end", count)
        wait_for(lambda: not fleet.control.locks())
        descriptors.append(psutil.Process(started["pid"]).num_fds())
    assert descriptors[-1] <= descriptors[0] + 2
    assert fleet.keepers() == [keeper]
    assert "-secret" not in fleet.logs()


def test_a_provider_that_fails_or_cannot_be_loaded_is_named(fleet, provided):
    url, conf = f"{provided.url}?credential_provider=provider.", {"crond_namespace": "shop"}
    with pytest.raises(ConfigError, match=r"credential_provider 'provider\.Typo' can't be loaded"):
        Control(fleet.configure(crond_redis_url=f"{url}Typo", **conf)).list()
    (fleet.folder / "password").unlink()
    with pytest.raises(StoreError, match=r"provider\.Provider failed: FileNotFoundError"):
        Control(fleet.configure(crond_redis_url=f"{url}Provider", **conf)).list()


@pytest.fixture
def tls_port(fleet):
    """Of a Redis whose certificate no one has signed."""
    key, cert, port = fleet.folder / "key", fleet.folder / "cert", free_port()
    request = (
        "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=elsewhere"
    )
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True)
    tls = {"port": port, "cert-file": cert, "key-file": key, "auth-clients": "no"}
    fleet.another_redis(*(word for name, value in tls.items() for word in (f"--tls-{name}", value)))
    return port


@pytest.mark.parametrize(
    ("url", "conf"),
    [
        ("redis://127.0.0.1:{tls}/0?ssl_cert_reqs=none", {}),
        ("redis://127.0.0.1:{tls}/0?ssl_cert_reqs=none", {"broker_use_ssl": {"ssl_ca_certs": "/"}}),
        ("redis://127.0.0.1:{tls}/0", {"broker_use_ssl": {"ssl_cert_reqs": 0}}),
        ("rediss://127.0.0.1:{tls}/0", {}),
        ("redis://127.0.0.1:{plain}/0", {"broker_use_ssl": True}),
        ("redis://127.0.0.1:{plain}/0?heartbeat=4", {}),
        ("redis://127.0.0.1:{plain}/0;", {}),
        ("redis://127.0.0.1:{plain}/0", {"crond_redis_options": {"decode_responses": True}}),
    ],
)
def test_the_store_reads_the_brokers_address_as_kombu_does(fleet, tls_port, url, conf):
    app = fleet.configure(broker=url.format(tls=tls_port, plain=fleet.redis.port), **conf)
    fleet.control.add("a", every(5))
    with app.connection_for_write() as connection:
        assert connection.default_channel.client.exists("crond:{shop}:format")


@pytest.mark.parametrize("spell", [list, ";".join])
def test_the_store_stays_on_the_first_server_of_a_failover_list_and_says_so(fleet, caplog, spell):
    second = fleet.another_redis()
    Scheduler(fleet.configure({"a": every(5)}, broker=spell([fleet.redis.url, second.url])))
    assert "first server of the failover list" in caplog.text
    assert "store_has_no_failover" in {p["code"] for p in fleet.control.check()["problems"]}
    fleet.redis.kill()
    with pytest.raises(StoreError, match=r"failover list.*set crond_redis_url"):
        fleet.control.add("b", every(5))
    assert not second.client.keys("crond:*")


@pytest.mark.parametrize("drop", ["in silence", "with a reset"])
def test_a_connection_that_a_nat_dropped_while_idle_is_replaced(fleet, drop):
    proxy = fleet.proxy()
    fleet.configure(crond_redis_url=proxy.url, crond_namespace="shop")
    control = fleet.control

    def drop_connections():
        proxy.forget_connections(resets=drop == "with a reset")

    control.add("a", every(5))
    drop_connections()
    control.add("b", every(5))
    drop_connections()
    assert control.remove("a") is True
    assert [job["name"] for job in control.list()] == ["b"]

    holder = fleet.script(scripts.lock_before_and_after_a_drop)
    fleet.wait_for_note("start")
    drop_connections()
    fleet.touch("dropped")
    assert holder.wait(30) == 0
    assert fleet.ledger.read("second")


def test_a_take_that_was_made_again_cannot_bring_its_lock_back_by_arriving_late(fleet):
    proxy, requests = fleet.proxy(), []
    fleet.configure(crond_redis_url=proxy.url, crond_namespace="shop")
    holder = fleet.script(scripts.lock_again_when_ready)
    fleet.wait_for_note("released")
    proxy.forget_connections(resets=False)
    proxy.on_request = requests.append
    fleet.touch("ready")
    assert holder.wait(30) == 0
    late = next(request for request in requests if b'"name":"one"' in request)
    with socket.create_connection(("127.0.0.1", fleet.redis.port)) as connection:
        connection.sendall(late)
        assert b"false" in connection.recv(1024)
    assert fleet.control.locks() == []
