"""Jobs with `each_host`, on real workers."""

import pytest

from tests.each_host import apps
from tests.each_host.scenario import lose_one_host_and_gain_another
from tests.support.hosts import take_host_name
from tests.support.waiting import wait_for

BY_HAND = {"schedule": "@never", "each_host": True}


def test_three_hosts_each_run_each_slot_once_while_one_is_killed_and_one_joins(fleet):
    lose_one_host_and_gain_another(fleet, has_queue=fleet.redis.client.exists)


def test_history_stop_logs_and_locks_tell_hosts_apart(fleet):
    command = "echo on $HOST; until [ -e go ]; do sleep 0.05; done"
    fleet.configure({"clean": {"shell": command, **BY_HAND}}, in_processes=[take_host_name])
    for host in "ab":
        fleet.worker(HOST=host, pool="threads")
    control = fleet.control
    wait_for(lambda: control.show("clean")["hosts"] == ["a", "b"])
    assert fleet.crond("trigger", "clean").stdout == "Sent clean to a, b.\n"
    for host in "ab":
        fleet.wait_for_outcome("clean", "running", host=host)
    wait_for(lambda: control.logs("clean") == "[… a …]\non a\n[… b …]\non b\n")
    assert fleet.crond("logs", "clean", "--host", "b").stdout == "on b\n"
    assert "pick one with --host" in fleet.crond("logs", "clean", "-f").stderr
    assert [lock["name"] for lock in control.locks()] == ["clean@a", "clean@b"]

    assert fleet.crond("stop", "clean", "--host", "a").stdout.endswith(" on a.\n")
    fleet.wait_for_outcome("clean", "stopped", host="a")
    fleet.touch("go")
    fleet.wait_for_outcome("clean", "succeeded", host="b")
    (run,) = fleet.crond_json("history", "clean", "--host", "a")
    assert (run["outcome"], run["output"]) == ("stopped", "on a\n")


def test_an_added_job_reaches_workers_with_no_schedule_and_a_dropped_message_comes_again(fleet):
    fleet.configure({}, apps.add_tasks, in_processes=[take_host_name], crond_host_ttl=3)
    first, _ = (fleet.worker(HOST=host, pool="solo") for host in "ab")
    control = fleet.control
    control.add("clean", {"task": "local", **BY_HAND})
    wait_for(lambda: control.show("clean")["hosts"] == ["a", "b"])
    first.suspend()
    control.trigger("clean")
    assert fleet.redis.client.delete("celery@a") == 1
    first.resume()
    fleet.beat()
    for host in "ab":
        fleet.wait_for_outcome("clean", "succeeded", host=host)
    assert sorted(note["host"] for note in fleet.ledger.read("start")) == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "code"), [({}, "no_host"), ({"exchange": "x", "routing_key": "y"}, "bad_route")]
)
def test_check_names_a_job_that_has_no_host_or_no_queue(fleet, options, code):
    fleet.configure({"clean": {"task": "work", "options": options, **BY_HAND}})
    problems = {
        problem["code"]: problem["message"] for problem in fleet.control.check()["problems"]
    }
    assert "'clean'" in problems[code] and "each_host" in problems[code]
