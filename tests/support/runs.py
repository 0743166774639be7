"""Sends one scheduled run, and copies of its message."""

import json
from uuid import uuid4

from celery_crond import Scheduler

from .store import in_seconds, tick_until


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
