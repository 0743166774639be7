"""The package works with only what it depends on. The tests' own libraries would hide a gap."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.installs import LOWEST, build_wheel, install_alone, install_more, make_git_url
from tests.support.waiting import wait_for
from tests.web.serving import serve, sign_in


@pytest.mark.parametrize(
    "source",
    [
        "wheel",
        pytest.param("git", marks=pytest.mark.heavy),
        pytest.param("lowest", marks=pytest.mark.slow),
    ],
)
def test_installed_alone_it_runs_tasks_commands_and_a_crontab(fleet, tmp_path, webhook, source):
    if source == "lowest":
        requirements = [f"{build_wheel(tmp_path)}[all]", *LOWEST]
    else:
        requirements = [build_wheel(tmp_path) if source == "wheel" else make_git_url(tmp_path)]
    programs = install_alone(tmp_path / "venv", *requirements)
    assert list(programs.parent.glob("lib/*/site-packages/celery_crond/py.typed"))
    del fleet.env["PYTHONPATH"]
    fleet.env["BROKER"] = fleet.redis.url
    shutil.copy(Path(__file__).with_name("shop.py"), fleet.folder)
    (fleet.folder / "crontab").write_text(f"@reboot touch {fleet.folder}/booted\n")
    celery = (programs / "celery", "-A", "shop")
    fleet.start(*celery, "worker", "-c", 2)
    fleet.start(*celery, "beat", "-S", "crond")
    standalone = (programs / "celery-crond", "--redis", fleet.redis.url)
    channel = f"json://{webhook.address}"
    fleet.start(*standalone, "--crontab=crontab", "serve")

    def has_each_job_succeeded():
        assert [process.poll() for process in fleet.processes] == [None] * 3
        listed = fleet.run(*celery, "crond", "list", "--json")
        assert listed.returncode == 0, listed.stderr
        return ["succeeded" in job["recent"] for job in json.loads(listed.stdout)] == [True] * 3

    wait_for(has_each_job_succeeded, patience=90)
    wait_for(lambda: (fleet.folder / "booted").exists(), patience=90)
    assert "Every second" in fleet.run(*celery, "crond", "list").stdout
    metrics = fleet.run(*celery, "crond", "metrics")
    wanted = "crond_beats 1" if source == "lowest" else "the `metrics` extra"
    assert wanted in metrics.stdout + metrics.stderr
    assert "alert: CrondJobFailing" in fleet.run(*celery, "crond", "metrics", "--rules").stdout

    if source != "lowest":
        assert "pip install 'celery-crond[web]'" in fleet.run(*celery, "crond", "web").stderr
        refusal = fleet.run(*standalone, "--crontab=crontab", "serve", CROND_NOTIFY=channel)
        assert refusal.returncode == 1 and "the `notify` extra" in refusal.stderr
        install_more(programs, "celery-crond[notify]")
    (fleet.folder / "failing").write_text("# crond: name=backup\n@reboot false\n")
    fleet.start(*standalone, "--namespace=own", "--crontab=failing", "--notify", channel, "serve")
    assert fleet.run(*standalone, "notify", "--test", CROND_NOTIFY=channel).returncode == 0
    wait_for(lambda: len(webhook.titles()) == 2, patience=90)
    assert sorted(webhook.titles()) == ["Test of alerts", "backup failed"]

    if source != "lowest":
        install_more(programs, "celery-crond[web]")
    load = sign_in(serve(fleet, program=(*celery, "crond")))
    assert "All is well." in load() and "--page" in load("static/page.css")
    assert "1 beat" in load("fleet") and "At 05:00" in load("preview?schedule=0+5+*+*+*")
