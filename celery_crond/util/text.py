"""Makes users' text safe to show."""

import os
import re
import traceback
from collections.abc import Iterable

_LONGEST_TRACEBACK = 4000
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_URL_PASSWORD = re.compile(r'(://[^\s:/@"]*:)[^\s;]{1,500}@')
# Web services take a token in the place of the user's name.
_WEB_LOGIN = re.compile(r"""(?i)(https?://)[^\s/?#'"]{1,500}@""")
_SECRET_NAME = r"(?:passw(?:or)?d|pwd|secret|token|key)\w{0,20}"
_QUERY_SECRET = re.compile(rf"(?i)([?&][\w-]{{0,20}}{_SECRET_NAME}=)[^\s&;#'\"]+")
_BEFORE_SECRET = "|".join(
    [
        rf"{_SECRET_NAME}=",
        rf"{_SECRET_NAME}['\"]: ",
        rf"--[\w-]{{0,20}}{_SECRET_NAME} ",
        r"bearer ",
        r" (?:-u|--user) [^\s:]{1,100}:",
        r"\b(?:mysql|mariadb)[^;|&]{0,300}? (?-i:-p)",
        r"\bredis-cli[^;|&]{0,300}? -a ",
        r"\bsshpass (?-i:-p) ?",
    ]
)
_NAMED_SECRET = re.compile(rf"""(?i)({_BEFORE_SECRET})("[^"]*"|'[^']*'|[^\s&;]+)""")


def printable(text: object) -> str:
    """One line, with control characters spelled out so that no terminal acts on them."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def printable_lines(text: str) -> str:
    """The same for each of its lines. Tabs stay, and a carriage return ends a line."""
    lines = (line.rstrip("\r").split("\t") for line in re.split(r"\r?\n|\r(?!\Z)", text))
    return "\n".join("\t".join(map(printable, cells)) for cells in lines)


def redact(text: str) -> str:
    """Hides the passwords in URLs, and values that are named as secrets."""
    return _NAMED_SECRET.sub(r"\1***", hide_url_passwords(text))


def hide_url_passwords(text: str) -> str:
    for login in (_URL_PASSWORD, _WEB_LOGIN):
        text = login.sub(r"\1***@", text)
    return _QUERY_SECRET.sub(r"\1***", text)


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def mask_output(output: bytes, secrets: Iterable[str]) -> str:
    """A command's output as text, without these secrets and the passwords in URLs."""
    for secret in secrets:
        output = output.replace(os.fsencode(secret), b"***")
    return hide_url_passwords(output.decode(errors="replace"))


def describe_error(error: BaseException) -> str:
    try:
        detail = str(error)
    except Exception:
        detail = ""
    detail = detail[:4000].encode(errors="replace").decode()
    return redact(f"{type(error).__name__}: {detail}".removesuffix(": "))[:1000]


def describe_traceback(error: BaseException) -> str:
    """Its end, which says the most, with secrets masked."""
    text = "".join(traceback.format_exception(error))[-2 * _LONGEST_TRACEBACK :]
    return redact(text.encode(errors="replace").decode())[-_LONGEST_TRACEBACK:]


def describe_missing_extra(user: str, extra: str) -> str:
    return f"{user} needs the `{extra}` extra: pip install 'celery-crond[{extra}]'"
