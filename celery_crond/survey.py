"""Asks the live workers, through Celery's remote control, what they serve and have."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .broker import open_connection
from .errors import BrokerError
from .schedule.job import SHELL_TASK
from .text import describe_error

# A worker whose gate can't work says why in this attribute of the shell task.
GATE_PROBLEM = "crond_gate_problem"

_REPLY_WAIT = 1.0
_NOT_IMPORTED = "it has not loaded celery-crond; install it there, and import it in the app"
# How a worker describes a task that has the attribute.
_WITH_PROBLEM = re.compile(rf"{re.escape(SHELL_TASK)} \[{GATE_PROBLEM}=(.*)\]", re.DOTALL)


class LiveWorker(NamedTuple):
    name: str
    queues: frozenset[str]
    tasks: frozenset[str]
    # Why it would run a scheduled run unchecked, if it would.
    gate_problem: str | None


def survey_workers(app: Any) -> list[LiveWorker]:
    """Takes up to two seconds. A worker that does not answer is left out. Raises BrokerError."""
    if not app.conf.worker_enable_remote_control:
        return []
    try:
        with open_connection(app) as connection:
            inspect = app.control.inspect(connection=connection, timeout=_REPLY_WAIT)
            queues = _lists(inspect.active_queues())
            inspect.limit = len(queues)
            tasks = _lists(inspect.registered(GATE_PROBLEM)) if queues else {}
    except Exception as error:
        raise BrokerError(describe_error(error)) from None
    return [
        _read_replies(name, queues[name], tasks[name]) for name in sorted(queues.keys() & tasks)
    ]


def without_gate(workers: Iterable[LiveWorker], queues: Iterable[str]) -> list[LiveWorker]:
    """Those that could take a run from one of the queues. Others may belong to another app."""
    wanted = set(queues)
    return [worker for worker in workers if worker.gate_problem and worker.queues & wanted]


def describe_missing_gate(worker: LiveWorker) -> str:
    return f"the worker {worker.name} has no gate, so a run can double there: {worker.gate_problem}"


def _lists(replies: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """A worker that fails to answer sends a dict with its error."""
    return {name: reply for name, reply in (replies or {}).items() if isinstance(reply, list)}


def _read_replies(name: str, queues: list[dict[str, Any]], tasks: list[str]) -> LiveWorker:
    # Loading the package registers its shell task, and arms the gate.
    problem = None if SHELL_TASK in tasks else _NOT_IMPORTED
    for found in filter(None, map(_WITH_PROBLEM.fullmatch, tasks)):
        problem = found[1]
    served = frozenset(queue.get("alias") or queue["name"] for queue in queues)
    return LiveWorker(name, served, frozenset(tasks), problem)
