"""Asks the live workers, through Celery's remote control, what they serve and have."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from celery_crond.broker.connection import open_connection
from celery_crond.errors import BrokerError, ConfigError, StoreError
from celery_crond.preflight.job_warning import JobWarning
from celery_crond.schedule.job import SHELL_TASK, Job
from celery_crond.store.reading import read_overview
from celery_crond.store.store import Store
from celery_crond.util.text import describe_error

# A remote control command. Any other worker would log it as an error, so one that has it says so
# by an attribute of this name on its shell task.
GATE_COMMAND = "crond_gate"

_REPLY_WAIT = 1.0


class LiveWorker(NamedTuple):
    name: str
    queues: frozenset[str]
    tasks: frozenset[str]
    # Why its gate does not work, if that is known.
    gate_problem: str | None
    # With such a problem it runs what it gets unchecked, unless it only can't reach the store.
    runs_unchecked: bool


class _GateProblem(NamedTuple):
    text: str | None = None
    runs_unchecked: bool = False


_NOT_IMPORTED = _GateProblem(
    "it has not loaded celery-crond; install it there, and import it in the app", True
)
_OTHER_STORE = _GateProblem("its store is another Redis or database than the beats'", True)


def survey_workers(app: Any, store: Store | None = None) -> list[LiveWorker]:
    """With a store, it also asks whether each worker's gate reaches that one.

    It takes a second or more. A worker that does not answer is left out. Raises BrokerError.
    """
    if not app.conf.worker_enable_remote_control:
        return []
    try:
        with open_connection(app) as connection:
            inspect = app.control.inspect(connection=connection, timeout=_REPLY_WAIT)
            queues = _lists(inspect.active_queues())
            inspect.limit = len(queues)
            tasks = _lists(inspect.registered(GATE_COMMAND)) if queues else {}
            able = [name for name in tasks if f"{SHELL_TASK} [{GATE_COMMAND}=True]" in tasks[name]]
            problems = _ask_gates(app, connection, able, store) if store and able else {}
    except Exception as error:
        raise BrokerError(describe_error(error)) from None
    workers = []
    for name in sorted(queues.keys() & tasks.keys()):
        # Loading the package registers its shell task, and arms the gate.
        is_armed = name in able or SHELL_TASK in tasks[name]
        served = frozenset(queue.get("alias") or queue["name"] for queue in queues[name])
        problem = problems.get(name, _GateProblem()) if is_armed else _NOT_IMPORTED
        workers.append(LiveWorker(name, served, frozenset(tasks[name]), *problem))
    return workers


def find_held_tasks(app: Any, ids: Sequence[str], workers: Sequence[str]) -> set[str]:
    """Those of the tasks that one of these workers has fetched. Raises BrokerError."""
    if not workers:
        return set()
    try:
        with open_connection(app) as connection:
            inspect = app.control.inspect(workers, connection=connection, timeout=_REPLY_WAIT)
            replies = inspect.query_task(*ids) or {}
    except Exception as error:
        raise BrokerError(describe_error(error)) from None
    return {task_id for held in replies.values() for task_id in held}


def without_gate(workers: Iterable[LiveWorker], queues: Iterable[str]) -> list[LiveWorker]:
    """Those that could take a run from one of the queues. Others may belong to another app."""
    wanted = set(queues)
    return [worker for worker in workers if worker.gate_problem and worker.queues & wanted]


def describe_missing_gate(worker: LiveWorker) -> str:
    fault = "has no gate that works" if worker.runs_unchecked else "can't reach the store"
    return f"the worker {worker.name} {fault}: {worker.gate_problem}"


def find_unknown_tasks(
    app: Any, jobs: Iterable[Job], workers: Collection[LiveWorker]
) -> list[JobWarning]:
    known = set(app.tasks).union(*(worker.tasks for worker in workers))
    found = defaultdict(list)
    for job in jobs:
        if job.task not in known:
            found[job.task].append(job.name)
    return [
        JobWarning(
            "unknown_task", f"neither this app nor a live worker has the task {task!r}", names
        )
        for task, names in found.items()
    ]


def _ask_gates(
    app: Any, connection: Any, names: list[str], store: Store
) -> dict[str, _GateProblem]:
    """Each store has an epoch of its own, once a beat has used it."""
    problems = {}
    with suppress(StoreError, ConfigError):  # An outage of the store is no worker's fault.
        epoch = read_overview(store).epoch
        replies = app.control.broadcast(
            GATE_COMMAND,
            {"namespace": store.namespace},
            destination=names,
            connection=connection,
            reply=True,
            timeout=_REPLY_WAIT,
        )
        elsewhere = []
        for name, reply in (pair for replies_of_one in replies for pair in replies_of_one.items()):
            if "error" in reply:
                problems[name] = _GateProblem(reply["error"], not reply.get("runs_wait"))
            elif reply["epoch"] != epoch:
                elsewhere.append(name)
        # A beat may have given this store a new epoch while the workers answered.
        if elsewhere and read_overview(store).epoch == epoch:
            problems |= dict.fromkeys(elsewhere, _OTHER_STORE)
    return problems


def _lists(replies: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """A worker that fails to answer sends a dict with its error."""
    return {name: reply for name, reply in (replies or {}).items() if isinstance(reply, list)}
