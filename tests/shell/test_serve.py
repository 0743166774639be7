"""The `celery-crond` command."""

import json
import signal
import sys
from datetime import datetime
from pathlib import Path

import pytest

from celery_crond import Control
from celery_crond.cli.standalone import make_app
from tests.support.ledger import assert_each_once
from tests.support.waiting import wait_for

COMMAND = Path(sys.executable).with_name("celery-crond")


def serve(fleet, text, *options):
    (fleet.folder / "crontab").write_text(f"HOME={fleet.folder}\n{text}")
    process = fleet.start(
        COMMAND, "--redis", fleet.redis.url, "--crontab", "crontab", "serve", *options
    )
    wait_for(lambda: "Scheduling" in process.log.read_text() or process.poll() is not None)
    return process


def control(fleet):
    app = make_app(fleet.redis.url, [fleet.folder / "crontab"], [], "crond", "UTC", None, None)
    app.conf.crond_signing_key = "key"
    return Control(app)


def lines(fleet, name):
    path = fleet.folder / name
    return path.read_text().splitlines() if path.exists() else []


def test_two_processes_run_each_slot_once_and_killing_either_leaves_no_gap(fleet):
    # A crontab line is due once a minute at most, so the line that is counted is added beside it.
    fleet.env["CROND_SIGNING_KEY"] = "key"
    processes = [serve(fleet, "* * * * * true") for _ in range(2)]
    command = f"echo $CROND_SCHEDULED_AT >> {fleet.folder}/slots"
    control(fleet).add("pulse", {"shell": command, "schedule": "every 1s", "catch_up": "all"})

    def wait_for_a_quiet_moment():
        count = len(lines(fleet, "slots"))
        wait_for(lambda: len(lines(fleet, "slots")) > count + 2)
        wait_for(lambda: control(fleet).show("pulse")["open_runs"] == 0)

    for victim in range(2):
        wait_for_a_quiet_moment()
        processes[victim].kill()
        wait_for_a_quiet_moment()
        processes.append(serve(fleet, "* * * * * true"))
    assert_each_once([datetime.fromisoformat(line).timestamp() for line in lines(fleet, "slots")])


def test_a_crontabs_missed_slot_runs_once_between_two_processes(fleet):
    (fleet.folder / "crontab").write_text(text := "0 0 1 1 * echo ran >> year")
    steering = control(fleet)
    steering.tick()
    (name,) = [job["name"] for job in steering.list()]
    state = fleet.redis.client.hget("crond:{crond}:v1:jobs", name).split(b" ", 2)[2]
    fleet.redis.client.hset("crond:{crond}:v1:jobs", name, b"0 0 " + state)
    processes = [serve(fleet, text) for _ in range(2)]
    wait_for(lambda: steering.history(name)[0]["outcome"] == "succeeded")
    for process in processes:
        process.terminate()
    assert [process.wait(30) for process in processes] == [0, 0]
    assert lines(fleet, "year") == ["ran"]


def test_a_concurrency_of_one_runs_jobs_in_turn(fleet):
    text = "".join(f"@yearly echo in >> order; sleep 0.{n}; echo out >> order\n" for n in (1, 2, 3))
    serve(fleet, text, "--concurrency", "1")
    steering = control(fleet)
    for job in steering.list():
        steering.trigger(job["name"])
    assert wait_for(lambda: len(order := lines(fleet, "order")) == 6 and order) == ["in", "out"] * 3


def test_sigterm_lets_running_commands_finish_and_leaves_new_runs_to_another_host(fleet):
    wait = "echo $PPID >> up; until [ -e go ]; do sleep 0.05; done"
    text = f"# crond: name=long\n@yearly {wait}\n@reboot {wait}\n"
    text += "# crond: name=next\n@yearly echo $PPID >> next\n"
    first, steering = serve(fleet, text), control(fleet)
    steering.trigger("long")
    wait_for(lambda: len(lines(fleet, "up")) == 2)
    first.terminate()
    wait_for(lambda: "a second signal stops them" in first.log.read_text())
    steering.trigger("next")
    second = serve(fleet, text)
    assert wait_for(lambda: lines(fleet, "next")) == [str(second.pid)]
    assert [beat["pid"] for beat in steering.hosts()["beats"]] == [second.pid]
    assert first.poll() is None
    fleet.touch("go")
    assert first.wait(30) == 0
    outcomes = {run["outcome"] for run in steering.history() if run["pid"] == first.pid}
    assert "succeeded" in outcomes and "failed" not in outcomes


