"""Shell and call jobs on a real worker."""

import json
import signal
import sys

import psutil
import pytest

from celery_crond import RedisLocker
from tests.shell import apps, print_surroundings
from tests.support.busy_host import time_out_on_a_busy_host
from tests.support.fleet import is_gone
from tests.support.waiting import wait_for


def start(fleet, pool="prefork", setups=(), conf=None, **jobs):
    """Each job is a command or an entry. All are triggered at once."""
    entries = {
        name: {"schedule": "@yearly", **(job if isinstance(job, dict) else {"shell": job})}
        for name, job in jobs.items()
    }
    fleet.configure(entries, *setups, **conf or {})
    worker, control = fleet.worker(pool=pool, size=4), fleet.control
    for name in jobs:
        control.trigger(name)
    return worker


def sleepers(fleet):
    return [process for process in fleet.family() if is_sleeper(process)]


def is_sleeper(process):
    try:
        return process.cmdline() == ["sleep", "300"]
    except psutil.Error:
        return False


@pytest.mark.parametrize("pool", ["prefork", "threads", "gevent"])
def test_a_timeout_leaves_no_descendant(fleet, pool):
    command = "sleep 300 & (timeout 400 sleep 300; true) & sleep 300"
    start(fleet, pool, a={"shell": command, "timeout": 2})
    wait_for(lambda: len(sleepers(fleet)) == 3)
    run = fleet.wait_for_outcome("a")
    assert (run["outcome"], run["signal"], sleepers(fleet)) == ("timed_out", "SIGTERM", [])


def test_a_command_that_ignores_sigterm_is_killed_five_seconds_later(fleet):
    start(fleet, a={"shell": "trap '' TERM; echo deaf; sleep 300", "timeout": 0.5})
    run = fleet.wait_for_outcome("a")
    assert (run["outcome"], run["signal"], run["output"]) == ("timed_out", "SIGKILL", "deaf\n")
    assert run["duration"] >= 5.5
    assert not sleepers(fleet)


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_when_its_worker_is_killed_a_command_is_gone_before_its_lock_is_free(fleet, pool):
    worker = start(fleet, pool, a="sleep 300 & (timeout 400 sleep 300; true) & sleep 300")
    wait_for(lambda: len(sleepers(fleet)) == 3)
    pids = [process.pid for process in sleepers(fleet)]
    locker = RedisLocker(fleet.redis.url, "shop")
    worker.kill()
    wait_for(lambda: locker.take("a", "rival"))
    assert all(map(is_gone, pids))
    assert fleet.wait_for_outcome("a")["outcome"] == "lost"


def test_a_command_dies_with_its_worker_even_if_the_keeper_dies_too(fleet):
    worker = start(fleet, "solo", a="sleep 300 & sleep 300")
    wait_for(lambda: len(sleepers(fleet)) == 2 and fleet.keepers())
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in (*fleet.keepers(), worker):
            process.send_signal(number)
    assert wait_for(lambda: not sleepers(fleet))


def test_a_command_that_loses_its_lock_is_gone_before_a_rival_gets_in(fleet):
    proxy = fleet.proxy()
    conf = {"crond_redis_url": proxy.url, "crond_namespace": "shop"}
    start(fleet, "threads", conf=conf, a={"shell": "trap '' TERM; sleep 300", "lock": {"lease": 3}})
    (sleeper,) = wait_for(lambda: sleepers(fleet))
    proxy.set("refuse")
    locker = RedisLocker(fleet.redis.url, "shop")
    wait_for(lambda: locker.take("a", "rival"))
    assert is_gone(sleeper.pid)
    proxy.set("pass")
    assert fleet.wait_for_outcome("a")["reason"] == "lock_lost"


def test_a_gigabyte_of_output_takes_no_memory_and_its_tail_is_kept(fleet):
    worker = start(fleet, "solo", warm="true", a="head -c 1073741824 /dev/zero; echo the end")
    fleet.wait_for_outcome("warm")
    sizes, control = [worker.memory_info().rss], fleet.control

    def has_ended():
        sizes.append(worker.memory_info().rss)
        return control.history("a")[0]["outcome"] == "succeeded"

    wait_for(has_ended)
    assert control.history("a")[0]["output"] == "\0" * (8192 - 8) + "the end\n"
    assert max(sizes) - sizes[0] < 20_000_000


def test_jobs_append_to_one_file(fleet):
    shared, default = fleet.folder / "shared.log", fleet.folder / "default.log"
    shared.write_text("before\n")
    jobs = {
        n: {"shell": f"for i in $(seq 200); do echo {n}; done", "output": str(shared)} for n in "ab"
    }
    start(fleet, conf={"crond_output": str(default)}, c="echo out; echo err >&2", **jobs)
    for name in "abc":
        fleet.wait_for_outcome(name, "succeeded")
    assert sorted(shared.read_text().split()) == ["a"] * 200 + ["b"] * 200 + ["before"]
    assert default.read_text() == "out\nerr\n"


def test_what_a_command_is_given(fleet):
    words = ["two words", "it's", '"quoted"', "$HOME", "`id`", "*", ""]
    show = [sys.executable, print_surroundings.__file__]
    fleet.env["MY_KEY"] = "the signing key"
    entry = {"shell": [*show, *words], "stdin": "in\n", "env": {"A": "é"}}
    start(
        fleet,
        conf={"crond_signing_key": "the signing key"},
        a={**entry, "cwd": "/usr", "output": "o"},
    )
    run = fleet.wait_for_outcome("a", "succeeded")
    argv, stdin, cwd, env, leads_group, sigint = json.loads((fleet.folder / "o").read_text())
    assert (argv, stdin, cwd, env["A"], leads_group) == (words, "in\n", "/usr", "é", True)
    assert [env[f"CROND_{n}"] for n in ("JOB", "SCHEDULED_AT", "RUN_ID")] == [
        "a",
        run["slot"],
        run["id"],
    ]
    assert "the signing key" not in str(env)
    assert "SIG_IGN" not in sigint


