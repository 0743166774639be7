"""Sends one scheduled run, and copies of its message."""

import json
from uuid import uuid4

from celery_crond import Scheduler

from .store import in_seconds, tick_until
from .waiting import wait_for


def send(fleet, name, task="work", *args, ago=0, **keys):
    """Has a beat send one run, and returns the beat."""
    at = in_seconds(-ago)
    fleet.app.conf.beat_schedule[name] = {
        "task": task,
        "args": args,
        "schedule": at,
        "last_run_at": in_seconds(-ago - 1),
        **keys,
    }
    beat = Scheduler(fleet.app)
    tick_until(beat, lambda: fleet.control.history(name))
    return beat


def deliver_again(fleet, message):
    message = {**message, "properties": {**message["properties"], "delivery_tag": str(uuid4())}}
    fleet.redis.client.lpush("celery", json.dumps(message))


def wait_for_hops(fleet, hops, count=1):
    """Until workers hold that many messages that they have each requeued that often."""

    def count_requeued():
        held = (json.loads(text)[0] for text in fleet.redis.client.hvals("unacked"))
        return sum(int(message["headers"].get("crond_hops", 0)) >= hops for message in held)

    wait_for(lambda: count_requeued() >= count, f"{count} message(s) with {hops} hops")
