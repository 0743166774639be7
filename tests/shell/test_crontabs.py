"""Crontab files, read as cron reads them."""

import os
import pwd
from datetime import date
from pathlib import Path

import pytest

from celery_crond import ScheduleError
from tests.crontabs.files import load, save
from tests.shell import apps
from tests.support.waiting import wait_for

HERE = Path(__file__).parent
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" * ", "\t*\t").replace("\n", "\n\t"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n") + "\n\n",
    "accents": lambda text: text.replace("# ", "# Café ñ ", 1),
}


def meaning(catalog):
    return {name: (job.timing, job.action) for name, job in catalog.jobs.items()}


@pytest.mark.parametrize("way", SAVED_AS)
def test_however_a_file_is_saved_it_reads_the_same(tmp_path, way):
    def resaved(name):
        return save(tmp_path, SAVED_AS[way]((HERE / name).read_text()))

    for name, system in (("user.crontab", False), ("system.crontab", True)):
        assert meaning(load(resaved(name), system=system)) == meaning(
            load(HERE / name, system=system)
        )
    with pytest.raises(ScheduleError) as raised:
        load(path := resaved("broken.crontab"))
    causes = ("3: hour 42 is out of range", "4: the command is missing", "5: this is neither")
    for problem, cause in zip(raised.value.problems, causes, strict=True):
        assert problem.startswith(f"{path}:{cause}")


def test_the_user_crontab_does_what_its_comments_say(fleet):
    fleet.configure(crond_crontabs=[str(HERE / "user.crontab")])
    jobs = list(load(HERE / "user.crontab").jobs.values())
    assert [(job.timing.rule, job.zone) for job in jobs[3:5]] == [
        ("0 5 * * mon-fri", "Europe/Berlin"),
        ("0 6 * * 7", "Europe/Berlin"),
    ]
    fleet.worker()
    for job in jobs[:5]:
        fleet.control.trigger(job.name)
    printed, cat, bash, env, _, reboot = (
        fleet.wait_for_outcome(job.name, "succeeded")["output"] for job in jobs
    )
    assert printed == "[  hello][plain # not a comment][]"
    assert cat == "one\ntwo %three\n"
    assert abs(date.fromisoformat(bash.strip()) - date.today()).days <= 1
    assert {"FOO=bar", "LATE=1", "SHELL=/bin/bash", f"PWD={Path.home()}"} <= set(env.splitlines())
    assert reboot == "up\n"


def test_a_system_crontabs_jobs_run_as_their_users_or_not_at_all(fleet):
    fleet.configure(crond_system_crontabs=[str(HERE / "system.crontab")])
    jobs = load(HERE / "system.crontab", system=True).jobs
    fleet.worker()
    for (name, job), output in zip(jobs.items(), ["root\n", "nobody\n", "a = b\n"], strict=True):
        fleet.control.trigger(name)
        run = fleet.wait_for_outcome(name)
        if os.geteuid() in (0, pwd.getpwnam(job.action.user).pw_uid):
            assert (run["outcome"], run["output"]) == ("succeeded", output)
        else:
            assert (run["reason"], "root" in run["error"]) == ("not_started", True)


def test_a_name_survives_reordering_comments_other_lines_and_another_path(tmp_path):
    backup, report = "0 2 * * * cd /srv && /opt/bin/backup.sh --password=x\n", "@daily report\n"
    before = list(load(save(tmp_path / "one", backup + report)).jobs)
    after = list(
        load(save(tmp_path / "two", f"A=1\n5 * * * * new\n{report}# a note\n{backup}", "x")).jobs
    )
    assert after[:0:-1] == before
    assert [name.rpartition("-")[0] for name in before] == ["backup.sh", "report"]
    assert len(load(save(tmp_path, report * 2)).jobs) == 2


def test_a_folder_is_read_as_cron_d_is(tmp_path):
    for name in ("billing", "billing.bak", "billing~", ".hidden"):
        save(tmp_path, f"MAILTO=ops\n@daily root echo {name}\n@hourly root true\n", name)
    catalog = load(tmp_path, system=True)
    assert [job.action.argv[2] for job in catalog.jobs.values()] == ["echo billing", "true"]
    assert {job.action.mail_to.recipients for job in catalog.jobs.values()} == {("ops",)}
    assert sum("ignored" in notice for notice in catalog.notices) == 2


def test_text_that_is_not_ascii_reaches_the_command(tmp_path):
    (job,) = load(save(tmp_path, "NOM=Zoë\n@DAILY echo café")).jobs.values()
    assert (job.action.argv[2], job.action.env) == ("echo café", {"NOM": "Zoë"})


def test_files_that_cannot_be_read_are_named_all_at_once(tmp_path):
    (tmp_path / "utf16").write_text("@daily true", encoding="utf-16")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(10 * 1024 * 1024 + 1)
    zone = save(tmp_path, "CRON_TZ=Mars/Base\n@daily true")
    with pytest.raises(ScheduleError) as raised:
        load(zone, tmp_path / "huge", tmp_path / "missing", tmp_path / "utf16")
    causes = (":1: unknown time zone", "at most 10 MB", "No such file", "UTF-16")
    assert all(cause in text for cause, text in zip(causes, raised.value.problems, strict=True))


def test_reboot_runs_once_for_all_the_workers_of_a_host(fleet):
    crontab = save(fleet.folder, f"@reboot echo up >> {fleet.folder}/boots")
    fleet.configure(crond_crontabs=[str(crontab)])
    first = fleet.worker()
    fleet.worker(pool="solo")
    (name,) = load(crontab).jobs
    assert fleet.wait_for_outcome(name)["cause"] == "reboot"
    first.terminate()
    fleet.worker(pool="solo")
    fleet.configure(
        in_processes=[apps.pretend_a_reboot], module="again", crond_crontabs=[str(crontab)]
    )
    fleet.worker(pool="solo", module="again")
    fleet.wait_for_event("run_succeeded", 2)
    assert (fleet.folder / "boots").read_text() == "up\nup\n"


def test_reboot_does_not_run_again_after_the_store_was_emptied_beside_a_live_worker(fleet):
    old, new = (
        {"shell": f"echo {word} >> boots", "schedule": "@reboot"} for word in ("old", "new")
    )
    fleet.configure({"old": old})
    fleet.worker(pool="solo")
    fleet.wait_for_outcome("old", "succeeded")
    fleet.redis.client.flushall()
    wait_for(lambda: fleet.redis.client.keys("*:boot:*"))
    fleet.configure({"old": old, "new": new}, module="again")
    fleet.worker(pool="solo", module="again")
    fleet.wait_for_event("run_succeeded", 2)
    assert sorted((fleet.folder / "boots").read_text().split()) == ["new", "old"]


def test_a_disabled_reboot_job_does_not_run(fleet):
    at_boot = {"shell": "true", "schedule": "@reboot"}
    fleet.configure({"disabled": at_boot | {"enabled": False}, "enabled": at_boot})
    fleet.worker(pool="solo")
    fleet.wait_for_outcome("enabled", "succeeded")
    assert fleet.control.history("disabled") == []
