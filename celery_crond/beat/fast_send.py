"""Sends like messages without working out their route and options again.

The first message of a kind goes through `apply_async`, and becomes a template. What that asked of
Celery's sender is then repeated with each further run's own id, arguments and headers. If no one
listens to the sender's signals, what the sender asked of the producer is repeated instead. A
template lasts for one batch.
"""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from celery import signals
from kombu.serialization import dumps

from celery_crond.adapters import sending
from celery_crond.adapters.tasks import has_own_send
from celery_crond.beat.message import NAME_HEADER, OutgoingRun, name_in_monitors
from celery_crond.broker.producer import CheckedProducer
from celery_crond.runs.rules import NO_RULES
from celery_crond.schedule.job import Job
from celery_crond.store.beat_session import MessageTimes

# With one of these, a part that a template fills in is the user's to decide.
_PER_RUN_OPTIONS = frozenset(
    ("task_id", "id", "root_id", "correlation_id", "argsrepr", "kwargsrepr", "router", "connection")
)
_JSON = "application/json"
_MOST_PER_SHAPE = 8
_SCALARS = frozenset((int, float, str, bool, type(None)))

# What two messages must have in common to share a template, beside their jobs' options.
Shape = tuple[Hashable, ...]


def shape_of(run: OutgoingRun, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Shape:
    job, ticket, expires = run
    # Which of the ticket's headers there are. `repeat` fills in their values.
    headers = (ticket.rules is NO_RULES, ticket.sent_at is None)
    return (job.task, headers, ticket.host, expires, len(args), *kwargs)


class Template(NamedTuple):
    job_options: Mapping[str, Any]
    times: MessageTimes
    sender_call: sending.SenderCall
    # None if the sender must be called, because its signals have listeners.
    producer_options: dict[str, Any] | None
    # The end of the body, if the serializer writes what `json.dumps` does.
    json_tail: str | None


class FastSender:
    def __init__(self, app: Any, *, enabled: bool) -> None:
        self._app = app
        self._enabled = enabled and sending.sends_as_stock(app)
        self._templates: dict[Shape, list[Template]] = {}
        if self._enabled:
            listened = (signals.before_task_publish, signals.after_task_publish, signals.task_sent)
            self._has_listeners = any(signal.receivers for signal in listened)
            self._args_limit, self._kwargs_limit = sending.repr_limits(app)
            self._celerys_repr = sending.make_repr_function(app)

    @contextmanager
    def learning(
        self, run: OutgoingRun, shape: Shape, times: MessageTimes, producer: CheckedProducer
    ) -> Iterator[None]:
        """Makes a template of the send that is made inside it, if it can."""
        if not self._can_learn(run.job, shape):
            yield
            return
        with sending.watch_sender(self._app, producer) as calls:
            yield
        if len(calls) != 1:
            return
        producer_options = json_tail = None
        if not self._has_listeners:
            producer_options = {**producer.last_options, "declare": None}
            links = sending.links_of(calls[0].message)
            json_tail = _find_json_tail(links, producer_options["serializer"])
        template = Template(run.job.options, times, calls[0], producer_options, json_tail)
        self._templates.setdefault(shape, []).append(template)

    def forget(self) -> None:
        self._templates.clear()

    def find(self, job: Job, shape: Shape) -> Template | None:
        for template in self._templates.get(shape, ()):
            if template.job_options is job.options or template.job_options == job.options:
                return template
        return None

    def repeat(
        self,
        template: Template,
        run: OutgoingRun,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        producer: CheckedProducer,
    ) -> None:
        headers, task_id = run.ticket.to_headers(), run.ticket.id
        headers["id"] = headers["root_id"] = task_id
        if NAME_HEADER not in (run.job.options.get("headers") or ()):
            headers[NAME_HEADER] = run.job.name
        if run.job.action:
            headers["shadow"] = name_in_monitors(run.job)
        are_scalars = _SCALARS.issuperset(map(type, (*args, *kwargs.values())))
        if args:
            headers["argsrepr"] = self._repr(args, are_scalars, self._args_limit)
        if kwargs:
            headers["kwargsrepr"] = self._repr(kwargs, are_scalars, self._kwargs_limit)

        call, options = template.sender_call, template.producer_options
        if options is None:
            arguments = (args or (), kwargs)
            sending.repeat_sender_call(self._app, producer, run.job.task, call, arguments, headers)
            return
        options = options | {"headers": options["headers"] | headers, "correlation_id": task_id}
        if are_scalars and template.json_tail:
            options["content_type"] = _JSON
            kwargs_text = json.dumps(kwargs) if kwargs else "{}"
            producer.repeat(f"[{json.dumps(args)}, {kwargs_text}, {template.json_tail}", options)
        else:
            producer.repeat((args or (), kwargs, sending.links_of(call.message)), options)

    def _can_learn(self, job: Job, shape: Shape) -> bool:
        return (
            self._enabled
            and len(self._templates.get(shape, ())) < _MOST_PER_SHAPE
            and not job.carries_its_command
            and _PER_RUN_OPTIONS.isdisjoint((*job.options, *(job.options.get("headers") or ())))
            and not has_own_send(self._app.tasks.get(job.task))
        )

    def _repr(self, arguments: object, are_scalars: bool, limit: int) -> str:
        # Celery's takes a tenth of a send, and differs from `repr` only outside these bounds.
        if are_scalars:
            text = repr(arguments)
            if len(text) < limit and "\\" not in text and '"' not in text:
                return text
        return self._celerys_repr(arguments, limit)


def _find_json_tail(links: Mapping[str, Any], serializer: str | None) -> str | None:
    """kombu builds an encoder for each body, which takes another tenth of a send."""
    sample = ([1, 0.5, "é"], {"a": None}, links)
    if any(links.values()) or dumps(sample, serializer) != (_JSON, "utf-8", json.dumps(sample)):
        return None
    return f"{json.dumps(links)}]"
