"""The gate is never off in silence."""

import json

import pytest

from tests.gate import apps
from tests.support.fleet import every
from tests.support.runs import deliver_again, send


def start_bare_worker(fleet, *options):
    return fleet.start(fleet.python, "-m", "tests.gate.bare_worker", fleet.redis.url, *options)


@pytest.mark.parametrize("start", ["Worker", "fixture"])
def test_importing_the_package_arms_the_gate(fleet, start):
    fleet.configure()
    send(fleet, "a")
    deliver_again(fleet, *fleet.queued())
    fleet.app.send_task("imports")
    start_bare_worker(fleet, "--import-first", "celery_crond", "--start", start)
    fleet.wait_for_note("start", job=None)
    assert len(fleet.ledger.read("start")) == 2
    assert fleet.wait_for_outcome("a")["outcome"] == "succeeded"


@pytest.mark.parametrize("pool", ["solo", "prefork"])
def test_a_task_that_first_imports_the_package_in_its_body_works_and_so_do_later_ones(fleet, pool):
    fleet.configure()
    send(fleet, "first", "imports")
    fleet.app.send_task("imports")
    send(fleet, "later", "imports")
    worker = start_bare_worker(fleet, "--pool", pool)
    assert fleet.wait_for_outcome("later")["outcome"] == "succeeded"
    assert [note["job"] for note in fleet.ledger.read("start")] == ["first", None, "later"]
    assert "had no gate until now" in worker.log.read_text()


def test_check_hosts_and_beat_name_the_workers_that_have_no_gate(fleet):
    port = fleet.redis.port
    faults = {
        "storeless": ("memcached://127.0.0.1", "the store's URL can't be read"),
        "elsewhere": (f"redis://127.0.0.1:{port}/9", "its store is another"),
        "refused": (f"redis://nobody:hunter2@127.0.0.1:{port}/0", "invalid username-password"),
    }
    for name, (url, _) in faults.items():
        fleet.configure(module=name, crond_redis_url=url)
    fleet.configure(module="unrelated", task_default_queue="other", crond_redis_url="memcached://")
    fleet.configure({"a": every(3600)})
    start_bare_worker(fleet)
    for module in (*faults, "unrelated", "app"):
        fleet.worker("-n", f"{module}@here", module=module, pool="solo", wait=False)
    fleet.wait_for_note("ready", 5)
    fleet.wait_for_event("gate_unconfigured", 2)
    fleet.beat()
    fleet.wait_for_event("gate_missing", 4)

    problems = {event["worker"]: event["error"] for event in fleet.events.read("gate_missing")}
    causes = {name: cause for name, (_, cause) in faults.items()} | {"bare": "has not loaded"}
    assert problems.keys() == {f"{name}@here" for name in causes}
    assert all(cause in problems[f"{name}@here"] for name, cause in causes.items())
    listed = fleet.control.hosts()["without_gate"]
    assert {worker["name"]: worker["problem"] for worker in listed} == problems
    assert "bare@here has no gate" in fleet.crond("hosts").stdout
    assert [problem["code"] for problem in fleet.control.check()["problems"]] == ["no_gate"] * 4
    assert "hunter2" not in fleet.logs()


def test_a_worker_whose_task_is_out_of_the_gates_reach_does_not_start(fleet):
    fleet.configure({}, apps.add_task_with_its_own_tracer)
    worker = fleet.worker(wait=False)
    assert worker.wait(30) == 1
    assert "the gate can't guard the task 'odd'" in worker.log.read_text()


def test_later_fields_of_a_ticket_are_ignored_and_a_damaged_ticket_is_logged(fleet):
    fleet.configure()
    edits = {"longer": lambda text: f"{text} sixth seventh", "trimmed": str.strip}
    edits["damaged"] = lambda text: "nonsense"
    for name, change in edits.items():
        send(fleet, name)
        message = json.loads(fleet.redis.client.lpop("celery"))
        assert len(message["headers"]["crond_run"].split(" ")) == 5, "as released workers need it"
        message["headers"]["crond_run"] = change(message["headers"]["crond_run"])
        deliver_again(fleet, message)
    fleet.worker()
    for name in ("longer", "trimmed"):
        assert fleet.wait_for_outcome(name)["outcome"] == "succeeded"
    assert fleet.wait_for_event("ticket_damaged")["job"] == "damaged"
    fleet.wait_for_note("end", 3)


def test_a_retry_with_headers_of_its_own_is_still_the_same_run(fleet):
    fleet.configure({}, apps.add_task_that_retries_with_headers)
    send(fleet, "a", "flaky")
    fleet.worker()
    assert fleet.wait_for_outcome("a")["retries"] == 1
    assert [note["tenant"] for note in fleet.ledger.read("start", job="a")] == [None, 7]
