"""A timing as it is written, and in words."""

from datetime import UTC
from functools import lru_cache

from cron_descriptor import ExpressionDescriptor, Options

from celery_crond.control.rule_words import describe_rule
from celery_crond.schedule.exclusions import Exclusions
from celery_crond.schedule.rule_text import read_rule
from celery_crond.schedule.timing import Timing, TimingKind, read_timing
from celery_crond.util.times import find_zone, format_duration, to_datetime, to_iso

_MOST_EXCLUSIONS_NAMED = 3


def describe_timing(
    timing: Timing, zone_name: str, exclusions: Exclusions | None = None
) -> tuple[str, str]:
    written, words = _describe(timing.text, zone_name)
    if exclusions:
        days = [f"holidays in {region}" for region in exclusions.regions]
        days += [f"{a}" if a == b else f"{a} to {b}" for a, b in exclusions.ranges]
        words += f", except {', '.join(days[:_MOST_EXCLUSIONS_NAMED])}"
        if (more := len(days) - _MOST_EXCLUSIONS_NAMED) > 0:
            words += f" and {more} more"
    return written, words


@lru_cache(maxsize=16_384)
def _describe(text: str, zone_name: str) -> tuple[str, str]:
    timing = read_timing(text)
    kind, rule = timing.kind, timing.rule
    if timing.is_cron:
        written, words = rule, _cron_in_words(rule, kind == TimingKind.CELERY_CRONTAB)
    elif kind in (TimingKind.EVERY, TimingKind.RELATIVE):
        written = f"every {format_duration(int(rule))}"
        words = written.capitalize()
        if kind == TimingKind.RELATIVE:
            words += ", rounded"
    elif kind == TimingKind.RRULE:
        # With no start, what the rule leaves out of the time of day is 0.
        zone = UTC if timing.start is None else find_zone(timing.zone)
        written = f"RRULE:{rule}"
        words = describe_rule(read_rule(rule), to_datetime(timing.start or 0, zone))
    elif kind == TimingKind.SOLAR:
        event, latitude, longitude = rule.split()
        written = f"solar {event}"
        words = f"At {_name_solar_event(event)}, at latitude {latitude} and longitude {longitude}"
    elif kind == TimingKind.ONCE:
        written, words = "once", f"Once, at {to_iso(int(rule), zone_name)}"
    elif kind == TimingKind.REBOOT:
        written, words = "@reboot", "Once per boot on each host"
    elif kind == TimingKind.NO_SLOT:
        written, words = "@never", "Only by hand"
    else:
        written = rule.partition(":")[0]
        words = (
            "When its is_due says so" if kind == TimingKind.IS_DUE else "When its trigger says so"
        )
    for word, bound in (("from", timing.start), ("until", timing.end)):
        if bound is not None:
            words += f", {word} {to_iso(bound, zone_name)}"
    return written, words


def _name_solar_event(event: str) -> str:
    """`dawn_civil` is civil dawn."""
    words = event.split("_")
    return " ".join(words if event == "solar_noon" else reversed(words))


def _cron_in_words(text: str, both_days: bool) -> str:
    *time, month_day, month, week_day = text.upper().split()
    week_day = ",".join(f"{day[1:]}L" if day[0] == "L" else day for day in week_day.split(","))
    if both_days or "*" in (month_day[0], week_day[0]):
        return _in_words([*time, month_day, month, week_day])
    # The library words two day fields as if both had to match.
    by_date = _in_words([*time, month_day, month, "*"])
    by_weekday = _in_words([*time, "*", month, week_day]).replace("only on", "on")
    return f"{by_date}; also {by_weekday[:1].lower()}{by_weekday[1:]}"


def _in_words(fields: list[str]) -> str:
    options = Options()
    options.locale_code, options.use_24hour_time_format = "en_US", True
    try:
        return str(ExpressionDescriptor(" ".join(fields), options).get_description())
    except Exception:  # It knows less of the syntax than this package does.
        return " ".join(fields)
