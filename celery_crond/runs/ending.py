"""How an attempt of a run ends: the run is over, or another attempt follows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.runs.states import RunState


class HolderSummary(TypedDict):
    """Who holds a lock. `since` is ISO 8601 text."""

    host: str
    pid: int
    since: str
    task_id: str | None


class Mail(TypedDict):
    """A command's output, for the `MAILTO` of its crontab."""

    recipients: list[str]
    # Empty without `MAILFROM`.
    sender: str
    subject: str
    body: str


class Stop(NamedTuple):
    """Why a run is to end as `stopped`, and who asked."""

    reason: Reason
    by: str


@dataclass(frozen=True, slots=True)
class Ending:
    """How a run ended. Its fields become the run's record in the job's history."""

    outcome: Outcome
    reason: Reason | None = None
    # With secrets masked.
    error: str | None = None
    traceback: str | None = None
    pid: int | None = None
    # In milliseconds.
    duration: int | None = None
    # Of a shell command.
    exit_code: int | None = None
    signal: str | None = None
    output: str | None = None
    # It is passed on, and is no part of the record.
    mail: Mail | None = None
    # Of a run that was skipped because its lock was busy.
    verdict: str | None = None
    holder: HolderSummary | None = None
    # Who asked, for a run that was stopped.
    by: str | None = None
    # Its process died, so the broker may deliver its message again. The store prepares for that.
    died: bool = False

    def to_json_data(self) -> dict[str, object]:
        """The fields that have a value, as the store's scripts take them."""
        values = {name: getattr(self, name) for name in self.__slots__}
        return {
            name: value
            for name, value in values.items()
            if value is not None and value is not False and value != ""
        }


class NextAttempt(NamedTuple):
    """The run stays open, because it is parked or has a further message."""

    state: RunState
    # Milliseconds until that message is due.
    wait: int
    reason: Reason | None = None
    error: str | None = None
    # The broker puts a rejected message back unchanged, so the gate must admit its number again.
    has_same_number: bool = False
    # The gate got no answer, and so takes back an admission that may not have happened.
    is_withdrawal: bool = False
    # Where that message went, if the task chose.
    queue: str | None = None
    # Of a parked run: the lock that the store is to watch in place of `wait`, and since when it has
    # waited for that.
    lock: str | None = None
    waiting_since: int | None = None


class Gap(NamedTuple):
    """Consecutive slots that are not sent. They share one record."""

    first: int
    last: int
    slots: int
    reason: Reason

    @property
    def outcome(self) -> Outcome:
        is_on_purpose = self.reason in (Reason.PAUSED, Reason.DISABLED, Reason.EXCLUDED)
        return Outcome.SKIPPED if is_on_purpose else Outcome.MISSED


def write_result(result: Ending | NextAttempt) -> dict[str, dict[str, object]]:
    """As the store's scripts and the keeper's journal have it."""
    if isinstance(result, Ending):
        return {"ending": result.to_json_data()}
    return {"next": {name: value for name, value in result._asdict().items() if value is not None}}


def read_result(data: Mapping[str, Any]) -> Ending | NextAttempt:
    fields = dict(data.get("ending") or data["next"])
    if "reason" in fields:
        fields["reason"] = Reason(fields["reason"])
    if "ending" in data:
        return Ending(Outcome(fields.pop("outcome")), **fields)
    return NextAttempt(RunState(fields.pop("state")), **fields)
