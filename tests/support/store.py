"""Drives a beat in the test's own process, and reaches into its store."""

import time
from datetime import UTC, datetime

from celery_crond import Scheduler
from celery_crond.store.records import read_state, write_state

from .waiting import wait_for


def key(name, namespace="shop"):
    return f"crond:{{{namespace}}}:v1:{name}"


def state_of(fleet, job):
    return read_state(fleet.redis.client.hget(key("jobs"), job).decode())


def rewind(fleet, job, seconds):
    """Makes the store look as if no beat had served the job for that long."""
    state = state_of(fleet, job)
    earlier = state.checkpoint - seconds * 1000
    fleet.redis.client.hset(
        key("jobs"), job, write_state(state._replace(checkpoint=earlier, next=earlier))
    )


def tick_until(scheduler: Scheduler, condition, what=""):
    def turn():
        time.sleep(min(scheduler.tick(), 0.02))
        return condition()

    return wait_for(turn, what)


def slot_of(message):
    return datetime.fromisoformat(message["headers"]["crond_slot"]).timestamp()


def in_seconds(seconds):
    return datetime.fromtimestamp(round(time.time() + seconds, 3), UTC)
