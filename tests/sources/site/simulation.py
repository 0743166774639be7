"""Runs `DatabaseScheduler` and this package on the same rows, under a clock that a test sets."""

import base64
import json
import time
from datetime import UTC, datetime, timedelta

import celery
import redis
import time_machine
from django.conf import settings
from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler

from celery_crond import Control
from celery_crond.store.connection import StoreConnection
from celery_crond.store.store import Store
from tests.sources.site.actions import create
from tests.sources.site.celery import app

# A Friday, and the 8th. It is 22:00 in the project's zone.
START = datetime(2027, 1, 8, 21, tzinfo=UTC)
# What differs in each message, and what only this package adds.
OWN_TO_A_MESSAGE = ("id", "root_id", "origin", "correlation_id", "reply_to", "delivery_tag")


def at(minutes):
    time = START + timedelta(minutes=minutes)
    return time if settings.USE_TZ else time.replace(tzinfo=None)


def every(minutes):
    return {"every": minutes, "period": "minutes"}


def make_rows():
    PeriodicTask.objects.all().delete()
    create("interval", interval=every(170), args='["sleep", 0]', kwargs='{"é": [1, null]}')
    create("interval that ran", interval=every(200), last_run_at=at(-50), total_run_count=4)
    create(
        "interval that is overdue", interval={"every": 9, "period": "hours"}, last_run_at=at(-540)
    )
    create("interval with a start", interval=every(190), start_time=at(35))
    create("interval that expires", interval=every(45), expires=at(100))
    create("interval once", interval=every(25), one_off=True)
    create("interval once with a start", interval=every(25), one_off=True, start_time=at(380))
    create("disabled", interval=every(5), enabled=False)
    create("spent", interval=every(5), one_off=True, total_run_count=1)
    zone = {"timezone": "Asia/Kolkata"}
    create("crontab", crontab={"minute": "5,50", "hour": "3-4, 9", **zone}, expire_seconds=600)
    create(
        "both days", crontab={"minute": 0, "hour": 5, "day_of_month": "8-14", "day_of_week": "sat"}
    )
    create(
        "one day of two", crontab={"minute": 0, "hour": 5, "day_of_month": 9, "day_of_week": "mon"}
    )
    # On Celery 5.5, `DatabaseScheduler` crashes on this row if its times have no zone.
    if settings.USE_TZ or celery.VERSION >= (5, 6):
        # With more time until its first slot, it would run the row before that, at a reload.
        two_hourly = {"minute": 20, "hour": "*/2"}
        create("crontab with a start", crontab=two_hourly, start_time=at(379.5))
    create("crontab once", crontab={"minute": 40}, one_off=True)
    create("solar", solar={"event": "sunrise", "latitude": "52.5", "longitude": "13.4"})
    routing = {"queue": "billing", "routing_key": "billing", "priority": 3}
    create("routed", interval=every(400), headers='{"tenant": 7}', **routing)
    create("clocked", clocked={"clocked_time": at(77)}, one_off=True)
    create("clocked in the past", clocked={"clocked_time": at(-3000)}, one_off=True)
    create(
        "clocked with a start", clocked={"clocked_time": at(10)}, one_off=True, start_time=at(15)
    )


def take_messages(minute):
    client, found = redis.Redis.from_url(settings.CELERY_BROKER_URL), []
    for queue in (*client.scan_iter("celery"), *client.scan_iter("billing*")):
        while text := client.rpop(queue):
            message = json.loads(text)
            parts = {**message["headers"], **message["properties"], "queue": queue.decode()}
            parts["body"] = json.loads(base64.b64decode(message["body"]))
            if celery.VERSION < (5, 6):
                parts["celery_beat_task"] = True  # Its own beat does not set that yet.
            if parts["expires"]:
                parts["expires"] = datetime.fromisoformat(parts["expires"]).timestamp()
            own = [name for name in parts if name in OWN_TO_A_MESSAGE or name.startswith("crond_")]
            kept = {name: value for name, value in parts.items() if name not in own}
            found.append([minute, parts["periodic_task_name"], kept])
    return sorted(found, key=lambda sent: sent[1])


def run_theirs(clock, minutes):
    clock.move_to(START + timedelta(minutes=minutes[0]))
    scheduler, sent = DatabaseScheduler(app), []
    for minute in minutes:
        clock.move_to(START + timedelta(minutes=minute))
        # A tick sends one message, and may spend itself on a row that is not due.
        for _ in range(3):
            while scheduler.tick() <= 0:
                pass
        sent += take_messages(minute)
    scheduler.close()
    return sent


def run_ours(clock, minutes):
    sent = []
    for minute in minutes:
        clock.move_to(START + timedelta(minutes=minute))
        Control(app).tick()
        sent += take_messages(minute)
    return sent


def simulate(*turns):
    """Each turn is a scheduler's name and its minutes. Returns the messages, and the rows."""

    def open_store(settings):
        connection = StoreConnection(settings.address())
        # No worker takes the messages, and none must be sent again for that.
        return Store(connection, settings.namespace(), 10**9, clock=lambda: int(time.time() * 1000))

    Store.of = open_store
    redis.Redis.from_url(settings.CELERY_BROKER_URL).flushall()
    with time_machine.travel(START, tick=False) as clock:
        make_rows()
        run = {"theirs": run_theirs, "ours": run_ours}
        sent = [message for who, minutes in turns for message in run[who](clock, minutes)]
    fields = ("name", "enabled", "total_run_count")
    return sent, sorted(PeriodicTask.objects.values_list(*fields))
