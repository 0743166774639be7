"""Reads the text of a crontab file as cron does."""

import re
from dataclasses import dataclass, field
from typing import Any

from celery_crond.errors import ConfigError
from celery_crond.schedule.crontab.identity import CrontabLine, digest_words, find_traits, name_line
from celery_crond.schedule.crontab.mail import read_mail_to, split_addresses
from celery_crond.schedule.crontab.options import OPTIONS_COMMENT, add_options, read_options
from celery_crond.schedule.crontab.slips import find_slips, looks_like_options
from celery_crond.schedule.crontab.time_fields import read_time_fields
from celery_crond.util.times import name_zone

_SETTING = re.compile(r"""("[^"=]*"|'[^'=]*'|[^\s=]*)[ \t]*=[ \t]*(.*)""")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_BEGINS_AS_A_SCHEDULE = re.compile(r"[@\d*~]|[hr]\b", re.IGNORECASE)
_COMMENTED_OUT_JOB = re.compile(r"#+\s*-?(@\w+\s|([\d*~hH][\d*~,/()-]*\s+){2}(\S+\s+){3})")
# The shell would expand these, and run whichever file comes first.
_WILDCARD_FIELD = re.compile(r"\*|\?(\s|$)")
# cronie's flag for mail only after a failure.
_MAIL_FLAG = re.compile(r"-n\s+")
_LONGEST_RANDOM_DELAY = 24 * 60


@dataclass
class Crontab:
    """Each problem and each notice begins with its file and its line."""

    lines: list[CrontabLine] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def read_crontab(text: str, path: str, *, has_users: bool) -> Crontab:
    reader = _Reader(path, has_users)
    for number, line in enumerate(text.split("\n"), 1):
        # Files that were joined can have a byte order mark in front of any line.
        reader.read(line.removeprefix("\ufeff").strip(), f"{path}:{number}")
    return reader.finish()


