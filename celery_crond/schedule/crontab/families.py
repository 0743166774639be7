"""Sorts crontab lines into families. A family is a line and its edits, of which one runs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from celery_crond.schedule.crontab.identity import CrontabLine, Traits

# A word that more of the alike lines have says nothing about which is which.
_MOST_SHARING_A_WORD = 20


class KnownLine(NamedTuple):
    """What the fleet remembers of a line that some host has had."""

    family: str
    traits: Traits
    words: str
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
    assignment = _Assignment()
    familiar = [line.name for line in lines if line.name in known]
    for name in sorted(familiar, key=lambda name: not known[name].is_in_force):
        if not known[name].is_withdrawn:
            assignment.offer(name, known[name].family)
    current = [old for old in known.values() if not old.is_withdrawn]
    current.sort(key=lambda old: old.position)
    for trait in Traits._fields:
        _match_edits(assignment, lines, current, trait)
    for name in familiar:
        assignment.offer(name, known[name].family)
    return {line.name: assignment.families.get(line.name) or new_family() for line in lines}


class _Assignment:
    def __init__(self) -> None:
        self.families: dict[str, str] = {}
        self._taken: set[str] = set()

    def offer(self, name: str, family: str) -> None:
        """Nothing happens if the line has a family, or the family has a line."""
        if name not in self.families and family not in self._taken:
            self.families[name] = family
            self._taken.add(family)

    def free_lines(self, lines: Sequence[CrontabLine]) -> list[CrontabLine]:
        return [line for line in lines if line.name not in self.families]

    def free_known(self, known: Sequence[KnownLine]) -> list[KnownLine]:
        return [old for old in known if old.family not in self._taken]


def _match_edits(
    assignment: _Assignment, lines: Sequence[CrontabLine], known: Sequence[KnownLine], trait: str
) -> None:
    """Pairs new lines with known ones that have the trait in common: by words, or else in order."""

    def offer(line: CrontabLine, old: KnownLine) -> None:
        # Two names say that these are two jobs, unless nothing but the name differs.
        if not (line.is_named and old.is_named) or trait == "schedule_and_command":
            assignment.offer(line.name, old.family)

    new_by_value, old_by_value = defaultdict(list), defaultdict(list)
    for line in assignment.free_lines(lines):
        new_by_value[getattr(line.traits, trait)].append(line)
    for old in assignment.free_known(known):
        old_by_value[getattr(old.traits, trait)].append(old)
    for value, newcomers in new_by_value.items():
        departed = old_by_value[value]
        for line, old in _pair_by_words(newcomers, departed):
            offer(line, old)
        one_of_each_family = {old.family: old for old in assignment.free_known(departed)}.values()
        for line, old in zip(assignment.free_lines(newcomers), one_of_each_family, strict=False):
            offer(line, old)


def _pair_by_words(
    newcomers: Sequence[CrontabLine], departed: Sequence[KnownLine]
) -> list[tuple[CrontabLine, KnownLine]]:
    """The pairs that have words in common, those with the most and the rarest first."""
    having_word = defaultdict(list)
    for old_index, old in enumerate(departed):
        for word in old.words.split():
            having_word[word].append(old_index)
    likeness: dict[tuple[int, int], float] = defaultdict(float)
    for new_index, line in enumerate(newcomers):
        for word in line.words.split():
            if len(old_indexes := having_word[word]) <= _MOST_SHARING_A_WORD:
                for old_index in old_indexes:
                    likeness[new_index, old_index] += 1 / len(old_indexes)
    ranked = sorted(likeness, key=lambda pair: (-likeness[pair], pair))
    return [(newcomers[new_index], departed[old_index]) for new_index, old_index in ranked]
