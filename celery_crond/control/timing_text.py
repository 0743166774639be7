"""A timing as it is written, and in words."""

from functools import lru_cache

from cron_descriptor import ExpressionDescriptor, Options

from celery_crond.schedule.timing import Timing, TimingKind, read_timing
from celery_crond.util.times import format_duration, to_iso


def describe_timing(timing: Timing) -> tuple[str, str]:
    return _describe(timing.text)


@lru_cache(maxsize=16_384)
def _describe(text: str) -> tuple[str, str]:
    timing = read_timing(text)
    kind, rule = timing.kind, timing.rule
    if timing.is_cron:
        written, words = rule, _cron_in_words(rule, kind == TimingKind.CELERY_CRONTAB)
    elif kind in (TimingKind.EVERY, TimingKind.RELATIVE):
        written = f"every {format_duration(int(rule))}"
        words = written.capitalize()
        if kind == TimingKind.RELATIVE:
            words += ", rounded"
    elif kind == TimingKind.ONCE:
        written, words = "once", f"Once, at {to_iso(int(rule))}"
    elif kind == TimingKind.REBOOT:
        written, words = "@reboot", "Once per boot on each host"
    else:
        written = rule.partition(":")[0]
        words = (
            "When its is_due says so" if kind == TimingKind.IS_DUE else "When its trigger says so"
        )
    for word, bound in (("from", timing.start), ("until", timing.end)):
        if bound is not None:
            words += f", {word} {to_iso(bound, timing.zone or 'UTC')}"
    return written, words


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
