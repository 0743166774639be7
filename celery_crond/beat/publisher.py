"""Hands runs to the broker, and tells an error that can heal from one that can't."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from amqp.exceptions import FrameSyntaxError, MessageNacked
from celery.result import EagerResult, denied_join_result
from kombu.exceptions import EncodeError, SerializerNotInstalled

from celery_crond.beat import message
from celery_crond.beat.fast_send import Patterns
from celery_crond.beat.message import OutgoingRun
from celery_crond.broker.connection import Broker, CheckedProducer, Unroutable, transport_errors
from celery_crond.errors import BrokerError
from celery_crond.runs.ticket import active_ticket
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error

_BAD_MESSAGE = (EncodeError, SerializerNotInstalled, FrameSyntaxError, Unroutable)
_BAD_OPTION = (TypeError, ValueError, LookupError)
# The connection is sound after these. A queue that is full refuses with a nack.
_ONE_MESSAGES_FAULT = (*_BAD_MESSAGE, *_BAD_OPTION, MessageNacked)
# No route, access refused, not found, precondition failed.
_AMQP_REFUSALS = (312, 403, 404, 406)
# How databases, brokers and sockets name a failure that passes.
_PASSING = {"OperationalError", "InterfaceError", "ConnectionError", "TimeoutError"}
_FAILURES_IN_AN_OUTAGE = 3

Apply = Callable[[Job, Any, Any, dict[str, Any], Any], Any]


class SendResult(NamedTuple):
    """Of a run that needs no sending again."""

    times: dict[str, int]
    # How it ended, if it is over already.
    ending: dict[str, str] | None = None
    exception: BaseException | None = None


class BatchResult(NamedTuple):
    # None for a run that may not have reached the broker.
    results: list[SendResult | None]
    outage: BrokerError | None


class Publisher:
    def __init__(self, settings: Settings, clock: Callable[[], int], *, is_beat: bool) -> None:
        self._settings = settings
        self._app = settings.app
        self._clock = clock
        # Beat reads no result, so it must not subscribe to any. The switch is process-wide.
        self._no_results = denied_join_result if is_beat else nullcontext
        self.broker = Broker(self._app)
        # Stands in for `apply`, where something has to see each entry.
        self.through: Apply | None = None
        self._failures = 0

    def publish(
        self, sends: Sequence[OutgoingRun], deadline: float, *, singly: bool = False
    ) -> BatchResult:
        """Begins no further job after the deadline, a monotonic time."""
        results: list[SendResult | None] = [None] * len(sends)
        batched = False
        try:
            batched = len(sends) > 1 and not singly and self.broker.can_batch()
            with self.broker.batch(batched):
                self._publish_each(sends, results, deadline, batched)
        except Exception as error:
            self.broker.close()
            cause = error.__cause__ or error
            outage = error if isinstance(error, BrokerError) else BrokerError(describe_error(cause))
            if not batched:
                return BatchResult(results, outage)
            results = [result if result and result.ending else None for result in results]
            if _is_connection_error(cause):
                return BatchResult(results, outage)
            return self._publish_rest_singly(sends, results, deadline)
        return BatchResult(results, None)

    def _publish_rest_singly(
        self, sends: Sequence[OutgoingRun], results: list[SendResult | None], deadline: float
    ) -> BatchResult:
        """A batch fails as a whole, also for one message's fault, which must stop no other."""
        rest = [send for send, result in zip(sends, results, strict=True) if result is None]
        report = self.publish(rest, deadline, singly=True) if rest else BatchResult([], None)
        later = iter(report.results)
        return BatchResult([result or next(later) for result in results], report.outage)

    def apply(
        self, job: Job, args: Any, kwargs: Any, options: dict[str, Any], producer: Any
    ) -> Any:
        task = self._app.tasks.get(job.task)
        with self._no_results():
            if task:
                return task.apply_async(args, kwargs, producer=producer, **options)
            return self._app.send_task(job.task, args, kwargs, producer=producer, **options)

    def _publish_each(
        self,
        sends: Sequence[OutgoingRun],
        results: list[SendResult | None],
        deadline: float,
        batched: bool,
    ) -> None:
        patterns = Patterns(self._app, enabled=len(sends) > 1 and self.through is None)
        job, unsent, self._failures = sends[0].job, None, 0
        for at, send in enumerate(sends):
            if send.job is not job and time.monotonic() > deadline:
                return
            job = send.job
            # A job's runs go out in order, so none follows one that has to wait.
            if job is not unsent:
                results[at] = self._attempt(send, patterns, batched)
                unsent = job if results[at] is None else None

    def _attempt(
        self, send: OutgoingRun, patterns: Patterns, batched: bool, is_repeat: bool = False
    ) -> SendResult | None:
        producer = self.broker.producer()
        producer.error = None
        try:
            result, self._failures = self._send(send, producer, patterns), 0
            return result
        except Exception as error:
            cause, is_from_broker = producer.error or error, producer.error is not None
        can_heal = _can_heal(cause, is_from_broker)
        if is_from_broker and not isinstance(cause, _ONE_MESSAGES_FAULT):
            self._failures += can_heal and isinstance(cause, transport_errors(self._app))
            if batched or self._failures == _FAILURES_IN_AN_OUTAGE:
                raise BrokerError(describe_error(cause)) from cause
            self.broker.close()
            self.broker.producer()  # Raises if it is an outage after all.
            patterns.forget()
            # The new connection declares the queue again, which may be all that it takes.
            if not can_heal and not is_repeat:
                return self._attempt(send, patterns, batched, is_repeat=True)
        return _give_up(send, cause, can_heal)

    def _send(self, send: OutgoingRun, producer: CheckedProducer, patterns: Patterns) -> SendResult:
        job = send.job
        args, kwargs = message.arguments(send, self._settings, self._clock)
        shape = (job.task, len(args), *kwargs)
        if pattern := patterns.find(send, shape):
            patterns.repeat(pattern, send, args, kwargs, producer)
            return SendResult(pattern.times)
        options, times = message.options(send, self._app.tasks.get(job.task), self._clock())
        restore = active_ticket.set(send.ticket if self._app.conf.task_always_eager else None)
        try:
            with patterns.learning(send, shape, times, producer):
                result = (self.through or self.apply)(job, args, kwargs, options, producer)
        finally:
            active_ticket.reset(restore)
        if isinstance(result, EagerResult):
            outcome = "succeeded" if result.successful() else "failed"
            return SendResult({}, {"outcome": outcome, "reason": "eager"})
        return SendResult(times)


def _is_connection_error(error: BaseException) -> bool:
    return any(kind.__name__ in _PASSING for kind in type(error).__mro__)


def _can_heal(error: Exception, is_from_broker: bool) -> bool:
    if not is_from_broker:
        return _is_connection_error(error)
    # kombu raises AttributeError for a bad option, and for a connection that died. A send that
    # can't heal is tried once more on a new connection, which tells the two apart.
    is_bad = isinstance(error, (*_BAD_MESSAGE, *_BAD_OPTION, AttributeError))
    if is_bad and not isinstance(error, OSError):
        return False
    # py-amqp puts the code of a returned message where the text belongs.
    codes = [getattr(error, name, None) for name in ("reply_code", "reply_text")]
    return not any(code in _AMQP_REFUSALS for code in codes) and "WRONGTYPE" not in str(error)


def _give_up(send: OutgoingRun, cause: Exception, can_heal: bool) -> SendResult | None:
    error = describe_error(cause)
    if not can_heal:
        return SendResult({}, {"outcome": "failed", "reason": "not_sent", "error": error}, cause)
    template = "{job} for {slot} is not sent yet: {error}"
    log(logging.WARNING, "run_send_deferred", template, **send.ticket.log_fields(), error=error)
    return None
