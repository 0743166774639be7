"""Seeded cases for the parsers. `MORE_CASES=100` gives each test a hundred times as many."""

import os
import random
import time

from celery_crond import ConfigError
from celery_crond.schedule.entries import Defaults, read_entry

# In seconds of CPU, for one input. A parser needs milliseconds.
PATIENCE = 2
ODD_PIECES = [
    *" \t\r\n,;:=-+/*#%\\'\"().?~@_",
    *["\0", "\xa0", "\ufeff", "\udc80", "é", "İ", "ß", "٣", "²"],
    *["0", "00", "7", "31", "60", "366", "9999", "9" * 30, "9" * 5000, "1e9", "nan"],
]


def chances(count):
    """Each case has a seed of its own, so a longer run begins with the cases of a shorter one."""
    return map(random.Random, range(count * int(os.environ.get("MORE_CASES", "1"))))


def damage(chance, text):
    """Adds, drops, replaces or repeats a few pieces."""
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(text))
        end = start + chance.choice([0, 0, 1, 1, 4])
        piece = chance.choice(["", text[start:end] * 2, *chance.sample(ODD_PIECES, 3)])
        text = text[:start] + piece + text[end:]
    return text


def in_any_case(chance, text):
    return "".join(chance.choice([letter.lower(), letter.upper()]) for letter in text)


def result_or_refusal(read, *arguments, **keywords):
    """Any other exception fails the test, and so does a slow answer."""
    began = time.thread_time()
    try:
        outcome = read(*arguments, **keywords)
    except ConfigError as refusal:
        outcome = refusal
    except Exception as error:
        error.add_note(f"The input was {arguments!r:.500} {keywords!r:.500}")
        raise
    assert time.thread_time() - began < PATIENCE, f"{arguments!r:.500} {keywords!r:.500}"
    return outcome


def is_refusal(outcome):
    return isinstance(outcome, ConfigError)


def job(schedule="@daily", **keys):
    """Not through a catalog, which would turn any exception into a refusal."""
    return read_entry("a", {"task": "t", "schedule": schedule, **keys}, Defaults())
