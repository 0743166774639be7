import os

from celery import Celery, signals

from tests.support.tasks import log_events, note, work

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.sources.site.settings")
app = Celery("shop")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.task(name="work")(work)
log_events(os.environ["FLEET"])
signals.worker_ready.connect(lambda **_: note("ready"), weak=False)
