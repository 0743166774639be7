"""What the tests do inside the project: through its admin, as a person would, or behind it."""

from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django_celery_beat import models
from django_celery_results.models import TaskResult

from celery_crond import Control, testing
from tests.sources.site.celery import app

TASKS = "/admin/django_celery_beat/periodictask/"
SCHEDULES = {
    "interval": models.IntervalSchedule,
    "crontab": models.CrontabSchedule,
    "solar": models.SolarSchedule,
    "clocked": models.ClockedSchedule,
}


def migrate():
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA synchronous = OFF")
    call_command("migrate", verbosity=0)


def with_schedules(fields):
    """A schedule is given as a dict of its own fields."""
    return {
        name: SCHEDULES[name].objects.get_or_create(**value)[0] if name in SCHEDULES else value
        for name, value in fields.items()
    }


def create(name, **fields):
    models.PeriodicTask.objects.create(name=name, **{"task": "work", **with_schedules(fields)})


def create_many(count, **fields):
    fields = {"task": "work", **with_schedules(fields)}
    rows = (
        models.PeriodicTask(name=f"row-{n}", kwargs=f'{{"n": {n}}}', **fields) for n in range(count)
    )
    models.PeriodicTask.objects.bulk_create(rows)


def execute(statement):
    connection.cursor().execute(statement.replace("@", "django_celery_beat_"))
    models.PeriodicTasks.update_changed()


def rows():
    fields = ("name", "enabled", "last_run_at", "total_run_count", "date_changed")
    return {row["name"]: row for row in models.PeriodicTask.objects.values(*fields)}


def result_names():
    return sorted(set(TaskResult.objects.values_list("periodic_task_name", flat=True)), key=str)


def control(method, *args, **kwargs):
    return getattr(Control(app), method)(*args, **kwargs)


def run_job(name):
    return testing.run_job(app, name)


def admin_save(name, **fields):
    """Adds the row, or fills in the whole of its form anew."""
    row = models.PeriodicTask.objects.filter(name=name).first()
    form = {"name": name, "task": "work", "enabled": True, "args": "[]", "kwargs": "{}"}
    form |= {key: getattr(value, "pk", value) for key, value in with_schedules(fields).items()}
    _post(f"{TASKS}{row.pk}/change/" if row else f"{TASKS}add/", form)


def admin_action(action, name):
    row = models.PeriodicTask.objects.get(name=name)
    _post(TASKS, {"action": action, "_selected_action": [row.pk], "post": "yes"})


def _post(url, form):
    client = Client()
    client.force_login(
        User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)[0]
    )
    response = client.post(url, form)
    assert response.status_code == 302, response.context_data["errors"]