class _Reader:
    def __init__(self, path: str, has_users: bool) -> None:
        self._path, self._has_users = path, has_users
        self._crontab = Crontab()
        self._settings: dict[str, str] = {}
        self._delay_minutes = 0
        # Those of the comments above the next line, and where the last of them is.
        self._options: dict[str, Any] = {}
        self._options_at: str | None = None

    def read(self, line: str, where: str) -> None:
        try:
            if comment := OPTIONS_COMMENT.match(line):
                self._options = read_options(line[comment.end() :], self._options)
                self._options_at = where
            elif _COMMENTED_OUT_JOB.match(line):
                self._take_options()  # They are that job's, and must not pass to the next.
            elif not line or line.startswith("#"):
                self._refuse_stray_options()
                if looks_like_options(line):
                    self._notice(where, "this is a plain comment; options follow `# crond:`")
            elif setting := _SETTING.fullmatch(line):
                self._refuse_stray_options()
                self._read_setting(_unquote(setting[1]), setting[2], where)
            else:
                self._read_job(line, where, self._take_options())
        except ConfigError as error:
            self._crontab.problems.append(f"{where}: {error}")

    def finish(self) -> Crontab:
        self._refuse_stray_options()
        return self._crontab

    def _notice(self, where: str, text: str) -> None:
        self._crontab.notices.append(f"{where}: {text}")

    def _take_options(self) -> dict[str, Any]:
        options, self._options, self._options_at = self._options, {}, None
        return options

    def _refuse_stray_options(self) -> None:
        if self._options_at:
            cause = "a `# crond:` comment must stand directly above the line of its job"
            self._crontab.problems.append(f"{self._options_at}: {cause}")
            self._take_options()

    def _read_setting(self, name: str, written: str, where: str) -> None:
        if written.startswith(("'", '"')) and not _QUOTED.fullmatch(written):
            raise ConfigError("the value begins with a quote, so it must end at the next one")
        value = _unquote(_unquote(written))  # Debian's cron takes off two pairs.
        if name == "CRON_TZ" and value:
            name_zone(value)
        elif name == "RANDOM_DELAY":
            self._read_random_delay(value or "0", where)
        elif name in ("MAILTO", "MAILFROM") and (unusable := split_addresses(value)[1]):
            self._notice(where, f"{name} leaves out {unusable[0]!r:.80}, which is no address")
        if name:  # No program could read a variable that has no name.
            self._settings = {**self._settings, name: value}

    def _read_random_delay(self, value: str, where: str) -> None:
        is_valid = re.fullmatch(r"[0-9]{1,4}", value) and int(value) <= _LONGEST_RANDOM_DELAY
        self._delay_minutes = int(value) if is_valid else 0
        if not is_valid:
            limits = f"minutes from 0 to {_LONGEST_RANDOM_DELAY}"
            self._notice(where, f"RANDOM_DELAY is ignored, as it takes {limits}")

    def _read_job(self, line: str, where: str, options: dict[str, Any]) -> None:
        # Under cronie, a dash in front keeps the line out of the system's log.
        fields, rest = _split_off_time_fields(line.removeprefix("-").lstrip())
        if _WILDCARD_FIELD.match(rest):
            raise ConfigError("a crontab line has five time fields, and this one has more")
        user, written = _split_off_user(rest) if self._has_users else (None, rest)
        flag = _MAIL_FLAG.match(written)
        command, stdin = _split_at_percent(written[flag.end() :] if flag else written)
        if not command.strip():
            raise ConfigError(self._describe_missing_command(written))
        if user and "user" in options:
            raise ConfigError("this file has the user column, so `# crond:` takes no user")

        is_named = "name" in options
        name = options.pop("name") if is_named else name_line(fields, written, user)
        schedule, surprises = read_time_fields(fields, name)
        for surprise in (*surprises, *find_slips(rest, command, has_input=stdin is not None)):
            self._notice(where, surprise)
        entry: dict[str, Any] = {
            "shell": [self._settings.get("SHELL") or "/bin/sh", "-c", command],
            "schedule": schedule,
            "timezone": self._settings.get("CRON_TZ") or None,
            "env": self._settings,
            "stdin": stdin,
            "user": user,
        }
        if self._delay_minutes:
            entry["jitter"] = f"{self._delay_minutes}m"
        traits = find_traits(fields, command, stdin, user)
        entry = add_options(entry, options)
        mail_to = read_mail_to(self._settings, is_only_for_failures=flag is not None)
        self._crontab.lines.append(
            CrontabLine(where, name, is_named, entry, traits, digest_words(command), mail_to)
        )

    def _describe_missing_command(self, written: str) -> str:
        if written:
            return "the command is missing before the first %"
        expected = "a user and a command" if self._has_users else "a command"
        return f"the command is missing: a line has five time fields, then {expected}"


def _split_off_time_fields(line: str) -> tuple[str, str]:
    """Gives the fields or the nickname, in lower case and with single blanks, and what follows."""
    if not _BEGINS_AS_A_SCHEDULE.match(line):
        hint = "; leave out `export`" if line.startswith("export ") else ""
        raise ConfigError(f"this is neither a schedule nor a setting (NAME=value){hint}")
    count = 1 if line.startswith("@") else 5
    words = line.split(None, count)
    return " ".join(words[:count]).lower(), "".join(words[count:])


def _split_off_user(text: str) -> tuple[str, str]:
    words = text.split(None, 1)
    return "".join(words[:1]), "".join(words[1:])


def _split_at_percent(text: str) -> tuple[str, str | None]:
    """A command ends at its first bare `%`. The rest is its input, with each `%` a line break."""
    up_to_percent = re.match(r"(?:\\.?|[^\\%])*+", text)
    assert up_to_percent is not None
    command = re.sub(r"\\([\\%])", r"\1", up_to_percent[0])
    # In the input, cron leaves a doubled backslash as it is.
    stdin = re.sub(r"(?<!\\)%", "\n", text[up_to_percent.end() + 1 :]).replace("\\%", "%")
    if not stdin:
        return command, None
    return command, stdin.removesuffix("\n") + "\n"


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
