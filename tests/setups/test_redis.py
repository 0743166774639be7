"""The ways in which people run Redis."""

import subprocess
from collections import Counter
from contextlib import contextmanager

import pytest
from redis.crc import key_slot

from celery_crond import ConfigError, Control, RedisLocker, StoreError
from tests.setups.exercise import SCHEDULE, exercise
from tests.support.fetch import from_conda
from tests.support.fleet import every
from tests.support.ledger import assert_each_once
from tests.support.locked_task import add_locked_task
from tests.support.scripts import work_under_lock
from tests.support.servers import free_port
from tests.support.store import key
from tests.support.tasks import STEADY_CONSUMER
from tests.support.waiting import wait_for


def test_tls_from_the_brokers_settings(make_fleet, tmp_path):
    secret, cert, port = tmp_path / "key", tmp_path / "cert", free_port()
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -addext"
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-keyout", secret, "-out", cert], check=True)
    tls = {"port": port, "cert-file": cert, "key-file": secret, "auth-clients": "no"}
    fleet = make_fleet(*(word for name, value in tls.items() for word in (f"--tls-{name}", value)))
    url = f"rediss://127.0.0.1:{port}/0"
    exercise(fleet, broker=url, broker_use_ssl={"ssl_cert_reqs": 2, "ssl_ca_certs": str(cert)})
    in_url = f"{url}?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={cert}"
    assert Control(fleet.configure(crond_redis_url=in_url, crond_namespace="shop")).history()
    with pytest.raises(StoreError, match="certificate"):
        Control(fleet.configure(crond_redis_url=url, crond_namespace="shop")).history()


def test_an_acl_user_who_may_touch_only_this_packages_keys(fleet):
    store = fleet.another_redis()
    rules = ("on", ">p@ss/word", "~crond:*", "~redbeat*", "+@all", "-@dangerous")
    store.client.execute_command("ACL", "SETUSER", "crond", *rules)
    store.client.execute_command("ACL", "SETUSER", "default", "off")
    url = f"redis://crond:p%40ss%2Fword@127.0.0.1:{store.port}/3"
    exercise(fleet, crond_redis_url=url, crond_namespace="shop")
    assert "p%40ss" not in fleet.logs() + str([keeper.cmdline() for keeper in fleet.keepers()])
    for wrong, error in (
        (url.replace("word", "bird"), StoreError),
        (url.replace("%2F", "/"), ConfigError),
    ):
        with pytest.raises(error) as raised:
            Control(fleet.configure(crond_redis_url=wrong, crond_namespace="shop")).list()
        assert "p%40ss" not in str(raised.value)


def test_a_unix_socket(make_fleet, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    fleet = make_fleet("--unixsocket", path)
    exercise(fleet, broker=f"redis+socket://{path}?virtual_host=2")
    assert list(fleet.redis.client.info("keyspace")) == ["db2"]


def test_a_global_key_prefix_is_on_every_key(fleet):
    exercise(fleet, broker_transport_options={"global_keyprefix": "eu:"})
    assert {name[:3] for name in fleet.redis.client.scan_iter()} == {b"eu:"}


_SLOTS_PER_NODE = 5462


def start_cluster(fleet):
    """Returns the nodes, and the settings that make them the store."""
    nodes = [fleet.another_redis("--cluster-enabled", "yes") for _ in range(3)]
    for number, node in enumerate(nodes):
        slots = range(16384)[number * _SLOTS_PER_NODE :][:_SLOTS_PER_NODE]
        node.client.execute_command("CLUSTER ADDSLOTS", *slots)
        node.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port)
    wait_for(lambda: all(n.client.cluster("info")["cluster_state"] == "ok" for n in nodes))
    url = ";".join(f"redis+cluster://127.0.0.1:{node.port}" for node in nodes)
    return nodes, {"crond_redis_url": url, "crond_namespace": "shop"}


def test_a_cluster_as_the_store(fleet):
    nodes, conf = start_cluster(fleet)
    exercise(fleet, **conf)
    assert sorted(node.client.dbsize() > 0 for node in nodes) == [False, False, True]


