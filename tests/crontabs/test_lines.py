"""What a crontab line means: its time fields, its command, its options and its zone."""

import time
from datetime import UTC, datetime

import pytest

from celery_crond import ScheduleError
from celery_crond.cli.standalone import make_app
from celery_crond.schedule.crontab.options import OPTIONS
from celery_crond.schedule.slots import walk
from celery_crond.schedule.spec import JobSpec
from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog
from celery_crond.util.times import DAY, to_datetime, to_ms
from tests.crontabs.files import load, save

pytestmark = pytest.mark.untimed
# A Friday.
NEW_YEAR = to_ms(datetime(2027, 1, 1, tzinfo=UTC))


@pytest.fixture
def read(tmp_path):
    """Gives the one job of a crontab, and the file's notices."""

    def read(text, **conf):
        catalog = load(save(tmp_path, text + "\n"), **conf)
        (job,) = catalog.jobs.values()
        return job, [notice.removeprefix(f"{tmp_path}/crontab:") for notice in catalog.notices]

    return read


@pytest.fixture
def refusal(tmp_path):
    def refusal(text, **conf):
        with pytest.raises(ScheduleError) as raised:
            load(save(tmp_path, text + "\n"), **conf)
        (problem,) = raised.value.problems
        return problem.removeprefix(f"{tmp_path}/crontab:")

    return refusal


@pytest.fixture
def machine_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda zone: (patch.setenv("TZ", zone), time.tzset())
    time.tzset()


def first_slots(job, count=3):
    slots = walk(job.timing.slots(0), NEW_YEAR - 1, NEW_YEAR + 4000 * DAY)
    return [
        f"{to_datetime(slot):%m-%d %H:%M}" for slot, _ in zip(slots, range(count), strict=False)
    ]


@pytest.mark.parametrize(
    ("fields", "slots", "notice"),
    [
        ("0 6 */100,1-7 * mon", ["01-04 06:00", "02-01 06:00", "03-01 06:00"], "matches only 1"),
        ("*/90 * * * *", ["01-01 00:00", "01-01 01:00", "01-01 02:00"], "matches only 0"),
        ("0 22-2 * * *", [], "22-2 runs backwards"),
        ("0 5,22-2 * * *", ["01-01 05:00", "01-02 05:00", "01-03 05:00"], "22-2 runs backwards"),
        ("0 0 * * mon-sun", [], "mon-sun runs backwards"),
        ("0 0 9 * fri-mon", ["01-09 00:00", "02-09 00:00", "03-09 00:00"], "runs backwards"),
        ("0 0 9-3 * sat", ["01-02 00:00", "01-09 00:00", "01-16 00:00"], "runs backwards"),
        ("0 0 30 2 *", [], "runs only by hand"),
        ("0 5.30 * * *", ["01-01 05:00", "01-02 05:00", "01-03 05:00"], "ignores the '.30'"),
        ("0 0 * * 5#3", ["01-15 00:00", "02-19 00:00", "03-19 00:00"], "ignores the #"),
        ("*/60 0 * * 5-7", ["01-01 00:00", "01-02 00:00", "01-03 00:00"], None),
        ("0 0 L * *", ["01-31 00:00", "02-28 00:00", "03-31 00:00"], None),
        ("-0 5 * * *", ["01-01 05:00", "01-02 05:00", "01-03 05:00"], None),
        ("@never", [], None),
    ],
)
def test_time_fields_mean_what_they_do_under_cron_and_a_surprise_gets_a_notice(
    read, fields, slots, notice
):
    job, notices = read(f"{fields} true")
    assert first_slots(job) == slots
    assert (
        any(text.startswith("1: ") and notice in text for text in notices)
        if notice
        else not notices
    )


