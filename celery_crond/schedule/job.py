"""A checked schedule entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from celery_crond.runs.rules import NO_RULES, RunRules
from celery_crond.schedule.actions import Call, Command
from celery_crond.schedule.spec import CatchUp
from celery_crond.schedule.timing import Timing

SHELL_TASK = "celery_crond.shell"
CALL_TASK = "celery_crond.call"
DEFAULT_CATCH_UP_LIMIT = 1000

JobKind = Literal["task", "shell", "call"]


class Policy(NamedTuple):
    """Which of the due slots are sent, and when a slot is due."""

    catch_up: CatchUp = "latest"
    window: int | None = None
    limit: int = DEFAULT_CATCH_UP_LIMIT
    # The job's jitter: how long after its slot a run is due.
    delay: int = 0


@dataclass(slots=True)
class Job:
    name: str
    timing: Timing
    zone: str
    policy: Policy
    # The message.
    task: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    options: Mapping[str, Any]
    # What a worker does for a `shell` or `call` job.
    action: Command | Call | None
    # The entry's `schedule` as written, for tools that inspect Celery's entries.
    schedule: Any
    last_run_at: int | None
    rules: RunRules = NO_RULES
    # The stored entry of a job that was added at run time.
    added_entry: Mapping[str, Any] | None = None

    @property
    def carries_its_command(self) -> bool:
        """No worker's configuration has an added shell job, so each message has it, signed."""
        return self.added_entry is not None and self.action is not None

    @property
    def waits_its_turn(self) -> bool:
        """Whether its scheduled runs wait for a busy lock, whatever that lock's own options."""
        return self.policy.catch_up == "all"

    @property
    def kind(self) -> JobKind:
        if self.action is None:
            return "task"
        return "shell" if isinstance(self.action, Command) else "call"
