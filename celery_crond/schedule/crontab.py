"""Reads the text of a crontab file as cron does."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.schedule.cron_fields import NICKNAMES
from celery_crond.util.fingerprint import exact_digest
from celery_crond.util.times import name_zone

_SETTING = re.compile(r"""("[^"=]+"|'[^'=]+'|[^\s=@*]+)[ \t]*=[ \t]*(.*)""")
_ASSIGNMENT = re.compile(r"""\b\w+=("[^"]*"|'[^']*'|\S*)""")
_NOT_THE_PROGRAM = re.compile(r"cd|test|\[+|\.|source|export|set|sleep|command|if|for|while|\W*")
_PASSES_ON = re.compile(r"then|do|exec|nice|nohup|time|[{(!]")


@dataclass(frozen=True, repr=False)
class CrontabLine:
    """A line that declares a job."""

    where: str
    name: str
    entry: dict[str, Any]


@dataclass
class Crontab:
    lines: list[CrontabLine] = field(default_factory=list)
    problems: list[tuple[str, str]] = field(default_factory=list)
    wants_mail: bool = False


def read_crontab(text: str, path: str, *, has_users: bool) -> Crontab:
    crontab = Crontab()
    settings: dict[str, str] = {}
    for number, raw in enumerate(text.split("\n"), 1):
        line, where = raw.strip(), f"{path}:{number}"
        if not line or line.startswith("#"):
            continue
        try:
            if setting := _SETTING.fullmatch(line):
                name, value = _unquote(setting[1]), _unquote(setting[2])
                if name == "CRON_TZ" and value:
                    name_zone(value)
                settings = {**settings, name: value}
            else:
                crontab.lines.append(_read_job(line, where, settings, has_users))
                crontab.wants_mail |= bool(settings.get("MAILTO"))
        except ConfigError as error:
            crontab.problems.append((where, str(error)))
    return crontab


def number_twins(lines: Iterable[CrontabLine]) -> list[CrontabLine]:
    """Cron runs a line twice if it stands twice, so each copy gets a name of its own."""
    by_name = defaultdict(list)
    for line in lines:
        by_name[line.name].append(line)
    return [
        CrontabLine(line.where, f"{name}-{number}" if number > 1 else name, line.entry)
        for name, twins in by_name.items()
        for number, line in enumerate(sorted(twins, key=lambda twin: exact_digest(twin.entry)), 1)
    ]


def _read_job(line: str, where: str, settings: dict[str, str], has_users: bool) -> CrontabLine:
    is_nickname = line.startswith("@")
    if not is_nickname and not re.match(r"[\d*]|[hr]\b", line, re.IGNORECASE):
        raise ConfigError("this is neither a schedule nor a setting (NAME=value)")
    time_fields = 1 if is_nickname else 5
    fields_before_command = time_fields + 1 if has_users else time_fields
    words = line.split(None, fields_before_command)
    if len(words) <= fields_before_command:
        expected = "a user and a command" if has_users else "a command"
        raise ConfigError(f"the command is missing: a line has five time fields, then {expected}")
    schedule = " ".join(words[:time_fields]).lower()
    command, stdin = _split_at_percent(words[-1])
    if not command.strip():
        raise ConfigError("the command is missing before the first %")
    user = words[-2] if has_users else None
    entry = {
        "shell": [settings.get("SHELL") or "/bin/sh", "-c", command],
        "schedule": schedule,
        "timezone": settings.get("CRON_TZ") or None,
        "env": settings,
        "stdin": stdin,
        "user": user,
    }
    identity = exact_digest([NICKNAMES.get(schedule, schedule), command.split(), stdin, user])
    return CrontabLine(where, f"{_program(command)}-{identity[:8]}", entry)


def _split_at_percent(text: str) -> tuple[str, str | None]:
    """A command ends at its first bare `%`. The rest is its input, with each `%` a line break."""
    parts = [""]
    for token in re.findall(r"\\.|%|[^\\%]+|\\", text):
        if token == "%":
            parts.append("")
        else:
            parts[-1] += "%" if token == "\\%" else token
    command, stdin = parts[0], "\n".join(parts[1:])
    if not stdin:
        return command, None
    return command, stdin.removesuffix("\n") + "\n"


def _program(command: str) -> str:
    """The name of the program that a command runs, without arguments: they may be secrets."""
    for step in re.split(r"&&|\|\||[;|]", _ASSIGNMENT.sub("", command[:1000])):
        words = [word for word in step.split() if not _PASSES_ON.fullmatch(word)]
        if words and not _NOT_THE_PROGRAM.fullmatch(words[0]):
            return re.sub(r"[^\w.-]", "", words[0].rpartition("/")[2]).lstrip("-")[:40] or "job"
    return "job"


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