@pytest.mark.heavy
def test_a_schedule_that_is_split_into_namespaces_is_spread_over_a_clusters_nodes(fleet):
    nodes, conf = start_cluster(fleet)
    candidates = (f"shop-{number}" for number in range(10))
    by_node = {key_slot(name.encode()) // _SLOTS_PER_NODE: name for name in candidates}
    parts = {namespace: f"part_{node}" for node, namespace in by_node.items()}
    for namespace, module in parts.items():
        own = {"crond_namespace": namespace, "task_default_queue": namespace}
        Control(fleet.configure(module=module, **conf | own)).add(module, every(0.25))
        fleet.worker(module=module, pool="solo")
        fleet.beat(module=module)
    for job in parts.values():
        fleet.wait_for_slots(job, 3)
        assert_each_once(fleet.ledger.slots(job), 0.25)
    for node, namespace in by_node.items():
        assert nodes[node].client.hkeys(key("jobs", namespace)) == [parts[namespace].encode()]
    assert len(parts) == len(nodes)


@contextmanager
def moving_slot(nodes, first_key):
    """Moves the namespace's slot to another node as redis-cli does, and waits after one key."""
    (source,) = [node for node in nodes if node.client.dbsize()]
    target = nodes[nodes.index(source) - 1]
    slot = source.client.execute_command("CLUSTER KEYSLOT", first_key)

    def set_slot(node, state, other):
        other_id = other.client.execute_command("CLUSTER MYID")
        node.client.execute_command("CLUSTER SETSLOT", slot, state, other_id)

    def move(*keys):
        source.client.execute_command(
            "MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys
        )

    set_slot(target, "IMPORTING", source)
    set_slot(source, "MIGRATING", target)
    move(first_key)
    yield
    while keys := source.client.execute_command("CLUSTER GETKEYSINSLOT", slot, 3):
        move(*keys)  # Fails with BUSYKEY if a script has made the key on the target.
    for node in (target, *nodes):
        set_slot(node, "NODE", target)


@pytest.mark.heavy
def test_a_cluster_that_is_resharded_under_load_gives_a_short_outage_and_no_more(fleet):
    nodes, conf = start_cluster(fleet)
    fleet.configure(SCHEDULE, add_locked_task, **conf)
    fleet.worker()
    beats = [fleet.beat(), fleet.beat()]
    holder = fleet.script(work_under_lock, how="until", amount="go", holder=True)
    fleet.wait_for_note("start", holder=True)
    for first_key in ("crond:{shop}:format", key("runs"), key("locks")):
        fleet.wait_for_slots("locked", 2)
        outages = len(fleet.events.read("store_unavailable", process=beats[0].pid))
        with moving_slot(nodes, first_key):
            with pytest.raises(StoreError):
                RedisLocker(conf["crond_redis_url"], "shop").take("one", "rival")
            fleet.wait_for_event("store_unavailable", outages + 1, process=beats[0].pid)
    fleet.wait_for_slots("locked", 2)
    assert not RedisLocker(conf["crond_redis_url"], "shop").take("one", "rival")
    fleet.touch("go")
    assert holder.wait(30) == 0
    fleet.drain(*beats)
    assert_each_once(fleet.ledger.slots("plain"), 0.25)
    assert_each_once(fleet.ledger.slots("locked"), 0.5)
    assert not fleet.events.read("store_reset")


@pytest.mark.heavy
def test_sentinel_through_a_failover(fleet):
    master = fleet.another_redis("--repl-diskless-sync-delay", 0)
    replica = fleet.another_redis("--replicaof", "127.0.0.1", master.port)
    wait_for(lambda: replica.client.info("replication")["master_link_status"] == "up")
    config = f"sentinel monitor main 127.0.0.1 {master.port} 1\n"
    sentinel = fleet.another_redis(
        "--sentinel", config=f"{config}sentinel down-after-milliseconds main 2000\n"
    )
    wait_for(lambda: [r for r in sentinel.client.sentinel_slaves("main") if r["flags"] == "slave"])
    url = f"sentinel://127.0.0.1:{free_port()};sentinel://127.0.0.1:{sentinel.port}"
    conf = {"broker_transport_options": {"master_name": "main"}, "worker_consumer": STEADY_CONSUMER}
    fleet.configure({"a": every(0.1)}, broker=url, **conf)
    fleet.worker()
    beats = [fleet.beat(), fleet.beat()]
    fleet.wait_for_slots("a", 10)
    master.kill()
    killed_at = replica.now()
    fleet.wait_for_slots("a", 20)
    wait_for(lambda: max(fleet.ledger.slots("a")) > replica.now() - 1)
    for beat in beats:
        beat.terminate()
        assert beat.wait(20) == 0
    wait_for(
        lambda: not replica.client.llen("celery") and fleet.control.history("a")[0]["ended_at"]
    )
    starts = Counter(round(slot * 1000) for slot in fleet.ledger.slots("a"))
    faulty = [slot for slot in range(min(starts), max(starts), 100) if starts[slot] != 1]
    print(f"{len(starts)} slots; lost or doubled: {[starts[slot] for slot in faulty]}")
    # Only what the replica had not been told yet is at risk.
    assert all(killed_at - 1 < slot / 1000 < killed_at + 0.1 for slot in faulty)


def test_two_apps_on_one_redis_with_the_same_job_names(fleet):
    apps = {}
    for name in ("shop", "depot"):
        entry = every(0.25, kwargs={"owner": name})
        apps[name] = fleet.configure({"a": entry}, module=name, name=name, task_default_queue=name)
        fleet.worker(module=name, pool="solo")
        fleet.beat(module=name)
    for name in apps:
        fleet.wait_for_note("start", 4, owner=name)
    Control(apps["shop"]).pause("a")
    assert [Control(app).show("a")["pause"] is None for app in apps.values()] == [False, True]
    for name in apps:
        assert_each_once([note["slot"] for note in fleet.ledger.read("start", owner=name)], 0.25)


@pytest.mark.slow
def test_valkey(make_fleet):
    fleet = make_fleet(program=from_conda("valkey", "valkey-server") / "valkey-server")
    assert fleet.redis.client.info("server")["valkey_version"]
    exercise(fleet)
