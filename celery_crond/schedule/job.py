"""A checked schedule entry."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from celery_crond.runs.rules import NO_RULES, RunRules
from celery_crond.schedule.actions import Call, Command
from celery_crond.schedule.crontab.identity import CrontabLine
from celery_crond.schedule.exclusions import Excluding, Exclusions
from celery_crond.schedule.slots import Slots
from celery_crond.schedule.spec import CatchUp
from celery_crond.schedule.timing import Timing, TimingKind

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
    exclusions: Exclusions | None = None
    # Whether a slot has a run for each host.
    each_host: bool = False

    def without_excluded(self, slots: Slots) -> Slots:
        return Excluding(slots, self.exclusions) if self.exclusions else slots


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
    # As it was written, or for a job that was added at run time, as it is stored.
    entry: Mapping[str, Any]
    last_run_at: int | None
    rules: RunRules = NO_RULES
    description: str | None = None
    tags: tuple[str, ...] = ()
    # The names of its channels. None stands for all.
    notify: tuple[str, ...] | None = None
    ping: str | None = None
    is_added: bool = False
    crontab_line: CrontabLine | None = None

    @property
    def schedule(self) -> Any:
        """As written, for tools that inspect Celery's entries."""
        return self.entry["schedule"]

    @property
    def one_off_time(self) -> int | None:
        return int(self.timing.rule) if self.timing.kind == TimingKind.ONCE else None

    @property
    def runs_however_late(self) -> bool:
        """Whether it is a one-off whose entry says that it has not run yet."""
        time = self.one_off_time
        return time is not None and self.last_run_at is not None and self.last_run_at < time

    @property
    def carries_its_command(self) -> bool:
        """No worker's configuration has an added shell job, so each message has it, signed."""
        return self.is_added and self.action is not None

    @property
    def waits_its_turn(self) -> bool:
        """Whether its scheduled runs wait for a busy lock, whatever that lock's own options."""
        return self.policy.catch_up == "all"

    @property
    def kind(self) -> JobKind:
        if self.action is None:
            return "task"
        return "shell" if isinstance(self.action, Command) else "call"


def list_crontab_lines(jobs: Iterable[Job]) -> list[CrontabLine]:
    return [job.crontab_line for job in jobs if job.crontab_line]
