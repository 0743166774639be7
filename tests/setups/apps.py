"""Set-ups for the apps of the tests of connections, brokers and tracers."""

from datetime import UTC, datetime, timedelta

from celery import signals
from kombu import Exchange, Queue
from kombu.common import Broadcast

from celery_crond import locked
from tests.support.tasks import note, work

from .provider import Provider


def give_the_store_a_provider(app):
    app.conf.crond_redis_options = {"credential_provider": Provider()}


def use_queues_that_refuse(app):
    app.conf.task_queues = [
        Queue("deleted"),
        Queue("full", queue_arguments={"x-max-length": 1, "x-overflow": "reject-publish"}),
        Queue("topic", Exchange("topics", "topic"), routing_key="y"),
        Broadcast("all"),
    ]


def use_queues_that_refuse_in_every_way(app):
    use_queues_that_refuse(app)
    app.conf.task_queues += [Queue("celery"), Queue("unlike", queue_arguments={"x-max-length": 9})]


def use_quorum_queues(app):
    def quorum_queue(name, exchange, key):
        return Queue(name, exchange, key, queue_arguments={"x-queue-type": "quorum"})

    topics = Exchange("topics", "topic")
    app.conf.task_queues = [
        quorum_queue("celery", topics, "celery"),
        quorum_queue("billing", topics, "billing.*"),
        quorum_queue("direct", Exchange("direct"), "direct"),
    ]
    app.conf.broker_transport_options = {"confirm_publish": True}
    signals.task_received.connect(lambda **_: note("received"), weak=False)

    @app.task(name="locked", bind=True)
    @locked("one", on_busy="wait")
    def exclusive(self, *args, **fields):
        work(*args, key=self.request.delivery_info["routing_key"], **fields)


def add_tasks_that_retry_and_wait(app):
    @app.task(name="flaky", bind=True, default_retry_delay=0)
    def flaky(self):
        note("start", header=self.request.headers["crond_job"])
        if not self.request.retries:
            raise self.retry()

    app.task(name="locked")(locked("one", on_busy="wait")(work))


def make_each_job_hourly_and_due(app):
    for entry in app.conf.beat_schedule.values():
        entry.update(schedule=3600, last_run_at=datetime.now(UTC) - timedelta(minutes=90))
