"""Hands runs to the broker, and says of each whether it needs sending again."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from celery.result import EagerResult

from celery_crond.adapters.sending import without_result_subscriptions
from celery_crond.beat import message
from celery_crond.beat.fast_send import FastSender, shape_of
from celery_crond.beat.message import OutgoingRun
from celery_crond.beat.send_errors import can_heal, is_connection_error, leaves_connection_sound
from celery_crond.broker.confirms import Receipt
from celery_crond.broker.connection import Broker, transport_errors
from celery_crond.broker.producer import CheckedProducer
from celery_crond.errors import BrokerError
from celery_crond.runs.current import running_as
from celery_crond.runs.ending import Ending
from celery_crond.runs.outcomes import Outcome, Reason
from celery_crond.schedule.job import Job
from celery_crond.settings import Settings
from celery_crond.store.beat_session import MessageTimes
from celery_crond.store.line import Parking
from celery_crond.util.logs import log
from celery_crond.util.text import describe_error

# This many errors of the transport in a row are an outage, and not a few unlucky messages.
_FAILURES_IN_AN_OUTAGE = 3

# Takes a job, args, kwargs, options and a producer.
Apply = Callable[[Job, Any, Any, dict[str, Any], Any], Any]


class SendResult(NamedTuple):
    """Of a run that needs no sending again."""

    times: MessageTimes
    # How it ended, if it is over already.
    ending: Ending | None = None
    exception: BaseException | None = None
    receipts: Sequence[Receipt] = ()

    @property
    def is_confirmed(self) -> bool:
        return all(receipt.is_accepted for receipt in self.receipts)


class BatchResult(NamedTuple):
    # None for a run that may not have reached the broker.
    results: list[SendResult | None]
    outage: BrokerError | None


class Publisher:
    def __init__(self, settings: Settings, clock: Callable[[], int], *, is_beat: bool) -> None:
        self._settings = settings
        self._app = settings.app
        self._clock = clock
        # Beat reads no result, so it must not subscribe to any.
        self._no_results = without_result_subscriptions if is_beat else nullcontext
        self.broker = Broker(self._app)
        # Stands in for `apply`, where something has to see each entry.
        self.through: Apply | None = None
        self._failures = 0

    def publish(
        self, runs: Sequence[OutgoingRun], deadline: float, *, singly: bool = False
    ) -> BatchResult:
        """Begins no further job after the deadline, a monotonic time."""
        results: list[SendResult | None] = [None] * len(runs)
        batched = False
        try:
            producer = self.broker.producer()
            batched = len(runs) > 1 and not singly and producer.can_pipeline
            with producer.pipeline() if batched else nullcontext():
                self._publish_each(runs, results, deadline, batched)
        except Exception as error:
            self.broker.close()
            cause = error.__cause__ or error
            outage = error if isinstance(error, BrokerError) else BrokerError(describe_error(cause))
            if not batched or is_connection_error(cause):
                return BatchResult(_without_unconfirmed(results), outage)
        else:
            if all(result is None or result.is_confirmed for result in results):
                return BatchResult(results, None)
        return self._publish_rest_singly(runs, _without_unconfirmed(results), deadline)

    def _publish_rest_singly(
        self, runs: Sequence[OutgoingRun], results: list[SendResult | None], deadline: float
    ) -> BatchResult:
        """This shows which message of a batch is at fault, so that it stops no other."""
        rest = [run for run, result in zip(runs, results, strict=True) if result is None]
        retried = self.publish(rest, deadline, singly=True) if rest else BatchResult([], None)
        later = iter(retried.results)
        return BatchResult([result or next(later) for result in results], retried.outage)

    def find_parking(self, job: Job) -> Parking:
        if self._app.conf.task_always_eager:
            return Parking.NEVER  # No worker would move the line.
        return message.find_parking(job, self._app.tasks.get(job.task))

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
        runs: Sequence[OutgoingRun],
        results: list[SendResult | None],
        deadline: float,
        batched: bool,
    ) -> None:
        fast_sender = FastSender(self._app, enabled=len(runs) > 1 and self.through is None)
        self._failures = 0
        for index, run in enumerate(runs):
            is_jobs_first = index == 0 or run.job is not runs[index - 1].job
            if is_jobs_first and index > 0 and time.monotonic() > deadline:
                return
            if is_jobs_first or self._may_follow(results[index - 1]):
                results[index] = self._try_to_send(run, fast_sender, batched)

    def _may_follow(self, earlier: SendResult | None) -> bool:
        """A job's runs go out in order, so none follows one that has to be sent again."""
        if earlier is None:
            return False
        self.broker.producer().await_confirms()
        return not any(receipt.refusal for receipt in earlier.receipts)

    def _try_to_send(
        self, run: OutgoingRun, fast_sender: FastSender, batched: bool, is_repeat: bool = False
    ) -> SendResult | None:
        producer = self.broker.producer()
        producer.forget_last_send()
        try:
            result = self._send(run, producer, fast_sender)
        except Exception as error:
            cause, is_from_broker = producer.error or error, producer.error is not None
        else:
            self._failures = 0
            return result
        may_heal = can_heal(cause, is_from_broker)
        if is_from_broker and not leaves_connection_sound(cause):
            if may_heal and isinstance(cause, transport_errors(self._app)):
                self._failures += 1
            if batched or self._failures == _FAILURES_IN_AN_OUTAGE:
                raise BrokerError(describe_error(cause)) from cause
            self.broker.close()
            self.broker.producer()  # Raises if it is an outage after all.
            fast_sender.forget()
            # The new connection declares the queue again, which may be all that it takes.
            if not may_heal and not is_repeat:
                return self._try_to_send(run, fast_sender, batched, is_repeat=True)
        error_text = describe_error(cause)
        if not may_heal:
            return SendResult({}, Ending(Outcome.FAILED, Reason.NOT_SENT, error_text), cause)
        template = "{job} for {slot} is not sent yet: {error}"
        fields = run.ticket.log_fields()
        log(logging.WARNING, "run_send_deferred", template, **fields, error=error_text)
        return None

    def _send(
        self, run: OutgoingRun, producer: CheckedProducer, fast_sender: FastSender
    ) -> SendResult:
        job = run.job
        args, kwargs = message.arguments(run, self._settings, self._clock)
        shape = shape_of(run, args, kwargs)
        if template := fast_sender.find(job, shape):
            fast_sender.repeat(template, run, args, kwargs, producer)
            return SendResult(template.times, receipts=producer.receipts)
        options, times = message.options(run, self._app.tasks.get(job.task), self._clock())
        if run.ticket.host:
            options |= message.route_to_host(self._app, run)
        # An eager task runs inside the send, and passes no gate that would set its run.
        eager_ticket = run.ticket if self._app.conf.task_always_eager else None
        with running_as(eager_ticket), fast_sender.learning(run, shape, times, producer):
            result = (self.through or self.apply)(job, args, kwargs, options, producer)
        if isinstance(result, EagerResult):
            outcome = Outcome.SUCCEEDED if result.successful() else Outcome.FAILED
            return SendResult({}, Ending(outcome, Reason.EAGER))
        return SendResult(times, receipts=producer.receipts)


def _without_unconfirmed(results: list[SendResult | None]) -> list[SendResult | None]:
    return [result if result and result.is_confirmed else None for result in results]
