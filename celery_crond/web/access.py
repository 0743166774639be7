"""Who is looking at the page, and what they may do."""

from collections.abc import Callable
from dataclasses import dataclass

from werkzeug import Request, Response


@dataclass(frozen=True)
class Viewer:
    """A user who may look at the page.

    Attributes:
        name: It is recorded with each of their actions. With None, the page asks them for it.
        may_act: Whether they may also pause, resume, run, stop, backfill and unlock.
    """

    name: str | None
    may_act: bool = False


Authorize = Callable[[Request], Viewer | Response | None]
