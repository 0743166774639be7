"""Whole crontab files. tests/crontabs holds single lines against Debian's own program."""

import re
import shlex
from itertools import islice

import pytest
from cronsim import CronSim

from celery_crond.schedule.crontab.mail import split_addresses
from celery_crond.schedule.crontab.reader import read_crontab
from celery_crond.schedule.entries import Defaults, read_entry
from celery_crond.schedule.slots import walk
from celery_crond.util.times import NEVER, to_datetime, to_ms
from tests.crontabs.files import load, save
from tests.crontabs.test_debian import generate_line
from tests.parsers.cases import (
    ODD_PIECES,
    chances,
    damage,
    in_any_case,
    is_refusal,
    result_or_refusal,
)

NOW = 1_800_000_000_000
SETTINGS = ["MAILTO=ops@example.com,root", "MAILFROM=cron", "CRON_TZ=Asia/Tokyo", "RANDOM_DELAY=5"]
OPTIONS = """
    timeout=1h30m retries=2 tags=db,nightly enabled=no each_host=yes lock=db on_busy=wait queue=ops
    exclude=2027-12-24 start=2027-01-01 catch_up=all catch_up_limit=5 notify=chat jitter=5m
    ping=https://example.com/a timezone=Europe/Berlin schedule=@hourly description=Dumps
""".split()


def write_fields(chance):
    """Only what Debian's cron and cronsim read alike."""

    def field(low, high):
        first, last = sorted(chance.sample(range(low, high + 1), 2))
        step = chance.randint(1, high + 10)
        spellings = [f"*/{step}", f"{first}-{last}/{step}", f"{first:02},{last}", f"{first}-{last}"]
        return chance.choice(["*", *spellings])

    return [field(*bounds) for bounds in ((0, 59), (0, 23), (1, 28), (1, 12), (0, 7))]


def read_jobs(text, has_users=False):
    """Each line's job or refusal, and the reader's own problems."""
    crontab = result_or_refusal(read_crontab, text, "file", has_users=has_users)
    read = [result_or_refusal(read_entry, li.name, li.entry, Defaults()) for li in crontab.lines]
    return read, crontab.problems


def test_time_fields_match_cronsim():
    for chance in chances(40):
        fields = " ".join(write_fields(chance))
        (job,), _ = read_jobs(f"{fields} true")
        theirs = list(map(to_ms, islice(CronSim(fields, to_datetime(NOW)), 5)))
        assert list(islice(walk(job.timing.slots(0), NOW, NEVER), len(theirs))) == theirs, fields


def test_a_file_means_the_same_in_each_layout(tmp_path):
    def meaning(text):
        jobs = load(save(tmp_path, text), timezone="UTC").jobs
        return {name: (job.entry, job.action.mail_to) for name, job in jobs.items()}

    for chance in chances(10):
        plain, other = [], []
        for number in range(4):
            setting, options = chance.choice(SETTINGS), chance.sample(OPTIONS, 3)
            words = [*write_fields(chance)[:4], "mon-fri"]
            plain += [setting, f"# crond: {' '.join(options)}", f"{' '.join(words)} job{number} -v"]
            blank = chance.choice([" ", "\t", " \t "])
            # Files that were joined have a byte order mark in the middle too.
            other += [chance.choice(["", "\ufeff"]) + setting.replace("=", f"{blank}={blank}")]
            other += chance.choice([[], [""], [blank, "# A comment"]])
            for key, _, value in (option.partition("=") for option in options):
                other += [in_any_case(chance, f"#{blank}crond:{blank}{key}") + f'="{value}"']
            other += [f"{blank}{in_any_case(chance, blank.join(words))}{blank}job{number} -v"]
        text = chance.choice(["\n", "\r\n"]).join(other)
        assert meaning(text) == meaning("\n".join(plain) + "\n"), text


def test_any_text_comes_through_an_options_quotes():
    for chance in chances(200):
        pieces = [piece for piece in ODD_PIECES if piece != "\n" and len(piece) < 10]
        text = "".join(chance.choices(pieces, k=6))
        crontab = f"# crond: description={shlex.quote(text)} retries=2\n@daily true"
        (line,) = read_crontab(crontab, "file", has_users=False).lines
        assert (line.entry["description"], line.entry["retries"]) == (text, 2)


def test_no_line_of_a_damaged_file_is_dropped_in_silence():
    for chance in chances(200):
        lines = [chance.choice(SETTINGS), f"# crond: {chance.choice(OPTIONS)}", "@daily root true"]
        lines.append(generate_line(chance))
        damaged = chance.randrange(len(lines))
        lines[damaged] = damage(chance, lines[damaged])
        text = "\n".join(lines)
        read, problems = read_jobs(text, has_users=chance.random() < 0.3)
        assert all(re.match(r"file:\d+: \S", problem) for problem in problems), text
        job_lines = re.findall(r"(?m)^[@\d*][^=\n]*$", text)
        assert len(read) + len(problems) >= len(job_lines), text
        assert not any(is_refusal(job) and not str(job) for job in read), text


@pytest.mark.parametrize(
    "template",
    ["# cron{}x", "@daily a # crond{}x", "#{}x", "A{}x", "A={}x", "* * * * * {}x", "MAILTO={}x"],
)
def test_a_very_long_line_takes_no_longer_than_its_length(template):
    for piece in (" ", "1", "1,", "\\", "a="):
        read, problems = read_jobs(template.format(piece * 30_000))
        assert len(read) + len(problems) <= 1


def test_each_word_of_mailto_is_used_or_named_and_none_can_add_a_header():
    for chance in chances(300):
        value = damage(chance, "ops@example.com, root o'neil+cron@example.org")
        usable, others = split_addresses(value)
        assert {*usable, *others} == set(value.replace(",", " ").split()), value
        assert all(re.fullmatch(r"[!-~]+", word) for word in usable), value
        assert not any(set(word) & set(':;<>"\\') or word[0] == "-" for word in usable), value