@pytest.mark.parametrize("system", [False, True])
@pytest.mark.parametrize("fields", ["*/30 * * * * *", "0 0 12 * * ?", "0 0 2 * * */2", "@daily *"])
def test_a_sixth_time_field_that_the_shell_would_expand_is_refused(refusal, fields, system):
    assert refusal(f"{fields} root echo hi", system=system).startswith(
        "1: a crontab line has five time fields"
    )


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("0 0 2 * * 1-5 backup.sh", "looks like a sixth"),
        ("0 2 * * * 7z a backup.7z", None),
        ("@daily tar czf x-$(date +%F).tgz .", "ends at its first %"),
        ("@daily date +%F", "ends at its first %"),
        ("@daily printf '%s' x", "ends at its first %"),
        ("@daily curl http://shop.example/a%20b", "ends at its first %"),
        ("@daily mail -s 'Hello' ops%Good morning", None),
        ("# crond name=x\n@daily true", "a plain comment"),
        ("## crond: name=x\n@daily true", "a plain comment"),
        ("# cron: timeout=5m\n@daily true", "a plain comment"),
        ("# cron runs this\n@daily true", None),
        ("@daily true # crond: name=x", "on a line of its own"),
    ],
)
def test_what_is_valid_and_most_likely_a_slip_gets_a_notice(read, text, notice):
    _, notices = read(text)
    assert [notice in found for found in notices] == ([True] if notice else [])


@pytest.mark.parametrize(
    ("written", "command", "stdin"),
    [
        (r"printf '\%s\n' 'a\\b'", r"printf '%s\n' 'a\b'", None),
        (r"cat \\%in\\put\%%", "cat \\", "in\\\\put%\n"),
        (r"cat%a\\%b", "cat", "a\\%b\n"),
        ("-n report --all", "report --all", None),
    ],
)
def test_a_command_loses_the_escapes_and_the_flag_that_cron_takes_off(
    read, written, command, stdin
):
    job, _ = read(f"@daily {written}")
    assert (job.action.script, job.action.stdin) == (command, stdin)


def test_cronies_chance_comes_from_the_jobs_name(tmp_path):
    text = "RANDOM_DELAY=45\n" + "".join(f"~ 2~4 * * mon~fri job{n}\n" for n in range(60))
    jobs, again = (load(save(tmp_path, text)).jobs.values() for _ in range(2))
    assert [(job.timing, job.policy) for job in jobs] == [(job.timing, job.policy) for job in again]
    minutes, hours, _, _, days = map(
        set, zip(*(job.timing.rule.split() for job in jobs), strict=True)
    )
    assert (len(minutes) > 20, hours, days) == (True, set("234"), set("12345"))
    delays = {job.policy.delay for job in jobs}
    assert len(delays) == 60 and 30 * 60_000 < max(delays) < 45 * 60_000


def test_a_setting_that_cron_ignores_or_refuses_is_named(read, refusal):
    job, notices = read("RANDOM_DELAY=soon\n@daily true")
    assert job.policy.delay == 0 and notices[0].startswith("1: RANDOM_DELAY is ignored")
    assert refusal('A="b" c').startswith("1: the value begins with a quote")


def test_lines_keep_the_names_that_release_0_1_0_gave_them(tmp_path):
    text = r"""
        0 2 * * * cd /srv && /opt/bin/backup.sh --gzip
        # crond: timeout=1h
        @daily nice -n 19 python3 manage.py send_digest
        0 22-2 * * * printf '\%s\n' 'a\\b'
        5 4 * * * cat%one\\%two%
        5 4 * * * -n report
        CRON_TZ=Asia/Tokyo
        @hourly twin
        CRON_TZ=Europe/Berlin
        @hourly twin
    """
    assert [(name, job.zone) for name, job in load(save(tmp_path, text)).jobs.items()] == [
        ("backup.sh-4a379b96", "UTC"),
        ("n-a83a36e5", "UTC"),
        ("printf-d50df953", "UTC"),
        ("cat-159e3411", "UTC"),
        ("n-ed668fca", "UTC"),
        ("twin-1a60b433", "Asia/Tokyo"),
        ("twin-1a60b433-2", "Europe/Berlin"),
    ]


