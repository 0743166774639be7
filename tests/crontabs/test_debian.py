"""Generated lines, held against what Debian's `crontab -n` says of them."""

import random
import re
import subprocess
from collections import Counter

import pytest

from celery_crond.sources.configuration import load_catalog
from tests.crontabs.files import make_settings, save
from tests.project.manual import PAGES, section
from tests.support.fetch import from_debian

pytestmark = pytest.mark.slow

LINES = 5000
FIELDS = [(0, 59, ""), (0, 23, ""), (1, 31, ""), (1, 12, "jan FEB Dec"), (0, 7, "sun Mon FRI sat")]
RARE_ITEMS = "? L LW 15W 5L L5 H H(0-5) H/2 R ~ 1~5 ~5 2~ 5#3 monday january 1- -1 a 1.5 *5 1-2-3"
COMMANDS = ["true", r"date +\%F", "cat%in%put", "echo a=b # c", "-n true", "-x", "7z a", "é"]
RARE_COMMANDS = ["", "%input", "* echo", "? echo", "1-5 echo"]
NICKNAMES = "@reboot @yearly @annually @monthly @weekly @daily @midnight @hourly @DAILY @never @oft"
NAMES = ["A", "a.b", "'a b'", '"A"', "5", "*", "@x", "", "a b", "RANDOM_DELAY"]
VALUES = ["b", " b c ", '""', "' b '", '"b" c', "'b", 'b"', "=", "#", ""]

# What Debian refuses and this package takes, each by how the manual's list writes it.
EXTENSIONS = {
    "`L`": r"(?i)[\s,](l|lw|\d+w|\w+l|l\w+)[\s,]",
    "`H`": r"(?i)(^|[\s,])h\b",
    "`?`": r"\s\?\s",
    "`5/15`": r"(^|[\s,])\w+/\d",
    "`monday`": r"monday|january",
    "`~`": r"~",
    "`-`": r"^\s*-",
    "`@never`": r"@never",
    "`@DAILY`": r"@DAILY",
    "`NAME=`": r"=\s*$",
}
# What Debian takes and this package refuses, each by its message and by the manual's word for it.
REFUSALS = {
    "the command is missing": "no command",
    "five time fields, and this one has more": "`?`",
}


def generate_item(chance, low, high, names):
    def value():
        if names and chance.random() < 0.3:
            return chance.choice(names.split())
        number = chance.randint(low, high) if chance.random() < 0.98 else high + 1
        return f"{number:0{chance.choice((1, 1, 2))}}"

    if chance.random() < 0.04:
        return chance.choice(RARE_ITEMS.split())
    step = chance.choice(["", "", "", "/2", "/7", f"/{chance.randint(0, 120)}"])
    return chance.choice([f"*{step}", f"{value()}-{value()}{step}", value(), value() + step[:2]])


def generate_line(chance):
    def blank():
        return chance.choice([" ", " ", "\t", "  "])

    kind = chance.random()
    if kind < 0.05:
        return chance.choice(NAMES) + chance.choice(["=", " = "]) + chance.choice(VALUES)
    if kind < 0.1:
        times = [chance.choice(NICKNAMES.split())]
    else:
        times = [
            ",".join(generate_item(chance, *field) for _ in range(chance.choice((1, 1, 1, 2))))
            if chance.random() < 0.5
            else "*"
            for field in FIELDS
        ]
    command = chance.choice(COMMANDS if chance.random() < 0.95 else RARE_COMMANDS)
    return chance.choice(["", blank()]) + "".join(word + blank() for word in times) + command


def ask_debian(folder, lines):
    """In a mount namespace, as even a check makes the system's spool folder and writes there."""
    program = from_debian("cron") / "usr/bin/crontab"
    for number, line in enumerate(lines):
        save(folder, f"{line}\n", f"{number:05}")
    script = """
        mount -t tmpfs none /var/spool && mkdir -p /var/spool/cron/crontabs || exit
        for file in *; do "$0" -n "$file" 2>/dev/null; echo $?; done
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, program]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return [code == "0" for code in done.stdout.split()]


def test_what_debian_accepts_is_accepted_and_each_difference_is_in_the_manual(tmp_path):
    chance = random.Random(14)
    lines = [generate_line(chance) for _ in range(LINES)]
    verdicts = ask_debian(tmp_path / "lines", lines)
    path = save(tmp_path, "".join(f"{line}\n" for line in lines))
    problems = load_catalog(make_settings(path, timezone="UTC")).problems
    causes = dict(problem.removeprefix(f"{path}:").split(": ", 1) for problem in problems)

    seen, unexplained = Counter(), []
    for number, (line, is_debians) in enumerate(zip(lines, verdicts, strict=True), 1):
        cause = causes.get(str(number))
        if is_debians == (cause is None):
            reasons = ["both accept" if is_debians else "both refuse"]
        elif is_debians:
            reasons = [word for message, word in REFUSALS.items() if message in cause]
        else:
            reasons = [word for word, pattern in EXTENSIONS.items() if re.search(pattern, line)]
        seen.update(reasons)
        if not reasons:
            unexplained.append((line, cause))
    assert unexplained == []
    assert min(seen["both accept"], seen["both refuse"]) > LINES / 20, seen
    listed = section(PAGES["docs/reference/crontabs.md"], "Where the syntax differs")
    assert [word for word in (*EXTENSIONS, *REFUSALS.values()) if word not in listed] == []
    assert [word for word in (*EXTENSIONS, *REFUSALS.values()) if not seen[word]] == []
