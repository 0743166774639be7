"""What a beat needs of a source of jobs, and the source that is a function."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from celery_crond.errors import ConfigError
from celery_crond.store.sources import SentRuns
from celery_crond.util.patience import NoAnswer, call_within
from celery_crond.util.text import describe_error

T = TypeVar("T")


class SourceFailed(Exception):
    """It could not be read or written, or did not answer. The message has no secret."""


class Reading(NamedTuple):
    # By name. A ConfigError stands for an entry that could not even be put together.
    entries: Mapping[Any, object]
    # Differs whenever the entries do, if the source can tell that cheaply.
    version: object = None
    # When each job was last sent, by whichever scheduler. It covers configured jobs too.
    last_runs: Mapping[str, int] = {}
    # The configured jobs that the source has switched off, if it is one that can.
    switched_off: Collection[str] | None = None
    # Of the jobs that were renamed, by their new names.
    former_names: Mapping[str, str] = {}
    # The time of each one-off that is due and, as far as the source knows, not sent.
    due_one_offs: Mapping[str, int] = {}


class Source:
    # Whether it wants to hear of the runs that are sent.
    keeps_runs = False

    def __init__(self, app: Any, name: str, interval: int) -> None:
        self.app = app
        self.name = name
        # How long a beat waits between two looks.
        self.interval = interval

    def read(self, configured: Collection[str], known_version: object = None) -> Reading | None:
        """Writes nothing. Returns None if the source still has that version."""
        raise NotImplementedError

    def tidy(self) -> None:
        """A beat calls this after each reading."""

    def record_runs(self, runs: Sequence[SentRuns]) -> bool:
        """Returns False to be told again later. Hearing of the same runs twice changes nothing."""
        return True

    def call(self, patience: float, action: Callable[[], T]) -> T:
        """Runs one of the methods above in a thread of its own. Raises SourceFailed."""

        def in_thread() -> T:
            self.app.set_current()
            try:
                return action()
            finally:
                # Django opens connections for each thread, and closes them only after a request.
                if database := sys.modules.get("django.db"):
                    database.connections.close_all()

        try:
            return call_within(patience, in_thread)
        except (NoAnswer, ConfigError) as error:
            raise SourceFailed(describe_error(error).partition(": ")[2]) from error
        except Exception as error:
            raise SourceFailed(" ".join(describe_error(error).split())) from error


class FunctionSource(Source):
    def __init__(self, app: Any, name: str, interval: int, function: Callable[[], object]) -> None:
        super().__init__(app, name, interval)
        self._function = function

    def read(self, configured: Collection[str], known_version: object = None) -> Reading:
        entries = self._function()
        if not isinstance(entries, Mapping):
            raise ConfigError(f"it returned a {type(entries).__name__}, not a dict of entries")
        return Reading(dict(entries))
