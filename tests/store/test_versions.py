"""While beats have two versions of a crontab line, one of them is in force."""

import random
from itertools import groupby

import pytest

from celery_crond.store import crontabs, locks
from celery_crond.store.maintenance import retire_jobs, sweep_beats
from celery_crond.util.times import DAY, MINUTE
from tests.crontabs.files import save
from tests.store.driver import FAILURE, START, WORKER, deliver

OLD = "* * * * * backup.sh --gzip"
EDITS = {
    "same schedule and program": "* * * * * backup.sh --zstd",
    "same command": "0-59 * * * * backup.sh --gzip",
    "a setting": f"PATH=/opt/bin\n{OLD}",
    "an option": f"# crond: timeout=1h\n{OLD}",
    "a name": f"# crond: name=backup\n{OLD}",
    "a name and the command": "# crond: name=backup\n* * * * * backup.sh --zstd",
}


class Host:
    def __init__(self, beats, folder, text):
        self._beats, self._folder = beats, folder
        self.beat = beats.start(crond_crontabs=[save(folder, f"{text}\n")])

    def edit(self, text):
        save(self._folder, f"{text}\n")
        self._beats.reload(self.beat)

    @property
    def control(self):
        return self._beats.control(self.beat)

    @property
    def line(self):
        """The name and the version of its first line."""
        job = next(iter(self.beat.roster.jobs.values()))
        return job.name, job.rules.version


@pytest.fixture
def host(beats, tmp_path):
    return lambda text: Host(beats, tmp_path / str(len(list(tmp_path.iterdir()))), text)


