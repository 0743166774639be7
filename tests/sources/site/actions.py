"""What the tests do inside the project: through its admin, as a person would, or behind it."""

from io import StringIO
from unittest.mock import patch

from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django_celery_beat import models
from django_celery_results.models import TaskResult

from celery_crond import Control, testing
from celery_crond.beat.loop import BeatLoop
from celery_crond.settings import Settings
from celery_crond.sources.django.table import PeriodicTaskTable
from tests.sources.site.celery import app
from tests.support.waiting import wait_for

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


def manage(*words):
    output = StringIO()
    call_command(*words, stdout=output)
    return output.getvalue()


def add_user(name, may_operate=False, **fields):
    """Their password is their name."""
    user = User.objects.create_user(name, password=name, **fields)
    if may_operate:
        user.user_permissions.add(Permission.objects.get(codename="operate"))


def request(user, method, url):
    """Returns the response's status."""
    client = Client(enforce_csrf_checks=True)
    if user:
        client.force_login(User.objects.get(username=user))
    return getattr(client, method)(url).status_code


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


def edit_between_a_run_and_its_write_back(statement):
    """Makes one pass of a beat, whose first look at the table after its sends finds the edit."""
    loop = BeatLoop(Settings(app), {}, 1)
    loop.register()
    real_record, edits = PeriodicTaskTable.record_runs, [statement]

    def record_runs(table, runs):
        if edits:
            execute(edits.pop())
            return False
        return real_record(table, runs)

    def is_written_back():
        loop.tick()
        return not edits and not models.PeriodicTask.objects.filter(last_run_at=None).exists()

    with patch.object(PeriodicTaskTable, "record_runs", record_runs):
        wait_for(is_written_back)
        loop.stop()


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
