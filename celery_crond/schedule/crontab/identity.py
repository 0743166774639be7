"""What names a crontab line, and what shows that one line is an edit of another."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from celery_crond.schedule.cron_fields import NICKNAMES
from celery_crond.schedule.crontab.mail import MailTo
from celery_crond.util.fingerprint import digest, exact_digest

_ASSIGNMENT = re.compile(r"""\b\w+=("[^"]*"|'[^']*'|\S*)""")
_NOT_THE_PROGRAM = re.compile(r"cd|test|\[+|\.|source|export|set|sleep|command|if|for|while|\W*")
_PASSES_ON = re.compile(r"then|do|exec|nice|nohup|time|[{(!]")
_OPTION_OR_REDIRECTION = re.compile(r"-|\d?[<>]|[&|]>?$")
_DIGEST_BYTES, _WORD_DIGEST_BYTES = 6, 2
_LONGEST_COMPARED = 1000


class Traits(NamedTuple):
    """Digests of what may stay the same through an edit, the most telling first."""

    schedule_and_command: str
    command: str
    # With the words up to the first option, as in `python manage.py report`.
    schedule_and_subcommand: str
    schedule_and_program: str


@dataclass(frozen=True, repr=False)
class CrontabLine:
    """A line that declares a job."""

    where: str
    name: str
    # Whether a comment gives it that name.
    is_named: bool
    entry: dict[str, Any]
    traits: Traits
    # A digest of each word of its command, by which lines with the same traits are told apart.
    words: str
    mail_to: MailTo | None

    @cached_property
    def version(self) -> str:
        """Changes with the line, its options and the settings above it."""
        return _short_digest(self.entry)


def name_line(schedule: str, written: str, user: str | None) -> str:
    """`written` is the rest of the line. A job's history goes by its name, so this must not change.

    That is why it undoes no escape but that of `%`, which is less than cron does.
    """
    parts = [""]
    for token in re.findall(r"\\.|%|[^\\%]+|\\", written):
        if token == "%":
            parts.append("")
        else:
            parts[-1] += "%" if token == "\\%" else token
    command, rest = parts[0], "\n".join(parts[1:])
    stdin = rest.removesuffix("\n") + "\n" if rest else None
    identity = exact_digest([NICKNAMES.get(schedule, schedule), command.split(), stdin, user])
    return f"{_program(command)}-{identity[:8]}"


def number_twins(lines: Iterable[CrontabLine]) -> list[CrontabLine]:
    """Cron runs a line twice if it stands twice, so each copy gets a name of its own."""
    by_name = defaultdict(list)
    for line in lines:
        by_name[line.name].append(line)
    numbered = []
    for name, twins in by_name.items():
        if len(twins) == 1 or any(twin.is_named for twin in twins):
            numbered += twins
        else:
            first, *others = sorted(twins, key=lambda twin: exact_digest(twin.entry))
            numbered.append(first)
            numbered += [replace(twin, name=f"{name}-{n}") for n, twin in enumerate(others, 2)]
    return numbered


def find_traits(schedule: str, command: str, stdin: str | None, user: str | None) -> Traits:
    schedule, words = NICKNAMES.get(schedule, schedule), command.split()
    subcommand = list(takewhile(lambda word: not _OPTION_OR_REDIRECTION.match(word), words))
    return Traits(
        schedule_and_command=_short_digest([schedule, words, stdin, user]),
        command=_short_digest([words, stdin]),
        schedule_and_subcommand=_short_digest([schedule, subcommand]),
        schedule_and_program=_short_digest([schedule, _program(command)]),
    )


def digest_words(command: str) -> str:
    """Each is too short to give its word away, which may be a secret."""
    words = dict.fromkeys(re.findall(r"\w+", command[:_LONGEST_COMPARED]))
    return " ".join(digest(word, _WORD_DIGEST_BYTES) for word in words)


def _program(command: str) -> str:
    """The name of the program that a command runs, without arguments: they may be secrets."""
    for step in re.split(r"&&|\|\||[;|]", _ASSIGNMENT.sub("", command[:1000])):
        words = [word for word in step.split() if not _PASSES_ON.fullmatch(word)]
        if words and not _NOT_THE_PROGRAM.fullmatch(words[0]):
            return re.sub(r"[^\w.-]", "", words[0].rpartition("/")[2]).lstrip("-")[:40] or "job"
    return "job"


def _short_digest(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True), _DIGEST_BYTES)
