"""Write access to the broker or the store is not a shell."""

import base64
import json
from uuid import uuid4

import pytest

from celery_crond import CommandExited, ConfigError, JobRefused, enqueue_shell
from tests.support.runs import wait_for_hops
from tests.support.store import in_seconds, key
from tests.support.waiting import wait_for

KEY = "correct horse battery staple"


@pytest.fixture
def app(fleet):
    return fleet.configure(result_backend=fleet.redis.url, crond_signing_key=KEY)


def signed(fleet, command, **options):
    enqueue_shell(fleet.app, command, options={"queue": "held"}, **options)
    return json.loads(base64.b64decode(fleet.queued("held")[-1]["body"]))[1]["command"]


def send(app, envelope):
    return app.send_task("celery_crond.shell", (), {"command": envelope}).get(20)


def test_without_a_key_it_says_what_to_set(fleet):
    with pytest.raises(ConfigError, match="set crond_signing_key"):
        enqueue_shell(fleet.configure(), "true")


def test_a_bad_option_is_refused_before_anything_is_sent(fleet, app):
    with pytest.raises(ConfigError, match="did you mean 'timeout'"):
        enqueue_shell(app, "true", timeot=5)
    assert not fleet.queued()


def test_the_result_has_the_exit_code_and_the_tail_and_the_log_has_neither_secret(fleet, app):
    worker = fleet.worker("-l", "info", size=1)
    command = f"cat; echo '{KEY}' postgres://app:hunter2@db; printf '\\033[31m'"
    result = enqueue_shell(app, command, stdin="in\n", timeout="1m").get(20)
    assert (result["exit_code"], result["output"]) == (0, "in\n*** postgres://app:***@db\n\x1b[31m")
    with pytest.raises(CommandExited) as failed:
        enqueue_shell(app, ["sh", "-c", "echo hunter2; exit 4"]).get(20)
    assert (failed.value.exit_code, failed.value.output) == (4, "hunter2\n")
    assert fleet.stop_only_worker(worker) == 0
    assert all(end in worker.log.read_text() for end in ("succeeded in", "raised"))
    assert not [text for text in (KEY, "hunter2", "\x1b[31m") if text in worker.log.read_text()]


def test_forged_edited_replayed_and_expired_messages_are_refused(fleet, app):
    fleet.worker()
    good, expired = signed(fleet, "echo once >> ran"), signed(fleet, "touch no", valid_for=0.001)
    assert send(app, good)["exit_code"] == 0
    refusals = [
        (good, "used before"),
        (expired, "has expired"),
        ({**good, "signed": good["signed"].replace("echo once >> ran", "touch no")}, "is wrong"),
        ({**good, "signature": "é"}, "is wrong"),
        ("touch no", "not signed"),
    ]
    for envelope, cause in refusals:
        with pytest.raises(JobRefused, match=cause):
            send(app, envelope)
    for task, args, kwargs in [("shell", ["touch no"], {}), ("call", [], {"call": "os:abort"})]:
        with pytest.raises(JobRefused, match="may only name a declared job"):
            app.send_task(f"celery_crond.{task}", args, kwargs).get(20)
    assert len(fleet.events.read("job_refused")) == 7
    assert (fleet.folder / "ran").read_text() == "once\n"
    assert not (fleet.folder / "no").exists()


def test_a_signed_command_can_wait_for_its_lock(fleet, app):
    fleet.worker()
    lock = {"name": "one", "on_busy": "wait"}
    first = enqueue_shell(app, "until [ -e go ]; do sleep 0.05; done", lock=lock)
    fleet.wait_for_event("command_started")
    second = enqueue_shell(app, "echo second", lock=lock)
    wait_for_hops(fleet, 2)
    fleet.touch("go")
    assert (first.get(20)["exit_code"], second.get(20)["output"]) == (0, "second\n")


def test_an_added_shell_job_runs_and_one_written_into_the_store_does_not(fleet, app):
    control, client = fleet.control, fleet.redis.client
    for name in ("honest", "edited", "copied", "unsigned"):
        control.add(name, {"shell": f"echo {name}", "schedule": in_seconds(0)})
    specs = {name.decode(): text.decode() for name, text in client.hgetall(key("specs")).items()}
    stamp = specs["unsigned"].partition("\t")[0]
    forged = {
        "edited": specs["edited"].replace("echo edited", "touch no"),
        "copied": specs["honest"],
        "unsigned": f'{stamp}\t{{"shell": "touch no", "schedule": 1}}',
    }
    client.hset(key("specs"), mapping=forged)
    fleet.beat()
    fleet.wait_for_event("job_error", 3)
    (message,) = wait_for(fleet.queued)
    fleet.worker()
    assert fleet.wait_for_outcome("honest")["output"] == "honest\n"
    # The same signed message, dressed up as another slot's.
    message["headers"] |= {"crond_slot": "2100-01-01T00:00:00+00:00", "id": str(uuid4())}
    client.lpush("celery", json.dumps(message))
    assert "another run" in fleet.wait_for_event("job_refused")["error"]
    assert not (fleet.folder / "no").exists()
