"""What a command needs in a container: a first process that reaps, and very little else."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from celery_crond import Control
from celery_crond.cli.standalone import make_app
from tests.crontabs.files import save
from tests.shell import apps
from tests.support.fleet import is_gone, send_to_all
from tests.support.waiting import wait_for

AS_FIRST_PROCESS = ("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc")
# One orphan stays in the command's session, and the other leads one of its own.
LEAVES_ORPHANS = "(sleep 0.1; echo >> ended) & setsid sh -c 'sleep 0.1; echo >> ended' & exit 3"
RUNS = 4


@pytest.fixture
def namespaces():
    try:
        subprocess.run([*AS_FIRST_PROCESS, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this machine gives no namespaces")


def has_zombies(launcher):
    (first,) = launcher.children()
    for child in first.children():
        with suppress(psutil.NoSuchProcess):
            if child.status() == psutil.STATUS_ZOMBIE:
                return True
    return False


def wait_for_orphans_to_be_reaped(fleet, control, launcher):
    for _ in range(RUNS):
        control.trigger("leave")
    ended = fleet.folder / "ended"
    wait_for(lambda: ended.exists() and len(ended.read_text()) == 2 * RUNS, "orphans to end")
    wait_for(lambda: not has_zombies(launcher), "the zombies to go")
    wait_for(lambda: [run["exit_code"] for run in control.history("leave")] == [3] * RUNS)


def test_serve_as_the_first_process_reaps_orphans_and_keeps_exit_codes(fleet, namespaces):
    text = f"HOME={fleet.folder}\n# crond: name=leave lock=no\n@never {LEAVES_ORPHANS}\n"
    path, program = save(fleet.folder, text), Path(sys.executable).with_name("celery-crond")
    options = ("--redis", fleet.redis.url, "--crontab", path)
    launcher = fleet.start(*AS_FIRST_PROCESS, program, *options, "serve")
    control = Control(make_app(fleet.redis.url, [path], [], "crond", "UTC", None, None))
    wait_for_orphans_to_be_reaped(fleet, control, launcher)
    launcher.children()[0].terminate()
    assert launcher.wait(30) == 0


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_worker_as_the_first_process_takes_no_exit_code_of_its_own_children(
    fleet, namespaces, pool
):
    # Where tasks run in the first process, one of them may have started a session's leader.
    command = LEAVES_ORPHANS if pool == "prefork" else LEAVES_ORPHANS.replace("setsid ", "")
    schedule = {"leave": {"shell": command, "schedule": "@never", "lock": False}}
    app = fleet.configure(schedule, apps.add_tasks_with_exit_codes)
    launcher = fleet.start(*AS_FIRST_PROCESS, *fleet.celery("worker", "-P", pool, "-c", 2))
    wait_for_orphans_to_be_reaped(fleet, fleet.control, launcher)
    app.send_task("collect_late")
    fleet.wait_for_note("collected", codes=[5, 6])
    if pool == "prefork":
        app.send_task("exit")
        wait_for(lambda: "exitcode 7" in launcher.log.read_text())


def test_a_list_command_with_input_runs_with_no_shell_and_no_folder_to_write(fleet):
    program = "import os, signal; print(len(input()), flush=True); os.fork() or signal.pause()"
    entry = {"shell": [sys.executable, "-c", program], "stdin": "x" * 300_000, "schedule": "@never"}
    fleet.configure({"count": entry}, in_processes=[apps.lose_shell_and_temporary_folders])
    worker = fleet.worker(pool="threads")  # A prefork pool needs such a folder itself.
    fleet.control.trigger("count")
    run = fleet.wait_for_outcome("count")
    assert (run["outcome"], run["output"]) == ("succeeded", "300000\n"), worker.log.read_text()


def test_with_no_shell_a_command_still_dies_with_its_worker_and_keeper(fleet):
    program = "import os, time; print(os.getpid(), flush=True); time.sleep(300)"
    entry = {"shell": [sys.executable, "-c", program], "schedule": "@never"}
    fleet.configure({"wait": entry}, in_processes=[apps.lose_shell_and_temporary_folders])
    worker = fleet.worker(pool="threads")
    fleet.control.trigger("wait")
    fleet.wait_for_outcome("wait", "running")
    pid = int(wait_for(lambda: fleet.control.logs("wait")))
    send_to_all([worker, *fleet.keepers()], signal.SIGSTOP)
    send_to_all([*fleet.keepers(), worker], signal.SIGKILL)
    wait_for(lambda: is_gone(pid))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a command as another user")
def test_a_command_of_another_user_can_open_its_standard_streams(fleet):
    command = "cat /dev/stdin > /dev/stdout; echo err > /dev/stderr"
    entry = {"shell": command, "stdin": "hi\n", "user": "nobody", "schedule": "@never"}
    fleet.configure({"streams": entry})
    fleet.worker(pool="solo")
    fleet.control.trigger("streams")
    assert fleet.wait_for_outcome("streams")["output"] == "hi\nerr\n"