def test_the_four_failures_are_distinct(fleet):
    jobs = {
        "exit_code": "echo oops; exit 3",
        "signal": "kill -USR1 $$",
        "timeout": {"shell": "sleep 300", "timeout": 0.1},
        "not_started": {"shell": ["/no/such/program"]},
    }
    start(fleet, nobody={"shell": "true", "user": "no-such-user"}, **jobs)
    runs = {name: fleet.wait_for_outcome(name) for name in jobs}
    assert [run["reason"] for run in runs.values()] == list(jobs)
    assert (runs["exit_code"]["exit_code"], runs["exit_code"]["output"]) == (3, "oops\n")
    assert runs["signal"]["signal"] == "SIGUSR1"
    assert "/no/such/program" in runs["not_started"]["error"]
    assert "no user 'no-such-user'" in fleet.wait_for_outcome("nobody", "failed")["error"]
    assert fleet.wait_for_event("run_failed", job="exit_code")["exit_code"] == 3


def test_a_failed_unlock_hides_no_failure(fleet):
    start(fleet, setups=[apps.use_stuck_locker], a="exit 3")
    assert fleet.wait_for_outcome("a")["exit_code"] == 3
    assert fleet.wait_for_event("lock_release_failed")["lock"] == "a"


def test_a_job_ends_with_its_process_and_what_it_left_behind_lives_on(fleet):
    later = "until [ -e go ]; do sleep 0.05; done; echo later; touch alive"
    worker = start(fleet, a={"shell": f"({later}) & echo first", "output": "log"})
    assert fleet.wait_for_outcome("a", "succeeded")["output"] == "first\n"
    assert fleet.stop_only_worker(worker) == 0
    fleet.touch("go")
    wait_for(lambda: (fleet.folder / "alive").exists())
    assert wait_for(lambda: (fleet.folder / "log").read_text() == "first\nlater\n")


@pytest.mark.parametrize("pool", ["prefork", "gevent"])
def test_a_job_can_use_a_file_lock(fleet, pool):
    start(fleet, pool, [apps.use_file_locker], a="cat locks/a-*.lock")
    run = fleet.wait_for_outcome("a", "succeeded")
    assert json.loads(run["output"])["task_id"] == run["id"]


def test_a_job_is_locked_unless_it_says_otherwise(fleet):
    command = "until [ -e go ]; do sleep 0.05; done"
    start(fleet, locked=command, free={"shell": command, "lock": False})
    fleet.wait_for_event("command_started", 2)
    for name in ("locked", "free"):
        fleet.control.trigger(name)
    assert fleet.wait_for_outcome("locked")["reason"] == "lock_busy"
    fleet.wait_for_event("command_started", 2, job="free")


def test_call_jobs(fleet):
    jobs = {
        "run": {"call": "tests.shell.apps:with_run"},
        "default": {"call": "tests.shell.apps:with_default"},
        "object": {"call": "tests.shell.apps:replaced"},
        "slow": {"call": "tests.support.tasks:work", "args": ["sleep", 300], "timeout": 0.2},
        "missing": {"call": "tests.shell.apps:nothing_here"},
    }
    start(fleet, setups=[apps.give_a_job_a_function_object], **jobs)
    outcomes = [fleet.wait_for_outcome(name)["outcome"] for name in jobs]
    assert outcomes == ["succeeded"] * 3 + ["timed_out", "failed"]
    called = {note["job"]: note["got"] for note in fleet.ledger.read("called")}
    assert called == {"run": "run", "default": 30, "object": "nothing"}
    assert fleet.wait_for_note("start", job="slow")["fence"]


def test_a_job_that_a_worker_does_not_know_yet_waits_for_the_deploy_and_then_fails(fleet):
    fleet.configure(module="old")
    fleet.configure(in_processes=[apps.give_up_on_unknown_jobs_soon], module="older")
    fleet.configure({"a": {"shell": "true", "schedule": "@yearly"}})
    older = fleet.worker(module="older", pool="solo")
    fleet.control.trigger("a")
    assert "does not declare the job 'a'" in fleet.wait_for_outcome("a", "failed")["error"]
    older.terminate()
    older.wait(30)
    old = fleet.worker(module="old", pool="solo")
    fleet.control.trigger("a")
    fleet.wait_for_outcome("a", "sent", reason="job_unknown")
    old.terminate()
    fleet.worker()
    fleet.wait_for_outcome("a", "succeeded")


def test_a_job_routes_with_its_options(fleet):
    fleet.configure(
        {"a": {"shell": "echo secret", "schedule": "@yearly", "options": {"queue": "ops"}}}
    )
    fleet.control.trigger("a")
    (message,) = fleet.queued("ops")
    assert message["headers"]["argsrepr"] == "()"
    assert b"secret" not in fleet.redis.client.lindex("ops", 0)


def test_a_timeout_also_ends_what_started_a_session_of_its_own(fleet):
    start(fleet, a={"shell": "setsid sh -c 'setsid sleep 300 & sleep 300' & wait", "timeout": 2})
    wait_for(lambda: len(sleepers(fleet)) == 2)
    assert (fleet.wait_for_outcome("a")["outcome"], sleepers(fleet)) == ("timed_out", [])


def test_stopping_many_commands_on_a_busy_host_does_not_read_every_process_for_each(fleet):
    worker = time_out_on_a_busy_host(fleet, "threads", commands=64, others=500)
    assert {run["signal"] for run in fleet.control.history(limit=64)} == {"SIGTERM"}
    assert worker.io_counters().read_count < 64 * 500
