"""A recurrence rule in a time zone."""

from functools import lru_cache

from celery_crond.errors import ConfigError
from celery_crond.schedule.rule_days import LAST_YEAR
from celery_crond.schedule.rule_pattern import RulePattern
from celery_crond.schedule.rule_text import read_rule
from celery_crond.schedule.wall_clock import WALL_DAY, WallClockSlots, to_wall
from celery_crond.util.times import find_zone


@lru_cache(maxsize=16_384)
def rule_slots(text: str, zone_name: str, start: int | None, first_seen: int) -> WallClockSlots:
    """With no `start`, the rule starts at midnight before its first match after `first_seen`."""
    rule, zone = read_rule(text), find_zone(zone_name)
    if start is not None:
        return WallClockSlots(RulePattern(rule, to_wall(start, zone)), zone)
    seen = to_wall(first_seen, zone)
    first = RulePattern(rule._replace(interval=1), 0).first_from(seen + 1) or seen
    return WallClockSlots(RulePattern(rule, first - first % WALL_DAY), zone)


def check_rule(text: str, zone_name: str, start: int | None) -> None:
    rule = read_rule(text)
    if start is None and rule.times:
        raise ConfigError("COUNT counts from the rule's start, so the entry needs the key start")
    if start is None and rule.takes_day_from_start:
        raise ConfigError("the rule names no day: add BYDAY or BYMONTHDAY, or the key start")
    if not rule_slots(text, zone_name, start, 0).has_any():
        raise ConfigError(f"that date never comes: the rule matches nothing up to {LAST_YEAR}")
