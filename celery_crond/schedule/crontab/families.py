"""Sorts crontab lines into families. A family is a line and its edits, of which one runs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from celery_crond.schedule.crontab.identity import CrontabLine, Traits


class KnownLine(NamedTuple):
    """What the fleet remembers of a line that some host has had."""

    family: str
    traits: Traits
    is_named: bool
    # Among the lines of its host's files.
    position: int
    is_in_force: bool = False
    # Whether beats have run on without it, so that a line like it is new and no edit.
    is_withdrawn: bool = False


def assign_families(
    lines: Sequence[CrontabLine], known: Mapping[str, KnownLine], new_family: Callable[[], str]
) -> dict[str, str]:
    """Gives the family of each line by its name. Lines that stand together never share one."""
    families: dict[str, str] = {}
    taken: set[str] = set()

    def assign(name: str, family: str) -> None:
        if name not in families and family not in taken:
            families[name] = family
            taken.add(family)

    familiar = [line.name for line in lines if line.name in known]
    for name in sorted(familiar, key=lambda name: not known[name].is_in_force):
        if not known[name].is_withdrawn:
            assign(name, known[name].family)
    elsewhere = sorted(
        (line for line in known.values() if not line.is_withdrawn), key=lambda line: line.position
    )
    for trait in Traits._fields:
        newcomers = [line for line in lines if line.name not in families]
        departed = [line for line in elsewhere if line.family not in taken]
        for name, family in _pair_up(newcomers, departed, trait):
            assign(name, family)
    for name in familiar:
        assign(name, known[name].family)
    for line in lines:
        if line.name not in families:
            families[line.name] = new_family()
    return families


def _pair_up(
    newcomers: Sequence[CrontabLine], departed: Sequence[KnownLine], trait: str
) -> list[tuple[str, str]]:
    """Names with families, for lines that have the trait in common. Several go by their order."""
    candidates: dict[str, dict[str, KnownLine]] = defaultdict(dict)
    for old in departed:
        candidates[getattr(old.traits, trait)][old.family] = old
    pairs = []
    for line in newcomers:
        alike = candidates[getattr(line.traits, trait)]
        for old in alike.values():
            # Two names say that these are two jobs, unless nothing but the name differs.
            if not (line.is_named and old.is_named) or trait == "schedule_and_command":
                pairs.append((line.name, alike.pop(old.family).family))
                break
    return pairs