def summarise(tickets):
    return [
        ((ticket.slot - START) // MINUTE, ticket.job, ticket.rules.version) for ticket in tickets
    ]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("is_new_host", [False, True])
def test_each_slot_is_sent_once_in_the_old_version_until_no_beat_has_that(
    beats, host, edit, is_new_host
):
    first, second = host(OLD), host(EDITS[edit] if is_new_host else OLD)
    second.edit(EDITS[edit])
    old, new = first.line, second.line
    sent = beats.run_for(119)
    first.edit(EDITS[edit])
    sent += beats.run_for(122)
    assert summarise(sent) == [(1, *old), (2, *new), (3, *new), (4, *new)]


def test_a_slot_that_passes_as_the_old_beat_dies_is_sent_by_the_new_one(beats, host):
    first, second = host(OLD), host(EDITS["same schedule and program"])
    beats.run_for(58)
    beats.running.remove(first.beat)
    assert summarise(beats.run_for(10)) == [(1, *second.line)]
    beats.running.append(first.beat)  # It was only frozen.
    assert summarise(beats.run_for(60)) == [(2, *second.line)]


def test_a_beat_that_lives_and_sends_nothing_does_not_keep_its_version_in_force(beats, host):
    first, second = host(OLD), host(EDITS["same schedule and program"])
    beats.running.remove(first.beat)
    sent = beats.run_for(70, each_second=lambda: first.beat.session.poll(0))
    assert summarise(sent) == [(1, *second.line)]


def test_a_new_time_takes_effect_when_the_last_host_has_it_and_not_before(beats, host):
    minute = START // MINUTE % 60
    first = host(f"{minute + 1} * * * * report")
    host(edit := f"{minute + 2},{minute + 4} * * * * report")
    sent = beats.run_for(150)
    first.edit(edit)
    sent += beats.run_for(100)
    assert [slot for slot, _, _ in summarise(sent)] == [1, 4]


def test_any_order_of_edits_and_rollbacks_sends_each_slot_once(beats, host):
    chance, texts = (
        random.Random(14),
        [OLD, *(EDITS[name] for name in EDITS if name != "same command")],
    )
    hosts, sent = [host(OLD) for _ in range(3)], []
    for _ in range(40):
        chance.choice(hosts).edit(chance.choice(texts))
        sent += beats.run_for(chance.randint(1, 30))
    sent += beats.run_for(3)
    slots = [slot for slot, _, _ in summarise(sent)]
    assert (
        slots == list(range(1, len(slots) + 1))
        and len(slots) >= (beats.store.now - START) // MINUTE - 1
    )
    assert len(list(groupby(ticket.rules.version for ticket in sent))) > 2


def test_lines_that_are_alike_are_told_apart_when_one_is_edited_or_added(beats, host):
    lines = ["* * * * * php a.php", "* * * * * php b.php"]
    host("\n".join(lines))
    second = host("\n".join(["* * * * * php c.php", lines[0], lines[1] + " --fast"]))
    added, unedited, edited = second.beat.roster.jobs
    sent = {ticket.job for ticket in beats.run_for(60)}
    assert len(sent) == 3 and {added, unedited} < sent and edited not in sent


@pytest.mark.parametrize("count", [2, 200])
def test_alike_lines_that_are_all_edited_beside_a_new_one_each_find_their_own(beats, host, count):
    def crontab(tenants, version):
        return "\n".join(f"* * * * * job {tenant} {version}" for tenant in tenants)

    def sent_tenants(jobs):
        return sorted(jobs[ticket.job].action.script for ticket in beats.run_for(60))

    tenants = [f"tenant{number}" for number in range(count)]
    first = host(crontab(tenants, "v1"))
    second = host(edit := crontab(["newco", *reversed(tenants)], "v2"))
    first.control.pause(first.line[0])
    jobs = first.beat.roster.jobs | second.beat.roster.jobs
    assert sent_tenants(jobs) == sorted(["job newco v2", *(f"job {t} v1" for t in tenants[1:])])
    first.edit(edit)
    assert sent_tenants(jobs) == sorted(f"job {t} v2" for t in ["newco", *tenants[1:]])


@pytest.mark.parametrize("comeback", [OLD, EDITS["a name and the command"]])
def test_a_line_that_was_commented_out_starts_from_when_it_is_back(beats, host, comeback):
    hosts = [host(OLD), host(OLD)]
    (waiting,) = beats.run_for(70)
    for each in hosts:
        each.edit(f"#{OLD}")
    beats.run_for(55)
    (run,) = hosts[0].control.history(waiting.job)
    assert (run["outcome"], run["reason"]) == ("skipped", "removed")
    for each in hosts:
        each.edit(comeback)
    assert summarise(beats.run_for(60)) == [(3, *hosts[0].line)]


def test_a_line_that_is_gone_only_for_the_moment_of_a_slow_save_misses_nothing(beats, host):
    only = host(OLD)
    beats.run_for(57)
    only.edit("# The file's first line.")
    assert beats.run_for(6) == []
    only.edit(OLD)
    assert summarise(beats.run_for(60)) == [(1, *only.line), (2, *only.line)]


def test_list_goes_by_the_version_in_force_of_a_line_that_keeps_its_name(beats, host):
    host(f"# crond: name=backup\n{OLD}")
    (job,) = host("# crond: name=backup enabled=no\n5 * * * * other").control.list(match="backup")
    assert (job["state"], job["schedule"], job["command"]) == ("scheduled", "* * * * *", "other")
    assert job["next"] and job["enabled"]


def test_two_versions_that_come_to_stand_in_one_file_both_run_from_then_on(beats, host):
    edit = EDITS["same schedule and program"]
    only = host(OLD)
    only.edit(edit)
    beats.run_for(150)
    only.edit(f"{OLD}\n{edit}")
    assert sorted(summarise(beats.run_for(31))) == sorted(
        (3, job.name, job.rules.version) for job in only.beat.roster.jobs.values()
    )


@pytest.mark.parametrize("is_added", [False, True])
def test_a_job_that_takes_the_former_name_of_a_line_has_nothing_to_do_with_it(
    beats, host, is_added
):
    only, entry = host(f"# crond: name=one\n{OLD}"), {"task": "work", "schedule": "* * * * *"}
    only.edit(f"# crond: name=two\n{OLD}")
    if is_added:
        only.control.add("one", entry)
    else:
        only.beat.app.conf.beat_schedule = {"one": entry}
        beats.reload(only.beat)
    only.control.pause("one")
    assert [ticket.job for ticket in beats.run_for(60)] == ["two"]


def test_lines_with_two_names_are_two_jobs(beats, host):
    host(f"# crond: name=one\n{OLD}")
    host("# crond: name=two\n* * * * * backup.sh --zstd")
    assert sorted(ticket.job for ticket in beats.run_for(60)) == ["one", "two"]


def test_a_pause_holds_through_an_edit_under_either_name(beats, host, caplog):
    edit = EDITS["same schedule and program"]
    first, second = host(OLD), host(edit)
    second.control.pause(second.line[0])
    assert beats.run_for(70) == []
    first.edit(edit)
    assert beats.run_for(60) == []
    assert "and replaces it; it is paused" in caplog.text
    second.control.resume(second.line[0])
    assert summarise(beats.run_for(60)) == [(3, *second.line)]


def test_the_new_version_shares_the_old_ones_lock_until_that_has_no_run(beats, host, store):
    only = host(OLD)
    (long_run,) = beats.run_for(60)
    running = store.start(long_run, is_crontab_line=True)
    only.edit(EDITS["a name"])

    def lock_of_next_run():
        (ticket,) = beats.run_for(60, lambda: locks.renew(store, WORKER))
        delivery = deliver(ticket)
        admission = store.admit(delivery, is_crontab_line=True)
        store.finish(delivery)
        return admission.family_lock or ticket.job

    assert lock_of_next_run() == long_run.job
    store.finish(running)
    assert lock_of_next_run() == "backup"


def test_the_open_runs_of_a_replaced_line_are_sent_with_its_new_version(beats, host, store):
    only = host(f"# crond: retries=1\n{OLD}")
    (failed,) = beats.run_for(60)
    store.finish(store.start(failed), FAILURE)
    only.edit(EDITS["a name"])
    assert summarise(beats.run_for(15)) == [(1, failed.job, only.line[1])]


def test_a_slot_that_a_beat_claimed_as_it_died_is_sent_after_the_takeover(beats, host, monkeypatch):
    first = host(OLD)
    monkeypatch.setattr(first.beat.publisher, "publish", lambda *_, **__: 1 / 0)
    second = host(EDITS["a name"])
    assert beats.run_for(60) == []
    beats.running.remove(first.beat)
    assert summarise(beats.run_for(10)) == [(1, first.line[0], second.line[1])]


@pytest.mark.parametrize("loss", ["emptied", "snapshot"])
def test_a_store_that_loses_a_takeover_repeats_no_slot(beats, host, store, loss):
    only = host(OLD)
    beats.run_for(61)
    snapshot = store.snapshot()
    only.edit(EDITS["a name"])
    assert [slot for slot, _, _ in summarise(beats.run_for(70))] == [2]
    store.lose_all_data() if loss == "emptied" else store.restart_from(snapshot)
    assert summarise(beats.run_for(55)) == [(3, *only.line)]


def test_hosts_that_meet_an_empty_store_at_once_still_find_each_other(beats, host, monkeypatch):
    assign, others = crontabs.assign_families, []

    def assign_as_another_host_starts(*arguments):
        monkeypatch.setattr(crontabs, "assign_families", assign)
        others.append(host(OLD))
        return assign(*arguments)

    monkeypatch.setattr(crontabs, "assign_families", assign_as_another_host_starts)
    host(EDITS["same schedule and program"])
    assert summarise(beats.run_for(60)) == [(1, *others[0].line)]


def test_list_and_show_say_which_version_is_in_force(beats, host):
    edit = EDITS["same schedule and program"]
    first, second = host(OLD), host(edit)
    (old, old_version), (new, new_version) = first.line, second.line
    jobs = {job["name"]: job for job in second.control.list(match="backup")}
    assert (jobs[old]["state"], jobs[new]["state"], jobs[new]["next"]) == (
        "scheduled",
        "standby",
        None,
    )
    assert jobs[old]["versions"] == jobs[new]["versions"] == second.control.show(new)["versions"]
    assert [(v["version"], v["in_force"], bool(v["line"])) for v in jobs[new]["versions"]] == [
        (old_version, True, False),
        (new_version, False, True),
    ]
    first.edit(edit)
    beats.run_for(2)
    states = {
        job["name"]: (job["state"], job["versions"]) for job in second.control.list(match="backup")
    }
    assert states == {old: ("replaced", []), new: ("scheduled", [])}


def test_a_line_that_is_long_gone_is_no_ancestor_and_leaves_nothing(
    beats, host, store, redis_server
):
    only = host(OLD)
    only.edit("# No jobs.")
    beats.run_for(130)
    while sweep_beats(store):
        pass
    only.edit(EDITS["same schedule and program"])
    assert beats.run_for(5) == []
    redis_server.client.hincrby(store.key("meta"), "uptime", DAY)
    retire_jobs(store)
    assert redis_server.client.hkeys(store.key("crontab_lines")) == [only.line[0].encode()]
    assert redis_server.client.hlen(store.key("families")) == 1
