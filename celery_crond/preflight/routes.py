"""Works out to which queue each job is sent."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from celery.beat import BeatLazyFunc
from kombu.common import Broadcast

from celery_crond.adapters.sending import has_router_function
from celery_crond.broker.queues import name_lane
from celery_crond.errors import ConfigError
from celery_crond.preflight.job_warning import JobWarning
from celery_crond.schedule.job import Job
from celery_crond.schedule.timing import TimingKind
from celery_crond.util.text import describe_error

_ROUTING_OPTIONS = ("queue", "exchange", "routing_key")


class Routes(NamedTuple):
    # The names of the jobs in each queue. A job that is routed by exchange is in none, as only the
    # broker knows its queue.
    queues: dict[str, list[str]]
    failures: list[JobWarning]


class Route(NamedTuple):
    # None if the message is routed by exchange.
    queue: str | None
    lane: str


def route_jobs(app: Any, jobs: Iterable[Job]) -> Routes:
    queues, failures = defaultdict(list), defaultdict(list)
    # Unless a function routes them, jobs with the same task and options share a queue.
    known_queues: dict[object, str | None] = {}
    routes_by_function = has_router_function(app)
    for job in jobs:
        # Such a function is given the arguments, and a lazy one has no value yet.
        if job.timing.kind == TimingKind.REBOOT or (routes_by_function and has_lazy_argument(job)):
            continue
        route = (job.task, *(repr(job.options.get(name)) for name in _ROUTING_OPTIONS))
        try:
            if routes_by_function or route not in known_queues:
                known_queues[route] = find_route(app, job).queue
            if job.policy.each_host:
                find_queue_of_hosts(app, job)
        except Exception as error:
            failures[describe_error(error)].append(job.name)
        else:
            if queue := known_queues[route]:
                queues[queue].append(job.name)
    warnings = [JobWarning("bad_route", cause, names) for cause, names in failures.items()]
    return Routes(dict(queues), warnings)


def has_lazy_argument(job: Job) -> bool:
    return any(isinstance(value, BeatLazyFunc) for value in (*job.args, *job.kwargs.values()))


def find_queue_of_hosts(app: Any, job: Job) -> str:
    """The queue whose hosts run a job with `each_host`. Raises ConfigError if it has none."""
    name, queues = find_route(app, job).queue, app.amqp.queues
    queue = queues.aliases.get(name or "") or queues.get(name)
    if name is None or isinstance(queue, Broadcast):
        raise ConfigError(
            "each_host needs a queue by which to find the hosts, "
            "and the job is routed by exchange or to a broadcast queue"
        )
    return str(queue.name) if queue else name


def find_route(app: Any, job: Job) -> Route:
    task = app.tasks.get(job.task)
    own = {name: getattr(task, name, None) for name in (*_ROUTING_OPTIONS, "priority")}
    options = {**{name: value for name, value in own.items() if value}, **job.options}
    route = app.amqp.router.route(options, job.task, job.args, job.kwargs, task)
    queue, routing_key, priority = (
        route.get("queue"),
        route.get("routing_key"),
        route.get("priority"),
    )
    if route.get("exchange") or not queue:
        return Route(None, name_lane(routing_key, priority))
    # Celery sends to a direct exchange's queue by that queue's name.
    is_direct = queue.exchange is None or queue.exchange.type == "direct"
    routing_key = queue.name if is_direct else routing_key or queue.routing_key
    return Route(str(queue.alias or queue.name), name_lane(routing_key, priority))
