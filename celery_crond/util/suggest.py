"""Suggests the name that a user probably meant."""

import re
from collections.abc import Iterable


def suggest(word: object, known: Iterable[str]) -> str:
    """A hint to append to a message about an unknown name.

    A wrong hint is worse than none, so it is given only for what looks like a slip of the hand.
    """
    typed = _letters(str(word))
    found = [name for name in known if _is_slip(typed, _letters(name))]
    return f" (did you mean {found[0]!r}?)" if len(found) == 1 else ""


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _is_slip(typed: str, meant: str) -> bool:
    """Whether they differ by at most one letter that is added, left out, wrong or swapped."""
    if typed == meant:
        return True
    # Among short names, one letter makes another word.
    if len(meant) < 4 or abs(len(typed) - len(meant)) > 1:
        return False
    while typed and meant and typed[0] == meant[0]:
        typed, meant = typed[1:], meant[1:]
    is_added, is_left_out, is_wrong = typed[1:] == meant, typed == meant[1:], typed[1:] == meant[1:]
    is_swapped = typed[:2] == meant[:2][::-1] and typed[2:] == meant[2:]
    return is_added or is_left_out or is_wrong or is_swapped