def test_a_comment_gives_the_line_below_it_entry_keys(read):
    job, _ = read(
        "# The nightly dump.\n"
        "# crond: name=backup timeout=15m retries=2 each_host=yes\n"
        "#CROND:\tTags=db,nightly description='All of it' queue=ops lock=db on-busy=WAIT\n"
        "# crond: exclude=2027-12-24,2027-12-31 catch_up=all timezone=Asia/Tokyo\n"
        "0 2 * * * backup.sh"
    )
    assert (job.name, job.action.timeout, job.rules.retries) == ("backup", 900_000, 2)
    assert (job.policy.each_host, job.policy.catch_up, job.zone) == (True, "all", "Asia/Tokyo")
    assert (job.tags, job.description) == (("db", "nightly"), "All of it")
    assert (job.options, job.action.lock.name, job.action.lock.on_busy) == (
        {"queue": "ops"},
        "db",
        "wait",
    )
    assert len(job.policy.exclusions.written) == 2


def test_each_option_is_an_entry_key_or_stands_for_a_part_of_one():
    assert OPTIONS.keys() - JobSpec.__annotations__.keys() == {"queue", "on_busy"}


def test_the_options_of_a_line_that_is_commented_out_go_with_it(read):
    job, _ = read("# crond: name=backup enabled=no\n# 0 2 * * * backup.sh\n0 3 * * * report")
    assert job.name.startswith("report-") and job.timing.is_enabled


@pytest.mark.parametrize(
    ("comment", "problem"),
    [
        ("timeuot=15m", "2: `# crond:` has no key 'timeuot' (did you mean 'timeout'?)"),
        ("shell=ls", "2: `# crond:` has no key 'shell'; the keys are name, "),
        ("timeout 15m", "2: timeout has no value"),
        ("retries=two", "2: retries takes a whole number"),
        ("each_host=maybe", "2: each_host takes yes or no"),
        ("name=a name=b", "2: name is given twice"),
        ("description='open", "2: the `# crond:` comment can't be read: no closing quotation"),
        ("description=" + "x" * 20_000, "2: a `# crond:` comment has at most"),
        ("name=a\n", "2: a `# crond:` comment must stand directly above"),
        ("name=a\nPATH=/bin", "2: a `# crond:` comment must stand directly above"),
        ("name=a\n# off for now: 0 2 * * * a.sh", "2: a `# crond:` comment must stand directly"),
        ("description=The dump", "2: write each option as KEY=VALUE, and a value with blanks in"),
        ("name=a, retries=2", "2: the value of name ends with a comma"),
        ("timeout=soon", "3: timeout must be seconds"),
        ("lock=no on_busy=wait", "3: on_busy needs a lock"),
        ("name=a\n@hourly other\n# crond: name=a", "5: another job is named 'a'"),
        ("name=taken", "3: another job is named 'taken'"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_option_is_an_error_with_the_file_and_the_line(refusal, comment, problem):
    entries = {"taken": {"task": "work", "schedule": 60}}
    found = refusal(f"A=1\n# crond: {comment}\n@daily true", beat_schedule=entries)
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("machine", "setting"),
    [
        ("Europe/Stockholm", ""),
        ("Europe/London", ""),
        ("Europe/Stockholm", "TZ=UTC"),
        ("UTC", "TZ=Europe/Stockholm"),
        ("UTC", "TZ=CET-1CEST"),
    ],
)
def test_a_file_that_gives_no_zone_is_refused_unless_all_around_it_is_utc(
    read, refusal, machine_zone, machine, setting
):
    machine_zone(machine)
    problem = refusal(f"{setting}\n0 7 * * * true\n0 8 * * * true")
    assert problem.startswith("2: ") and "CRON_TZ" in problem and "--timezone" in problem
    assert read(f"{setting}\nCRON_TZ=Asia/Tokyo\n0 7 * * * true")[0].zone == "Asia/Tokyo"
    assert read(f"{setting}\n0 7 * * * true", timezone="UTC")[0].zone == "UTC"
    assert read(f"{setting}\n@reboot true")[1] == []


def test_utc_under_any_name_is_no_doubt_and_the_programs_option_settles_one(
    read, machine_zone, tmp_path
):
    machine_zone("Etc/UTC")
    assert read("TZ=:Etc/UTC\n0 7 * * * true")[0].zone == "UTC"
    machine_zone("Europe/Stockholm")

    def problems(zone):
        url = f"redis+socket://{tmp_path}/unused"
        app = make_app(url, [tmp_path / "crontab"], [], "crond", zone, None, None)
        return load_catalog(Settings(app)).problems

    assert (len(problems(None)), problems("UTC")) == (1, [])