@pytest.mark.parametrize("options", [(), ("--stop-timeout", "1s")])
def test_a_second_signal_or_the_stop_timeout_stops_running_commands_and_records_that(
    fleet, options
):
    text = "@yearly echo >> up; sleep 300\n@reboot trap '' TERM; echo >> up; sleep 300\n"
    process, steering = serve(fleet, text, *options), control(fleet)
    steering.trigger(steering.list()[0]["name"])
    wait_for(lambda: len(lines(fleet, "up")) == 2)
    process.terminate()
    if not options:
        wait_for(lambda: "a second signal stops them" in process.log.read_text())
        process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    wait_for(lambda: not fleet.family())
    env = {"CROND_REDIS": fleet.redis.url}
    runs = json.loads(fleet.run(COMMAND, "history", "--json", **env).stdout)
    assert sorted((run["outcome"], run["reason"], run["signal"]) for run in runs) == [
        ("failed", "shutdown", "SIGKILL"),
        ("failed", "shutdown", "SIGTERM"),
    ]


def test_sighup_restarts_nothing_and_holds_up_no_run(fleet):
    text = "# crond: name=long\n@yearly echo >> up; until [ -e go ]; do sleep 0.05; done\n"
    process, steering = serve(fleet, text), control(fleet)
    steering.trigger("long")
    wait_for(lambda: lines(fleet, "up"))
    with (fleet.folder / "crontab").open("a") as file:
        file.write("# crond: schedule='every 1s'\n@yearly touch go\n")
    process.send_signal(signal.SIGHUP)
    wait_for(lambda: steering.history("long")[0]["outcome"] == "succeeded")
    assert process.poll() is None and process.log.read_text().count("Scheduling") == 1


def test_a_broken_crontab_is_one_error_and_no_start(fleet):
    process = serve(fleet, "0 42 * * * true\nnightly true")
    assert process.wait(30) == 1
    assert [line.split(": ")[0] for line in process.log.read_text().splitlines()[1:]] == [
        "  crontab:2",
        "  crontab:3",
    ]


def test_it_carries_on_through_a_restart_of_redis(make_fleet):
    fleet = make_fleet("--appendonly", "yes", "--appendfsync", "no")
    text = "@yearly echo >> up; until [ -e go ]; do sleep 0.05; done\n@yearly true\n@daily true"
    process, steering = serve(fleet, text, "--concurrency", "1"), control(fleet)
    slow, first, second = [job["name"] for job in steering.list()]
    for name in (slow, first):
        steering.trigger(name)
    wait_for(lambda: lines(fleet, "up"))
    fleet.redis.kill()
    wait_for(lambda: "Connection to broker lost" in process.log.read_text())
    fleet.redis.start()
    fleet.touch("go")
    steering = control(fleet)
    steering.trigger(second)
    for name in (slow, second):
        wait_for(lambda name=name: steering.history(name)[0]["outcome"] == "succeeded")
    assert process.poll() is None


@pytest.mark.parametrize(("is_redis_up", "earlier"), [(True, ""), (False, ""), (True, "yes")])
def test_a_sigterm_during_the_start_is_obeyed_wherever_it_lands(fleet, is_redis_up, earlier):
    (fleet.folder / "crontab").write_text("@yearly true\n")
    if not is_redis_up:
        fleet.redis.kill()
    options = ("--redis", fleet.redis.url, "--crontab", "crontab", "serve")
    process = fleet.start(
        sys.executable, "-m", "tests.shell.early_sigterm", *options, EVEN_EARLIER=earlier
    )
    assert process.wait(30) == 0
    assert "Traceback" not in process.log.read_text()
